package preempt

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// mostGroups bounds the groups of one shape whose claims are not bound, and which therefore cannot be merged.
const mostGroups = 32

// shapeGroup is members that the search takes to be alike.
type shapeGroup struct {
	members []*placement.Member
	check   *placement.FitCheck
}

// chooseMinimum picks the members that make the minimum, and returns their
// groups with the hardest first. It returns nil if no eviction can help.
func (s *search) chooseMinimum() ([]shapeGroup, error) {
	var groups []shapeGroup
	for _, members := range placement.GroupByShape(s.Request.Members) {
		split, err := s.splitByReach(members)
		if err != nil {
			return nil, err
		}
		groups = append(groups, slices.DeleteFunc(split, func(group shapeGroup) bool { return len(group.check.Nodes) == 0 })...)
	}
	slices.SortStableFunc(groups, func(a, b shapeGroup) int {
		askA, askB := a.members[0].Charge, b.members[0].Charge
		return cmp.Or(cmp.Compare(s.gpus(askB), s.gpus(askA)), len(a.check.Nodes)-len(b.check.Nodes),
			cmp.Compare(askB[v1.ResourceCPU], askA[v1.ResourceCPU]), cmp.Compare(askB[v1.ResourceMemory], askA[v1.ResourceMemory]))
	})
	// Whichever members fit make the minimum, so take the easiest.
	openings, missing := s.Request.Openings(), s.Request.Need
	for i := range slices.Backward(groups) {
		groups[i].members = slices.DeleteFunc(groups[i].members, func(member *placement.Member) bool { return !openings.Fill(member.Path) })
		missing -= len(groups[i].members)
	}
	if missing > 0 {
		return nil, nil
	}
	return slices.DeleteFunc(groups, func(group shapeGroup) bool { return len(group.members) == 0 }), nil
}

// splitByReach groups members of one shape by the nodes that their volumes and claims reach.
// Those that it has no group or time left for join the one before them, and the final trial checks them.
func (s *search) splitByReach(members []*placement.Member) ([]shapeGroup, error) {
	var groups []shapeGroup
	at := -1
	for i, member := range members {
		if at < 0 || !member.SharesClaimsWith(members[i-1]) && !s.OutOfTime() && (len(groups) < mostGroups || !groups[at].check.Coupled) {
			check, err := s.Cluster.FitCheck(s.ctx, member, s.Request.Members)
			if err != nil {
				return nil, err
			}
			at = slices.IndexFunc(groups, func(group shapeGroup) bool { return group.check.Alike(check) })
			if at < 0 {
				at, groups = len(groups), append(groups, shapeGroup{check: check})
			}
		}
		groups[at].members = append(groups[at].members, member)
	}
	return groups, nil
}

func (s *search) gpus(amounts amount.Amounts) int64 {
	return amounts.GPUs(s.Profile.Evictions.GPUResources, nil)
}

// hotNodes returns those of the planned nodes that would still be too hot without the pods that go.
func (s *search) hotNodes(groups []shapeGroup, places []placement.Place, gone []placement.Resident) []*placement.Node {
	if s.draining {
		return nil
	}
	goneFrom := map[*placement.Node][]fwk.PodInfo{}
	for _, resident := range gone {
		goneFrom[resident.Node] = append(goneFrom[resident.Node], resident.Pod)
	}
	var hot []*placement.Node
	for _, place := range places {
		at := slices.IndexFunc(groups, func(k shapeGroup) bool { return k.members[0].Shape == place.Member.Shape })
		if !groups[max(0, at)].check.CoolEnough(place.Node, goneFrom[place.Node]) {
			hot, s.result.Hot = append(hot, place.Node), true
		}
	}
	return hot
}
