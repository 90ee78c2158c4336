package placement

import (
	"cmp"
	"errors"
	"slices"

	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/gang"
)

// pass places members one after another on some nodes, and never takes one back.
type pass struct {
	*search
	scope  []*Node
	start  Checkpoint
	places []Place
	// failure is that of the first member that found no node, and failedGroup its group.
	failure     *Failure
	failedGroup int
	// steered has the reach that each shared claim is to be allocated in.
	steered map[*ledger.Claim]steered
	// openings is nil unless the request has Sets.
	openings gang.Openings
}

func (p *search) newPass(scope []*Node) *pass {
	return &pass{search: p, scope: scope, start: p.Checkpoint()}
}

func (p *pass) end() { p.Rollback(p.ctx, p.start) }

// greedy makes one pass over the groups in the given order. It also returns the index of the group that failed.
func (p *search) greedy(groups [][]*Member, scope []*Node) (Outcome, int) {
	pass := p.newPass(scope)
	defer pass.end()
	if p.Sets == nil {
		pass.goRound(slices.Clone(groups), pass.placeGroup, len(p.Members))
	} else {
		pass.fillRoles(slices.Clone(groups))
	}
	if pass.broke() {
		return Outcome{Failure: pass.failure}, pass.failedGroup
	}
	if len(pass.places) >= p.Need {
		return Outcome{Places: pass.places}, 0
	}
	pass.end()
	failure := cmp.Or(pass.failure, &Failure{})
	failure.Fit = len(pass.places)
	failure.rebaseShortfalls()
	return Outcome{Failure: failure}, pass.failedGroup
}

// goRound gives each group to place, and keeps in it the members that are left. A member may
// wait for a sibling that it must be near, so it goes on while that helps, up to a number of places.
func (p *pass) goRound(left [][]*Member, place func([]*Member) (rest []*Member), most int) {
	for placed := -1; placed < len(p.places) && len(p.places) < most; {
		placed, p.failure = len(p.places), nil
		for i := range left {
			hadFailed := p.failure != nil
			left[i] = place(left[i])
			if p.failure != nil && !hadFailed {
				p.failedGroup = i
			}
			if p.broke() {
				return
			}
		}
		if !p.coupled || len(left) == 1 {
			return
		}
	}
}

// broke reports whether the pass has met an error.
func (p *pass) broke() bool { return p.failure != nil && p.failure.Err != nil }

// placeGroup places what it can of some alike members, and returns the rest.
func (p *pass) placeGroup(members []*Member) (rest []*Member) {
	for len(members) > 0 {
		// What has been found is used if it is enough, so the rest of a large elastic gang follows in later turns.
		if len(p.places) > 0 && p.late() {
			if len(p.places) < p.Need {
				p.failure = &Failure{Err: ErrTimeout}
			}
			break
		}
		p.steer(members[0])
		probe := p.probe(p.ctx, members[0], p.IgnoreLoad, p.coupled)
		placed, failed := p.placeWith(probe, members)
		members = members[placed:]
		if !failed {
			continue
		}
		// Members with their own volumes or claims may fare better than this one, while that can matter.
		if !members[0].DiffersWithinShape() || p.failure.Err != nil || len(p.Members)-len(rest)-1 < p.Need {
			break
		}
		rest, members = append(rest, members[0]), members[1:]
	}
	return append(rest, members...)
}

// placeWith places the probed member, and those after it that the probe serves too. failed is about the next one.
func (p *pass) placeWith(probe *probe, members []*Member) (placed int, failed bool) {
	refused := &refusals{}
	fail := func(ranking *ranking, err error) (int, bool) {
		if err != nil {
			p.failure = &Failure{Err: err}
		} else {
			p.failure = p.failure.and(p.diagnose(probe, ranking, refused, len(members)-placed))
		}
		return placed, true
	}
	if probe.refusal != nil {
		if probe.refusal.IsError() {
			return fail(nil, probe.refusal.AsError())
		}
		return fail(nil, nil)
	}
	ranking, err := p.rank(p.ctx, probe, p.scope)
	if err != nil || ranking.first == nil {
		return fail(ranking, err)
	}
	inGang := len(p.Members) > 1
	if inGang || ranking.table.scored == nil {
		if err := probe.preScore(p.ctx, []*Node{ranking.first}); err != nil {
			return fail(ranking, err)
		}
	}
	repeats := probe.preScored && !probe.scoresAcrossNodes(inGang) && p.repeatable(probe)
	p.coupled, p.ownVolumes = p.coupled || probe.coupledFilters || !repeats, p.ownVolumes || probe.hasVolumes
	choose := p.choose
	if repeats {
		choose = p.besideLikeEnds
	}
	for {
		node, err := choose(probe, ranking, refused)
		if node == nil {
			return fail(ranking, err)
		}
		if status := p.put(probe, members[placed], node); status != nil {
			refused.byStatus(node, status)
			return fail(ranking, nil)
		}
		placed++
		if !repeats || placed == len(members) || !p.serves(probe, members[placed]) || p.coupled && p.late() {
			return placed, false
		}
		if err := errors.Join(p.showSibling(probe, members[placed-1], node), ranking.putBack(p.ctx, node)); err != nil {
			return fail(ranking, err)
		}
	}
}

// put adds a member to the trial. It returns the status of a Reserve plugin that refuses, or says which devices are lacking.
func (p *pass) put(probe *probe, member *Member, node *Node) *fwk.Status {
	g, status := p.grant(p.ctx, member, node)
	if status != nil {
		return status
	}
	// Nothing comes after the last member that could see it.
	if len(p.places)+1 < len(p.Members) {
		if probe.coupledFilters && probe.member == member {
			if status := p.reserve(probe, node); status != nil {
				return status
			}
		}
		p.occupy(g)
	}
	p.places = append(p.places, g.Place)
	return nil
}

func (p *pass) occupy(g grant) {
	p.take(g)
	p.add(p.ctx, g.Node, g.Member.Info)
	p.charge(p.Queue, g.Node, g.Charge)
}

// reserve keeps the member's volumes from its siblings.
func (p *pass) reserve(probe *probe, node *Node) *fwk.Status {
	profile := probe.profile.Framework
	probe.state.Write(hooks.TrialKey, hooks.Trial{})
	status := profile.RunReservePluginsReserve(p.ctx, probe.state, probe.pod, node.Name)
	p.onRollback(func() { profile.RunReservePluginsUnreserve(p.ctx, probe.state, probe.pod, node.Name) })
	if !status.IsSuccess() {
		return status
	}
	return nil
}
