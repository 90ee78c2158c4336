package placement

import (
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

var barredByHeldAntiAffinity = fwk.NewStatus(fwk.Unschedulable, "node(s) are held for a pod that anti-affinity keeps apart from this one").WithPlugin(names.InterPodAffinity)

// heldAntiAffinity is a domain that required anti-affinity, on either side, closes
// because of a pod that room is held for. InterPodAffinity cannot see such a
// pod, so a victim's replacement would come back and be evicted for ever.
type heldAntiAffinity struct {
	key, value string
}

func (c *Cluster) heldAntiAffinities(p *probe) (found []heldAntiAffinity) {
	if len(c.holding) == 0 || !p.profile.coupledFilters.Has(names.InterPodAffinity) {
		return nil
	}
	check := func(held Resident, terms []fwk.AffinityTerm, other *v1.Pod) {
		for _, term := range terms {
			if value, labelled := held.Node.Labels()[term.TopologyKey]; labelled && p.profile.matches(&term, other) {
				found = append(found, heldAntiAffinity{term.TopologyKey, value})
			}
		}
	}
	for node := range c.holding {
		for _, pod := range node.held {
			check(Resident{node, pod}, pod.GetRequiredAntiAffinityTerms(), p.pod)
			check(Resident{node, pod}, p.member.Info.RequiredAntiAffinityTerms, pod.GetPod())
		}
	}
	return found
}

// antiAffinityTerms yields the required anti-affinity of every pod that has a node or held room, and of the members.
func (c *Cluster) antiAffinityTerms(members []*Member) iter.Seq[*fwk.AffinityTerm] {
	return func(yield func(*fwk.AffinityTerm) bool) {
		var pods []fwk.PodInfo
		nodes, _ := c.snapshot.NodeInfos().HavePodsWithRequiredAntiAffinityList() // a snapshot cannot fail
		for _, node := range nodes {
			pods = append(pods, node.GetPodsWithRequiredAntiAffinity()...)
		}
		for node := range c.holding {
			pods = append(pods, node.held...)
		}
		for _, member := range members {
			pods = append(pods, member.Info)
		}
		for _, pod := range pods {
			for i := range pod.GetRequiredAntiAffinityTerms() {
				if !yield(&pod.GetRequiredAntiAffinityTerms()[i]) {
					return
				}
			}
		}
	}
}

func (p *probe) barredByHeldPod(node *Node) bool {
	return slices.ContainsFunc(p.heldAntiAffinities, func(r heldAntiAffinity) bool {
		value, labelled := node.Labels()[r.key]
		return labelled && value == r.value
	})
}
