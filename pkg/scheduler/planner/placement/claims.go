package placement

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

func (p *pass) noteClaims(pod *v1.Pod) {
	for _, claim := range pod.Spec.ResourceClaims {
		if claim.ResourceClaimName != nil {
			if p.claims == nil {
				p.claims = map[string]bool{}
			}
			p.claims[*claim.ResourceClaimName] = true
		}
	}
}

// probeMember probes a member that may share a DRA claim with an earlier one.
// The DRA plugin refuses a pod whose claim is being allocated, which would hold
// a gang at its barrier for ever. So the member is probed without that claim,
// on the nodes that reach its devices, and the claim controller reserves the
// claim for the pod once it is bound.
func (p *pass) probeMember(member *Member, ignoreLoad bool) *probe {
	pod := member.Pod()
	var selectors []*v1.NodeSelector
	if len(p.claims) > 0 {
		tracker := member.Profile.Framework.SharedDRAManager().ResourceClaims()
		stripped := *pod
		stripped.Spec.ResourceClaims = slices.DeleteFunc(slices.Clone(pod.Spec.ResourceClaims), func(reference v1.PodResourceClaim) bool {
			if reference.ResourceClaimName == nil || !p.claims[*reference.ResourceClaimName] {
				return false
			}
			claim, err := tracker.Get(pod.Namespace, *reference.ResourceClaimName)
			if err != nil {
				return false
			}
			allocation := tracker.GetPendingAllocation(claim.UID)
			if allocation != nil && allocation.NodeSelector != nil {
				selectors = append(selectors, allocation.NodeSelector)
			}
			return allocation != nil
		})
		pod = &stripped
	}
	probe := p.probe(p.ctx, member, pod, ignoreLoad, p.coupled)
	for _, selector := range selectors {
		matcher, reached := nodeaffinity.NewLazyErrorNodeSelector(selector), sets.New[string]()
		for _, node := range probe.scope(p.nodes) {
			if matches, _ := matcher.Match(node.Info.Node()); matches {
				reached.Insert(node.Name)
			}
		}
		probe.only, probe.narrowedBy = reached, probe.narrowedBy.Union(sets.New(names.DynamicResources))
	}
	return probe
}
