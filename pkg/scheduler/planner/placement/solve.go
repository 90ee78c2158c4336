package placement

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// reorders bounds how often a group that found no room is moved to the front.
	reorders = 3
	// backtrackSteps bounds the exhaustive search, beyond one step for each member.
	backtrackSteps = 2000
)

// solveAsSteered makes one greedy pass, which is exact for alike members with local filters.
// For the others, it tries what else might work.
func (p *search) solveAsSteered(scope []*Node) Outcome {
	groups := p.hardestFirst(scope)
	first, failed := p.greedy(groups, scope)
	if first.Failure == nil || first.Failure.Err != nil || len(p.Members) == 1 {
		return first
	}
	if p.Need < len(p.Members) && len(groups) > 1 {
		// Any members make the minimum, and more of the easy ones fit.
		easiest := slices.Clone(groups)
		slices.Reverse(easiest)
		if outcome, _ := p.greedy(easiest, scope); outcome.Failure == nil {
			return outcome
		}
	}
	for try := 0; failed > 0 && try < reorders; try++ {
		groups = slices.Concat(groups[failed:failed+1], groups[:failed], groups[failed+1:])
		var outcome Outcome
		outcome, failed = p.greedy(groups, scope)
		if outcome.Failure == nil {
			return outcome
		}
	}
	// A group that fails when it goes first fails in any order.
	if failed > 0 && !p.coupled && !p.ownVolumes && !p.sharesClaims {
		if places := p.backtrack(p.easiestMinimum(p.hardestFirst(scope)), scope); places != nil {
			return Outcome{Places: places}
		}
	}
	if p.late() {
		return Outcome{Failure: &Failure{Err: ErrTimeout}}
	}
	if key := AffinityKey(p.Members); key != "" && first.Failure.Fit > 0 {
		// The first member chose its siblings' domain with only itself in mind.
		if root := p.byLabel(scope, key); len(root.Children) > 1 {
			defer func(ruledOut sets.Set[steering]) { p.ruledOut, p.reaches = ruledOut, nil }(p.ruledOut)
			if outcome := p.inAnyOf(p.bestFirst(root), p.solve); outcome.Failure == nil {
				return outcome
			}
		}
	}
	return first
}

// AffinityKey is the topology key of the members' first required affinity to other pods, or empty.
func AffinityKey(members []*Member) string {
	for _, member := range members {
		if terms := member.Info.RequiredAffinityTerms; len(terms) > 0 {
			return terms[0].TopologyKey
		}
	}
	return ""
}

// hardestFirst orders the groups by the room that there is for each, the least first.
func (p *search) hardestFirst(scope []*Node) [][]*Member {
	if len(p.groups) == 1 {
		return p.groups
	}
	room := map[Shape]int{}
	for _, group := range p.groups {
		if p.late() {
			break
		}
		slots := p.slotsFor(group[0], scope)
		for _, node := range scope {
			room[group[0].Shape] += slots(node)
		}
	}
	return slices.SortedStableFunc(slices.Values(p.groups), func(a, b []*Member) int { return cmp.Compare(room[a[0].Shape], room[b[0].Shape]) })
}

// slotsFor returns an estimate, never too low, of how many such members a node of scope takes.
func (p *search) slotsFor(member *Member, scope []*Node) func(*Node) int {
	none := func(*Node) int { return 0 }
	probe := p.probe(p.ctx, member, p.IgnoreLoad, false)
	if probe.refusal != nil {
		return none
	}
	table := p.tableFor(probe)
	if err := p.refresh(p.ctx, table, probe, probe.scope(scope)); err != nil {
		return none // the pass that follows reports the error
	}
	return func(node *Node) int {
		if probe.only != nil && !probe.only.Has(node.Name) || table.refusalAt(node) != nil {
			return 0
		}
		return max(1, node.slots(member))
	}
}

// backtrack searches the assignments of these members, for gangs of mixed shapes
// that fit only one way. It tries one of any nodes that have the same room.
func (p *search) backtrack(groups [][]*Member, scope []*Node) []Place {
	members := slices.Concat(groups...)
	probes, usable := map[Shape]*probe{}, map[Shape][]*Node{}
	groupsOn := map[*Node]string{}
	for i, group := range groups {
		slots := p.slotsFor(group[0], scope)
		probes[group[0].Shape] = p.probe(p.ctx, group[0], p.IgnoreLoad, false)
		for _, node := range scope {
			if slots(node) > 0 {
				usable[group[0].Shape], groupsOn[node] = append(usable[group[0].Shape], node), fmt.Sprint(groupsOn[node], i, ",")
			}
		}
	}
	pass := p.newPass(scope)
	defer pass.end()
	steps := backtrackSteps + len(members)
	var placeFrom func(next, firstNode int) bool
	placeFrom = func(next, firstNode int) bool {
		if next == len(members) {
			return true
		}
		member := members[next]
		if next > 0 && members[next-1].Shape != member.Shape {
			firstNode = 0
		}
		tried := map[string]bool{}
		for i := firstNode; i < len(usable[member.Shape]) && steps > 0 && !p.late(); i++ {
			node := usable[member.Shape][i]
			if node.slots(member) == 0 {
				continue
			}
			room := fmt.Sprint(groupsOn[node], node.Info.Allocatable, node.Info.Requested, p.outlookOf(member, node).Key)
			if tried[room] {
				continue
			}
			steps--
			if !pass.admitsPinned(probes[member.Shape], member, node) {
				continue
			}
			tried[room] = true
			checkpoint := p.Checkpoint()
			pass.put(probes[member.Shape], member, node)
			if placeFrom(next+1, i) {
				return true
			}
			p.Rollback(p.ctx, checkpoint)
			pass.places = pass.places[:next]
		}
		return false
	}
	if !placeFrom(0, 0) {
		return nil
	}
	return pass.places
}
