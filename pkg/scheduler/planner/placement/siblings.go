package placement

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// repeatable reports whether the probe can serve siblings too, one after another, with no new PreFilter.
// That holds if no filter that looks across nodes has a say, or only required
// anti-affinity does: its counts are exact under AddPod, and a node that it refuses stays refused.
func (p *search) repeatable(probe *probe) bool {
	if len(probe.extenders) > 0 || p.irregular || probe.member.hasUnplannedClaims() {
		return false
	}
	return probe.acrossNodes.Len() == 0 || probe.acrossNodes.Len() == 1 && probe.acrossNodes.Has(names.InterPodAffinity)
}

// serves reports whether a repeatable probe answers for another member as it does for its own.
func (p *search) serves(probe *probe, member *Member) bool {
	own := probe.member
	if member.Shape != own.Shape || !slices.Equal(claimNames(member.Pod()), claimNames(own.Pod())) || !slices.Equal(member.sharedClaims(), own.sharedClaims()) {
		return false
	}
	// On the fast path, labelsCouple looks at the labels afterwards.
	return !p.coupled || p.sameLabels(own, member)
}

func claimNames(pod *v1.Pod) (claims []string) {
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			claims = append(claims, claim.ClaimName)
		}
	}
	return claims
}

// sameLabels reports whether two members agree in every label that some required anti-affinity reads.
// The members of a job differ in others, such as their index.
func (p *search) sameLabels(a, b *Member) bool {
	first, second := a.Pod().Labels, b.Pod().Labels
	if equal := maps.Equal(first, second); equal || a.Profile.SpreadsBySelectors {
		return equal
	}
	if p.selectedLabels == nil {
		p.selectedLabels = sets.New[string]()
		for term := range p.antiAffinityTerms(p.all) {
			requirements, _ := term.Selector.Requirements()
			for _, requirement := range requirements {
				p.selectedLabels.Insert(requirement.Key())
			}
		}
	}
	for key := range p.selectedLabels {
		value, has := first[key]
		if other, otherHas := second[key]; has != otherHas || value != other {
			return false
		}
	}
	return true
}

// showSibling tells a repeatable probe of a member that has just been put on a node.
func (p *pass) showSibling(probe *probe, member *Member, node *Node) error {
	if !probe.coupledFilters {
		return nil
	}
	p.mirror(p.ctx)
	return probe.profile.Framework.RunPreFilterExtensionAddPod(p.ctx, probe.coupled, probe.pod, member.Info, node.Info).AsError()
}

// onlyKeepsApart reports whether the pod's rules about other pods, if it has any, are all required anti-affinity.
func onlyKeepsApart(pod *v1.Pod) bool {
	affinity := pod.Spec.Affinity
	return len(pod.Spec.TopologySpreadConstraints) == 0 && (affinity == nil || affinity.PodAffinity == nil &&
		(affinity.PodAntiAffinity == nil || len(affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) == 0))
}
