package placement

import (
	"cmp"
	"slices"

	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/topology"
)

// mainGroup is the alike members that take most GPUs together, or else the most numerous. A domain's room is counted in them.
func (p *search) mainGroup() []*Member {
	if len(p.groups) == 1 {
		return p.groups[0]
	}
	return slices.MaxFunc(p.groups, func(a, b []*Member) int { return cmp.Or(cmp.Compare(p.gpusOf(a), p.gpusOf(b)), len(a)-len(b)) })
}

func (p *search) gpusOf(alike []*Member) int64 {
	return int64(len(alike)) * alike[0].Charge.GPUs(p.quotas.GPUs, nil)
}

// want is the room that the members need, with those of other shapes counted by their GPUs.
func (p *search) want() int {
	main := p.mainGroup()
	want := int64(len(main))
	if each := p.gpusOf(main[:1]); each > 0 {
		var all int64
		for _, group := range p.groups {
			all += p.gpusOf(group)
		}
		want = (all + each - 1) / each
	}
	return min(int(want), p.most())
}

// mainSegments returns the rule of the main group's segments, or nil. Their size is 1 unless all are new, and each has as many of the group.
func (p *search) mainSegments() (rule *topology.Rule, size int) {
	main := p.mainGroup()
	if first := main[0].Segment(); first == nil || first == p.set {
		return nil, 1
	}
	for _, unit := range gang.Units(main) {
		own := p.rule
		for set := gang.Together(unit[0].Path, p.set); set != nil; set = gang.Together(unit[0].Path, set) {
			own = own.Inner(set.Topology, set.SegmentSize > 0)
		}
		rule, size = cmp.Or(rule, own), cmp.Or(size, len(unit))
		if segment := unit[0].Segment(); segment == nil || own != rule || len(unit) != size || len(p.anchors[segment]) > 0 {
			return rule, 1
		}
	}
	return rule, size
}

// roomFunc says how many of the main group some nodes take.
type roomFunc func([]*Node) int

// estimate is never too low for nodes of the scope.
func (p *search) estimate(scope []*Node) roomFunc { return p.inWholeSegments(p.slotsIn(scope)) }

func (p *search) slotsIn(scope []*Node) roomFunc {
	slots := p.slotsFor(p.mainGroup()[0], scope)
	return func(nodes []*Node) (sum int) {
		for _, node := range nodes {
			sum += slots(node)
		}
		return sum
	}
}

// measure asks the filters that an estimate leaves out, such as anti-affinity, by placing members.
func (p *search) measure(scope []*Node) roomFunc {
	estimate, main := p.slotsIn(scope), p.mainGroup()
	return p.inWholeSegments(func(nodes []*Node) int {
		room := estimate(nodes)
		if asked := min(room, len(main)); asked > 0 {
			if placed := len(p.part(main[:asked], 1).solve(nodes).Places); placed < asked {
				return placed
			}
		}
		return room
	})
}

// inWholeSegments leaves out the room that no segment could fill.
func (p *search) inWholeSegments(room roomFunc) roomFunc {
	rule, size := p.mainSegments()
	if size == 1 {
		return room
	}
	return func(nodes []*Node) int {
		return roomInSegments(topology.Required(rule, nodes, nil).Leaves(), room, size)
	}
}

func roomInSegments(domains []*domain, room roomFunc, size int) (sum int) {
	for _, d := range domains {
		sum += room(d.Nodes) / size * size
	}
	return sum
}
