package planner

import (
	"slices"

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
		first.Members = first.Members[:most]
		if outcome := a.placeAtHome(&first); outcome.Places != nil {
			return outcome
		}
	}
	return a.placeAtHome(a.request)
}

// place leaves the members beyond this turn's allowance to turns of their own.
func (a *attempt) place(places []placement.Place) Decision {
	return Decision{Action: Place, Places: places[:min(len(places), a.allowance())]}
}

// preemptForSurplus searches victims for members above the minimum, each with its own priority, the highest first.
func (a *attempt) preemptForSurplus(base preempt.Preemptor) (result preempt.Result, err error) {
	candidates := a.Workload.Candidates
	for start, end := 0, 0; start < len(candidates) && result.Plan == nil && err == nil; start = end {
		for end < len(candidates) && candidates[end].Priority() == candidates[start].Priority() {
			end++
		}
		w := *a.Workload
		w.SortKey.Priority, base.QueuedWorkload = candidates[start].Priority(), &w
		var found preempt.Result
		found, err = a.preemptForMost(base, a.request.Members[start:end])
		result = result.Or(found)
	}
	return result, err
}

// preemptForMost plans for as many members as it can at once, so that their victims exit side by side.
// While other work wants turns, the gang at most doubles.
func (a *attempt) preemptForMost(preemptor preempt.Preemptor, members []*placement.Member) (preempt.Result, error) {
	find := func(count int) (preempt.Result, error) {
		request := *a.request
		request.Members, request.Need = slices.Clip(members), count
		preemptor.Request = &request
		return a.finder.Find(a.ctx, preemptor)
	}
	best, err := find(1)
	low, high := 1, len(members)
	if a.Contended {
		high = min(high, max(1, a.Workload.Tally.Placed))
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
