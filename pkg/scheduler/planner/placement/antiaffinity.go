package placement

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

var barredByHeldAntiAffinity = fwk.NewStatus(fwk.Unschedulable, "node(s) are held for a pod that anti-affinity keeps apart from this one").WithPlugin(names.InterPodAffinity)

// heldAntiAffinity is a domain that required anti-affinity, on either side, closes
// because of a pod that room is held for. InterPodAffinity cannot see such a
// pod, so a victim's replacement would come back and be evicted for ever.
type heldAntiAffinity struct {
	held       Resident
	key, value string
}

func (c *Cluster) heldAntiAffinities(p *probe) (found []heldAntiAffinity) {
	if len(c.holding) == 0 || !p.profile.coupledFilters.Has(names.InterPodAffinity) {
		return nil
	}
	namespaces := p.profile.Framework.SharedInformerFactory().Core().V1().Namespaces().Lister()
	check := func(held Resident, terms []fwk.AffinityTerm, other *v1.Pod) {
		for _, term := range terms {
			var namespaceLabels labels.Set
			if namespace, err := namespaces.Get(other.Namespace); err == nil {
				namespaceLabels = namespace.Labels
			}
			if value, labelled := held.Node.Labels()[term.TopologyKey]; labelled && term.Matches(other, namespaceLabels) {
				found = append(found, heldAntiAffinity{held, term.TopologyKey, value})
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

func (p *probe) barredByHeldPod(node *Node, gone []Resident) bool {
	return slices.ContainsFunc(p.heldAntiAffinities, func(r heldAntiAffinity) bool {
		value, labelled := node.Labels()[r.key]
		return labelled && value == r.value && !slices.Contains(gone, r.held)
	})
}
