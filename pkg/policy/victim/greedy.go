package victim

import (
	"cmp"
	"slices"

	"muster.dev/muster/pkg/policy/minheap"
)

// offer is the cheapest known way to open a node for one more member.
type offer struct {
	choice
	node int
	// gain is how many of the remaining members the victims make room for, on all their nodes.
	gain int
	// filtered means that the filter agreed. round is when the offer was made.
	filtered bool
	round    int
	// rank is the node's place in the shape's order.
	rank int
}

func (o *offer) before(other *offer) bool {
	return cmp.Or(o.cost.comparePer(o.gain, other.cost, other.gain), o.rank-other.rank) < 0
}

// placeShape places every member of a shape, each time taking the victims that
// cost least for the room that they make. Offers grow dearer as the plan grows,
// so a stale one is made again only when it reaches the top.
func (s *state) placeShape(shape int) bool {
	remaining := s.Shapes[shape].Count
	ranks := make(map[int]int, len(s.Shapes[shape].Nodes))
	for rank, node := range s.Shapes[shape].Nodes {
		ranks[node] = rank
		remaining -= s.fill(shape, node, remaining, true)
	}
	offers := minheap.Heap[*offer]{Less: (*offer).before}
	latest := make(map[int]*offer, len(ranks))
	round := 0
	bid := func(node int, filtered bool) {
		latest[node] = s.offer(shape, node, remaining, ranks, filtered)
		if latest[node] != nil {
			latest[node].round = round
			offers.Push(latest[node])
		}
	}
	for _, node := range s.Shapes[shape].Nodes {
		if remaining == 0 || s.stopped() {
			break
		}
		bid(node, false)
	}
	for remaining > 0 && offers.Len() > 0 && !s.stopped() {
		best := offers.Pop()
		if latest[best.node] != best {
			continue
		}
		if best.round != round {
			bid(best.node, best.filtered)
			continue
		}
		mark := len(s.evicted)
		s.force(best.pods)
		if s.fill(shape, best.node, 1, true) == 0 {
			s.rollback(mark)
			if !best.filtered {
				bid(best.node, true)
			}
			continue
		}
		remaining--
		round++
		touched := s.touched(best.node, best.pods, ranks)
		for _, node := range touched {
			remaining -= s.fill(shape, node, remaining, true)
		}
		for _, node := range touched {
			if remaining > 0 {
				bid(node, false)
			}
		}
	}
	return remaining == 0
}

func (s *state) offer(shape, node, remaining int, ranks map[int]int, filtered bool) *offer {
	deficits := s.nodeDeficits(shape, node)
	var best *choice
	if filtered {
		accept := func() bool { return s.admits(shape, node) }
		best = s.cheapest(deficits, s.podsOn[node], accept, s.findBlockers(shape, node))
	} else {
		best = s.cheapest(deficits, s.podsOn[node], nil, nil)
	}
	if best == nil {
		return nil
	}
	touched := s.touched(node, best.pods, ranks)
	slots := func() (sum int) {
		for _, node := range touched {
			sum += s.slots(shape, node, remaining)
		}
		return sum
	}
	mark, before := len(s.evicted), slots()
	s.force(best.pods)
	gain := min(remaining, max(1, slots()-before))
	s.rollback(mark)
	return &offer{choice: *best, node: node, gain: gain, filtered: filtered, rank: ranks[node]}
}

// touched returns node and the nodes of the pods, as far as the shape may use them.
func (s *state) touched(node int, pods []int, usable map[int]int) []int {
	nodes := []int{node}
	for _, pod := range pods {
		if _, ok := usable[s.Pods[pod].Node]; ok {
			nodes = append(nodes, s.Pods[pod].Node)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// placeAll places every member. With onCredit, nodes are opened first as if all
// possible refunds were in, and the quota that is then overdrawn is freed
// afterwards, on whichever nodes that is cheapest.
func (s *state) placeAll(onCredit bool) bool {
	var creditors []int
	for index, pod := range s.Pods {
		if onCredit && len(pod.Quotas) > 0 && !s.isOut[index] {
			creditors = append(creditors, index)
		}
	}
	lend := func(times int64) {
		for _, index := range creditors {
			for _, quota := range s.Pods[index].Quotas {
				s.headroom[quota].add(s.Pods[index].Refund, times)
			}
		}
	}
	lend(1)
	s.onCredit = onCredit
	placed := true
	for shape := range s.Shapes {
		placed = placed && s.placeShape(shape)
	}
	s.onCredit = false
	// The victims' refunds were lent already, and stay.
	creditors = slices.DeleteFunc(creditors, func(pod int) bool { return s.isOut[pod] })
	lend(-1)
	return placed && (!onCredit || s.repay(creditors))
}

// repay evicts until no quota that the members draw on is overdrawn.
func (s *state) repay(creditors []int) bool {
	var deficits []deficit
	seen := map[[2]int]bool{}
	for _, at := range s.placed {
		for _, quota := range s.Nodes[at.Node].Quotas {
			for resource, charge := range s.Shapes[at.Shape].Charge {
				if key := [2]int{quota, resource}; charge > 0 && s.headroom[quota][resource] < 0 && !seen[key] {
					seen[key] = true
					deficits = append(deficits, s.quotaDeficit(quota, resource, 0))
				}
			}
		}
	}
	best := s.cheapest(deficits, creditors, nil, nil)
	if best != nil {
		s.force(best.pods)
	}
	return best != nil
}
