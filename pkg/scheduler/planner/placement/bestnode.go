package placement

import (
	"context"
	"slices"
)

// journal lists the nodes that have changed, so that a table can catch up without looking at the others.
type journal struct {
	changed []*Node
	// epoch rises when changed starts afresh, or nodes change their positions.
	epoch int
}

func (c *Cluster) noteChange(node *Node) {
	c.journal.changed = append(c.journal.changed, node)
	if len(c.journal.changed) > 8*len(c.nodes)+parallelFrom {
		c.journal.restart()
	}
}

func (j *journal) restart() { j.changed, j.epoch = nil, j.epoch+1 }

// bestNodeTree keeps a table's best node among all nodes, at a logarithm's cost for each that changes.
type bestNodeTree struct {
	epoch, seen int
	// feasible counts the nodes that pass, for each of the table's scaled values.
	feasible []int
	// winners is a binary tree over the nodes' positions, with -1 for none. It holds for bonus.
	winners []int32
	bonus   []int64
}

// catchUp refreshes the table for all nodes.
func (c *Cluster) catchUp(ctx context.Context, t *table, p *probe) error {
	if t.bestNodeTree != nil && t.bestNodeTree.epoch == c.journal.epoch {
		changed := slices.Clone(c.journal.changed[t.bestNodeTree.seen:])
		slices.SortFunc(changed, func(a, b *Node) int { return a.index - b.index })
		if err := c.refresh(ctx, t, p, slices.Compact(changed)); err != nil {
			return err
		}
		t.bestNodeTree.seen = len(c.journal.changed)
		return nil
	}
	t.bestNodeTree = nil
	if err := c.refresh(ctx, t, p, c.nodes); err != nil {
		return err
	}
	t.bestNodeTree = &bestNodeTree{epoch: c.journal.epoch, seen: len(c.journal.changed)}
	for _, answer := range t.byPosition[:len(c.nodes)] {
		t.bestNodeTree.count(answer, 1)
	}
	return nil
}

func (l *bestNodeTree) count(of answer, change int) {
	if of.refusal == 0 {
		for len(l.feasible) <= int(of.scaled) {
			l.feasible = append(l.feasible, 0)
		}
		l.feasible[of.scaled] += change
	}
}

// replace notes a new answer, which the table already has.
func (l *bestNodeTree) replace(t *table, position int, old answer) {
	l.count(old, -1)
	l.count(t.byPosition[position], 1)
	if leaves := len(l.winners) / 2; position < leaves {
		for at := leaves + position; at > 0; at /= 2 {
			l.play(t, at)
		}
	}
}

func (l *bestNodeTree) play(t *table, at int) {
	if position := at - len(l.winners)/2; position >= 0 {
		l.winners[at] = int32(position)
		if t.byPosition[position].refusal != 0 {
			l.winners[at] = -1
		}
		return
	}
	a, b := min(l.winners[2*at], l.winners[2*at+1]), max(l.winners[2*at], l.winners[2*at+1])
	l.winners[at] = a
	if a < 0 || t.byPosition[b].total(l.bonus) > t.byPosition[a].total(l.bonus) {
		l.winners[at] = b
	}
}

// best returns the best of nodes, which must be all, or nil.
func (l *bestNodeTree) best(t *table, nodes []*Node, bonus []int64) *Node {
	if len(nodes) == 0 {
		return nil
	}
	if l.winners == nil || !slices.Equal(l.bonus, bonus) {
		l.winners, l.bonus = make([]int32, 2*len(nodes)), bonus
		for at := len(l.winners) - 1; at > 0; at-- {
			l.play(t, at)
		}
	}
	if l.winners[1] < 0 {
		return nil
	}
	return nodes[l.winners[1]]
}
