package gang

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// leadsName ends the name of a set of leads. No label's value has a space.
const leadsName = "lead members"

// subGroupKey names a role if its subGroup is empty.
type subGroupKey struct{ role, subGroup string }

// formSets builds the tree below the root, and counts the live members in it.
func (c *counter) formSets() {
	c.formRoles()
	leads := c.leads()
	if c.paths == nil && leads == nil {
		return
	}
	leadPaths := map[*PodSet][]*PodSet{}
	for member := range c.members {
		if !member.live() {
			continue
		}
		member.Path = c.pathOf(&member.Membership)
		if leads.Has(member) {
			parent := &c.PodSet
			if len(member.Path) > 0 {
				parent = member.Path[len(member.Path)-1]
			}
			if leadPaths[parent] == nil {
				leadPaths[parent] = addSet(parent, member.Path, leadsName, 0)
			}
			member.Path = leadPaths[parent]
			member.Path[len(member.Path)-1].Minimum++
		}
		for _, set := range member.Path {
			*set.countOf(member.Stage)++
		}
	}
}

// addSet gives a set, which path leads to, a child, and returns the path to that.
func addSet(parent *PodSet, path []*PodSet, name string, minimum int) []*PodSet {
	child := &PodSet{Name: name, Minimum: minimum}
	if parent.Name != "" {
		child.Name = parent.Name + "/" + name
	}
	parent.Children = append(parent.Children, child)
	return append(slices.Clip(path), child)
}

func (c *counter) pathOf(membership *Membership) []*PodSet {
	if path := c.paths[subGroupKey{membership.Role, membership.SubGroup}]; path != nil {
		return path
	}
	return c.paths[subGroupKey{role: membership.Role}]
}

// formRoles makes a set of each role that has a minimum. The members' word holds over the group's.
func (c *counter) formRoles() {
	if c.roleMinimums == nil && (c.group == nil || c.group.RoleMinimums == nil) {
		return
	}
	minimums, policies := map[string]int{}, []SubGroupPolicy(nil)
	if c.group != nil {
		maps.Copy(minimums, c.group.RoleMinimums)
		policies = c.group.SubGroups
	}
	maps.Copy(minimums, c.roleMinimums)
	c.paths = map[subGroupKey][]*PodSet{}
	for _, role := range slices.Sorted(maps.Keys(minimums)) {
		c.paths[subGroupKey{role: role}] = addSet(&c.PodSet, nil, role, minimums[role])
	}
	for _, policy := range policies {
		if policy.Size > 1 && policy.Count > 0 {
			c.formSubGroups(policy)
		}
	}
	// Only its pods tell of a role, so the rest of the minimum may be one that has none yet.
	if c.Placed == 0 && c.roleMinimums != nil && c.sumBelow((*PodSet).Size) < c.Minimum {
		c.Expecting = true
	}
}

// formSubGroups makes sets of the sub-groups that are the role's minimum: those that are nearest to running whole.
func (c *counter) formSubGroups(policy SubGroupPolicy) {
	type progress struct{ started, present int }
	found := map[string]progress{}
	for member := range c.members {
		if own := member.Membership; own.Role == policy.Role && own.SubGroup != "" && (member.live() || member.succeeded(c.group)) {
			sum := found[own.SubGroup]
			sum.present = min(policy.Size, sum.present+1)
			if member.Stage >= Placed {
				sum.started = min(policy.Size, sum.started+1)
			}
			found[own.SubGroup] = sum
		}
	}
	names := slices.SortedFunc(maps.Keys(found), func(a, b string) int {
		return cmp.Or(found[b].started-found[a].started, found[b].present-found[a].present, len(a)-len(b), cmp.Compare(a, b))
	})
	role := c.paths[subGroupKey{role: policy.Role}]
	for _, name := range names[:min(len(names), policy.Count)] {
		c.paths[subGroupKey{policy.Role, name}] = addSet(role[0], role, name, policy.Size)
	}
}

// leads returns the members that the gang is useless without. If they outnumber its minimum, they cannot all be, so none is.
func (c *counter) leads() sets.Set[*Member] {
	if c.LowestPriority >= c.HighestPriority && !c.ownedByPods && c.parts&(1<<Lead|1<<Forerunner) == 0 {
		return nil
	}
	owners, leads := sets.New[types.UID](), sets.New[*Member]()
	for member := range c.members {
		for i := range member.Object.OwnerReferences {
			if member.live() {
				owners.Insert(member.Object.OwnerReferences[i].UID)
			}
		}
	}
	for member := range c.members {
		if member.live() && (member.Membership.Part >= Lead || member.Priority() > c.LowestPriority || owners.Has(member.Object.UID)) {
			leads.Insert(member)
		}
	}
	if leads.Len() > c.Size() {
		return nil
	}
	return leads
}

// Leads reports whether the set is the lead members of the one above it.
func (s *PodSet) Leads() bool { return strings.HasSuffix(s.Name, leadsName) }
