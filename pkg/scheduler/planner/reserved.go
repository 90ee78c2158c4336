package planner

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/policy/timelimit"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
)

// reservations is a set of those of the turn's Reservers, one bit for each position.
type reservations uint64

// those returns the reservations of other workloads that match.
func (a *attempt) those(matches func(reserver *hooks.QueuedWorkload) bool) (set reservations) {
	for i, reserver := range a.Reservers {
		if reserver.Workload != a.Workload.Workload && matches(reserver) {
			set |= 1 << i
		}
	}
	return set
}

// liftOnly sets these reservations aside, and no others. It ends every trial since the workload's own hold was lifted.
func (a *attempt) liftOnly(set reservations) {
	if set == a.lifted {
		return
	}
	a.snapshot.Cluster.Rollback(a.ctx, a.unlifted)
	a.lifted = set
	for i, reserver := range a.Reservers {
		if set&(1<<i) != 0 {
			a.snapshot.Cluster.Lift(a.ctx, a.snapshot.Holds.Of(reserver.Workload))
		}
	}
}

// yielding returns the reservations that the workload may plan as if they were not there.
func (a *attempt) yielding() reservations {
	if a.ownReservation() != nil {
		return a.those(a.yields) | a.from(a.position())
	}
	return a.those(a.yields)
}

// yields reports whether a reservation is no obstacle to the workload at all: if that has a higher priority,
// is a started gang, was put first, or is owed the room while the reserver borrows.
func (a *attempt) yields(reserver *hooks.QueuedWorkload) bool {
	w := a.Workload
	switch {
	case w.SortKey.Priority > reserver.SortKey.Priority || w.SortKey.Standing == order.Started:
		return true
	case w.SortKey.Priority == reserver.SortKey.Priority && w.SortKey.CompareFirst(&reserver.SortKey) < 0 && reserver.SortKey.Standing != order.Started:
		return true
	case a.own != nil && a.own.Kind != hold.Reservation:
		return true // its room was settled first, or by one of these rules
	case w.SortKey.Queue == reserver.SortKey.Queue || !owed(w, reserver):
		return false
	}
	defer a.refund(reserver)()
	return !owed(reserver, w)
}

func owed(w, against *hooks.QueuedWorkload) bool {
	return w.Queue != nil && w.Profile.Queues.Owed(w, against.Queue)
}

// refund takes a reservation off its queue until undo is called.
func (a *attempt) refund(reserver *hooks.QueuedWorkload) (undo func()) {
	cluster := a.snapshot.Cluster
	checkpoint := cluster.Checkpoint()
	for _, spot := range a.snapshot.Holds.Of(reserver.Workload).Spots {
		cluster.Refund(spot.Charge)
	}
	return func() { cluster.Rollback(a.ctx, checkpoint) }
}

// placeInReserved tries the reserved room that the workload may have if it can start there at once, with no eviction.
// failed is its failure without that room.
func (a *attempt) placeInReserved(failed *failure, yielding reservations) []placement.Place {
	if len(a.Reservers) == 0 || failed.Err != nil {
		return nil
	}
	end := a.latestExit()
	lending := yielding | a.those(func(reserver *hooks.QueuedWorkload) bool {
		return a.waitedLonger(reserver) || a.backfills(reserver, end)
	})
	if lending == yielding || slices.ContainsFunc(failed.despite, func(tried reservations) bool { return tried&lending == lending }) {
		return nil
	}
	a.liftOnly(lending)
	outcome := a.placeAnywhere()
	if outcome.Places == nil && outcome.Failure.Local {
		failed.despite = append(failed.despite, lending)
	}
	return outcome.Places
}

// waitedLonger reports whether the workload is ahead of the reserver in the line, and waited before that reserved.
// A reservation keeps later work from passing it, and is no way to pass earlier work.
func (a *attempt) waitedLonger(reserver *hooks.QueuedWorkload) bool {
	key, other := &a.Workload.SortKey, &reserver.SortKey
	switch {
	case key.Optional:
		return false
	case key.Lane == other.Lane || a.Workload.Queue == nil || reserver.Queue == nil:
		return key.Created.Before(other.Created) && key.CompareUnheld(other) <= 0
	default:
		return key.Created.Before(a.snapshot.Holds.Of(reserver.Workload).Since) && a.precedes(reserver)
	}
}

// latestExit is when the members would have exited at the latest if they started now, or zero.
func (a *attempt) latestExit() time.Time {
	w, limit := a.Workload, a.request.TimeLimit
	if limit == 0 {
		return time.Time{}
	}
	var grace int64
	for _, pod := range w.Candidates {
		grace = max(grace, ptr.Deref(pod.Object.Spec.TerminationGracePeriodSeconds, v1.DefaultTerminationGracePeriodSeconds))
	}
	return timelimit.End(a.Now, limit+timelimit.Deadline(&grace))
}

// backfills reports whether the workload, which exits by a time, would cost a reserver nothing.
func (a *attempt) backfills(reserver *hooks.QueuedWorkload, exit time.Time) bool {
	w, held := a.Workload, a.snapshot.Holds.Of(reserver.Workload)
	if exit.IsZero() || !exit.Before(held.Start) || len(held.Spots) == 0 {
		return false
	}
	var charges []*quota.Charge
	if w.Queue != nil && reserver.Queue != nil && w.Queue.Name != reserver.Queue.Name {
		defer a.refund(reserver)()
		for _, amounts := range w.Charges {
			charge := w.Queue.Charge(a.snapshot.Ledger.Node(held.Spots[0].Node), amounts)
			charges = append(charges, charge)
			a.snapshot.Ledger.Quotas.Add(charge)
			defer a.snapshot.Ledger.Quotas.Remove(charge)
		}
	}
	return a.finder.CouldEvictOverrun(preempt.Preemptor{QueuedWorkload: reserver, Now: a.Now}, w, charges, held.Start)
}
