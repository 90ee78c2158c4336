package victim

import "slices"

// state is the problem with some pods evicted and some members placed.
type state struct {
	*Problem
	// podsOn is by node, podsOf by gang, and podsIn by segment.
	podsOn, podsOf, podsIn [][]int
	// everywhere has all of each shape's nodes.
	everywhere *scope
	// bidders is by node, and nil for one that the auction in progress may not use.
	bidders []*bidder

	free, headroom []Vector
	budgets        []int
	tallies        []tally
	// gangLoss counts each gang's victims, and roleDeficit how far its roles are below their minimums.
	gangLoss, roleDeficit []int
	roles                 []int
	isOut                 []bool
	// evicted is in the order that the rules allowed.
	evicted []int
	placed  []Placement
	// sums is the cost of evicted, without Priority.
	sums Cost

	// banned pods may not be chosen in this run.
	banned []int
	// floor is a priority that the plan reaches anyway, so nothing below it is any better.
	floor int64
	// onCredit means that headroom has every pod's refund in it, evicted or not.
	onCredit bool
	// effort counts the steps of all runs so far.
	effort int
}

func newState(problem *Problem) *state {
	s := &state{
		Problem:     problem,
		podsOn:      make([][]int, len(problem.Nodes)),
		podsOf:      make([][]int, len(problem.Gangs)),
		podsIn:      make([][]int, len(problem.Segments)),
		everywhere:  &scope{},
		bidders:     make([]*bidder, len(problem.Nodes)),
		budgets:     slices.Clone(problem.Budgets),
		gangLoss:    make([]int, len(problem.Gangs)),
		roles:       slices.Clone(problem.Roles),
		roleDeficit: make([]int, len(problem.Gangs)),
		isOut:       make([]bool, len(problem.Pods)),
		floor:       NoPriority,
	}
	for _, shape := range problem.Shapes {
		s.everywhere.nodes = append(s.everywhere.nodes, shape.Nodes)
	}
	for _, node := range problem.Nodes {
		s.free = append(s.free, slices.Clone(node.Free))
	}
	for _, quota := range problem.Quotas {
		s.headroom = append(s.headroom, slices.Clone(quota))
	}
	for i := range problem.Spreads {
		s.tallies = append(s.tallies, newTally(&problem.Spreads[i]))
	}
	for i, pod := range problem.Pods {
		for _, spread := range pod.CountsIn {
			if t := &s.tallies[spread]; t.DomainOf[pod.Node] != NoDomain {
				t.podsIn[t.DomainOf[pod.Node]] = append(t.podsIn[t.DomainOf[pod.Node]], i)
			}
		}
		s.podsOn[pod.Node] = append(s.podsOn[pod.Node], i)
		if pod.Gang != NoGang {
			s.podsOf[pod.Gang] = append(s.podsOf[pod.Gang], i)
		}
		if pod.Segment > 0 {
			s.podsIn[pod.Segment-1] = append(s.podsIn[pod.Segment-1], i)
		}
	}
	return s
}

func (v Vector) add(other Vector, times int64) {
	for i, value := range other {
		v[i] += value * times
	}
}

// holds is how many times need fits into v. A resource that is not needed may be overdrawn.
func (v Vector) holds(need Vector, most int) int {
	for i, value := range need {
		if value > 0 {
			most = int(min(int64(most), max(0, v[i])/value))
		}
	}
	return most
}

func (s *state) stopped() bool { return s.Stop != nil && s.Stop() }

// move evicts (1) or restores (-1) one pod, without touching s.evicted.
func (s *state) move(index int, direction int64) {
	pod := &s.Pods[index]
	s.effort++
	s.isOut[index] = direction > 0
	s.free[pod.Node].add(pod.Frees, direction)
	if !s.onCredit {
		for _, quota := range pod.Quotas {
			s.headroom[quota].add(pod.Refund, direction)
		}
	}
	for _, spread := range pod.CountsIn {
		s.tallies[spread].add(pod.Node, -direction)
	}
	if pod.Gang != NoGang {
		s.gangLoss[pod.Gang] += int(direction)
		for _, role := range pod.Roles {
			before := min(0, s.roles[role])
			s.roles[role] -= int(direction)
			s.roleDeficit[pod.Gang] += before - min(0, s.roles[role])
		}
	}
	for _, budget := range pod.Budgets {
		before := min(0, s.budgets[budget])
		s.budgets[budget] -= int(direction)
		s.sums.Violations += int64(before - min(0, s.budgets[budget]))
	}
	if pod.Held {
		s.sums.Holds += direction
	} else {
		s.sums.GPUs += direction * pod.GPUs
		s.sums.GPUSeconds += direction * pod.GPUSeconds
		s.sums.Pods += direction
		s.sums.Seconds += direction * pod.Seconds
	}
	s.Rules.Moved(index, direction)
}

// breaksGang reports whether evicting the pod next would take its gang with it.
func (s *state) breaksGang(index int) bool {
	pod := &s.Pods[index]
	if pod.Gang == NoGang {
		return false
	}
	size := s.sizeWith(index)
	return s.gangLoss[pod.Gang]+size > s.Gangs[pod.Gang].Surplus || slices.ContainsFunc(pod.Roles, func(role int) bool { return s.roles[role] < size }) ||
		pod.Segment > 0 && size < s.Segments[pod.Segment-1]
}

// goesWith returns the pod's segment, or only the pod.
func (s *state) goesWith(index int) []int {
	if segment := s.Pods[index].Segment; segment > 0 {
		return s.podsIn[segment-1]
	}
	return []int{index}
}

// sizeWith is the length of goesWith.
func (s *state) sizeWith(index int) int {
	if segment := s.Pods[index].Segment; segment > 0 {
		return len(s.podsIn[segment-1])
	}
	return 1
}

// take evicts a pod with its segment, or with its gang if that has too little surplus left. It reports whether that is allowed.
func (s *state) take(index int) bool {
	unit, siblings := []int{index}, s.goesWith(index)
	if gang := s.Pods[index].Gang; s.breaksGang(index) {
		if s.Gangs[gang].Protected {
			return false
		}
		siblings = s.podsOf[gang]
	}
	for _, sibling := range siblings {
		if sibling != index && !s.isOut[sibling] {
			unit = append(unit, sibling)
		}
	}
	if slices.ContainsFunc(s.banned, func(pod int) bool { return slices.Contains(unit, pod) }) || !s.Rules.Allows(unit) {
		return false
	}
	s.force(unit)
	return true
}

// force evicts pods that were allowed in this state before.
func (s *state) force(pods []int) {
	for _, pod := range pods {
		s.move(pod, 1)
	}
	s.evicted = append(s.evicted, pods...)
}

// rollback restores all but the first count victims.
func (s *state) rollback(count int) {
	for _, pod := range s.evicted[count:] {
		s.move(pod, -1)
	}
	s.evicted = s.evicted[:count]
}

// costSince is the cost of the victims after the first count, when sums stood at before.
func (s *state) costSince(count int, before Cost, floor int64) Cost {
	cost := Cost{
		Violations: s.sums.Violations - before.Violations,
		Priority:   floor,
		GPUs:       s.sums.GPUs - before.GPUs,
		GPUSeconds: s.sums.GPUSeconds - before.GPUSeconds,
		Pods:       s.sums.Pods - before.Pods,
		Seconds:    s.sums.Seconds - before.Seconds,
		Holds:      s.sums.Holds - before.Holds,
	}
	for _, index := range s.evicted[count:] {
		if pod := &s.Pods[index]; !pod.Held {
			cost.Priority = max(cost.Priority, int64(pod.Priority))
		}
	}
	return cost
}

func (s *state) occupy(at Placement, times int64) {
	s.free[at.Node].add(s.Shapes[at.Shape].Needs, -times)
	for _, quota := range s.Nodes[at.Node].Quotas {
		s.headroom[quota].add(s.Shapes[at.Shape].Charge, -times)
	}
	for _, spread := range s.Shapes[at.Shape].CountsIn {
		s.tallies[spread].add(at.Node, times)
	}
}

func (s *state) place(at Placement) {
	s.occupy(at, 1)
	s.placed = append(s.placed, at)
}

func (s *state) unplaceAll() { s.unplace(0) }

// unplace takes back all but the first count members.
func (s *state) unplace(count int) {
	for _, at := range s.placed[count:] {
		s.occupy(at, -1)
	}
	s.placed = s.placed[:count]
}

// slots is how many more members, up to most, fit the node, its quotas and its domains by arithmetic.
func (s *state) slots(shape, node, most int) int {
	return s.spreadSlots(shape, node, s.slotsAtMost(shape, node, most), true)
}

// slotsAtMost is slots however the floors may move. Putting a victim back never raises it.
func (s *state) slotsAtMost(shape, node, most int) int {
	most = s.free[node].holds(s.Shapes[shape].Needs, most)
	for _, quota := range s.Nodes[node].Quotas {
		most = s.headroom[quota].holds(s.Shapes[shape].Charge, most)
	}
	return s.spreadSlots(shape, node, most, false)
}

// fillAll places members on some of the shape's nodes with no further victim, and returns how many remain.
func (s *state) fillAll(shape int, nodes []int, remaining int, filtered bool) int {
	again := s.floorsMove(shape)
	for {
		s.effort += len(nodes)
		before := remaining
		var roomy []int
		for _, node := range nodes {
			remaining -= s.fill(shape, node, remaining, filtered)
			if remaining == 0 {
				return 0
			}
			if again && s.slotsAtMost(shape, node, 1) > 0 {
				roomy = append(roomy, node)
			}
		}
		if remaining == before || !again {
			return remaining
		}
		nodes = roomy
	}
}

// fill places up to most members on the node, and returns how many it did.
func (s *state) fill(shape, node, most int, filtered bool) int {
	slots := s.slots(shape, node, most)
	for placed := range slots {
		if filtered && !s.admits(shape, node) {
			return placed
		}
		s.place(Placement{shape, node})
	}
	return slots
}

// admitsEffort is what one call of the filter counts as, against a step of arithmetic.
const admitsEffort = 50

func (s *state) admits(shape, node int) bool {
	s.effort += admitsEffort
	return s.Filter.Admits(shape, node, s.evicted, s.placed)
}
