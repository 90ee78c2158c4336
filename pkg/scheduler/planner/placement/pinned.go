package placement

import "muster.dev/muster/pkg/policy/gang"

// pinned checks that the members fit where they were planned, in the order given.
func (p *search) pinned() Outcome {
	pass := p.newPass(nil)
	defer pass.end()
	var probe *probe
	var openings gang.Openings
	if p.Sets != nil {
		openings = p.Openings()
	}
	for i, member := range p.Members {
		if len(pass.places)+len(p.Members)-i < p.Need {
			break
		}
		node := p.byName[p.Pins[member]]
		if node == nil || openings != nil && !openings.Fill(member.Path) {
			continue
		}
		if probe == nil || probe.refusal != nil || !p.repeatable(probe) || !p.serves(probe, member) {
			probe = p.probe(p.ctx, member, true, p.coupled)
			p.coupled = p.coupled || probe.coupledFilters
		}
		if pass.admitsPinned(probe, member, node) && pass.put(probe, member, node) == nil && i+1 < len(p.Members) && p.repeatable(probe) {
			if err := pass.showSibling(probe, member, node); err != nil {
				return Outcome{Failure: &Failure{Err: err}}
			}
		}
	}
	if p.nested {
		pass.places = wholeSegments(pass.places)
	}
	if len(pass.places) < p.Need {
		return Outcome{Failure: &Failure{Fit: len(pass.places)}}
	} else if (p.nested || len(p.rule.Needs) > 0) && !p.keepsToRules(pass.places) {
		return Outcome{Failure: &Failure{Topology: string(p.Topology.Required)}}
	}
	return Outcome{Places: pass.places}
}

func (p *pass) admitsPinned(probe *probe, member *Member, node *Node) bool {
	if probe.refusal != nil || len(probe.scope([]*Node{node})) == 0 {
		return false
	}
	if g, status := p.grant(p.ctx, member, node); status != nil || p.Queue.ShortOn(node.Labels(), g.Charge) != nil {
		return false
	}
	if !probe.profile.Framework.RunFilterPlugins(p.ctx, &probe.local, probe.pod, node.Info).IsSuccess() {
		return false
	}
	passed, err := p.filter(probe, []*Node{node}, &refusals{})
	if err == nil {
		passed, err = probe.askExtenders(passed, &refusals{})
	}
	return err == nil && len(passed) == 1
}
