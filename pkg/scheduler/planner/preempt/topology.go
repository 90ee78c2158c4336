package preempt

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/policy/topology"
	"muster.dev/muster/pkg/policy/victim"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

type domain = topology.Domain[*placement.Node]

// planAcrossTopology returns the cheapest plan that keeps to the required domains.
// One in fewer preferred domains wins only if it disturbs no more than that.
func (p *victimProblem) planAcrossTopology(levels quota.Levels) *Plan {
	rule := p.Ledger.Network.Rule(p.Request.Topology)
	scopes, depth := split([][]*placement.Node{p.Cluster.Nodes()}, rule, p.Request.Anchors[nil]), p.preferredDepth(rule)
	tried := p.splitByDevices(scopes)
	// Of equal plans the first wins. The reserved nodes may be of no use any more, which the final trial shows.
	if len(p.reserved) > 0 && depth == 0 {
		tried = slices.Insert(tried, 0, slices.Collect(maps.Values(p.reserved)))
	}
	p.layOut(topology.MostLevels)
	best := p.cheapestAmong(tried, levels)
	if best != nil && depth > 0 {
		return p.compact(best, rule, depth, levels)
	}
	if key := placement.AffinityKey(p.Request.Members); best == nil && key != "" && p.Request.Need > 1 {
		// The first member's node decides where its siblings must go.
		best = p.cheapestAmong(split(scopes, p.Ledger.Network.Rule(topology.Constraint{Required: topology.Levels(key)}), nil), levels)
	}
	first, layout := p.groups[0].check, p.problem.Layout
	if best == nil && (len(p.groups) > 1 || first.Coupled || len(first.Spreads) > 0 || layout != nil && len(layout.Inner) > 1) && !p.OutOfTime() {
		return p.narrow(levels)
	}
	return best
}

func split(scopes [][]*placement.Node, rule *topology.Rule, anchors []topology.Anchor) (domains [][]*placement.Node) {
	for _, scope := range scopes {
		for _, leaf := range topology.Required(rule, scope, anchors).Leaves() {
			domains = append(domains, leaf.Nodes)
		}
	}
	return domains
}

// preferredDepth is the longest list of preferred levels, of the gang or of a member's set.
func (p *victimProblem) preferredDepth(root *topology.Rule) int {
	depth := len(root.Few)
	for _, member := range p.Request.Members {
		rule := root
		for set := gang.Together(member.Path, nil); set != nil; set = gang.Together(member.Path, set) {
			rule = rule.Inner(set.Topology, set.SegmentSize > 0)
			depth = max(depth, len(rule.Few))
		}
	}
	return depth
}

// layOut tells the problem which members stay together. It requires the preferred levels too, but for the last few.
func (p *victimProblem) layOut(looser int) {
	if !p.Tally.HasTopology || len(p.candidates) == 0 {
		return
	}
	if p.layouts == nil {
		p.layouts = p.Ledger.Network.Layouts(p.Cluster.Hosts())
	}
	shapes := make([][]*ledger.Pod, len(p.groups))
	for i, group := range p.groups {
		for _, member := range group.members {
			shapes[i] = append(shapes[i], p.Ledger.Pod(member.Pod().UID))
		}
	}
	p.problem.Layout = new(p.layouts.Of(p.Workload, shapes, looser))
	// The scopes see to the gang's own required domain.
	if looser == topology.MostLevels {
		if p.problem.Layout.DomainOf = nil; p.problem.Layout.Inner == nil {
			p.problem.Layout = nil
		}
	}
}

// compact tries one domain of the narrowest preferred level, the fewest domains that could be cleared, and one of each wider level.
func (p *victimProblem) compact(best *Plan, rule *topology.Rule, depth int, levels quota.Levels) *Plan {
	disturbed := func(cost victim.Cost) victim.Cost {
		return victim.Cost{Violations: cost.Violations, Priority: cost.Priority, GPUs: cost.GPUs}
	}
	asGood := func(scope []*placement.Node) *Plan {
		if plan := p.cheapestAmong(p.splitByDevices([][]*placement.Node{scope}), levels); plan != nil && disturbed(plan.Cost).Compare(disturbed(best.Cost)) <= 0 {
			return plan
		}
		return nil
	}
	for looser := range depth {
		p.layOut(looser)
		if plan := asGood(p.Cluster.Nodes()); plan != nil {
			return plan
		} else if looser > 0 {
			continue
		}
		p.layOut(topology.MostLevels)
		if plan := asGood(p.fewestDomains(best, rule)); plan != nil {
			return plan
		}
	}
	return best
}

// fewestDomains returns the nodes of those that would hold the hardest members with every candidate gone. Of equal ones, it takes those that a plan uses most.
func (p *victimProblem) fewestDomains(plan *Plan, root *topology.Rule) (nodes []*placement.Node) {
	members, rule, anchors := p.groups[0].members, root, p.Request.Anchors[nil]
	if role := gang.Together(members[0].Path, nil); role != nil && role.SegmentSize == 0 && len(root.Few) == 0 {
		rule, anchors = root.Inner(role.Topology, false), p.Request.Anchors[role]
	}
	home := []topology.Anchor{{Host: plan.Places[0].Node.Host()}}
	tree := topology.Preferred(rule, rule.Few, topology.Required(root, p.Cluster.Nodes(), home).Nodes, anchors)
	if tree == nil {
		return nil
	}
	capacities, planned, size := p.pose(0, func(*placement.Node) bool { return true }).Capacities(0), sets.New[*placement.Node](), 1
	if segment := members[0].Segment(); segment != nil && segment.Placed == 0 {
		size = segment.SegmentSize
	}
	for _, place := range plan.Places {
		planned.Insert(place.Node)
	}
	used := map[*domain]int{}
	tree.Measure(func(leaf *domain) (room int) {
		for _, node := range leaf.Nodes {
			room += capacities[p.nodeIndex[node]]
			for d := leaf; d != nil && planned.Has(node); d = d.Parent {
				used[d]++
			}
		}
		return room / size * size
	})
	tree.Sort(func(a, b *domain) int { return used[b] - used[a] })
	leaves, _ := tree.Fewest(len(members))
	for _, leaf := range leaves {
		nodes = append(nodes, leaf.Nodes...)
	}
	// Members of other shapes keep the nodes that they have.
	for _, place := range plan.Places {
		if place.Member.Shape != members[0].Shape {
			nodes = append(nodes, place.Node)
		}
	}
	return nodes
}

// arrange places the members on the planned nodes by the rules of their topology, and so in rank order. It returns nil if too few fit.
func (p *victimProblem) arrange(members []*placement.Member, planned []victim.Placement) []placement.Place {
	nodes, request := sets.New[*placement.Node](), *p.Request
	for _, at := range planned {
		nodes.Insert(p.Cluster.Nodes()[at.Node])
	}
	request.Members = slices.SortedFunc(slices.Values(members), func(a, b *placement.Member) int { return a.Rank.Compare(&b.Rank) })
	request.IgnoreLoad, request.OutOfTime = true, nil
	if planned != nil {
		request.Usable = nodes.Has
	}
	return p.Cluster.Place(p.ctx, &request).Places
}
