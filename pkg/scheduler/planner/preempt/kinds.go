package preempt

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// individualSurveys is how many members with volumes or claims of their own are each surveyed.
const individualSurveys = 32

// kind is members that the search takes to be alike.
type kind struct {
	members []*placement.Member
	survey  *placement.Survey
}

// surveyMinimum picks the members that make the minimum, and returns their
// kinds with the hardest first. It returns nil if no eviction can help.
func (s *search) surveyMinimum() ([]kind, error) {
	var kinds []kind
	for _, members := range placement.Kinds(s.Request.Members) {
		size := len(members)
		if members[0].Individual() && len(s.Request.Members) <= individualSurveys {
			size = 1
		}
		for members := range slices.Chunk(members, size) {
			survey, err := s.Cluster.Survey(s.ctx, members[0])
			if err != nil {
				return nil, err
			}
			if len(survey.Nodes) > 0 {
				kinds = append(kinds, kind{members, survey})
			}
		}
	}
	slices.SortStableFunc(kinds, func(a, b kind) int {
		askA, askB := a.members[0].Charge, b.members[0].Charge
		return cmp.Or(cmp.Compare(s.gpus(askB), s.gpus(askA)), len(a.survey.Nodes)-len(b.survey.Nodes),
			cmp.Compare(askB[v1.ResourceCPU], askA[v1.ResourceCPU]), cmp.Compare(askB[v1.ResourceMemory], askA[v1.ResourceMemory]))
	})
	// Any members make the minimum, so take the easiest.
	missing := s.Request.Need
	for i := len(kinds) - 1; i >= 0; i-- {
		kinds[i].members = kinds[i].members[:min(missing, len(kinds[i].members))]
		if missing -= len(kinds[i].members); missing == 0 {
			return kinds[i:], nil
		}
	}
	return nil, nil
}

func (s *search) gpus(amounts map[v1.ResourceName]int64) (count int64) {
	for name, value := range amounts {
		if name != v1.ResourceCPU && name != v1.ResourceMemory && name != v1.ResourcePods && s.Args.GPUResources.Has(name) {
			count += value
		}
	}
	return count
}

// hotNodes returns those of the planned nodes that would still be too hot without the pods that go.
func (s *search) hotNodes(kinds []kind, places []placement.Place, gone []placement.Resident) []*placement.Node {
	if s.draining {
		return nil
	}
	goneFrom := map[*placement.Node][]fwk.PodInfo{}
	for _, resident := range gone {
		goneFrom[resident.Node] = append(goneFrom[resident.Node], resident.Pod)
	}
	var hot []*placement.Node
	for _, place := range places {
		at := slices.IndexFunc(kinds, func(k kind) bool { return k.members[0].Shape == place.Member.Shape })
		if !kinds[max(0, at)].survey.CoolEnough(place.Node, goneFrom[place.Node]) {
			hot, s.result.Hot = append(hot, place.Node), true
		}
	}
	return hot
}
