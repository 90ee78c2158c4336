package scheduler

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/scheduler/adapter"
)

const (
	standbyInterval = time.Second
	gaugeInterval   = 10 * time.Second
	remindInterval  = time.Minute
	orphanInterval  = 15 * time.Second
	recountInterval = 5 * time.Minute
)

// loop drives the scheduler: as a standby on a goroutine of its own, and as the leader on kube-scheduler's.
type loop struct {
	*Scheduler
	// sources has one wait for each source of events. All end before the first decision.
	sources       []func(context.Context)
	gauges        *gauges
	recount       recount
	retryAllAfter time.Duration
	// endAlarm, if not nil, brings a sync at endAlarmAt, when a time limit is over.
	endAlarm   *time.Timer
	endAlarmAt time.Time

	// handover passes the state from the standby's goroutine to kube-scheduler's.
	handover       sync.Mutex
	leads          bool
	sweptAsStandby time.Time
}

// next makes decisions until one has a pod for kube-scheduler's cycle.
func (l *loop) next() (*adapter.Assignment, error) {
	if !l.leads {
		l.lead()
	}
	for l.ctx.Err() == nil {
		// 1. Finish the last decision before anything else can take its room.
		if assignment := l.binder.Next(); assignment != nil {
			return assignment, nil
		}

		// 2. Catch up with the cluster.
		if err := l.sync(); err != nil {
			return nil, err
		}

		// 3. Give the first in line its turn, unless binds are queueing already.
		arrived := l.inbox.Arrived()
		if l.traffic.Congested() {
			arrived = nil // events are applied in one go when binds ease
		} else if entry := l.queue.Next(); entry != nil {
			l.takeTurn(entry)
			continue
		}

		// 4. Wait for news.
		select {
		case <-arrived:
		case <-l.traffic.Eased():
		case <-l.ctx.Done():
		}
	}
	return nil, nil
}

// sync brings the snapshot, the ledger and the line to one moment: now.
func (l *loop) sync() error {
	l.ledger.GPUTime.Advance(time.Now())
	changedNodes, hadEvents, err := l.adapter.Sync()
	if err != nil {
		return err
	}
	if err := l.cluster.Sync(changedNodes); err != nil {
		return err
	}
	// A review may itself change the ledger, by evicting.
	for stale := hadEvents || len(changedNodes) > 0; stale || !l.ledger.Settled(); stale = false {
		l.planner.Invalidate()
		l.settle()
	}
	l.followTimeLimits()
	l.status.Objects.Flush()
	l.queue.Release()
	l.status.Allowance.Flush()
	l.estimates.flush()
	return nil
}

// settle passes the ledger's changes on to the workloads that they concern.
func (l *loop) settle() {
	changes := l.ledger.Settle()
	l.claims.noteChanges(changes.Devices)
	for workload := range changes.Workloads {
		l.review(workload)
	}
	if changes.Rules || changes.Lost {
		for entry := range l.queue.Entries() {
			if !changes.Workloads.Has(entry.Workload) && (changes.Rules && concernedByQueues(entry) || entry.Queue.PausedBy() != nil) {
				l.review(entry.Workload)
			}
		}
	}
	if changes.Workloads.Len() > 0 || changes.Rules || changes.Nodes {
		l.estimates.noteChange()
	}
	l.holds.keepForRetries(l.binder.TakeFailedBinds())
	if changes.Charged || changes.Refunded {
		l.queue.WakeOnQuota(changes.Refunded)
		l.status.Allowance.NoteUse()
	}
	if l.recount.due {
		l.recount.run()
	}
	l.status.Objects.NoteChanges(changes)
	l.queueRoom.Update(changes)
}

// followTimeLimits wakes the work that may evict the pods which have just overrun, or that had counted on their end.
func (l *loop) followTimeLimits() {
	limits := l.ledger.TimeLimits
	if overrun := limits.Advance(time.Now()); len(overrun) > 0 {
		l.planner.Invalidate()
		l.queue.WakeFrom(slices.MinFunc(overrun, func(a, b *ledger.Pod) int { return cmp.Compare(a.Priority(), b.Priority()) }).Priority())
		l.holds.wakeAllHolders()
		l.estimates.noteChange()
	}
	if next := limits.Next(); !next.Equal(l.endAlarmAt) {
		if l.endAlarm != nil {
			l.endAlarm.Stop()
		}
		if l.endAlarmAt = next; !next.IsZero() {
			// An end is by the wall clock, which may have been set back since.
			l.endAlarm = l.inbox.After(time.Until(next), func() { l.endAlarmAt = time.Time{} })
		}
	}
}

// standBy keeps the ledger warm, and writes nothing, until this process leads.
func (l *loop) standBy() {
	l.awaitSources()
	for l.catchUpAsStandby() {
		select {
		case <-l.ctx.Done():
			return
		case <-l.host.leading:
			return
		case <-time.After(standbyInterval):
		}
	}
}

// catchUpAsStandby is false once the state belongs to kube-scheduler's goroutine.
func (l *loop) catchUpAsStandby() bool {
	l.handover.Lock()
	defer l.handover.Unlock()
	if !l.leads {
		l.ledger.GPUTime.Advance(time.Now())
		l.adapter.SyncStandby()
		l.ledger.Settle()
		l.ledger.GPUTime.Collect() // only the leader publishes it
		if time.Since(l.sweptAsStandby) >= recountInterval {
			l.ledger.Sweep()
			l.sweptAsStandby = time.Now()
		}
	}
	return !l.leads
}

func (l *loop) awaitSources() {
	for _, wait := range l.sources {
		wait(l.ctx)
	}
}

// lead takes the state over, and picks up what an earlier leader left undone.
func (l *loop) lead() {
	l.awaitSources()
	l.host.awaitPlugins(l.ctx)
	l.handover.Lock()
	l.leads = true
	l.handover.Unlock()
	l.host.lead(l.ctx)

	if err := l.sync(); err != nil {
		l.logger().Error(err, "Cannot read the scheduler's cache at the start")
	}
	resumeEvictions := !l.profiles.anyDryRun()
	for workload := range l.ledger.Workloads() {
		if resumeEvictions {
			l.preemptor.Resume(workload)
		}
		l.review(workload)
	}
	l.preemptor.SpareLeftovers()
	for entry := range l.queue.Entries() {
		l.holds.adoptNominations(entry)
	}
	l.estimates.adopt()
	l.status.Objects.NoteAll()
	l.status.Allowance.AwaitFirstTurns()

	l.gauges.publishGPUs()
	l.every(gaugeInterval, l.gauges.publishGPUs)
	l.every(recountInterval, func() { l.recount.due = true })
	l.every(orphanInterval, l.claims.sweep)
	l.every(remindInterval, func() {
		for entry := range l.queue.Entries() {
			l.status.Pods.Remind(entry.Waiting[0].Object)
		}
	})
	// This catches every wake-up that was missed.
	l.every(max(time.Second, l.retryAllAfter), func() {
		l.queue.WakeAll()
		l.pods.WakeAll()
	})
}

// every runs an event on the scheduling goroutine, each time an interval has passed.
func (l *loop) every(interval time.Duration, event func()) {
	l.inbox.After(interval, func() {
		event()
		l.every(interval, event)
	})
}
