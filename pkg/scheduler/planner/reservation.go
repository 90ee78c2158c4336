package planner

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
	"muster.dev/muster/pkg/scheduler/wake"
)

const (
	// reservationPatience is how long a reservation with no known start may come no closer. Then it is given up for as long.
	reservationPatience = 10 * time.Minute
	// mostReservations bounds what one exit costs, since each then gets a turn.
	mostReservations = 32
	// alwaysReservable nodes may be reserved beside the first reservation's, however small the cluster.
	alwaysReservable = 8
)

// precedes reports whether the workload is ahead of a reserver in the line. Work in no queue has no share to compare,
// so against work of its rank in a queue, the first to reserve stays first. That keeps this transitive, and so no takeovers go in a circle.
func (a *attempt) precedes(reserver *hooks.QueuedWorkload) bool {
	w := a.Workload
	if order := w.SortKey.CompareUnheld(&reserver.SortKey); order != 0 || (w.Queue == nil) != (reserver.Queue == nil) {
		return order < 0
	}
	var shares int
	if w.Queue != nil && (w.SortKey.Lane != reserver.SortKey.Lane || w.Queue.Guarantees()) {
		shares = a.snapshot.Ledger.Quotas.CompareClaims(w.Queue, w.SortKey.Ask, reserver.Queue, reserver.SortKey.Ask)
	}
	return cmp.Or(shares, w.SortKey.CompareAge(&reserver.SortKey)) < 0
}

// position is the workload's among the reservers: before the first that it precedes, and no later than it has.
func (a *attempt) position() int {
	if at := slices.IndexFunc(a.Reservers, func(reserver *hooks.QueuedWorkload) bool {
		return reserver.Workload == a.Workload.Workload || a.precedes(reserver)
	}); at >= 0 {
		return at
	}
	return len(a.Reservers)
}

// from returns the reservations of other workloads at a position and after it.
func (a *attempt) from(position int) reservations {
	return a.those(func(*hooks.QueuedWorkload) bool { return true }) >> position << position
}

// planReservation turns a decision to wait into one to reserve, if the reservations ahead leave room for that.
func (a *attempt) planReservation(f *failure) {
	if !a.mayReserve() {
		return
	}
	ahead := a.position()
	behind := a.from(ahead)
	asked := hold.Extent{Nodes: 1, GPUs: a.Workload.SortKey.Ask.GPUs(a.Workload.Profile.Evictions.GPUResources, nil)}
	if f.unreservable.Has(ahead) || ahead >= mostReservations || !a.fitsBehind(ahead, asked) {
		return
	}
	plan, drain := a.recentDrain(ahead, f.Fit)
	if plan == nil {
		a.liftOnly(behind)
		if plan = a.drain(); plan != nil {
			drain = a.drainOf(plan)
		}
	}
	if plan == nil || !a.fitsBehind(ahead, drain.Extent) {
		if !a.decision.SearchTimedOut {
			f.unreservable = f.unreservable.Union(sets.New(ahead))
		}
		return
	}

	d := &a.decision
	if drain.Start.IsZero() && !a.Now.Before(drain.Until) {
		d.ReserveNotBefore = a.Now.Add(reservationPatience)
		a.retryAt(d.ReserveNotBefore)
		return
	}
	drain.Position, drain.Fit = ahead, f.Fit
	d.Action, d.Places, d.Drain = Reserve, plan.Places, drain
	// Reservers are woken one by one, for the holds that can matter to them.
	d.WakeOn.Room = true
	d.WakeOn.Plugins.Delete(wake.HeldRoom).Insert(wake.FreedDevices)
	a.retryAt(drain.Until)
	if a.own == nil && behind != 0 {
		a.retryAt(a.Now) // the room of those behind it may be all that it lacks
	}
}

// drainOf says how the reservation stands with a new plan.
func (a *attempt) drainOf(plan *preempt.Plan) hold.Drain {
	own, drain := a.ownReservation(), hold.Drain{Since: a.Now, Planned: a.Now, Version: a.snapshot.Cluster.Version(), Start: plan.Start, Extent: a.extentOf(plan)}
	if own != nil {
		drain.Since = own.Since
	}
	switch {
	case !plan.Start.IsZero():
	case own != nil && !own.Until.IsZero() && plan.Cost.Compare(own.LeftToDrain) >= 0:
		drain.LeftToDrain, drain.Until = own.LeftToDrain, own.Until
	default:
		drain.LeftToDrain, drain.Until = plan.Cost, a.Now.Add(reservationPatience)
	}
	return drain
}

// fitsBehind reports whether the bound has room for an extent behind some reservations. One is outside the bound: the first,
// or a large one that was the first. Otherwise any small job that went ahead of it would cost it all its drained nodes.
func (a *attempt) fitsBehind(ahead int, extent hold.Extent) bool {
	var extents []hold.Extent
	for _, reserver := range a.Reservers[:ahead] {
		extents = append(extents, a.snapshot.Holds.Of(reserver.Workload).Extent)
	}
	extents = append(extents, extent)
	exempt := slices.IndexFunc(extents, func(one hold.Extent) bool { return !a.withinBound(one) })
	if exempt < 0 || exempt == ahead && a.ownReservation() == nil {
		exempt = 0
	}
	var bounded hold.Extent
	for _, one := range slices.Delete(extents, exempt, exempt+1) {
		bounded = bounded.Plus(one)
	}
	return a.withinBound(bounded)
}

// withinBound counts room as idle from the start. A reservation that had to let go half drained would have idled it for nothing.
func (a *attempt) withinBound(extent hold.Extent) bool {
	percent := a.Workload.Profile.Gangs.MaxReservedPercent()
	return extent.Nodes <= alwaysReservable ||
		100*extent.GPUs <= percent*a.snapshot.Ledger.Quotas.GPUCapacity() && 100*int64(extent.WithoutGPUs) <= percent*int64(len(a.snapshot.Cluster.Nodes()))
}

func (a *attempt) extentOf(plan *preempt.Plan) (extent hold.Extent) {
	names, gpusOn := a.Workload.Profile.Evictions.GPUResources, map[*placement.Node]int64{}
	for _, place := range plan.Places {
		gpusOn[place.Node] += place.Charge.GPUs(names, place.Node.Labels())
	}
	for node, gpus := range gpusOn {
		// Room that one exit frees all at once is never idle.
		if len(gpusOn) == 1 && gpus > 0 && len(plan.Victims) == 1 && plan.Victims[0].Pod.Node == node.Name && plan.Victims[0].Pod.GPUs(names) >= gpus {
			break
		}
		extent.GPUs, extent.Nodes = extent.GPUs+gpus, extent.Nodes+1
		if gpus == 0 {
			extent.WithoutGPUs++
		}
	}
	return extent
}

// drain returns the room to wait for, or nil.
func (a *attempt) drain() *preempt.Plan {
	found, err := a.finder.Drain(a.ctx, a.preemptor(a.request), a.ownReservation())
	if err != nil {
		klog.FromContext(a.ctx).Error(err, "Cannot plan a reservation", "workload", a.Workload.Workload)
	}
	if found.TimedOut {
		a.decision.SearchTimedOut = true
		return a.reservedSoFar()
	}
	return found.Plan
}

func (a *attempt) ownReservation() *hold.Hold {
	if a.own == nil || a.own.Kind != hold.Reservation {
		return nil
	}
	return a.own
}

// reservedSoFar is the workload's reservation as it stands, or nil. A search that ran out of time must not cost it the nodes that have drained.
func (a *attempt) reservedSoFar() *preempt.Plan {
	if a.ownReservation() == nil {
		return nil
	}
	plan := &preempt.Plan{Cost: a.own.LeftToDrain}
	if a.Now.Before(a.own.Start) {
		plan.Start = a.own.Start
	}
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
