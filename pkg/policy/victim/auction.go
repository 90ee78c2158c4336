package victim

import (
	"cmp"
	"maps"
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

// auction places every member of a shape, each time taking the victims that
// cost least for the room that they make. Offers grow dearer as the plan grows,
// so a stale one is made again only when it reaches the top.
type auction struct {
	*state
	shape, remaining, round int
	offers                  minheap.Heap[*offer]
	// parked has the nodes of each full domain. Only when that gains room can their offers get cheaper.
	parked map[domain]parking
}

// parking is some nodes of a domain, and the least room that the domain had when one of them bid.
type parking struct {
	nodes []int
	room  int64
}

// bidder is one node in an auction.
type bidder struct {
	rank int
	// latest is the node's one offer that counts, or nil.
	latest *offer
	// shelved is its last offer from when its domains had room, or nil.
	shelved *offer
	parked  bool
}

// placeShape reports whether count members of the shape have found a place on the nodes.
func (s *state) placeShape(shape int, nodes []int, count int) bool {
	a := &auction{state: s, shape: shape, parked: map[domain]parking{}}
	a.remaining, a.offers.Less = s.fillAll(shape, nodes, count, true), (*offer).before
	defer func() {
		for _, node := range nodes {
			s.bidders[node] = nil
		}
	}()
	bidders := make([]bidder, len(nodes))
	for rank, node := range nodes {
		bidders[rank].rank, a.bidders[node] = rank, &bidders[rank]
	}
	for _, node := range nodes {
		if a.remaining == 0 || s.stopped() {
			break
		}
		a.bid(node, false)
	}
	for a.remaining > 0 && a.offers.Len() > 0 && !s.stopped() {
		switch best := a.offers.Pop(); {
		case a.bidders[best.node].latest != best:
		case best.round != a.round:
			a.bid(best.node, best.filtered)
		default:
			a.accept(best)
		}
	}
	return a.remaining == 0
}

// accept evicts an offer's victims, if the filter agrees, and uses all the room that this makes.
func (a *auction) accept(best *offer) {
	mark := len(a.evicted)
	a.force(best.pods)
	if a.fill(a.shape, best.node, 1, true) == 0 {
		a.rollback(mark)
		if !best.filtered {
			a.bid(best.node, true)
		}
		return
	}
	a.remaining--
	a.round++
	touched := a.touched(best.node, best.pods)
	for _, node := range touched {
		a.remaining -= a.fill(a.shape, node, a.remaining, true)
	}
	for _, node := range touched {
		a.bidders[node].shelved = nil
		if a.remaining > 0 {
			a.bid(node, false)
		}
	}
	for more := a.floorsMove(a.shape) || slices.ContainsFunc(best.pods, a.counted); more && a.remaining > 0; {
		more = a.unpark()
	}
}

func (a *auction) counted(pod int) bool { return len(a.Pods[pod].CountsIn) > 0 }

// unpark brings back the nodes of the domains that have gained room, and reports whether that placed a member.
func (a *auction) unpark() bool {
	var nodes []int
	maps.DeleteFunc(a.parked, func(full domain, parked parking) bool {
		opened := a.tallies[full.spread].room(full.index) > parked.room
		if opened {
			nodes = append(nodes, parked.nodes...)
		}
		return opened
	})
	slices.SortFunc(nodes, func(x, y int) int { return a.bidders[x].rank - a.bidders[y].rank })
	before := a.remaining
	for _, node := range nodes {
		own := a.bidders[node]
		own.parked = false
		if placed := a.fill(a.shape, node, a.remaining, true); placed > 0 {
			a.remaining, own.shelved = a.remaining-placed, nil
			a.round++
		}
	}
	for _, node := range nodes {
		if own := a.bidders[node]; own.shelved != nil && a.spreadSlots(a.shape, node, 1, true) > 0 {
			own.latest = own.shelved
			a.offers.Push(own.latest)
		} else if a.remaining > 0 {
			a.bid(node, false)
		}
	}
	return a.remaining < before
}

// bid replaces a node's offer.
func (a *auction) bid(node int, filtered bool) {
	own, full := a.bidders[node], a.fullDomains(a.shape, node)
	if len(full) > 0 && !own.parked {
		parked := a.parked[full[0]]
		own.parked, a.parked[full[0]] = true, parking{append(parked.nodes, node), min(parked.room, a.tallies[full[0].spread].room(full[0].index))}
	}
	own.latest = a.offer(node, full, filtered)
	if len(full) == 0 {
		own.shelved = own.latest
	}
	if own.latest != nil {
		a.offers.Push(own.latest)
	}
}

func (a *auction) offer(node int, full []domain, filtered bool) *offer {
	among := a.podsOn[node]
	var deficits []deficit
	for _, closed := range full {
		counted := a.tallies[closed.spread].podsIn[closed.index]
		if len(counted) == 0 {
			return nil
		}
		among, deficits = slices.Compact(slices.Sorted(slices.Values(slices.Concat(among, counted)))), append(deficits, a.spreadDeficit(closed))
	}
	deficits = append(deficits, a.nodeDeficits(a.shape, node)...)
	var best *choice
	if filtered {
		best = a.cheapest(deficits, among, func() bool { return a.admits(a.shape, node) }, a.findBlockers(a.shape, node, among))
	} else {
		best = a.cheapest(deficits, among, nil, nil)
	}
	if best == nil {
		return nil
	}
	touched := a.touched(node, best.pods)
	slots := func() (sum int) {
		for _, node := range touched {
			sum += a.slotsAtMost(a.shape, node, a.remaining)
		}
		return sum
	}
	mark, before := len(a.evicted), slots()
	a.force(best.pods)
	gain := min(a.remaining, max(1, slots()-before))
	a.rollback(mark)
	return &offer{choice: *best, node: node, gain: gain, filtered: filtered, round: a.round, rank: a.bidders[node].rank}
}

// touched returns node and the nodes of the pods, as far as the shape may use them.
func (a *auction) touched(node int, pods []int) []int {
	nodes := []int{node}
	for _, pod := range pods {
		if a.bidders[a.Pods[pod].Node] != nil {
			nodes = append(nodes, a.Pods[pod].Node)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}
