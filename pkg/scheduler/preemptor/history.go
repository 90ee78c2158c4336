package preemptor

import (
	"time"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/scheduler/planner"
)

const (
	// After a preemption has failed, the next waits for firstBackoff. After each
	// further loss of its room to another scheduler, it waits four times as long.
	firstBackoff, longestBackoff = 5 * time.Second, time.Hour
	// watchLag is how much later than a member's deletion the news may come that it succeeded.
	watchLag = time.Second
)

// history is what a waiting workload's evictions have led to.
type history struct {
	// withdrawn, if not nil, calls off the evictions in progress when closed.
	withdrawn                chan struct{}
	backoffUntil, doubtUntil time.Time
	// roomsTaken counts the holds that it lost to other schedulers.
	roomsTaken int
	// latestExit is the longest that one of its victims stayed beyond its grace period.
	latestExit time.Duration
	// dryRunNote is the last dry run's event.
	dryRunNote string
}

func (p *Preemptor) historyOf(workload *ledger.Workload) *history {
	if p.histories[workload] == nil {
		p.histories[workload] = &history{}
	}
	return p.histories[workload]
}

// Limits says what the workload's history means for its next plan.
func (p *Preemptor) Limits(w *hooks.QueuedWorkload) planner.EvictionLimits {
	limits := planner.EvictionLimits{ExitTimeout: w.Profile.Evictions.VictimExitTimeout.Duration}
	own := p.histories[w.Workload]
	if own == nil {
		return limits
	}
	limits.BackoffUntil, limits.DoubtUntil = own.backoffUntil, own.doubtUntil
	// A victim that was given up on has gone after all. Its replacement is as
	// slow, and with the same timeout it would take the room and be evicted for ever.
	if own.latestExit > limits.ExitTimeout {
		limits.ExitTimeout = 2 * own.latestExit
	}
	return limits
}

// NoteRoomTaken says that another scheduler took the room that a waiting workload evicted for. It returns when it may evict again.
func (p *Preemptor) NoteRoomTaken(workload *ledger.Workload) time.Time {
	own := p.historyOf(workload)
	own.backoffUntil = time.Now().Add(min(longestBackoff, firstBackoff<<min(2*own.roomsTaken, 16)))
	own.roomsTaken++
	return own.backoffUntil
}

// NoteMemberGone says that a waiting workload has lost a placed member, which may yet turn out to have succeeded.
func (p *Preemptor) NoteMemberGone(workload *ledger.Workload) {
	p.historyOf(workload).doubtUntil = time.Now().Add(watchLag)
}

// NoteExit says that a pod has gone, which may have been a victim.
func (p *Preemptor) NoteExit(pod *ledger.Pod) {
	if own, graceEnd := p.histories[pod.EvictedFor], pod.Object.DeletionTimestamp; own != nil && graceEnd != nil {
		p.options.Traffic.NoteEviction()
		own.latestExit = max(own.latestExit, time.Since(graceEnd.Time))
	}
}

// Withdraw calls off those of a workload's evictions that have not begun.
func (p *Preemptor) Withdraw(workload *ledger.Workload) {
	if own := p.histories[workload]; own != nil && own.withdrawn != nil {
		close(own.withdrawn)
		own.withdrawn = nil
	}
}

// Forget drops the history of a workload that no longer waits.
func (p *Preemptor) Forget(workload *ledger.Workload) { delete(p.histories, workload) }
