package preempt

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// screenByExtenders closes the nodes that the extenders refuse with all their candidates gone.
// One call does that for all nodes, where plan after plan would try one at a time.
func (p *victimProblem) screenByExtenders() error {
	if len(p.candidates) == 0 {
		return nil
	}
	all := make([]int, len(p.candidates))
	for i := range all {
		all[i] = i
	}
	for _, group := range p.groups {
		if err := group.check.DropRefusedByExtenders(); err != nil {
			return err
		}
		if p.draining || !group.check.HasPreemptionExtenders() {
			continue
		}
		proposal := p.victimsOn(sets.New(group.check.Nodes...), all)
		agreed, err := group.check.AskExtenders(proposal)
		if err != nil {
			return err
		}
		group.check.Nodes = slices.DeleteFunc(group.check.Nodes, func(node *placement.Node) bool {
			_, accepted := agreed[node.Name]
			return proposal[node.Name] != nil && !accepted
		})
	}
	return nil
}

// askExtenders reports whether the extenders agree to a plan. If not, they
// have either added to p.demanded, or refused the nodes that it returns.
func (p *victimProblem) askExtenders(places []placement.Place, victims []int) (agree bool, refused []*placement.Node) {
	agree = true
	for _, group := range p.groups {
		if p.draining || !group.check.HasPreemptionExtenders() {
			continue
		}
		nodes := sets.New[*placement.Node]()
		for _, place := range places {
			if slices.Contains(group.members, place.Member) {
				nodes.Insert(place.Node)
			}
		}
		proposal := p.victimsOn(nodes, victims)
		agreed, err := group.check.AskExtenders(proposal)
		if err != nil {
			p.err = err
			return false, nil
		}
		for name, pods := range proposal {
			node, wanted := p.Cluster.Node(name), agreed[name]
			spared := slices.ContainsFunc(pods, func(pod *v1.Pod) bool {
				return !slices.ContainsFunc(wanted, func(other *v1.Pod) bool { return other.UID == pod.UID })
			})
			if !spared && len(wanted) == len(pods) {
				continue
			}
			agree = false
			if spared || !p.demandOn(node, wanted) {
				refused = append(refused, node)
			}
		}
	}
	return agree, refused
}

// demandOn notes that the node takes a member only without these pods. It is false if one of them may not go.
func (p *victimProblem) demandOn(node *placement.Node, pods []*v1.Pod) bool {
	var demanded []int
	for _, pod := range pods {
		at := slices.IndexFunc(p.candidates, func(c candidate) bool { return c.pod.Object.UID == pod.UID && c.Node == node })
		if at < 0 {
			return false
		}
		demanded = append(demanded, at)
	}
	p.demanded[p.nodeIndex[node]] = demanded
	return true
}

// victimsOn lists by node those of the candidates that run on these nodes.
func (p *victimProblem) victimsOn(nodes sets.Set[*placement.Node], candidates []int) map[string][]*v1.Pod {
	victims := map[string][]*v1.Pod{}
	for _, index := range candidates {
		if c := &p.candidates[index]; c.hold == nil && nodes.Has(c.Node) {
			victims[c.Node.Name] = append(victims[c.Node.Name], c.Pod.GetPod())
		}
	}
	return victims
}

// meetsDemands reports whether all that the extenders want gone from a node is among the evicted.
func (p *victimProblem) meetsDemands(node int, evicted []int) bool {
	return !slices.ContainsFunc(p.demanded[node], func(pod int) bool { return !slices.Contains(evicted, pod) })
}
