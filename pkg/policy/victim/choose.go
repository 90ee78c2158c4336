package victim

import "slices"

// improvementEffort bounds the search for a better plan than the greedy one:
// some tens of milliseconds. Large problems spend it on their first runs.
const improvementEffort = 300_000

// Choose returns the cheapest plan that it finds, or nil. No victim of it can be spared.
func Choose(problem *Problem) *Plan {
	// 1. Build a plan greedily.
	search := search{state: newState(problem)}
	search.try(NoPriority, nil, noPod)
	// A gang that cannot fall has only its surplus to give, which may have gone to the wrong members.
	for pod := 0; search.best == nil && pod < len(problem.Pods) && !search.spent(); pod++ {
		if gang := problem.Pods[pod].Gang; gang != NoGang && problem.Gangs[gang].Protected && problem.Gangs[gang].Surplus > 0 {
			search.try(NoPriority, nil, pod)
		}
	}
	if search.best == nil || len(search.best.Victims) == 0 {
		return search.best
	}

	// 2. The highest priority is now known, and victims below it are all alike in that.
	if slices.ContainsFunc(problem.Pods, func(pod Pod) bool { return int64(pod.Priority) < search.best.Cost.Priority }) {
		search.try(search.best.Cost.Priority, nil, noPod)
	}

	// 3. Build it again without each of its victims, and around each other pod, while that helps.
	for improved := true; improved; {
		improved = search.vary()
	}
	return search.best
}

// noPod is the index of no pod.
const noPod = -1

type search struct {
	*state
	best *Plan
}

// vary reports whether some variation improved the plan.
func (s *search) vary() bool {
	current := s.best
	for _, pod := range current.Victims {
		if s.spent() {
			return false
		}
		if s.try(NoPriority, []int{pod}, noPod) || s.try(current.Cost.Priority, []int{pod}, noPod) {
			return true
		}
	}
	for pod := range s.Pods {
		if s.spent() {
			return false
		}
		hopeful := current.Cost.Violations > 0 || int64(s.Pods[pod].Priority) <= current.Cost.Priority
		if hopeful && s.try(current.Cost.Priority, nil, pod) {
			return true
		}
	}
	return false
}

func (s *search) spent() bool { return s.effort > improvementEffort/max(1, s.Siblings) || s.stopped() }

// try builds a plan that starts with the seed evicted, and reports whether it is the best so far.
func (s *search) try(floor int64, banned []int, seed int) (improved bool) {
	s.floor, s.banned = floor, banned
	for _, onCredit := range []bool{false, true} {
		if onCredit && len(s.Quotas) == 0 {
			break
		}
		placed := (seed == noPod || s.take(seed)) && s.placeAll(onCredit)
		placements := slices.Clone(s.placed)
		s.unplaceAll()
		if placed {
			placements = s.spare(placements)
		}
		if placed && placements != nil {
			if plan := s.plan(placements); s.best == nil || plan.Cost.Compare(s.best.Cost) < 0 {
				s.best, improved = plan, true
			}
		}
		s.rollback(0)
	}
	return improved
}

func (s *state) plan(placements []Placement) *Plan {
	plan := &Plan{Victims: slices.Clone(s.evicted), Placements: placements, Cost: s.costSince(0, Cost{}, NoPriority), WithGang: make([]bool, len(s.evicted))}
	for i, pod := range s.evicted {
		plan.WithGang[i] = s.broken(s.Pods[pod].Gang)
	}
	return plan
}

// Narrow is the last resort when only a full trial can tell whether the members
// fit, as when a pod on one node blocks others through affinity. It evicts all
// that may go, and halves its way down to a set from which none can be spared.
// The plan has no placements: fits knows them.
func Narrow(problem *Problem, fits func(evicted []int) bool) *Plan {
	s := newState(problem)
	defer s.rollback(0)
	evict := func(pods []int) {
		s.rollback(0)
		for _, pod := range pods {
			if !s.isOut[pod] {
				s.take(pod)
			}
		}
	}
	enough := func(pods []int) bool {
		if s.stopped() {
			return false
		}
		evict(pods)
		return fits(s.evicted)
	}
	candidates := make([]int, len(problem.Pods))
	for i := range candidates {
		candidates[i] = i
	}
	s.sortCheapestFirst(candidates)
	if !enough(candidates) {
		return nil
	}
	// The shortest prefix that is enough ends in a pod that is needed.
	var needed []int
	for !enough(needed) {
		low, high := 0, len(candidates)
		for high-low > 1 {
			if middle := (low + high) / 2; enough(slices.Concat(needed, candidates[:middle])) {
				high = middle
			} else {
				low = middle
			}
		}
		if high == 0 || s.stopped() {
			return nil
		}
		needed, candidates = append(needed, candidates[high-1]), candidates[:high-1]
	}
	return s.plan(nil)
}
