package gang

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"muster.dev/muster/apis/v1alpha1"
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
	// EarlierRun marks a finished pod that is known to precede the group.
	EarlierRun bool
}

// Tally is the state of a gang: its tree of pod sets, and what holds for all of them. A lone pod is a gang whose minimum is 1.
type Tally struct {
	PodSet
	// Problem, if not empty, keeps the gang waiting whatever its members.
	Problem string
	// GroupMissing means that the problem is a group object that does not exist.
	GroupMissing bool
	// The gang preempts with its lowest priority, and is protected by its highest.
	LowestPriority, HighestPriority int32
	// Created is when the oldest unfinished member was created.
	Created time.Time
}

// Complete reports whether enough members exist to try placing them.
func (t *Tally) Complete() bool {
	return t.Problem == "" && t.Waiting >= t.Need() && t.ShortChild() == nil
}

// Count tallies the members of a gang, whose group may be nil.
func Count(key Key, members iter.Seq[*Member], group *Group) Tally {
	tally := Tally{LowestPriority: math.MaxInt32, HighestPriority: math.MinInt32}
	if group != nil {
		tally.Topology, tally.Problem = group.Topology, group.Problem
		for _, name := range slices.Sorted(maps.Keys(group.RoleMinimums)) {
			tally.Children = append(tally.Children, &PodSet{Name: name, Minimum: group.RoleMinimums[name]})
		}
	}
	owners := map[types.UID]bool{}
	var succeeded []*Member
	for member := range members {
		pod := member.Object
		switch member.Stage {
		case Leaving:
			continue
		case Finished:
			if pod.Status.Phase == v1.PodSucceeded && !Evicted(pod) && !member.Precedes(group) {
				succeeded = append(succeeded, member)
			}
			continue
		case Waiting:
			// The greatest of several problems, so that the message does not vary.
			tally.Problem = max(tally.Problem, member.Membership.Problem)
		}
		tally.add(member)
		owners[ownerOf(pod)] = true
		priority := corev1helpers.PodPriority(pod)
		tally.LowestPriority, tally.HighestPriority = min(tally.LowestPriority, priority), max(tally.HighestPriority, priority)
		tally.Minimum = max(tally.Minimum, member.Membership.Minimum)
		tally.Problem = max(tally.Problem, tally.Topology.merge(topologyOf(&pod.ObjectMeta)))
		if created := pod.CreationTimestamp.Time; tally.Created.IsZero() || created.Before(tally.Created) {
			tally.Created = created
		}
	}
	for _, member := range succeeded {
		if owners[ownerOf(member.Object)] {
			tally.add(member)
		}
	}
	switch {
	case key.Source == Lone:
		tally.Minimum, tally.Topology, tally.Children = 1, Topology{}, nil
	case tally.Minimum > 0:
	case group != nil:
		tally.Minimum = group.Minimum
	case tally.Problem == "":
		tally.GroupMissing = true
		tally.Problem = fmt.Sprintf("its PodGroup does not exist, and its %d pods have no label %s",
			tally.Gated+tally.Waiting+tally.Placed, v1alpha1.MinMemberLabel)
	}
	if tally.Minimum > MaxMinimum {
		tally.Problem = fmt.Sprintf("its PodGroup's minimum is %d, but may be at most %d", tally.Minimum, MaxMinimum)
	}
	tally.Problem = cmp.Or(tally.Problem, tally.Topology.problem())
	return tally
}

// Precedes reports whether a finished member ended before the group was made.
func (m *Member) Precedes(group *Group) bool {
	return m.EarlierRun || group != nil && EndedAt(m.Object).Before(group.Created)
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

// CutShort reports, from the pods alone, whether a gang below its minimum was
// never whole: a member from before its first bind is still unplaced, and fewer
// were bound than the minimum of that time. It also returns when that bind was.
func CutShort(members iter.Seq[*Member], tally Tally) (firstBind time.Time, cut bool) {
	bound, startMinimum := tally.Succeeded, tally.Minimum
	for member := range members {
		if at, confirmed := BoundAt(member.Object); confirmed && member.Stage == Placed {
			bound++
			if firstBind.IsZero() || at.Before(firstBind) {
				firstBind = at
			}
			if recorded, err := strconv.Atoi(member.Object.Annotations[v1alpha1.StartMinimumAnnotation]); err == nil {
				startMinimum = min(startMinimum, recorded)
			}
		}
	}
	if firstBind.IsZero() || bound >= startMinimum {
		return firstBind, false
	}
	for member := range members {
		if member.Stage == Waiting && !member.Object.CreationTimestamp.After(firstBind) {
			return firstBind, true
		}
	}
	return firstBind, false
}
