package placement

import (
	"cmp"
	"slices"

	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/topology"
)

// Segment implements gang.Segmented.
func (m *Member) Segment() *gang.PodSet { return gang.SegmentOf(m.Path) }

// Segment implements gang.Segmented.
func (p Place) Segment() *gang.PodSet { return p.Member.Segment() }

// placeSegments places members that are all in segments, a segment at a time. Unless the Need is all of them, it skips those that find no room.
func (p *search) placeSegments(leaves [][]*Node) Outcome {
	segments, checkpoint := gang.Units(p.Members), p.Checkpoint()
	begun := func(members []*Member) bool { return len(p.anchors[members[0].Segment()]) > 0 }
	segments = slices.Concat(slices.DeleteFunc(slices.Clone(segments), func(members []*Member) bool { return !begun(members) }), slices.DeleteFunc(segments, begun))
	var places []Place
	var failure *Failure
	var hopeless *search
	rounds, fit := map[*topology.Rule]*round{}, 0
	for _, members := range segments {
		segment, outcome := p.inner(members[0].Segment(), members), Outcome{}
		if hopeless != nil && !begun(members) && segment.isLike(hopeless) {
			continue
		} else if !begun(members) {
			if rounds[segment.rule] == nil {
				rounds[segment.rule] = p.newRound(segment.rule, leaves)
			}
			outcome = rounds[segment.rule].place(segment)
		}
		if outcome.Places == nil {
			outcome = segment.withinRequired(joined(leaves))
		}
		if outcome.Failure == nil && p.commit(outcome.Places) {
			places, fit = append(places, outcome.Places...), fit+1
			continue
		}
		failure = failure.and(cmp.Or(outcome.Failure, &Failure{}))
		if p.Need == len(p.Members) || p.late() {
			break
		} else if !begun(members) {
			hopeless = segment
		}
	}
	if failure == nil || places != nil && p.Need < len(p.Members) {
		return p.undo(checkpoint, places, Outcome{})
	}
	failure.Fit = 0 // a part of a segment is of no use
	outcome := p.undo(checkpoint, places, Outcome{Failure: failure})
	if misfit := failure.Misfit; misfit != nil && p.Need == len(p.Members) {
		misfit.Segments, misfit.SegmentsFit, misfit.SmallerSize = len(segments), fit, p.smallerSize(joined(leaves))
	}
	return outcome
}

// isLike reports whether two segments would fail alike.
func (p *search) isLike(other *search) bool {
	return p.rule == other.rule && slices.EqualFunc(p.Members, other.Members, func(a, b *Member) bool { return a.Shape == b.Shape && !a.DiffersWithinShape() })
}

// smallerSize is the largest size, of those that divide the members, in which they would seem to fit. It is 0 if there is none above 1.
func (p *search) smallerSize(scope []*Node) int {
	rule, size := p.mainSegments()
	if size == 1 || len(p.groups) > 1 {
		return 0
	}
	domains, room := topology.Required(rule, scope, nil).Leaves(), p.slotsIn(scope)
	if roomInSegments(domains, room, size) >= len(p.Members) {
		return 0 // what is in the way is nothing that an estimate sees
	}
	for size--; size > 1; size-- {
		if len(p.Members)%size == 0 && roomInSegments(domains, room, size) >= len(p.Members) {
			return size
		}
	}
	return 0
}

// round offers new segments their domains in a fixed order: leaf by leaf, and in each the tightest first.
type round struct {
	*cursor
	// domains have their Room for members of the shape.
	domains []*domain
	shape   Shape
}

func (p *search) newRound(rule *topology.Rule, leaves [][]*Node) *round {
	r, room := &round{shape: p.mainGroup()[0].Shape}, p.slotsIn(joined(leaves))
	var parts [][]*Node
	for _, leaf := range leaves {
		root := topology.Required(rule, leaf, nil)
		root.Measure(func(d *domain) int { return room(d.Nodes) })
		root.Sort(topology.Tighter)
		for _, d := range root.Leaves() {
			r.domains, parts = append(r.domains, d), append(parts, d.Nodes)
		}
	}
	r.cursor = p.newCursor(parts)
	return r
}

// place goes on from the domain of the last segment. It returns no failure, only no places.
func (r *round) place(segment *search) Outcome {
	var takes int
	for _, member := range segment.Members {
		if member.Shape == r.shape {
			takes++
		}
	}
	r.moveBeside(segment.Members[0])
	for range r.domains {
		if d := r.domains[r.at]; d.Room >= takes {
			if outcome := segment.withinPreferred(d.Nodes); outcome.Failure == nil {
				d.Room -= takes
				return outcome
			} else if segment.late() {
				break
			}
		}
		r.advance()
	}
	return Outcome{}
}

// wholeSegments drops the places of the optional segments that have some member without one.
func wholeSegments(places []Place) []Place {
	counts := map[*gang.PodSet]int{}
	for _, place := range places {
		counts[place.Segment()]++
	}
	return slices.DeleteFunc(places, func(place Place) bool {
		segment := place.Segment()
		return segment != nil && segment.Optional() && counts[segment] < segment.Waiting
	})
}
