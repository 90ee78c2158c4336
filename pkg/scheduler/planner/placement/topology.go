package placement

import (
	"cmp"
	"slices"

	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/topology"
)

// domain is the nodes with the same values down to some level.
type domain = topology.Domain[*Node]

// Host implements topology.Node.
func (n *Node) Host() topology.Host { return topology.Host{Name: n.Name, Labels: n.Labels()} }

// Hosts matches Nodes.
func (c *Cluster) Hosts() []topology.Host {
	hosts := make([]topology.Host, len(c.nodes))
	for i, node := range c.nodes {
		hosts[i] = node.Host()
	}
	return hosts
}

// byLabel splits nodes by the values of one label.
func (c *Cluster) byLabel(nodes []*Node, key string) *domain {
	return topology.Required(c.ledger.Network.Rule(topology.Constraint{Required: topology.Levels(key)}), nodes, nil)
}

// withinRequired places the members inside one domain of their rule.
func (p *search) withinRequired(scope []*Node) Outcome {
	if len(p.rule.Needs) == 0 {
		return p.withinPreferred(scope)
	}
	root := topology.Required(p.rule, scope, p.anchors[p.set])
	return p.noteMisfit(root, scope, p.inAnyOf(p.bestFirst(root), p.withinPreferred))
}

// bestFirst measures the leaves, and orders them: those that take all that wait, then by how few preferred domains that needs, then the tightest.
func (p *search) bestFirst(root *domain) []*domain {
	domains, room := root.Leaves(), p.estimate(root.Nodes)
	root.Measure(func(leaf *domain) int { return room(leaf.Nodes) })
	all, spans := p.want()+max(0, p.waiting[p.set]-len(p.Members)), map[*domain]topology.Span{}
	for _, d := range domains {
		if len(domains) == 1 || len(p.rule.Few) == 0 || d.Room < all {
			continue
		} else if tree := p.preferredTree(d.Nodes); tree != nil {
			tree.Measure(func(leaf *domain) int { return room(leaf.Nodes) })
			_, spans[d] = tree.Fewest(all)
		}
	}
	slices.SortStableFunc(domains, func(a, b *domain) int {
		return cmp.Or(min(b.Room, all)-min(a.Room, all), slices.Compare(spans[a], spans[b]), topology.Tighter(a, b))
	})
	return domains
}

// mayTake is false if the domain's estimate rules out so many members.
func (p *search) mayTake(d *domain, members int) bool {
	return d.Room+len(p.Members)-len(p.mainGroup()) >= members
}

// inAnyOf places the members in the first domain that takes them all, or else in the one that takes most. Its failure is that of the closest miss.
func (p *search) inAnyOf(domains []*domain, place func([]*Node) Outcome) Outcome {
	var best Outcome
	var failure *Failure
	for i, d := range domains {
		if i > 0 && !p.mayTake(d, max(p.Need, len(best.Places)+1)) {
			break
		}
		switch outcome := place(d.Nodes); {
		case outcome.Failure != nil:
			outcome.Failure.domain = d.Name
			failure = failure.closest(outcome.Failure)
			if failure.Err != nil && best.Places == nil {
				return Outcome{Failure: failure}
			}
		case len(outcome.Places) == p.most():
			return outcome
		case len(outcome.Places) > len(best.Places):
			best = outcome
		}
	}
	if best.Places != nil {
		return best
	}
	return Outcome{Failure: cmp.Or(failure, &Failure{})}
}

// noteMisfit says of a failure which level had no room, unless it is that of a set further inside.
func (p *search) noteMisfit(root *domain, scope []*Node, outcome Outcome) Outcome {
	failure := outcome.Failure
	if failure == nil || failure.Err != nil || len(p.rule.Needs) == 0 {
		return outcome
	} else if p.set == nil {
		failure.Topology = string(p.Topology.Required)
	}
	if failure.Misfit != nil {
		return outcome
	}
	misfit := &diagnosis.Misfit{Level: p.rule.Needs[len(p.rule.Needs)-1], Closest: failure.domain, Need: p.Need, Fit: failure.Fit}
	if p.set != nil {
		misfit.Set, misfit.IsSegment = p.set.Name, p.set.SegmentSize > 0
	}
	switch home, started := p.rule.Home(p.anchors[p.set]); {
	case started:
		misfit.Closest, misfit.Started = home, true
	case len(root.Nodes) > 0:
		misfit.Level = root.WidestShort(p.Need - len(p.Members) + len(p.mainGroup()))
	case len(scope) > 0:
		misfit.Level, misfit.Unknown = p.rule.Lacks(scope[0].Host()), true
		failure.Nodes, failure.Reasons = len(scope), map[string]int{"node(s) didn't have " + topology.Describe(misfit.Level): len(scope)}
	default:
		return outcome
	}
	failure.Misfit = misfit
	return outcome
}

// widen adds what may change in the domains that were not tried, because they seemed to have too little room.
func (p *search) widen(failure *Failure, scope []*Node) {
	if failure == nil || failure.Misfit == nil || failure.Member == nil {
		return
	}
	pass := p.newPass(scope)
	defer pass.end()
	probe := p.probe(p.ctx, failure.Member, p.IgnoreLoad, false)
	if probe.refusal != nil {
		return
	}
	if ranking, err := p.rank(p.ctx, probe, scope); err == nil {
		all := pass.diagnose(probe, ranking, &refusals{}, 1)
		failure.Hot, failure.Plugins = all.Hot, failure.Plugins.Union(all.Plugins)
		failure.Held, failure.Overloaded = failure.Held || all.Held, failure.Overloaded || all.Overloaded
	}
}

// keepsToRules reports whether places are inside the required domains of the gang, its roles and its segments.
func (p *search) keepsToRules(places []Place) bool {
	hosts, members, nodeOf := make([]topology.Host, len(places)), make([]*Member, len(places)), map[*Member]Place{}
	for i, place := range places {
		hosts[i], members[i], nodeOf[place.Member] = place.Node.Host(), place.Member, place
	}
	if !p.rule.Allows(hosts, p.anchors[p.set]) {
		return false
	}
	sets, inside, _ := p.bySet(members)
	for _, set := range sets {
		var own []Place
		for _, member := range inside[set] {
			own = append(own, nodeOf[member])
		}
		if !p.inner(set, inside[set]).keepsToRules(own) {
			return false
		}
	}
	return true
}
