package placement

import (
	"cmp"
	"slices"
)

// Domain is the nodes that share one value of a label.
type Domain struct {
	Value string
	Nodes []*Node
	// Anchored counts the gang's members that are there already.
	Anchored int
	// slots estimates the room for the gang's most numerous shape.
	slots int
}

// Domains groups the nodes that have the label by its value, in order of the values.
func (c *Cluster) Domains(nodes []*Node, key string, anchors []string) []*Domain {
	byValue := map[string]*Domain{}
	var domains []*Domain
	for _, node := range nodes {
		if value, ok := node.Labels()[key]; ok {
			if byValue[value] == nil {
				byValue[value] = &Domain{Value: value}
				domains = append(domains, byValue[value])
			}
			byValue[value].Nodes = append(byValue[value].Nodes, node)
		}
	}
	for _, name := range anchors {
		if node := c.byName[name]; node != nil {
			if value, ok := node.Labels()[key]; ok && byValue[value] != nil {
				byValue[value].Anchored++
			}
		}
	}
	slices.SortFunc(domains, func(a, b *Domain) int { return cmp.Compare(a.Value, b.Value) })
	return domains
}

// Home narrows domains to the one where most of the gang runs, if any of it does.
func Home(domains []*Domain) []*Domain {
	if len(domains) > 0 {
		if home := slices.MaxFunc(domains, func(a, b *Domain) int { return a.Anchored - b.Anchored }); home.Anchored > 0 {
			return []*Domain{home}
		}
	}
	return domains
}

func (p *search) inOneDomain(key string) bool {
	pinned := map[string]bool{}
	for _, name := range p.Pins {
		pinned[name] = true
	}
	for _, domain := range Home(p.Domains(p.nodes, key, p.Anchors)) {
		inside := 0
		for _, node := range domain.Nodes {
			if pinned[node.Name] {
				inside++
			}
		}
		if inside == len(pinned) {
			return true
		}
	}
	return false
}

// largestGroup is the most numerous, which decides how roomy a domain is.
func (p *search) largestGroup() []*Member {
	return slices.MaxFunc(p.groups, func(a, b []*Member) int { return len(a) - len(b) })
}

func (p *search) split(scope []*Node, key string) []*Domain {
	domains, slots := p.Domains(scope, key, p.Anchors), p.slotsFor(p.largestGroup()[0], scope)
	for _, domain := range domains {
		for _, node := range domain.Nodes {
			domain.slots += slots(node)
		}
	}
	return domains
}

func (p *search) withinRequired(scope []*Node) Outcome {
	key := p.Topology.Required
	if key == "" {
		return p.withinPreferred(scope)
	}
	domains := Home(p.split(scope, key))
	if len(domains) == 0 {
		return Outcome{Failure: &Failure{Topology: key, Nodes: len(scope), Reasons: map[string]int{"node(s) didn't have the label " + key: len(scope)}}}
	}
	outcome := p.inAnyOf(domains, p.withinPreferred)
	if outcome.Failure != nil {
		outcome.Failure.Topology = key
	}
	return outcome
}

// inAnyOf places the gang in the tightest domain that takes every member, or
// else in the one that takes most. Its failure is that of the closest miss.
func (p *search) inAnyOf(domains []*Domain, place func([]*Node) Outcome) Outcome {
	all := len(p.largestGroup())
	others := len(p.Members) - all
	domains = slices.SortedStableFunc(slices.Values(domains), func(a, b *Domain) int {
		return cmp.Or(min(b.slots, all)-min(a.slots, all), a.slots-b.slots)
	})
	var best Outcome
	var failure *Failure
	for i, domain := range domains {
		if i > 0 && domain.slots+others < max(p.Need, len(best.Places)+1) {
			break
		}
		switch outcome := place(domain.Nodes); {
		case outcome.Failure != nil:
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
	return Outcome{Failure: failure}
}

// withinPreferred spans as few domains as it can without placing fewer members.
func (p *search) withinPreferred(scope []*Node) Outcome {
	anywhere := p.solve(scope)
	if p.Topology.Preferred == "" || anywhere.Failure != nil {
		return anywhere
	}
	asGood := func(outcome Outcome) bool { return len(outcome.Places) >= len(anywhere.Places) }
	domains := p.split(scope, p.Topology.Preferred)
	var chosen []*Node
	want := min(len(p.largestGroup()), len(anywhere.Places))
	domains = slices.DeleteFunc(domains, func(domain *Domain) bool {
		if domain.Anchored > 0 {
			chosen, want = append(chosen, domain.Nodes...), want-domain.slots
		}
		return domain.Anchored > 0
	})
	if len(chosen) == 0 && len(domains) > 0 {
		if outcome := p.inAnyOf(domains, p.solve); asGood(outcome) {
			return outcome
		}
	}
	// Take the roomiest domains until one holds the rest, then the tightest that does.
	slices.SortStableFunc(domains, func(a, b *Domain) int { return b.slots - a.slots })
	for {
		if want <= 0 {
			outcome := p.solve(chosen)
			if asGood(outcome) {
				return outcome
			}
			// The estimates were too high, by at least what is still missing.
			want = len(anywhere.Places) - len(outcome.Places)
			if outcome.Failure != nil {
				want -= outcome.Failure.Fit
			}
		}
		if len(domains) == 0 || p.late() {
			return anywhere
		}
		next := 0
		for next+1 < len(domains) && domains[next+1].slots >= want {
			next++
		}
		chosen, want = append(chosen, domains[next].Nodes...), want-domains[next].slots
		domains = slices.Delete(domains, next, next+1)
	}
}
