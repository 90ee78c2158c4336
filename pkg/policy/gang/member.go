package gang

import (
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"muster.dev/muster/pkg/policy/topology"
)

// Stage is where a pod stands in its life.
type Stage int

const (
	// Gated pods may not be scheduled yet.
	Gated Stage = iota
	// Waiting pods need a node.
	Waiting
	// Placed pods have a node, or are being bound to one.
	Placed
	// Leaving pods are terminating, or about to be evicted.
	Leaving
	// Finished pods succeeded or failed.
	Finished
)

// Member is a pod as its gang sees it.
type Member struct {
	Object     *v1.Pod
	Membership Membership
	Stage      Stage
	// GroupPriority, if not nil, replaces the pod's own.
	GroupPriority *int32
	// EarlierRun marks a finished pod that is known to precede the group.
	EarlierRun bool
	// Interrupted marks a finished pod that was deleted before it ended.
	Interrupted bool

	// Path has the sets below the root that a live member is in, the widest first. Count sets it.
	Path []*PodSet
	// NewRun marks a waiting pod that may belong to the gang's next run, and is not placed with the others. Count sets it.
	NewRun bool
	// Rank is its place in a gang that has a topology and waiting members. Position counts from 1 among
	// those that it forms segments with, or is 0. Count sets both.
	Rank     topology.Rank
	Position int

	keptPosition int
	segment      *segment
}

// Priority is what the member is ordered by, preempts with, and is protected by.
func (m *Member) Priority() int32 {
	if m.GroupPriority != nil {
		return *m.GroupPriority
	}
	return corev1helpers.PodPriority(m.Object)
}

// Precedes reports whether a finished member ended before the group was made.
func (m *Member) Precedes(group *Group) bool {
	return m.EarlierRun || group != nil && EndedAt(m.Object).Before(group.Created)
}

func (m *Member) live() bool { return m.Stage < Leaving }

// succeeded reports whether the member did its work, since the group was made.
func (m *Member) succeeded(group *Group) bool {
	return m.Stage == Finished && m.Object.Status.Phase == v1.PodSucceeded && !m.Interrupted && !Evicted(m.Object) && !m.Precedes(group)
}

func ownerOf(pod *v1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
}

// EndedAt is the last time that a finished pod's status mentions.
func EndedAt(pod *v1.Pod) time.Time {
	ended := pod.CreationTimestamp.Time
	note := func(at metav1.Time) {
		if at.After(ended) {
			ended = at.Time
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		if container.State.Terminated != nil {
			note(container.State.Terminated.FinishedAt)
		}
	}
	for _, condition := range pod.Status.Conditions {
		note(condition.LastTransitionTime)
	}
	return ended
}

// BoundAt is when the pod got its node. It is false for a pod whose binding is not confirmed.
func BoundAt(pod *v1.Pod) (time.Time, bool) {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == v1.PodScheduled && condition.Status == v1.ConditionTrue && !condition.LastTransitionTime.IsZero() {
			return condition.LastTransitionTime.Time, true
		}
	}
	return pod.CreationTimestamp.Time, pod.Spec.NodeName != ""
}
