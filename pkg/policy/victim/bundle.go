package victim

import (
	"slices"

	"muster.dev/muster/pkg/policy/minheap"
)

// Bundle is members that stay inside one domain: a gang, a role or a segment.
type Bundle struct {
	// Count is how many such bundles there are. Each may have a domain of its own.
	Count int
	// DomainOf has each node's domain, or NoDomain for a node that is closed to it. If it is nil, all are one domain.
	DomainOf []int
	// Members counts, by shape, those that are in none of the Inner bundles.
	Members []int
	Inner   []Bundle
}

// means is what a placement may use.
type means int

const (
	byArithmetic means = iota
	byFilter
	byEviction
)

// scope is some of each shape's nodes.
type scope struct {
	nodes [][]int
	// splits has its domains for each bundle, by their numbers. Those with no node are nil.
	splits map[*Bundle][]*scope
}

func (s *scope) split(bundle *Bundle) []*scope {
	if domains, known := s.splits[bundle]; known {
		return domains
	}
	var domains []*scope
	for shape, nodes := range s.nodes {
		for _, node := range nodes {
			number := bundle.DomainOf[node]
			if number == NoDomain {
				continue
			}
			domains = append(domains, make([]*scope, max(0, number+1-len(domains)))...)
			if domains[number] == nil {
				domains[number] = &scope{nodes: make([][]int, len(s.nodes))}
			}
			domains[number].nodes[shape] = append(domains[number].nodes[shape], node)
		}
	}
	if s.splits == nil {
		s.splits = map[*Bundle][]*scope{}
	}
	s.splits[bundle] = domains
	return domains
}

// placeMembers reports whether all have found a place. If not, some may still have one.
func (s *state) placeMembers(how means) bool {
	if s.Layout != nil {
		return s.placeBundles(s.Layout, s.everywhere, how)
	}
	for shape := range s.Shapes {
		if !s.placeAlike(shape, s.Shapes[shape].Nodes, s.Shapes[shape].Count, how) {
			return false
		}
	}
	return true
}

func (s *state) placeAlike(shape int, nodes []int, count int, how means) bool {
	if how == byEviction {
		return s.placeShape(shape, nodes, count)
	}
	return s.fillAll(shape, nodes, count, how == byFilter) == 0
}

// placeOne places one bundle in a domain. If it does not fit, the state is as it was.
func (s *state) placeOne(bundle *Bundle, domain *scope, how means) bool {
	evicted, placed, fits := len(s.evicted), len(s.placed), domain != nil
	for i := 0; fits && i < len(bundle.Inner); i++ {
		fits = s.placeBundles(&bundle.Inner[i], domain, how)
	}
	for shape, count := range bundle.Members {
		fits = fits && (count == 0 || s.placeAlike(shape, domain.nodes[shape], count, how))
	}
	if !fits {
		s.unplace(placed)
		s.rollback(evicted)
	}
	return fits
}

// fillWith places up to most bundles in a domain with no further victim, and returns how many it did.
func (s *state) fillWith(bundle *Bundle, domain *scope, most int, how means) (placed int) {
	for placed < most && s.placeOne(bundle, domain, how) {
		placed++
	}
	return placed
}

func (s *state) placeBundles(bundle *Bundle, within *scope, how means) bool {
	if bundle.DomainOf == nil {
		return s.fillWith(bundle, within, bundle.Count, how) == bundle.Count
	}
	domains, remaining := within.split(bundle), bundle.Count
	for _, domain := range s.tightestFirst(bundle, domains) {
		remaining -= s.fillWith(bundle, domain, remaining, min(how, byFilter))
	}
	if remaining == 0 || how != byEviction {
		return remaining == 0
	}
	a := &domainAuction{state: s, bundle: bundle, domains: domains, remaining: remaining, latest: make([]*offer, len(domains))}
	return a.run()
}

// tightestFirst leaves the roomy domains to the bundles that follow. Alike bundles need no order.
func (s *state) tightestFirst(bundle *Bundle, domains []*scope) []*scope {
	shape := slices.IndexFunc(bundle.Members, func(count int) bool { return count > 0 })
	if bundle.Count > 1 || shape < 0 {
		return domains
	}
	room, open := map[*scope]int{}, slices.DeleteFunc(slices.Clone(domains), func(domain *scope) bool { return domain == nil })
	for _, domain := range open {
		s.effort += len(domain.nodes[shape])
		for _, node := range domain.nodes[shape] {
			room[domain] += s.slotsAtMost(shape, node, s.Shapes[shape].Count)
		}
	}
	open = slices.DeleteFunc(open, func(domain *scope) bool { return room[domain] < bundle.Members[shape] })
	slices.SortStableFunc(open, func(a, b *scope) int { return room[a] - room[b] })
	return open
}

// domainAuction does for bundles and domains what an auction does for members and nodes. An offer's node is a domain's number.
type domainAuction struct {
	*state
	bundle           *Bundle
	domains          []*scope
	remaining, round int
	offers           minheap.Heap[*offer]
	latest           []*offer
}

func (a *domainAuction) run() bool {
	a.offers.Less = (*offer).before
	for number := 0; number < len(a.domains) && !a.stopped(); number++ {
		a.bid(number)
	}
	for a.remaining > 0 && a.offers.Len() > 0 && !a.stopped() {
		switch best := a.offers.Pop(); {
		case a.latest[best.node] != best:
		case best.round != a.round:
			a.bid(best.node)
		default:
			placed, touched := a.open(best.node, byFilter)
			a.remaining -= placed
			a.round++
			for i := 0; i < len(touched) && a.remaining > 0; i++ {
				a.bid(touched[i])
			}
		}
	}
	return a.remaining == 0
}

// open evicts for one bundle in a domain, and uses all the room that this makes. It also returns the domains that have changed.
func (a *domainAuction) open(number int, how means) (placed int, touched []int) {
	mark := len(a.evicted)
	if !a.placeOne(a.bundle, a.domains[number], byEviction) {
		return 0, nil
	}
	placed, touched = 1, []int{number}
	for _, pod := range a.evicted[mark:] {
		if other := a.bundle.DomainOf[a.Pods[pod].Node]; other != NoDomain && other < len(a.domains) {
			touched = append(touched, other)
		}
	}
	slices.Sort(touched)
	touched = slices.Compact(touched)
	for _, other := range touched {
		placed += a.fillWith(a.bundle, a.domains[other], a.remaining-placed, how)
	}
	return placed, touched
}

// bid replaces a domain's offer.
func (a *domainAuction) bid(number int) {
	evicted, placed, before := len(a.evicted), len(a.placed), a.sums
	a.latest[number] = nil
	if gain, _ := a.open(number, byArithmetic); gain > 0 {
		a.latest[number] = &offer{choice: choice{cost: a.costSince(evicted, before, a.floor)}, node: number, gain: gain, round: a.round, rank: number}
		a.offers.Push(a.latest[number])
	}
	a.unplace(placed)
	a.rollback(evicted)
}

// Capacities has, by node, how many members of a shape would fit if all the pods were gone. Quotas do not count.
func (p *Problem) Capacities(shape int) []int {
	free, capacities := make([]Vector, len(p.Nodes)), make([]int, len(p.Nodes))
	for i, node := range p.Nodes {
		free[i] = slices.Clone(node.Free)
	}
	for _, pod := range p.Pods {
		free[pod.Node].add(pod.Frees, 1)
	}
	for _, node := range p.Shapes[shape].Nodes {
		capacities[node] = free[node].holds(p.Shapes[shape].Needs, p.Shapes[shape].Count)
	}
	return capacities
}
