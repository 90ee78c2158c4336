package placement

import (
	"crypto/sha256"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/topology"
)

// Member is a pod to place.
type Member struct {
	Info    *framework.PodInfo
	Profile *Profile
	Shape   Shape
	// Takes is the least that the pod takes of a node: its Requests, and devices under the implicit names of their classes.
	Requests, Takes amount.Amounts
	// Charge is the least that it costs its queue.
	Charge amount.Amounts
	// Path has the sets that it is in, below its request's Sets.
	Path []*gang.PodSet
	// Rank is set in a gang that has a topology.
	Rank topology.Rank

	// claims is nil for a member that needs nothing of DRA.
	claims *claims
}

// Pod returns the member's pod.
func (m *Member) Pod() *v1.Pod { return m.Info.Pod }

// Shape is the same for pods that every node-local plugin treats alike.
type Shape [sha256.Size]byte

// NewMember prepares a waiting pod, which is charged what it requests.
func NewMember(pod *v1.Pod, requests amount.Amounts, profile *Profile) *Member {
	info, _ := framework.NewPodInfo(pod) // the API server has validated the affinity terms
	return &Member{Info: info, Profile: profile, Shape: profile.ShapeOf(pod), Requests: requests, Takes: requests, Charge: requests}
}

// GroupByShape keeps the order of the members, within each group and among the groups.
func GroupByShape(members []*Member) [][]*Member {
	var groups [][]*Member
	index := map[Shape]int{}
	for _, member := range members {
		at, known := index[member.Shape]
		if !known {
			at = len(groups)
			index[member.Shape], groups = at, append(groups, nil)
		}
		groups[at] = append(groups[at], member)
	}
	return groups
}

// DiffersWithinShape reports whether members of this shape may still differ: in their volumes or claims, or to an unknown plugin.
func (m *Member) DiffersWithinShape() bool {
	pod := m.Pod()
	return m.Profile.unknownPreFilter || m.hasUnplannedClaims() || len(m.sharedClaims()) > 0 || slices.ContainsFunc(pod.Spec.Volumes, func(volume v1.Volume) bool {
		return volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil
	})
}

// SharesClaimsWith reports whether a member of the same shape differs from this one in no volume or claim.
func (m *Member) SharesClaimsWith(other *Member) bool {
	pod := m.Pod()
	return !m.Profile.unknownPreFilter && !m.hasUnplannedClaims() && slices.Equal(m.sharedClaims(), other.sharedClaims()) &&
		slices.Equal(claimNames(pod), claimNames(other.Pod())) &&
		!slices.ContainsFunc(pod.Spec.Volumes, func(volume v1.Volume) bool { return volume.Ephemeral != nil })
}

// HasInterPodRules reports whether the pod has rules about other pods, which its siblings may be.
func HasInterPodRules(pod *v1.Pod) bool {
	affinity := pod.Spec.Affinity
	return len(pod.Spec.TopologySpreadConstraints) > 0 || affinity != nil && (affinity.PodAffinity != nil || affinity.PodAntiAffinity != nil)
}
