package gang

import "slices"

// PodSet is a part of a workload with a minimum and a topology of its own. The
// root is the whole gang, and its children are roles. A member counts in its
// own set and in every set above that.
type PodSet struct {
	// Name is empty for the root.
	Name     string
	Minimum  int
	Topology Topology
	// Gated, Waiting, Placed and Succeeded count the members.
	Gated, Waiting, Placed, Succeeded int
	// Children are sorted by name. A member may be in none of them.
	Children []*PodSet
}

// Need is how many waiting members must be placed at once, for this set and
// all below it to have their minimums. 0 means that each may go alone.
func (s *PodSet) Need() int {
	below := 0
	for _, child := range s.Children {
		below += child.Need()
	}
	return max(below, -s.Surplus())
}

// Present counts the members that are, or can be, part of the minimum.
func (s *PodSet) Present() int { return s.Waiting + s.Placed + s.Succeeded }

// Surplus is how many members may go before the set is below its own minimum.
func (s *PodSet) Surplus() int { return s.Placed + s.Succeeded - s.Minimum }

// ShortChild returns the first set below this one that has too few waiting members, or nil.
func (s *PodSet) ShortChild() *PodSet {
	for _, child := range s.Children {
		if short := child.ShortChild(); short != nil {
			return short
		}
		if child.Waiting < child.Need() {
			return child
		}
	}
	return nil
}

// PathOf returns the sets below this one that a member is in, the widest first.
func (s *PodSet) PathOf(member *Member) []*PodSet {
	at := slices.IndexFunc(s.Children, func(child *PodSet) bool { return child.Name == member.Membership.Role })
	if at < 0 {
		return nil
	}
	return s.Children[at : at+1 : at+1]
}

// add counts a member in this set and in those on its path. A finished member must have succeeded.
func (s *PodSet) add(member *Member) {
	s.count(member.Stage)
	for _, below := range s.PathOf(member) {
		below.count(member.Stage)
	}
}

func (s *PodSet) count(stage Stage) {
	switch stage {
	case Gated:
		s.Gated++
	case Waiting:
		s.Waiting++
	case Placed:
		s.Placed++
	case Finished:
		s.Succeeded++
	}
}
