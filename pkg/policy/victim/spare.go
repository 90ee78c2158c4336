package victim

import (
	"cmp"
	"slices"
)

// sparing puts victims back.
type sparing struct {
	*state
	// bounds has, by shape and node, a number of members that the node cannot exceed, and totals their sums.
	// They show at once that most victims are needed.
	bounds []map[int]int
	totals []int
}

// spare puts back, dearest first, every victim that the members fit without.
// It starts with the members unplaced, and returns where they go in the end, or nil if it was stopped.
func (s *state) spare(placements []Placement) []Placement {
	sparing := &sparing{state: s}
	sparing.bound()
	return sparing.run(placements)
}

func (s *sparing) bound() {
	s.bounds, s.totals = make([]map[int]int, len(s.Shapes)), make([]int, len(s.Shapes))
	for index, shape := range s.Shapes {
		s.effort += len(shape.Nodes)
		s.bounds[index] = map[int]int{}
		for _, node := range shape.Nodes {
			if slots := s.slotsAtMost(index, node, shape.Count); slots > 0 {
				s.bounds[index][node] = slots
				s.totals[index] += slots
			}
		}
	}
}

// mayFit is false if the members cannot fit now that these pods are back.
func (s *sparing) mayFit(pods []int) bool {
	nodes := make([]int, len(pods))
	for i, pod := range pods {
		nodes[i] = s.Pods[pod].Node
	}
	slices.Sort(nodes)
	nodes = slices.Compact(nodes)
	for index, shape := range s.Shapes {
		total := s.totals[index]
		for _, node := range nodes {
			if bound := s.bounds[index][node]; bound > 0 {
				total -= bound - s.slotsAtMost(index, node, bound)
			}
		}
		if total < shape.Count {
			return false
		}
	}
	return true
}

func (s *sparing) run(placements []Placement) []Placement {
	for changed := true; changed; {
		changed = false
		order := slices.Clone(s.evicted)
		slices.SortFunc(order, func(a, b int) int { return cmp.Or(s.saving(b).Compare(s.saving(a)), b-a) })
		triedGangs := map[int]bool{}
		for _, pod := range order {
			var found []Placement
			switch gang := s.Pods[pod].Gang; {
			case s.stopped():
				return nil
			case !s.isOut[pod]:
			case !s.broken(gang):
				found = s.tryWithout(s.goesWith(pod))
			case !triedGangs[gang]:
				triedGangs[gang] = true
				found = s.restoreGang(gang)
			}
			if found != nil {
				placements = found
				// A revived gang's last victims go singly from here on, and a higher floor may spare others.
				changed = changed || s.Pods[pod].Gang != NoGang || s.lowersFloor(pod)
			}
		}
	}
	return placements
}

func (s *state) broken(gang int) bool {
	return gang != NoGang && (s.roleDeficit[gang] > 0 || s.gangLoss[gang] > s.Gangs[gang].Surplus)
}

// saving is about what putting a victim back would save.
func (s *state) saving(index int) Cost {
	pod := &s.Pods[index]
	if pod.Held {
		return Cost{Priority: NoPriority}
	}
	count := int64(s.sizeWith(index))
	if s.broken(pod.Gang) {
		count = int64(s.gangLoss[pod.Gang])
	}
	cost := Cost{Priority: int64(pod.Priority), GPUs: count * pod.GPUs, GPUSeconds: count * pod.GPUSeconds, Pods: count, Seconds: count * pod.Seconds}
	for _, budget := range pod.Budgets {
		if s.budgets[budget] < 0 {
			cost.Violations++
		}
	}
	return cost
}

// restoreGang puts a fallen gang back, if the members fit with no more than its surplus gone.
func (s *sparing) restoreGang(gang int) []Placement {
	if found := s.tryWithout(s.podsOf[gang]); found != nil || s.Gangs[gang].Surplus <= 0 {
		return found
	}
	before := slices.Clone(s.evicted)
	var placements []Placement
	needed := 0
	for _, pod := range s.podsOf[gang] {
		unit := s.goesWith(pod)
		if unit[0] != pod {
			continue
		} else if found := s.tryWithout(unit); found != nil {
			placements = found
			continue
		}
		needed += len(unit)
		if needed > s.Gangs[gang].Surplus {
			break
		}
	}
	if s.broken(gang) {
		s.rollback(0)
		s.force(before)
		s.bound()
		return nil
	}
	return placements
}

// tryWithout puts victims back for good if the members still fit, and returns their places then.
func (s *sparing) tryWithout(pods []int) []Placement {
	for _, pod := range pods {
		s.move(pod, -1)
	}
	if s.mayFit(pods) && s.fit(false) != nil {
		before := s.evicted
		s.evicted = slices.DeleteFunc(slices.Clone(before), func(pod int) bool { return !s.isOut[pod] })
		if placements := s.fit(true); placements != nil {
			s.bound()
			return placements
		}
		s.evicted = before
	}
	for _, pod := range pods {
		s.move(pod, 1)
	}
	return nil
}

// fit returns places for all members with no further victim, or nil. It leaves them unplaced.
func (s *state) fit(filtered bool) []Placement {
	defer s.unplaceAll()
	how := byArithmetic
	if filtered {
		how = byFilter
	}
	if !s.placeMembers(how) {
		return nil
	}
	return slices.Clone(s.placed)
}
