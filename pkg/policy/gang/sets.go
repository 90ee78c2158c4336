package gang

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// leadsName ends the name of a set of leads. No label's value has a space.
const leadsName = "lead members"

// formSets builds the tree below the root, and counts the live members in it.
func (c *counter) formSets() {
	c.formRoles()
	leads := c.leads()
	if c.segmented {
		c.formSegments(leads)
	}
	if c.Children == nil && leads == nil {
		return
	}
	leadPaths := map[*PodSet][]*PodSet{}
	for member := range c.members {
		if !member.live() {
			continue
		}
		member.Path = c.pathOf(member)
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

func (c *counter) pathOf(member *Member) []*PodSet {
	if member.segment != nil {
		return member.segment.path
	}
	return c.paths[member.Membership.Role]
}

// formRoles makes a set of each role that has a minimum or a topology. The members' word holds over the group's.
func (c *counter) formRoles() {
	if c.roleMinimums == nil && c.roleTopologies == nil && (c.group == nil || c.group.RoleMinimums == nil) {
		return
	}
	minimums := map[string]int{}
	for role := range c.roleTopologies {
		minimums[role] = 0
	}
	if c.group != nil {
		maps.Copy(minimums, c.group.RoleMinimums)
	}
	maps.Copy(minimums, c.roleMinimums)
	c.paths = map[string][]*PodSet{}
	for _, role := range slices.Sorted(maps.Keys(minimums)) {
		c.paths[role] = addSet(&c.PodSet, nil, role, minimums[role])
		c.paths[role][0].Topology = c.roleTopologies[role]
	}
	// Only its pods tell of a role, so the rest of the minimum may be one that has none yet.
	if c.Placed == 0 && c.roleMinimums != nil && c.sumBelow((*PodSet).Size) < c.Minimum {
		c.Expecting = true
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
