package why

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cluster/ledger"
)

// addStart says what time limits mean for waiting work that has found no room.
func (e *Explainer) addStart(a *Answer, waiter *snapshot.Waiter) {
	limits := e.Ledger.TimeLimits
	if warning := limits.Warning(waiter.Waiting); warning != "" {
		a.add(Note, "Time limit", "%s", warning)
	}
	if a.Cause == RoomHeld {
		e.addBackfill(a, waiter)
	}
	switch estimate := waiter.Estimate; {
	case !estimate.Start.IsZero():
		a.ExpectedStart = estimate.Start
		a.add(Note, "Start", "expected %s, if all work runs to its time limit", e.describeTime(estimate.Start))
	case limits.Any() && (a.Cause == NodesFull || a.Cause == Topology || a.Cause == QueueLimit || a.Cause == RoomHeld):
		a.add(Note, "Start", "not known. That needs time limits on the work that runs in its way, and on the work that waits ahead of it")
	}
	switch {
	case len(waiter.Reserved) == 0:
	case waiter.Estimate.Reserved:
		a.add(Note, "Reserved", "nodes are kept for it: %s. Only work that ends before then may use them", term.List(waiter.Reserved))
	default:
		a.add(Note, "Reserved", "nodes are kept for it while they drain: %s", term.List(waiter.Reserved))
	}
}

// addBackfill names the other work that has reserved nodes for the latest time.
func (e *Explainer) addBackfill(a *Answer, waiter *snapshot.Waiter) {
	var last *snapshot.Waiter
	_, reservers := e.keepersOf(waiter)
	for _, other := range reservers {
		if other.Estimate.Reserved && (last == nil || other.Estimate.Start.After(last.Estimate.Start)) {
			last = other
		}
	}
	if last == nil {
		return
	}
	own := "has no time limit"
	if limit := e.Ledger.TimeLimits.Longest(waiter.Waiting, waiter.QueueOf(e.Ledger.Quotas)); limit > 0 {
		own = "has a limit of " + duration.HumanDuration(limit)
	}
	a.add(Note, "Backfill", "%s has reserved nodes, to start %s. Work may use them if its %s and grace period end before then. This %s",
		last.Workload.String(), e.describeTime(last.Estimate.Start), v1alpha1.TimeLimitAnnotation, own)
}

// addEnd says when the first of some running pods reaches its time limit.
func (e *Explainer) addEnd(a *Answer, pods []*ledger.Pod) {
	if warning := e.Ledger.TimeLimits.Warning(pods); warning != "" {
		a.add(Note, "Time limit", "%s", warning)
	}
	var end time.Time
	for _, pod := range pods {
		if ends := pod.Ends(); !ends.IsZero() && (end.IsZero() || ends.Before(end)) {
			end = ends
		}
	}
	switch {
	case end.IsZero():
	case end.After(e.Now):
		a.add(Note, "Time limit", "ends %s", e.describeTime(end))
	default:
		a.add(Note, "Time limit", "ended %s ago. It runs on until work of its priority or higher needs the room", term.Age(e.Now, end))
	}
}

func (e *Explainer) describeTime(at time.Time) string {
	return fmt.Sprintf("%s (%s)", term.Until(e.Now, at), term.Timestamp(at))
}
