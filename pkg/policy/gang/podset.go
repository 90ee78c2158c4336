package gang

import (
	"cmp"
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/topology"
)

// PodSet is a part of a workload with a minimum and a topology of its own. The
// root is the whole gang. Below it are roles, in either segments, and in any of
// those the lead members. A member counts in its own set and in every set above that.
type PodSet struct {
	// Name is empty for the root, and unique in the gang.
	Name     string
	Minimum  int
	Topology topology.Constraint
	// SegmentSize is 0 unless the set is a segment. One that is in the minimum has that as its own Minimum.
	SegmentSize int
	// Unready marks an Optional segment that lacks members to start with.
	Unready bool
	// Gated, Waiting, Placed and Succeeded count the members.
	Gated, Waiting, Placed, Succeeded int
	// InOptional of the waiting members are in Optional segments.
	InOptional int
	// Absent is the part of the minimum that does not exist, and that the others may go on without.
	Absent int
	// Children have no member in common. A member may be in none of them.
	Children []*PodSet
}

// Need is how many waiting members must be placed at once, for this set and
// all below it to have their minimums. 0 means that each may go alone.
func (s *PodSet) Need() int { return max(s.sumBelow((*PodSet).Need), -s.Surplus()-s.Absent) }

// Lacks is Need with the absent members.
func (s *PodSet) Lacks() int { return max(s.sumBelow((*PodSet).Lacks), -s.Surplus()) }

// Size is the fewest members that meet every minimum.
func (s *PodSet) Size() int { return max(s.sumBelow((*PodSet).Size), s.Minimum) }

func (s *PodSet) sumBelow(value func(*PodSet) int) (sum int) {
	for _, child := range s.Children {
		sum += value(child)
	}
	return sum
}

// Selective reports whether it matters which of the waiting members meet the need.
func (s *PodSet) Selective() bool {
	return s.sumBelow((*PodSet).Need) > 0 || s.InOptional > 0 && s.Need() > 0
}

// Optional is true for a segment above the minimum. Its members fill no other set's need.
func (s *PodSet) Optional() bool { return s.SegmentSize > 0 && s.Minimum == 0 }

// Short reports whether too few members wait to meet the need.
func (s *PodSet) Short() bool { return s.Waiting-s.InOptional < s.Need() }

// Present counts the members that are, or can be, part of the minimum.
func (s *PodSet) Present() int { return s.Waiting + s.Placed + s.Succeeded }

// Surplus is how many members may go before the set is below its own minimum.
func (s *PodSet) Surplus() int { return s.Placed + s.Succeeded - s.Minimum }

// Below yields every set below this one, each before its children.
func (s *PodSet) Below() iter.Seq[*PodSet] {
	return func(yield func(*PodSet) bool) { s.walk(yield) }
}

func (s *PodSet) walk(yield func(*PodSet) bool) bool {
	return !slices.ContainsFunc(s.Children, func(child *PodSet) bool { return !yield(child) || !child.walk(yield) })
}

// ShortChild returns the widest set below this one that has too few waiting members, or nil.
func (s *PodSet) ShortChild() *PodSet {
	for set := range s.Below() {
		if set.Short() {
			return set
		}
	}
	return nil
}

// add counts members in this set and in those on their path. Finished members must have succeeded.
func (s *PodSet) add(path []*PodSet, stage Stage, members int) {
	*s.countOf(stage) += members
	for _, below := range path {
		*below.countOf(stage) += members
	}
}

func (s *PodSet) countOf(stage Stage) *int {
	switch stage {
	case Gated:
		return &s.Gated
	case Waiting:
		return &s.Waiting
	case Placed:
		return &s.Placed
	default:
		return &s.Succeeded
	}
}

// Openings are the places in a gang's minimum that are not filled yet. Each belongs
// to one set, and any member of that set can fill it. Those of the root are under nil.
type Openings map[*PodSet]int

// closed is the entry of a set whose members may fill no opening.
const closed = -1

// Openings returns Need places in all.
func (s *PodSet) Openings() Openings {
	own := func(set *PodSet) int { return set.Need() - set.sumBelow((*PodSet).Need) }
	openings := Openings{nil: own(s)}
	for set := range s.Below() {
		openings[set] = own(set)
		if set.Optional() {
			openings[set] = closed
		}
	}
	return openings
}

// Fill gives a member with this path the opening that the fewest others could fill. It is false if none is left for it.
func (o Openings) Fill(path []*PodSet) bool {
	for _, set := range slices.Backward(path) {
		if o[set] == closed {
			return false
		} else if o[set] > 0 {
			o[set]--
			return true
		}
	}
	if o[nil] == 0 {
		return false
	}
	o[nil]--
	return true
}

// LeastAsk is the least that members who meet the need are charged, in each resource. paths matches charges.
func (s *PodSet) LeastAsk(charges []amount.Amounts, paths [][]*PodSet) amount.Amounts {
	names, members, least := map[v1.ResourceName]bool{}, make([]int, len(charges)), amount.Amounts{}
	for i, charge := range charges {
		members[i] = i
		for name := range charge {
			names[name] = true
		}
	}
	for name := range names {
		slices.SortFunc(members, func(a, b int) int { return cmp.Compare(charges[a][name], charges[b][name]) })
		openings := s.Openings()
		for _, i := range members {
			if openings.Fill(paths[i]) && charges[i][name] > 0 {
				least[name] = min(amount.Ceiling, least[name]+charges[i][name])
			}
		}
	}
	return least
}
