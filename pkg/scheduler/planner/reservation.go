package planner

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
	"muster.dev/muster/pkg/scheduler/wake"
)

const (
	// reservationPatience is how long a reservation with no known start may come no closer. Then it is given up for as long.
	reservationPatience = 10 * time.Minute
	// mostReservations bounds what one exit costs, since each is then planned again.
	mostReservations = 32
	// alwaysReservable nodes may be reserved beside the first reservation's, however small the cluster.
	alwaysReservable = 8
)

// CompareReservers is the order in which workloads reserve. It ignores that they hold room, or the first to reserve would stay first.
func CompareReservers(a, b *hooks.QueuedWorkload) int {
	keys := [2]order.SortKey{a.SortKey, b.SortKey}
	for i := range keys {
		if keys[i].Standing == order.Holding {
			keys[i].Standing = order.Ordinary
		}
	}
	return keys[0].Compare(&keys[1])
}

// planReservation turns a decision to wait into one to reserve, if the reservations ahead leave room for that.
func (a *attempt) planReservation(f *failure) {
	if !a.mayReserve() {
		return
	}
	behind := a.those(func(reserver *hooks.QueuedWorkload) bool { return CompareReservers(a.Workload, reserver) < 0 })
	ahead, taken := a.reservedAhead(behind)
	asked := hold.Extent{Nodes: 1, GPUs: a.Workload.SortKey.Ask.GPUs(a.Workload.Profile.Evictions.GPUResources, nil)}
	if f.unreservable.Has(ahead) || ahead >= mostReservations || ahead > 0 && !a.withinBound(taken.Plus(asked)) {
		return
	}
	a.liftOnly(behind)
	plan := a.drain()
	if plan == nil || ahead > 0 && !a.withinBound(taken.Plus(a.extentOf(plan.Places))) {
		if !a.decision.SearchTimedOut {
			f.unreservable = f.unreservable.Union(sets.New(ahead))
		}
		return
	}

	d, drain := &a.decision, hold.Drain{Start: plan.Start, Extent: a.extentOf(plan.Places)}
	if drain.Start.IsZero() {
		drain.LeftToDrain, drain.Until = plan.Cost, a.Now.Add(reservationPatience)
		if own := a.ownReservation(); own != nil && !own.Until.IsZero() && plan.Cost.Compare(own.LeftToDrain) >= 0 {
			drain.LeftToDrain, drain.Until = own.LeftToDrain, own.Until
		}
		if !a.Now.Before(drain.Until) {
			d.ReserveNotBefore = a.Now.Add(reservationPatience)
			a.retryAt(d.ReserveNotBefore)
			return
		}
	}
	d.Action, d.Places, d.Drain = Reserve, plan.Places, drain
	// Reservers are woken one by one, for the holds that can matter to them.
	d.WakeOn.Room = true
	d.WakeOn.Plugins.Delete(wake.HeldRoom).Insert(wake.FreedDevices)
	a.retryAt(drain.Until)
	if a.own == nil && behind != 0 {
		a.retryAt(a.Now) // the room of those behind it may be all that it lacks
	}
}

// reservedAhead counts the reservations that are not behind the workload, and adds up all of them but the first.
func (a *attempt) reservedAhead(behind reservations) (count int, beyondFirst hold.Extent) {
	for i, reserver := range a.Reservers {
		if behind&(1<<i) != 0 || reserver.Workload == a.Workload.Workload {
			continue
		}
		if count++; count > 1 {
			beyondFirst = beyondFirst.Plus(a.snapshot.Holds.Of(reserver.Workload).Extent)
		}
	}
	return count, beyondFirst
}

// withinBound counts room as idle from the start. A reservation that had to let go half drained would have idled it for nothing.
func (a *attempt) withinBound(extent hold.Extent) bool {
	percent := a.Workload.Profile.Gangs.MaxReservedPercent()
	return extent.Nodes <= alwaysReservable ||
		100*extent.GPUs <= percent*a.snapshot.Ledger.Quotas.GPUCapacity() && 100*int64(extent.WithoutGPUs) <= percent*int64(len(a.snapshot.Cluster.Nodes()))
}

func (a *attempt) extentOf(places []placement.Place) (extent hold.Extent) {
	gpusOn := map[*placement.Node]int64{}
	for _, place := range places {
		gpusOn[place.Node] += place.Charge.GPUs(a.Workload.Profile.Evictions.GPUResources, place.Node.Labels())
	}
	for _, gpus := range gpusOn {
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
