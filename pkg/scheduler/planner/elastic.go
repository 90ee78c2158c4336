package planner

import (
	"slices"

	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
)

// growthShare is the part of its size by which a gang may grow in one turn, while other work wants turns too.
// So a small gang adds one member at a time, and a large one needs few turns.
const growthShare = 16

// allowance is how many members this turn may place.
func (a *attempt) allowance() int {
	if !a.Contended {
		return len(a.request.Members)
	}
	return max(a.request.Need, a.Workload.Tally.Placed/growthShare)
}

// placeAnywhere plans the whole gang, so that a start picks a domain with room to grow in.
// Members above the minimum are tried a turn's worth at a time, unless none of those fits.
func (a *attempt) placeAnywhere() placement.Outcome {
	most := a.allowance()
	a.request.OutOfTime = a.StartBudget()
	if a.Workload.SortKey.Optional && most < len(a.request.Members) {
		first := *a.request
		first.Members = gang.FirstUnits(first.Members, most)
		if outcome := a.placeAtHome(&first); outcome.Places != nil {
			return outcome
		}
	}
	return a.placeAtHome(a.request)
}

// place leaves the members beyond this turn's allowance to turns of their own.
func (a *attempt) place(places []placement.Place) Decision {
	return Decision{Action: Place, Places: gang.FirstUnits(places, a.allowance())}
}

// preemptForSurplus searches victims for members above the minimum, each with its own priority, the highest first.
func (a *attempt) preemptForSurplus(base preempt.Preemptor) (result preempt.Result, err error) {
	units := gang.Units(a.request.Members)
	priorityOf := func(unit []*placement.Member) int32 {
		return a.snapshot.Ledger.Pod(unit[len(unit)-1].Pod().UID).Priority()
	}
	for start, end := 0, 0; start < len(units) && result.Plan == nil && err == nil; start = end {
		end = start + 1
		for end < len(units) && priorityOf(units[end]) == priorityOf(units[start]) && standsIn(units[end][0], units[start][0]) {
			end++
		}
		w := *a.Workload
		w.SortKey.Priority, base.QueuedWorkload = priorityOf(units[start]), &w
		var found preempt.Result
		found, err = a.preemptForMost(base, units[start:end])
		result = result.Or(found)
	}
	return result, err
}

// standsIn reports whether two members' units have the same choice of domains, so that one search serves both.
func standsIn(a, b *placement.Member) bool {
	first, second := gang.Together(a.Path, nil), gang.Together(b.Path, nil)
	if x, y := a.Segment(), b.Segment(); x != nil && y != nil {
		return x.Placed+y.Placed == 0 && x.Topology == y.Topology && a.Shape == b.Shape && (first == second || first == x && second == y)
	}
	return first == second && a.Segment() == b.Segment()
}

// preemptForMost plans for as many units as it can at once, so that their victims exit side by side.
// While other work wants turns, the gang at most doubles.
func (a *attempt) preemptForMost(preemptor preempt.Preemptor, units [][]*placement.Member) (preempt.Result, error) {
	members := slices.Concat(units...)
	find := func(count int) (preempt.Result, error) {
		request := *a.request
		request.Members, request.Need = slices.Clip(members), count
		if members[0].Segment() != nil {
			request.Members = slices.Concat(units[:count]...)
			request.Need = len(request.Members)
		}
		preemptor.Request = &request
		return a.finder.Find(a.ctx, preemptor)
	}
	best, err := find(1)
	low, high := 1, len(units)
	if a.Contended {
		high = min(high, max(1, a.Workload.Tally.Placed/len(units[0])))
	}
	for count := high; err == nil && best.Plan != nil && low < high && !preemptor.OutOfTime(); count = (low + high + 1) / 2 {
		var found preempt.Result
		found, err = find(count)
		if found.Plan == nil {
			high = count - 1
		} else {
			best, low = found, count
		}
	}
	return best, err
}
