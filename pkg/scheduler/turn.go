package scheduler

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	schedulermetrics "k8s.io/kubernetes/pkg/scheduler/metrics"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/scheduler/metrics"
	"muster.dev/muster/pkg/scheduler/pending"
	"muster.dev/muster/pkg/scheduler/planner"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// One plan, and one search for victims, may take firstBudget. For a workload that it was too
// short for, it doubles up to a limit, and the workload then leaves as much time to other work.
const (
	firstBudget     = time.Second
	budgetDoublings = 6
)

func budgetOf(entry *pending.Entry) time.Duration {
	return firstBudget << min(entry.Timeouts, budgetDoublings)
}

// takeTurn decides on the first in line, and carries that out.
func (s *Scheduler) takeTurn(entry *pending.Entry) {
	s.estimates.noteChange()

	// 1. Respect a strict queue, and gates that have closed again.
	if s.waitsInStrictOrder(entry) {
		return
	}
	if !entry.IsGang() && s.holds.Of(entry.Workload) == nil && !s.pods.CheckGates(entry.Waiting[0]) {
		s.ledger.Touch(entry.Workload)
		return
	}
	s.pods.NoteAttempt(entry.Waiting)

	// 2. Decide.
	turn := s.turnOf(entry)
	decision := s.planner.Plan(s.ctx, turn)
	s.logDecision(entry, &decision)
	metrics.Planning.WithLabelValues(resultLabel(&decision)).Observe(schedulermetrics.SinceInSeconds(turn.Now))

	// 3. Act.
	switch decision.Action {
	case planner.Place:
		s.bind(entry, decision.Places)
		return
	case planner.Defer:
		s.queue.Defer(entry)
		return
	case planner.PassOver:
		wanted := sets.New[string]()
		for _, place := range decision.Places {
			wanted.Insert(place.Node.Name)
		}
		s.queue.PassOver(entry, decision.Reclaimers, wanted)
		return
	}
	s.noteOutcome(entry, &decision)
	if decision.Action == planner.Fail {
		s.retryAfterError(entry, decision.Err)
		schedulermetrics.PodScheduleError(entry.Profile.Name, schedulermetrics.SinceInSeconds(turn.Now))
		return
	}
	s.claims.release(decision.Abandoned)
	s.awaitRoom(entry, &decision)
	if !s.undoIfOverdue(entry) && !decision.SearchTimedOut {
		s.restartIfBroken(entry)
	}
	s.queue.NoteFailure(entry, time.Since(turn.Now))
	schedulermetrics.PodUnschedulable(entry.Profile.Name, schedulermetrics.SinceInSeconds(turn.Now))
}

// waitsInStrictOrder blocks a workload that others are ahead of in a strict queue, and reports whether it did.
func (s *Scheduler) waitsInStrictOrder(entry *pending.Entry) bool {
	// Victims have already gone for a preemptor's room, so it finishes.
	if own := s.holds.Of(entry.Workload); own != nil && own.Kind != hold.Reservation || !s.queue.IsBehind(entry) {
		return false
	}
	s.holds.release(entry.Workload)
	s.claims.releaseOf(entry.Waiting)
	s.host.setBlockedByLoad(entry.Workload, nil)
	s.queue.Block(entry)
	s.status.Explain(&entry.QueuedWorkload, entry.Diagnosis(diagnosis.StrictOrder, ""), nil)
	entry.Tried = true
	if !s.undoIfOverdue(entry) {
		s.restartIfBroken(entry)
	}
	return true
}

func (s *Scheduler) turnOf(entry *pending.Entry) planner.Turn {
	turn := planner.Turn{Workload: &entry.QueuedWorkload, Now: time.Now(),
		Evictions: s.preemptor.Limits(&entry.QueuedWorkload), ReserveNotBefore: entry.ReserveNotBefore, Contested: s.queue.Contested(entry),
		Contended: s.queue.Contended(), Claimants: s.queue.Claimants(entry), Spared: entry.Spared,
		StartBudget: func() func() bool {
			deadline := time.Now().Add(budgetOf(entry))
			return func() bool { return time.Now().After(deadline) }
		}}
	for _, pod := range entry.Candidates {
		if failed := s.pods.Get(pod).FailedNodes; len(failed) > 0 {
			turn.FailedNodes = turn.FailedNodes.Union(sets.New(failed...))
		}
	}
	turn.Reservers = s.holds.reservers()
	return turn
}

func (s *Scheduler) bind(entry *pending.Entry, places []placement.Place) {
	var lineage *ledger.Lineage
	if own := s.holds.Of(entry.Workload); own != nil {
		lineage = own.Lineage
	}
	s.holds.releasePlaced(entry, places)
	s.holds.wakeReserversOn(places)
	s.queue.Bind(entry)
	s.binder.Start(&entry.QueuedWorkload, places, lineage)
}

// noteOutcome records what a turn without a start means for the workload's later turns.
func (s *Scheduler) noteOutcome(entry *pending.Entry, decision *planner.Decision) {
	entry.Tried = true
	s.queue.ReviewAt(entry, decision.RetryAt)
	if decision.RoomTaken {
		s.queue.ReviewAt(entry, s.preemptor.NoteRoomTaken(entry.Workload))
	}
	if decision.SearchTimedOut {
		entry.Timeouts++
		s.queue.ReviewAt(entry, time.Now().Add(budgetOf(entry)))
	}
	if !decision.ReserveNotBefore.IsZero() {
		entry.ReserveNotBefore = decision.ReserveNotBefore
	}
}

// awaitRoom holds the room that a decision names, puts the workload to sleep, tells its members why, and evicts.
func (s *Scheduler) awaitRoom(entry *pending.Entry, decision *planner.Decision) {
	w, plan, state := &entry.QueuedWorkload, decision.Preemption, pending.Holding
	switch decision.Action {
	case planner.Preempt:
		s.holds.keepForPreemption(entry, plan)
	case planner.KeepHold:
		s.holds.followDevices(entry, decision.Places)
	case planner.Reserve:
		state = pending.Reserving
		s.holds.reserve(entry, decision.Places, decision.Drain)
	case planner.Wait:
		state = pending.Sleeping
		s.holds.release(w.Workload)
	}
	s.queue.Sleep(entry, state, decision.WakeOn)
	s.host.setBlockedByLoad(w.Workload, decision.HotNodes)
	if decision.Diagnosis != nil {
		s.status.Explain(w, decision.Diagnosis, s.holds.Of(w.Workload))
	}

	switch {
	case decision.Action == planner.Preempt:
		s.preemptor.Preempt(w, plan)
		if len(plan.Taken) > 0 {
			s.queue.Wake(w.Workload) // room that was only held is free at once
		}
	case plan != nil:
		s.preemptor.DryRun(w, "make room", plan.Pods())
	}
}

func (s *Scheduler) retryAfterError(entry *pending.Entry, err error) {
	var told *diagnosis.Diagnosis
	if budget := budgetOf(entry); errors.Is(err, placement.ErrTimeout) {
		s.pods.Get(entry.Waiting[0]).NotBefore = time.Now().Add(budget)
		entry.Timeouts++
		told = entry.Diagnosis(diagnosis.PlanningTimedOut, budget.String())
	} else {
		s.logger().Error(err, "Cannot plan; retrying", "workload", entry.Workload)
		s.pods.BackOff(entry.Waiting[0])
		told = entry.Diagnosis(diagnosis.SchedulerError, err.Error())
	}
	s.status.Explain(&entry.QueuedWorkload, told, s.holds.Of(entry.Workload))
	s.queue.Retry(entry)
}

// resultLabel is the value of muster_planning_seconds' label.
func resultLabel(decision *planner.Decision) string {
	switch {
	case decision.Action == planner.Place:
		return "placed"
	case decision.Action == planner.KeepHold:
		return "holding"
	case decision.Action == planner.Fail:
		return "error"
	case decision.Preemption != nil:
		return "preempting"
	default:
		return "waiting"
	}
}

// logDecision gives a turn's inputs and its outcome at level 3, and each member's node at level 4.
func (s *Scheduler) logDecision(entry *pending.Entry, decision *planner.Decision) {
	logger := s.logger()
	if !logger.V(3).Enabled() {
		return
	}
	logger = logger.WithValues("workload", entry.Workload, "action", decision.Action)
	if decision.Diagnosis != nil {
		logger = logger.WithValues("cause", decision.Diagnosis.Cause, "message", decision.Diagnosis.Message())
	}
	if decision.Preemption != nil {
		logger = logger.WithValues("cost", decision.Preemption.Cost)
	}
	logger.V(3).Info("Decided", "queue", entry.SortKey.Queue, "priority", entry.SortKey.Priority,
		"need", entry.Need(), "candidates", len(entry.Candidates), "places", len(decision.Places), "retryAt", decision.RetryAt)
	for _, place := range decision.Places {
		logger.V(4).Info("Planned a member", "pod", place.Member.Pod().Name, "node", place.Node.Name)
	}
}
