package victim

import "slices"

// Spread limits how many counted pods a domain may have when a member joins it.
// Topology spread constraints and required anti-affinity both take this form.
type Spread struct {
	// DomainOf has each node's domain, or NoDomain, where nothing counts and nothing is limited.
	DomainOf []int
	// Counts has the counted pods of each domain, possible victims or not.
	Counts []int64
	// Slack is how far above the floor a domain may be when a member joins it.
	Slack int64
	// Relative makes the floor the lowest count. Otherwise the floor is 0.
	Relative bool
}

// NoDomain is the domain of a node that a spread ignores.
const NoDomain = -1

// domain is one domain of one spread.
type domain struct{ spread, index int }

// tally is a spread with some pods evicted and some members placed.
type tally struct {
	*Spread
	// levels has each domain's count negated, so that an eviction raises it as it does free room.
	levels []int64
	floor  int64
	// domainsWith counts the domains by their count, which keeps the floor at no search.
	domainsWith []int
	// podsIn has the possible victims that count in each domain.
	podsIn [][]int
}

func newTally(spread *Spread) tally {
	t := tally{Spread: spread, levels: make([]int64, len(spread.Counts)), podsIn: make([][]int, len(spread.Counts))}
	for index, count := range spread.Counts {
		t.levels[index] = -count
		t.file(count, 1)
	}
	if spread.Relative && len(spread.Counts) > 0 {
		t.floor = slices.Min(spread.Counts)
	}
	return t
}

func (t *tally) file(count int64, domains int) {
	for int64(len(t.domainsWith)) <= count {
		t.domainsWith = append(t.domainsWith, 0)
	}
	t.domainsWith[count] += domains
}

// add counts one pod on the node more (1) or fewer (-1).
func (t *tally) add(node int, direction int64) {
	index := t.DomainOf[node]
	if index == NoDomain {
		return
	}
	before := -t.levels[index]
	t.levels[index] -= direction
	if !t.Relative {
		return
	}
	t.file(before, -1)
	t.file(before+direction, 1)
	if before == t.floor && (direction < 0 || t.domainsWith[before] == 0) {
		t.floor += direction
	}
}

// room is how many counted pods may join the domain one after another, if the floor stays.
func (t *tally) room(index int) int64 { return t.Slack + t.floor + t.levels[index] + 1 }

// spreadSlots is how many members, up to most, the node's domains take. Unless relative is set, it ignores the spreads whose floor may move.
func (s *state) spreadSlots(shape, node, most int, relative bool) int {
	for _, spread := range s.Shapes[shape].Obeys {
		t := &s.tallies[spread]
		if t.DomainOf[node] == NoDomain || t.Relative && !relative {
			continue
		}
		if room := t.room(t.DomainOf[node]); room <= 0 {
			return 0
		} else if slices.Contains(s.Shapes[shape].CountsIn, spread) {
			most = min(most, int(room))
		}
	}
	return most
}

// fullDomains lists the node's domains that take no member now.
func (s *state) fullDomains(shape, node int) (full []domain) {
	for _, spread := range s.Shapes[shape].Obeys {
		t := &s.tallies[spread]
		if index := t.DomainOf[node]; index != NoDomain && t.room(index) <= 0 {
			full = append(full, domain{spread, index})
		}
	}
	return full
}

func (s *state) spreadDeficit(full domain) deficit {
	t := &s.tallies[full.spread]
	return deficit{&t.levels[full.index], -t.Slack - t.floor, func(pod *Pod) int64 {
		if t.DomainOf[pod.Node] == full.index && slices.Contains(pod.CountsIn, full.spread) {
			return 1
		}
		return 0
	}}
}

// floorsMove reports whether placing one member can make room for another.
func (s *state) floorsMove(shape int) bool {
	return slices.ContainsFunc(s.Shapes[shape].Obeys, func(spread int) bool { return s.tallies[spread].Relative })
}

// lowersFloor reports whether evicting the pod can put members that are placed already out of bounds.
func (s *state) lowersFloor(pod int) bool {
	return slices.ContainsFunc(s.Pods[pod].CountsIn, func(spread int) bool { return s.tallies[spread].Relative })
}
