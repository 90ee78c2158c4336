package scheduler

import (
	"fmt"
	"slices"
	"time"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/pending"
)

// undoIfOverdue evicts the members of a start that was cut short too long ago, and reports whether it did.
func (s *Scheduler) undoIfOverdue(entry *pending.Entry) bool {
	if entry.Profile.Gangs == nil {
		return false
	}
	due, why := entry.Profile.Gangs.UndoAt(&entry.QueuedWorkload)
	if due.IsZero() || !s.mayEvictRest(entry, due) {
		return false
	}
	// After a restart the gang gets one more try.
	if !entry.Tried && !slices.ContainsFunc(entry.Waiting, func(pod *ledger.Pod) bool { return s.pods.Get(pod).Failures > 0 }) {
		return false
	}
	if entry.Profile.Evictions.DryRun {
		s.preemptor.DryRun(&entry.QueuedWorkload, "undo a start that was cut short", entry.At(gang.Placed))
		return false
	}
	s.holds.release(entry.Workload)
	s.preemptor.UndoStart(entry.Workload, why)
	return true
}

// restartIfBroken evicts the rest of a gang whose replacements have long found no room. Call it when a turn has just found none.
func (s *Scheduler) restartIfBroken(entry *pending.Entry) {
	if entry.Profile.Gangs == nil {
		return
	}
	timeout := entry.Profile.Gangs.RestartAfter(&entry.QueuedWorkload)
	if timeout == 0 || !entry.Broken() {
		return
	}
	if entry.BrokenSince.IsZero() {
		entry.BrokenSince = time.Now()
	}
	switch {
	case !s.mayEvictRest(entry, entry.BrokenSince.Add(timeout)):
	case entry.Profile.Evictions.DryRun:
		s.preemptor.DryRun(&entry.QueuedWorkload, "restart a broken gang", entry.At(gang.Placed))
	default:
		s.holds.release(entry.Workload)
		s.preemptor.Restart(entry.Workload, fmt.Sprintf("Gang %s has lacked %d of its minimum of %d members for %s, so it waits to start whole again.",
			entry.Key, entry.Tally.Need(), entry.Tally.Size(), timeout))
	}
}

// mayEvictRest reports whether a gang's placed members may go now. If only time is in the way, it has the gang reviewed then.
func (s *Scheduler) mayEvictRest(entry *pending.Entry, due time.Time) bool {
	placed := entry.At(gang.Placed)
	// A member that has just gone may yet turn out to have succeeded.
	times := []time.Time{due, s.preemptor.Limits(&entry.QueuedWorkload).DoubtUntil}
	for _, pod := range placed {
		times = append(times, pod.SpareUntil)
	}
	if latest := slices.MaxFunc(times, time.Time.Compare); time.Now().Before(latest) {
		s.queue.ReviewAt(entry, latest)
		return false
	}
	// A gang whose victims are exiting gets their room.
	own := s.holds.Of(entry.Workload)
	return len(placed) > 0 && (own == nil || own.Kind != hold.Preemption)
}
