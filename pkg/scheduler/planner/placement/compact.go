package placement

import (
	"slices"
	"sort"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/policy/topology"
)

// withinPreferred spans as few domains as it can without placing fewer members.
func (p *search) withinPreferred(scope []*Node) Outcome {
	tree := p.preferredTree(scope)
	if tree == nil {
		return p.fill([][]*Node{scope})
	}
	estimate := p.estimate(scope)
	tree.Measure(func(leaf *domain) int { return estimate(leaf.Nodes) })
	c := &compaction{search: p, tree: tree, wanted: p.want(), measured: sets.New[*domain]()}

	// 1. Most often the estimates hold.
	var outcome Outcome
	if tree.Room >= c.wanted {
		if outcome = c.try(); len(outcome.Places) == p.most() {
			return outcome
		}
	}

	// 2. Find out how many members can be placed at all.
	anywhere := p.fill([][]*Node{scope})
	switch {
	case len(anywhere.Places) < len(outcome.Places):
		return outcome
	case anywhere.Failure != nil:
		return anywhere
	case len(anywhere.Places) < c.wanted || c.chosen == nil:
		c.wanted = min(c.wanted, len(anywhere.Places))
		outcome = c.try()
	}

	// 3. Learn from each miss, until as many fit in the chosen domains.
	for len(outcome.Places) < len(anywhere.Places) {
		if p.late() || !c.learn(len(anywhere.Places)-outcome.fit()) {
			return anywhere
		}
		outcome = c.try()
	}
	return outcome
}

// preferredTree is nil if the nodes have no preferred level. Levels below that of the segments are left to those.
func (p *search) preferredTree(scope []*Node) *domain {
	keys := p.rule.Few
	if len(keys) == 0 {
		return nil
	}
	if segments, _ := p.mainSegments(); segments != nil && len(segments.Needs) > 0 {
		if at := slices.Index(keys, segments.Needs[len(segments.Needs)-1]); at >= 0 {
			keys = keys[:at+1]
		}
	}
	return topology.Preferred(p.rule, keys, scope, p.anchors[p.set])
}

// compaction is the search for the fewest domains that really take the members.
type compaction struct {
	*search
	tree   *domain
	wanted int
	chosen []*domain
	// measured leaves have a Room that the filters agree with.
	measured sets.Set[*domain]
	// outside is for members of other shapes: the nodes that take none of the main group, by leaf.
	outside [][]*Node
}

func (c *compaction) try() Outcome {
	c.chosen, _ = c.tree.Fewest(c.wanted)
	leaves, taken := make([][]*Node, len(c.chosen)), sets.New[*Node]()
	for i, leaf := range c.chosen {
		leaves[i] = leaf.Nodes
		if c.outside != nil {
			taken.Insert(leaf.Nodes...)
		}
	}
	for _, nodes := range c.outside {
		if !taken.Has(nodes[0]) {
			leaves = append(leaves, nodes)
		}
	}
	return c.fill(leaves)
}

// learn changes the next try, after one that fell short by some members. It is false if nothing is left to change.
func (c *compaction) learn(short int) bool {
	measure, lowered := c.measure(c.tree.Nodes), false
	for _, leaf := range c.chosen {
		if !c.measured.Has(leaf) {
			room := measure(leaf.Nodes)
			lowered, leaf.Room = lowered || room < leaf.Room, room
			c.measured.Insert(leaf)
		}
	}
	switch {
	case lowered:
		c.tree.Measure(func(leaf *domain) int { return leaf.Room })
	case c.outside == nil && len(c.groups) > 1:
		c.openOutside()
	case c.wanted >= c.tree.Room:
		return false
	default:
		var room int
		for _, leaf := range c.chosen {
			room += leaf.Room
		}
		c.wanted = max(room+1, c.wanted+short)
	}
	return true
}

// openOutside has the leaves beside the chosen ones first.
func (c *compaction) openOutside() {
	slots, near := c.slotsFor(c.mainGroup()[0], c.tree.Nodes), sets.New[*domain]()
	for _, leaf := range c.chosen {
		near.Insert(leaf.Parent)
	}
	var far [][]*Node
	c.outside = [][]*Node{}
	for _, leaf := range c.tree.Leaves() {
		switch nodes := slices.DeleteFunc(slices.Clone(leaf.Nodes), func(node *Node) bool { return slots(node) > 0 }); {
		case len(nodes) == 0:
		case near.Has(leaf.Parent):
			c.outside = append(c.outside, nodes)
		default:
			far = append(far, nodes)
		}
	}
	c.outside = append(c.outside, far...)
}

// fill places the members on the nodes of some leaves, and keeps neighbours in rank in one leaf or the next.
func (p *search) fill(leaves [][]*Node) Outcome {
	if p.nested {
		return p.compose(leaves)
	} else if len(leaves) == 1 {
		return p.solve(leaves[0])
	}
	dealt := p.deal(leaves)
	if len(dealt) == p.most() {
		return Outcome{Places: dealt}
	}
	outcome := p.solve(slices.Concat(leaves...))
	if len(dealt) >= max(p.Need, len(outcome.Places)) {
		return Outcome{Places: dealt}
	}
	return outcome
}

// deal fills one leaf after another with the members in their order. It returns the places that it finds.
func (p *search) deal(leaves [][]*Node) []Place {
	members := p.Members
	if p.Sets != nil {
		members, _ = pick(members, p.Openings())
	}
	p.ruledOut, p.reaches = nil, nil
	pass, cursor := p.newPass(nil), p.newCursor(leaves)
	defer pass.end()
	for len(members) > 0 && !pass.broke() {
		length := 1
		for length < len(members) && members[length].Shape == members[0].Shape && cursor.neighbourOf(members[length]) == cursor.neighbourOf(members[0]) {
			length++
		}
		run := members[:length]
		members = members[length:]
		cursor.moveBeside(run[0])
		for idle := 0; idle < len(leaves) && !pass.broke(); idle++ {
			before := len(run)
			pass.scope = leaves[cursor.at]
			if run = pass.placeGroup(run); len(run) == 0 {
				break
			} else if len(run) < before {
				idle = 0
			}
			cursor.advance()
		}
	}
	if pass.broke() {
		return nil
	}
	return pass.places
}

// cursor goes round some parts of the cluster. It jumps to where a member's neighbour in rank runs.
type cursor struct {
	at, parts int
	anchors   []topology.Anchor
	partOf    map[string]int
	// followed is the anchor that it last jumped to.
	followed int
}

func (p *search) newCursor(parts [][]*Node) *cursor {
	c := &cursor{parts: len(parts), anchors: p.anchors[p.set], partOf: map[string]int{}, followed: -1}
	for i := 0; i < len(parts) && len(c.anchors) > 0; i++ {
		for _, node := range parts[i] {
			c.partOf[node.Name] = i
		}
	}
	return c
}

// neighbourOf is the index of the anchor before the member in rank, or else 0.
func (c *cursor) neighbourOf(member *Member) int {
	return max(0, sort.Search(len(c.anchors), func(i int) bool { return c.anchors[i].Rank.Compare(&member.Rank) > 0 })-1)
}

func (c *cursor) moveBeside(member *Member) {
	if neighbour := c.neighbourOf(member); len(c.anchors) > 0 && neighbour != c.followed {
		c.followed = neighbour
		if part, open := c.partOf[c.anchors[neighbour].Name]; open {
			c.at = part
		}
	}
}

func (c *cursor) advance() { c.at = (c.at + 1) % c.parts }
