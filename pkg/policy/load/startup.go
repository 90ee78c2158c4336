package load

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
)

// startPatience is how long after its bind a pod that fails to start is still expected to.
const startPatience = 10 * time.Minute

// startFailures are the reasons that a kubelet gives for a container that it has tried to start and could not.
var startFailures = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError", "RegistryUnavailable",
	"SignatureValidationFailed", "CreateContainerConfigError", "CreateContainerError", "PreCreateHookError", "PreStartHookError",
	"RunContainerError", "CrashLoopBackOff"}

// startup is how far a pod has come on its node.
type startup struct {
	// bound is zero for a pod that is only planned.
	bound time.Time
	// began is when its first container started, init containers included, or zero.
	began time.Time
	// running is when the last of its own containers started. It is zero until all have.
	running time.Time
	// failing means that a container cannot start, and deleted that none will.
	failing, deleted bool
}

func startupOf(pod *v1.Pod) startup {
	var s startup
	for i := range pod.Status.Conditions {
		if condition := &pod.Status.Conditions[i]; condition.Type == v1.PodScheduled && condition.Status == v1.ConditionTrue {
			s.bound = condition.LastTransitionTime.Time
		}
	}
	if s.bound.IsZero() {
		return s
	}
	var last time.Time
	for _, containers := range [...][]v1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range containers {
			container := &containers[i]
			s.failing = s.failing || fails(container)
			started := startOf(container)
			if started.IsZero() {
				continue
			}
			last = later(last, started)
			if container.RestartCount > 0 {
				started = s.bound // its first start is no longer on record
			}
			if s.began.IsZero() || started.Before(s.began) {
				s.began = later(s.bound, started)
			}
		}
	}
	// A kubelet keeps a pod Pending until every container has started once.
	if pod.Status.Phase != v1.PodPending {
		s.running = later(s.bound, last)
		if s.began.IsZero() {
			s.began = s.bound
		}
	}
	s.deleted = pod.DeletionTimestamp != nil
	return s
}

// startOf returns when the container's latest run began, or the zero time.
func startOf(container *v1.ContainerStatus) time.Time {
	switch state, before := &container.State, &container.LastTerminationState; {
	case state.Running != nil:
		return state.Running.StartedAt.Time
	case state.Terminated != nil:
		return state.Terminated.StartedAt.Time
	case before.Terminated != nil:
		return before.Terminated.StartedAt.Time
	default:
		return time.Time{}
	}
}

func fails(container *v1.ContainerStatus) bool {
	waiting, ended := container.State.Waiting, container.State.Terminated
	return waiting != nil && slices.Contains(startFailures, waiting.Reason) || ended != nil && ended.ExitCode != 0
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// missedBy reports whether the pod's load is still to come, or came too late for the reading to show all of it.
func (s startup) missedBy(reading Reading) bool {
	if s.running.IsZero() {
		// Otherwise a wrong image name could close a node for good, with no taint to call an autoscaler.
		givenUp := s.deleted || s.failing && reading.Taken.Sub(s.bound) > startPatience
		return !givenUp
	}
	// Whole seconds, like the times in a pod's status.
	return s.running.Unix() >= reading.Taken.Add(-reading.Window).Unix()
}
