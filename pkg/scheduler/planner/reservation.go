package planner

import (
	"slices"
	"time"

	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
	"muster.dev/muster/pkg/scheduler/wake"
)

// reservationPatience is how long a reservation may come no closer. Then it is given up for as long.
const reservationPatience = 10 * time.Minute

// otherReserver is the workload that has the reservation, unless that is this attempt's own. It may be nil.
func (a *attempt) otherReserver() *hooks.QueuedWorkload {
	if a.Reserver == a.Workload {
		return nil
	}
	return a.Reserver
}

// reservationYields reports whether the workload may use reserved room: if it has a
// higher priority, is a started gang, was put first, or is owed the room while the reserver borrows.
func (a *attempt) reservationYields() bool {
	w, reserver := a.Workload, a.otherReserver()
	switch {
	case reserver == nil:
		return false
	case w.SortKey.Priority > reserver.SortKey.Priority || w.SortKey.Standing == order.Started:
		return true
	case w.SortKey.Priority == reserver.SortKey.Priority && w.SortKey.CompareFirst(&reserver.SortKey) < 0 && reserver.SortKey.Standing != order.Started:
		return true
	case a.own != nil:
		return true // its room was settled first, or by one of these rules
	case w.SortKey.Queue == reserver.SortKey.Queue || !owed(w, reserver):
		return false
	}
	cluster := a.snapshot.Cluster
	defer cluster.Rollback(a.ctx, cluster.Checkpoint())
	cluster.Lift(a.ctx, a.snapshot.Holds.Reservation())
	return !owed(reserver, w)
}

func owed(w, against *hooks.QueuedWorkload) bool {
	return w.Queue != nil && w.Profile.Queues.Owed(w, against.Queue)
}

// planReservation turns a decision to wait into one to reserve, if it is this workload's turn to.
func (a *attempt) planReservation() {
	d := &a.decision
	if !a.mayReserve() {
		return
	}
	if reserver := a.otherReserver(); reserver != nil {
		if !aheadOf(a.Workload.SortKey, reserver.SortKey) {
			d.WakeOn.Plugins.Insert(wake.ReservationTaken)
			return
		}
		a.snapshot.Cluster.Lift(a.ctx, a.snapshot.Holds.Reservation())
	}
	found, err := a.finder.Drain(a.ctx, a.preemptor(a.request))
	if err != nil {
		klog.FromContext(a.ctx).Error(err, "Cannot plan a reservation", "workload", a.Workload.Workload)
	}
	d.SearchTimedOut = d.SearchTimedOut || found.TimedOut
	drain := found.Plan
	if found.TimedOut {
		drain = a.reservedSoFar()
	}
	if drain == nil {
		return
	}
	reservation := Reservation{LeftToDrain: drain.Cost, Until: a.Now.Add(reservationPatience)}
	if own := a.own; own != nil && own.Kind == hold.Reservation && drain.Cost.Compare(own.LeftToDrain) >= 0 {
		reservation = Reservation{LeftToDrain: own.LeftToDrain, Until: own.Until}
	}
	if !a.Now.Before(reservation.Until) {
		d.ReserveNotBefore = a.Now.Add(reservationPatience)
		a.retryAt(d.ReserveNotBefore)
		return
	}
	d.Action, d.Places, d.Reservation = Reserve, drain.Places, reservation
	d.WakeOn.Room = true
	d.WakeOn.Plugins.Insert(wake.HeldRoom, wake.FreedDevices)
	a.retryAt(reservation.Until)
}

// reservedSoFar is the workload's reservation as it stands, or nil. A search that ran out of time must not cost it the nodes that have drained.
func (a *attempt) reservedSoFar() *preempt.Plan {
	if a.own == nil || a.own.Kind != hold.Reservation {
		return nil
	}
	plan := &preempt.Plan{Cost: a.own.LeftToDrain}
	for _, spot := range a.own.Spots {
		at, node := slices.Index(a.Workload.Candidates, spot.Pod), a.snapshot.Cluster.Node(spot.Node)
		if at < 0 || node == nil {
			return nil
		}
		plan.Places = append(plan.Places, placement.Place{Member: a.request.Members[at], Node: node, Devices: spot.Room.Devices, Charge: spot.Room.Amounts})
	}
	return plan
}

// mayReserve reports whether the workload has waited long enough. If not, it has it retried then.
func (a *attempt) mayReserve() bool {
	policy := a.Workload.Profile.Gangs
	if policy == nil || a.Workload.Queue.PausedBy() != nil {
		return false
	}
	from, ever := policy.ReservesFrom(a.Workload)
	if a.ReserveNotBefore.After(from) {
		from = a.ReserveNotBefore
	}
	if ever && a.Now.Before(from) {
		a.retryAt(from)
		return false
	}
	return ever
}

// aheadOf ignores that the reserver holds room, or it would stay first for having reserved.
func aheadOf(key, reserver order.SortKey) bool {
	if reserver.Standing == order.Holding {
		reserver.Standing = order.Ordinary
	}
	return key.Before(&reserver)
}
