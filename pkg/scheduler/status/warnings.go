package status

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/quota"
)

// warned is what a waiting workload has been told is ignored.
type warned struct {
	restartAfter, timeLimit, topology, priorityClass string
	queue                                            []quota.Problem
}

// Warn names in events, once while a workload waits, the settings that have no effect.
// ignoredClass says why its group's priorityClassName has none, or is empty.
func (w *Writer) Warn(workload *hooks.QueuedWorkload, ignoredClass string, ofQueue []quota.Problem) {
	state := w.Objects.options.Ledger
	before, now := w.warned[workload.Workload], warned{workload.Tally.RestartAfter.Warning, state.TimeLimits.Warning(workload.Waiting), state.Network.Warning(workload.Workload), ignoredClass, ofQueue}
	if now.restartAfter == before.restartAfter && now.timeLimit == before.timeLimit && now.topology == before.topology && ignoredClass == before.priorityClass && slices.Equal(ofQueue, before.queue) {
		return
	}
	w.warned[workload.Workload] = now
	first := workload.Waiting[0].Object
	recorder := w.Events.Recorder(first.Spec.SchedulerName)
	if now.restartAfter != "" && now.restartAfter != before.restartAfter {
		recorder.Eventf(first, nil, v1.EventTypeWarning, "InvalidRestartAfter", "Scheduling", "%s", now.restartAfter)
	}
	if now.timeLimit != "" && now.timeLimit != before.timeLimit {
		recorder.Eventf(first, nil, v1.EventTypeWarning, "InvalidTimeLimit", "Scheduling", "%s", now.timeLimit)
	}
	if now.topology != "" && now.topology != before.topology {
		recorder.Eventf(first, nil, v1.EventTypeWarning, "InvalidTopology", "Scheduling", "The topology of %s is in doubt: %s.", workload.Workload, now.topology)
	}
	for _, warning := range ofQueue {
		if !slices.Contains(before.queue, warning) {
			recorder.Eventf(first, nil, v1.EventTypeWarning, warning.Reason, "Scheduling", "%s", warning.Message)
		}
	}
	if ignoredClass == "" || ignoredClass == before.priorityClass {
		return
	}
	if kind, group := w.Objects.group(workload.Group.Key); group != nil {
		subject := &v1.ObjectReference{APIVersion: kind.Resource.GroupVersion().String(), Kind: kind.Kind, Namespace: group.ref.Namespace, Name: group.ref.Name, UID: group.ref.UID}
		recorder.Eventf(subject, nil, v1.EventTypeWarning, "PriorityClassIgnored", "Scheduling",
			"priorityClassName %q is ignored: %s. The pods' own priorities count.", workload.Group.PriorityClass, ignoredClass)
	}
}

// Forget drops a workload that no longer waits.
func (w *Writer) Forget(workload *ledger.Workload) {
	delete(w.warned, workload)
	w.Explainer.Forget(workload)
}
