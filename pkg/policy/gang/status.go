package gang

import (
	"iter"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	sigs "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
)

// PodGroupStatus returns the status at which scheduler-plugins' controller
// would come to rest, starting from previous. Finished and Failed are final.
func PodGroupStatus(previous sigs.PodGroupStatus, group *Group, members iter.Seq[*Member]) sigs.PodGroupStatus {
	if previous.Phase == sigs.PodGroupFinished || previous.Phase == sigs.PodGroupFailed {
		return previous
	}
	status := sigs.PodGroupStatus{OccupiedBy: previous.OccupiedBy, ScheduleStartTime: previous.ScheduleStartTime}
	var pods int32
	var first *v1.Pod
	for member := range members {
		pod := member.Object
		if member.Stage == Finished && member.Precedes(group) || EndedByEviction(pod) {
			continue
		}
		pods++
		if first == nil || pod.Name < first.Name {
			first = pod
		}
		switch pod.Status.Phase {
		case v1.PodRunning:
			status.Running++
		case v1.PodSucceeded:
			status.Succeeded++
		case v1.PodFailed:
			status.Failed++
		}
	}
	minimum := int32(max(1, group.Minimum))
	switch {
	case pods < minimum:
		status.Phase = sigs.PodGroupPending
		return status
	case status.Succeeded >= minimum:
		status.Phase = sigs.PodGroupFinished
	case status.Failed > 0 && status.Failed+status.Running+status.Succeeded >= minimum:
		status.Phase = sigs.PodGroupFailed
	case status.Running+status.Succeeded >= minimum:
		status.Phase = sigs.PodGroupRunning
	default:
		status.Phase = sigs.PodGroupScheduling
	}
	if status.OccupiedBy == "" {
		var owners []string
		for _, owner := range first.OwnerReferences {
			owners = append(owners, first.Namespace+"/"+owner.Name)
		}
		slices.Sort(owners)
		status.OccupiedBy = strings.Join(owners, ",")
	}
	return status
}
