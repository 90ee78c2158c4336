package placement

import (
	"cmp"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/topology"
)

// retrySteps bounds the members that one call of Place takes back to try their roles in other domains.
const retrySteps = 2000

// part returns the search for some of the members, of which need must fit.
func (p *search) part(members []*Member, need int) *search {
	request := *p.Request
	request.Members, request.Need, request.Sets, request.Pins = members, need, nil, nil
	sub := &search{Cluster: p.Cluster, Request: &request, ctx: p.ctx, gangSearch: p.gangSearch, set: p.set, rule: p.rule}
	sub.group()
	return sub
}

// inner returns the search for all of a role's or a segment's members.
func (p *search) inner(set *gang.PodSet, members []*Member) *search {
	within := *p
	within.set, within.rule = set, p.rule.Inner(set.Topology, set.SegmentSize > 0)
	return within.part(members, len(members))
}

// bySet sorts members by the role or segment that keeps them together, inside this search's set. The loose ones have none.
func (p *search) bySet(members []*Member) (sets []*gang.PodSet, inside map[*gang.PodSet][]*Member, loose []*Member) {
	inside = map[*gang.PodSet][]*Member{}
	for _, member := range members {
		set := gang.Together(member.Path, p.set)
		if set == nil {
			loose = append(loose, member)
			continue
		} else if inside[set] == nil {
			sets = append(sets, set)
		}
		inside[set] = append(inside[set], member)
	}
	return sets, inside, loose
}

// parts splits members into each role that has a topology, all other segments, and the rest. Those with the least choice are first.
func (p *search) parts(members []*Member) (parts []*search) {
	sets, inside, loose := p.bySet(members)
	var segmented []*Member
	for _, set := range sets {
		if set.SegmentSize > 0 {
			segmented = append(segmented, inside[set]...)
		} else {
			parts = append(parts, p.inner(set, inside[set]))
		}
	}
	choice := func(part *search) int { return 1 - min(1, len(part.rule.Needs)) - min(1, len(p.anchors[part.set])) }
	slices.SortStableFunc(parts, func(a, b *search) int {
		return cmp.Or(choice(a)-choice(b), cmp.Compare(p.gpusOf(b.mainGroup()), p.gpusOf(a.mainGroup())), len(b.Members)-len(a.Members))
	})
	for _, rest := range [][]*Member{segmented, loose} {
		if len(rest) > 0 {
			parts = append(parts, p.part(rest, len(rest)))
		}
	}
	return parts
}

// placePart returns the best that one of the parts can do.
func (p *search) placePart(part *search, leaves [][]*Node) Outcome {
	switch {
	case part.set != p.set:
		return part.withinRequired(joined(leaves))
	case part.nested:
		return part.placeSegments(leaves)
	default:
		return part.fill(leaves)
	}
}

func joined(leaves [][]*Node) []*Node {
	if len(leaves) == 1 {
		return leaves[0]
	}
	return slices.Concat(leaves...)
}

// compose places a gang or a role that has parts: first its minimum, and then as many more as fit.
func (p *search) compose(leaves [][]*Node) Outcome {
	inSegment := func(member *Member) bool { return member.Segment() != nil }
	if p.Sets == nil && p.Need < len(p.Members) && (p.Need == 1 || slices.ContainsFunc(p.Members, inSegment)) {
		return p.placeMore(p.Members, leaves)
	}
	minimum := p.placeMinimum(leaves)
	if minimum.Failure != nil || len(minimum.Places) == len(p.Members) {
		return minimum
	}
	placed := sets.New[*Member]()
	for _, place := range minimum.Places {
		placed.Insert(place.Member)
	}
	more := p.after(minimum.Places, func() Outcome { return p.placeMore(slices.DeleteFunc(slices.Clone(p.Members), placed.Has), leaves) })
	if more.Failure != nil {
		return minimum
	}
	return more
}

// placeMinimum picks the members that meet the need. Where others could stand in for those that find no room, it picks again.
func (p *search) placeMinimum(leaves [][]*Node) Outcome {
	var closest *Failure
	for eligible := p.Members; !p.late(); {
		picked, _ := pick(eligible, p.Openings())
		if len(picked) < p.Need {
			return Outcome{Failure: cmp.Or(closest, &Failure{})}
		}
		outcome := p.placeAll(picked, leaves)
		failure := outcome.Failure
		if failure == nil || failure.Err != nil {
			return outcome
		}
		alike := func(member *Member) bool {
			return member.Shape == failure.Member.Shape && gang.Together(member.Path, p.set) == gang.Together(failure.Member.Path, p.set)
		}
		if closest = closest.closest(failure); failure.Member == nil {
			return Outcome{Failure: closest}
		}
		allowed := len(slices.DeleteFunc(picked, func(member *Member) bool { return !alike(member) })) - max(1, failure.short)
		eligible = slices.DeleteFunc(slices.Clone(eligible), func(member *Member) bool {
			if alike(member) {
				allowed--
			}
			return alike(member) && allowed < 0
		})
	}
	return Outcome{Failure: &Failure{Err: ErrTimeout}}
}

// placeAll gives each part its best domain in turn. If one then has none, it tries the earlier ones elsewhere, and the other order.
func (p *search) placeAll(members []*Member, leaves [][]*Node) Outcome {
	parts := p.parts(members)
	first := p.inTurn(parts, leaves, false)
	if first.Failure == nil || first.Failure.Err != nil || len(parts) == 1 || p.retries > retrySteps {
		return first
	}
	// No order helps if the room is too small, or a part fails even when it is alone.
	if !p.coupled && (p.part(members, len(members)).solve(joined(leaves)).Failure != nil ||
		slices.ContainsFunc(parts[1:], func(part *search) bool { return p.placePart(part, leaves).Failure != nil })) {
		return first
	}
	for range 2 {
		if outcome := p.inTurn(parts, leaves, true); outcome.Failure == nil {
			return outcome
		}
		slices.Reverse(parts)
	}
	return first
}

func (p *search) inTurn(parts []*search, leaves [][]*Node, retry bool) Outcome {
	var closest *Failure
	for outcome := range p.options(parts[0], leaves, retry && len(parts) > 1) {
		if outcome.Failure != nil {
			outcome.Failure.short = len(parts[0].Members) - outcome.Failure.Fit
		} else if len(parts) > 1 {
			outcome = p.after(outcome.Places, func() Outcome { return p.inTurn(parts[1:], leaves, retry) })
		}
		if outcome.Failure == nil {
			return outcome
		}
		closest = closest.closest(outcome.Failure)
		if retry {
			p.retries += len(parts[0].Members)
		}
		if p.retries > retrySteps || p.late() {
			break
		}
	}
	return Outcome{Failure: cmp.Or(closest, &Failure{})}
}

// options yields a part's best outcome or, if all is set and it is a role, one for each domain that may take it.
func (p *search) options(part *search, leaves [][]*Node, all bool) iter.Seq[Outcome] {
	return func(yield func(Outcome) bool) {
		if !all || part.set == p.set {
			yield(p.placePart(part, leaves))
			return
		}
		for _, d := range part.bestFirst(topology.Required(part.rule, joined(leaves), p.anchors[part.set])) {
			if !part.mayTake(d, part.Need) || !yield(part.withinPreferred(d.Nodes)) {
				return
			}
		}
	}
}

// placeMore places as many as fit, a member or a segment at a time. It fails only if none does.
func (p *search) placeMore(members []*Member, leaves [][]*Node) Outcome {
	defer p.Rollback(p.ctx, p.Checkpoint())
	var places []Place
	var failure *Failure
	for _, part := range p.parts(members) {
		part.Need = 1
		outcome := p.placePart(part, leaves)
		if outcome.Failure != nil {
			failure = failure.and(outcome.Failure)
		} else if p.commit(outcome.Places) {
			places = append(places, outcome.Places...)
		}
	}
	if places == nil {
		return Outcome{Failure: cmp.Or(failure, &Failure{})}
	}
	return Outcome{Places: places}
}

// after runs a search with some places taken, and adds them to its outcome.
func (p *search) after(places []Place, next func() Outcome) Outcome {
	checkpoint := p.Checkpoint()
	outcome := Outcome{Failure: &Failure{}}
	if p.commit(places) {
		outcome = next()
	}
	return p.undo(checkpoint, places, outcome)
}

// undo takes back the places that were committed since a checkpoint, and adds them to an outcome that was found on top of them.
func (p *search) undo(checkpoint Checkpoint, places []Place, outcome Outcome) Outcome {
	failure := outcome.Failure
	if failure == nil {
		p.Rollback(p.ctx, checkpoint)
		return Outcome{Places: slices.Concat(places, outcome.Places)}
	}
	for i := range failure.Shortfalls {
		short := &failure.Shortfalls[i]
		short.Asked += short.Account.Used[short.Resource]
	}
	p.Rollback(p.ctx, checkpoint)
	failure.Fit += len(places)
	failure.rebaseShortfalls()
	return outcome
}

// commit adds places that a search has just found to the trial, so that later parts see them. It is false if one no longer holds.
func (p *search) commit(places []Place) bool {
	pass := p.newPass(nil)
	for _, place := range places {
		member, node := place.Member, place.Node
		// Only Reserve keeps unbound volumes from its siblings.
		if member.DiffersWithinShape() {
			if probe := p.probe(p.ctx, member, true, p.coupled); probe.coupledFilters && (!pass.admitsPinned(probe, member, node) || pass.reserve(probe, node) != nil) {
				return false
			}
		}
		g, status := p.grant(p.ctx, member, node)
		if status != nil {
			return false
		}
		pass.occupy(g)
	}
	p.anchor(places)
	return true
}

// anchor makes the rest of each role and segment join its members that were committed.
func (p *search) anchor(places []Place) {
	added := map[*gang.PodSet][]topology.Anchor{}
	for _, place := range places {
		for set := gang.Together(place.Member.Path, nil); set != nil; set = gang.Together(place.Member.Path, set) {
			if set != p.set {
				added[set] = append(added[set], topology.Anchor{Host: place.Node.Host(), Rank: place.Member.Rank})
			}
		}
	}
	for set, anchors := range added {
		before := p.anchors[set]
		p.anchors[set] = slices.SortedFunc(slices.Values(slices.Concat(before, anchors)), func(a, b topology.Anchor) int { return a.Rank.Compare(&b.Rank) })
		p.onRollback(func() { p.anchors[set] = before })
	}
}
