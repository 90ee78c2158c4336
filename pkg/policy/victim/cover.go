package victim

import (
	"cmp"
	"slices"
)

// coverSteps bounds the subsets that one cover tries beyond its first, greedy answer.
const coverSteps = 256

// deficit is one resource of a node or quota that must rise to want.
type deficit struct {
	level *int64
	want  int64
	// gives is what evicting a pod adds to level.
	gives func(*Pod) int64
}

// choice is further victims, with what they add to the cost.
type choice struct {
	pods []int
	cost Cost
}

// cover is a branch-and-bound search for the cheapest victims that close some deficits.
type cover struct {
	*state
	deficits   []deficit
	candidates []int
	// supply[d][i] is what candidates[i:] could give to deficit d.
	supply [][]int64
	// accept, if not nil, has the last word on a set that closes the deficits.
	accept func() bool

	start  int
	before Cost
	steps  int
	best   *choice
}

// cheapest returns the best cover found, or incumbent if none is better. It leaves the state as it was.
func (s *state) cheapest(deficits []deficit, among []int, accept func() bool, incumbent *choice) *choice {
	c := cover{state: s, deficits: deficits, accept: accept, start: len(s.evicted), before: s.sums, best: incumbent}
	for _, pod := range among {
		if !s.isOut[pod] && (accept != nil || c.helps(pod)) {
			c.candidates = append(c.candidates, pod)
		}
	}
	s.sortCheapestFirst(c.candidates)
	s.effort += len(among)
	c.steps = coverSteps + len(c.candidates)
	for _, deficit := range deficits {
		supply := make([]int64, len(c.candidates)+1)
		for i, pod := range slices.Backward(c.candidates) {
			supply[i] = supply[i+1] + deficit.gives(&s.Pods[pod])
		}
		c.supply = append(c.supply, supply)
	}
	c.dive(0)
	return c.best
}

func (c *cover) dive(from int) {
	closed := !slices.ContainsFunc(c.deficits, func(d deficit) bool { return *d.level < d.want })
	if closed && (c.accept == nil || c.accept()) {
		c.best = &choice{pods: slices.Clone(c.evicted[c.start:]), cost: c.costSince(c.start, c.before, c.floor)}
		return
	}
	for i := from; i < len(c.candidates) && c.steps > 0 && c.reachable(i); i++ {
		pod := c.candidates[i]
		if c.isOut[pod] || c.accept == nil && !c.helps(pod) {
			continue
		}
		if c.accept != nil && c.stopped() {
			return
		}
		c.steps--
		mark := len(c.evicted)
		if c.take(pod) && (c.best == nil || c.costSince(c.start, c.before, c.floor).Compare(c.best.cost) < 0) {
			c.dive(i + 1)
		}
		c.rollback(mark)
	}
}

func (c *cover) helps(pod int) bool {
	return slices.ContainsFunc(c.deficits, func(d deficit) bool { return *d.level < d.want && d.gives(&c.Pods[pod]) > 0 })
}

func (c *cover) reachable(from int) bool {
	for i, deficit := range c.deficits {
		if *deficit.level+c.supply[i][from] < deficit.want {
			return false
		}
	}
	return true
}

// sortCheapestFirst orders pods by what each would cost if it went next.
func (s *state) sortCheapestFirst(pods []int) {
	slices.SortFunc(pods, func(a, b int) int { return cmp.Or(s.estimate(a).Compare(s.estimate(b)), a-b) })
}

// sortCheapestDeviceFirst keeps the pods of a device together, ordered by what it costs to clear it.
func (s *state) sortCheapestDeviceFirst(pods []int) {
	costs := map[[2]int]Cost{}
	deviceOf := func(pod int) [2]int { return [2]int{s.Pods[pod].Node, cmp.Or(s.Pods[pod].Device, -1-pod)} }
	for _, pod := range pods {
		own := s.estimate(pod)
		if sum, begun := costs[deviceOf(pod)]; begun {
			own = Cost{Violations: sum.Violations + own.Violations, Priority: max(sum.Priority, own.Priority), GPUs: sum.GPUs + own.GPUs,
				GPUSeconds: sum.GPUSeconds + own.GPUSeconds, Pods: sum.Pods + own.Pods, Seconds: sum.Seconds + own.Seconds, Holds: sum.Holds + own.Holds}
		}
		costs[deviceOf(pod)] = own
	}
	if len(costs) < len(pods) {
		slices.SortStableFunc(pods, func(a, b int) int {
			return cmp.Or(costs[deviceOf(a)].Compare(costs[deviceOf(b)]), s.Pods[a].Device-s.Pods[b].Device)
		})
	}
}

// estimate takes the other members of a falling gang to be like this one.
func (s *state) estimate(index int) Cost {
	pod := &s.Pods[index]
	if pod.Held {
		return Cost{Priority: NoPriority, Holds: 1}
	}
	count := int64(s.sizeWith(index))
	if s.breaksGang(index) {
		count = int64(max(1, len(s.podsOf[pod.Gang])-s.gangLoss[pod.Gang]))
	}
	cost := Cost{Priority: max(s.floor, int64(pod.Priority)), GPUs: count * pod.GPUs, GPUSeconds: count * pod.GPUSeconds, Pods: count, Seconds: count * pod.Seconds}
	for _, budget := range pod.Budgets {
		cost.Violations += max(0, count-int64(max(0, s.budgets[budget])))
	}
	return cost
}

// nodeDeficits lists what the node lacks for one more member.
func (s *state) nodeDeficits(shape, node int) []deficit {
	var deficits []deficit
	for resource, need := range s.Shapes[shape].Needs {
		if need > 0 && s.free[node][resource] < need {
			deficits = append(deficits, deficit{&s.free[node][resource], need, func(pod *Pod) int64 {
				if pod.Node == node {
					return pod.Frees[resource]
				}
				return 0
			}})
		}
	}
	for _, quota := range s.Nodes[node].Quotas {
		for resource, charge := range s.Shapes[shape].Charge {
			if charge > 0 && s.headroom[quota][resource] < charge {
				deficits = append(deficits, s.quotaDeficit(quota, resource, charge))
			}
		}
	}
	return deficits
}

func (s *state) quotaDeficit(quota, resource int, want int64) deficit {
	return deficit{&s.headroom[quota][resource], want, func(pod *Pod) int64 {
		if !s.onCredit && slices.Contains(pod.Quotas, quota) {
			return pod.Refund[resource]
		}
		return 0
	}}
}

// findBlockers evicts all of some pods that may go, then puts back, dearest first,
// each pod that the member does not need gone. It finds blockers that arithmetic cannot see.
func (s *state) findBlockers(shape, node int, among []int) *choice {
	start, before := len(s.evicted), s.sums
	defer s.rollback(start)
	pods := slices.DeleteFunc(slices.Clone(among), func(pod int) bool { return s.isOut[pod] })
	s.sortCheapestFirst(pods)
	s.sortCheapestDeviceFirst(pods)
	fitsWithout := func(pods []int) bool {
		s.rollback(start)
		for _, pod := range pods {
			if !s.isOut[pod] {
				s.take(pod)
			}
		}
		return s.slots(shape, node, 1) == 1 && s.admits(shape, node)
	}
	if !fitsWithout(pods) {
		return nil
	}
	for i := len(pods) - 1; i >= 0 && !s.stopped(); i-- {
		if fewer := slices.Delete(slices.Clone(pods), i, i+1); fitsWithout(fewer) {
			pods = fewer
		}
	}
	fitsWithout(pods)
	return &choice{pods: slices.Clone(s.evicted[start:]), cost: s.costSince(start, before, s.floor)}
}
