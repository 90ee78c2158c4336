package why

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/policy/diagnosis"
)

// addSaidCause is addRoom without the counting, for a long list. It goes by the scheduler's diagnosis.
func (e *Explainer) addSaidCause(a *Answer, waiter *snapshot.Waiter, said *diagnosis.Diagnosis) {
	switch {
	case len(waiter.Nominated) > 0:
		e.addOwnHold(a, waiter, waiter.Nominated)
	case said.Reason() == v1alpha1.ReasonWaitingForQueue:
		addHiddenQueue(a, waiter, said)
	default:
		e.addSaidRoom(a, waiter, said)
	}
	addNoAnswer(a, waiter.Waiting[0].Object, said)
}

// addSaidRoom does not count what other pods take.
func (e *Explainer) addSaidRoom(a *Answer, waiter *snapshot.Waiter, said *diagnosis.Diagnosis) {
	if outcome := e.Unsuitable(waiter); len(outcome.Gaps) > 0 && e.Sees(snapshot.Nodes) {
		e.addGaps(a, waiter, outcome)
	} else {
		e.addSaidRefusal(a, waiter, said, false)
	}
}

// addSaidRefusal adds what only the scheduler knows of the nodes. hasRoom means that requests are known to fit.
func (e *Explainer) addSaidRefusal(a *Answer, waiter *snapshot.Waiter, said *diagnosis.Diagnosis, hasRoom bool) {
	nodes := ptr.Deref(said.Nodes, diagnosis.Nodes{})
	switch {
	case said.Reason() != v1.PodReasonUnschedulable:
	case nodes.Misfit != nil && !nodes.OnlyLoad:
		addMisfit(a, nodes.Misfit)
	case nodes.Hot:
		a.block(NodesHot, "Load", "nodes with room are above their load limit")
		a.remedy("one of those nodes cools, or one more node; the annotation %s raises one node's limit", v1alpha1.CPUThresholdAnnotation)
	case nodes.Held:
		a.block(RoomHeld, "Hold", "%s", e.describeHolders(waiter))
		a.remedy("that work starts, or this gets a higher priority than it has, or more nodes")
	case nodes.Full && nodes.Hopeless >= nodes.Total && nodes.Total > 0:
		a.block(NoSuitableNode, "Nodes", "none would take it even when empty, for the reasons below")
		a.remedy("a node that none of those reasons holds for, or a pod that asks for less")
	case nodes.Full && !hasRoom:
		a.block(NodesFull, "Nodes", "too few have room")
		a.remedy("more free room of what the scheduler calls insufficient, or more nodes")
	default:
		a.block(OtherFilter, "Filters", "the scheduler refuses the nodes for the reason below")
		a.remedy("a node that passes that filter, or a pod without that demand")
	}
}

// addNoAnswer gives a cause to an answer that has none.
func addNoAnswer(a *Answer, pod *v1.Pod, said *diagnosis.Diagnosis) {
	switch {
	case a.Cause != "":
	case said.Cause == diagnosis.PlanningTimedOut:
		a.block(SlowPlanning, "Scheduler", "ran out of time in planning it, and tries again with more")
		a.remedy("nothing; a later try places it, or names what is in the way")
	case said.Cause == diagnosis.SchedulerError:
		a.block(SchedulerError, "Scheduler", "failed on this pod, and tries again")
		a.remedy("nothing, if the error passes; otherwise see the scheduler's log")
	default:
		a.block(NoAnswer, "Scheduler", "nothing seen here is in the way, but %q has not placed it", pod.Spec.SchedulerName)
		a.remedy("a few seconds, if it is new; otherwise a running scheduler with a profile named %q", pod.Spec.SchedulerName)
	}
}
