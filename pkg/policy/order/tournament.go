package order

import (
	"cmp"
	"maps"
	"slices"

	"muster.dev/muster/pkg/policy/minheap"
	"muster.dev/muster/pkg/policy/quota"
)

// tournament picks among the first ready items of all lanes, along the queue
// tree. Shares change with every bind, so a queue leaves its parent's heap
// while its key is made again.
type tournament[T comparable] struct {
	quotas *quota.Tree
	// heads has each lane's first ready item, and stale the lanes where that has changed.
	heads    map[quota.Lane]*entry[T]
	stale    map[quota.Lane]bool
	brackets map[quota.Lane]*bracket[T]
	// drifting lanes have turns that are a little out of date.
	drifting []quota.Lane
}

// bracket is a user, a queue, or the root for the zero lane, with the winner of all in and below it.
type bracket[T comparable] struct {
	lane            quota.Lane
	queue           *quota.Queue
	parent          *bracket[T]
	children, users minheap.Heap[*bracket[T]]
	// index is its place among its siblings, or -1 while it has no winner.
	index  int
	winner *entry[T]
	turn   quota.Turn
}

func newTournament[T comparable](quotas *quota.Tree) tournament[T] {
	return tournament[T]{quotas: quotas, heads: map[quota.Lane]*entry[T]{}, stale: map[quota.Lane]bool{}, brackets: map[quota.Lane]*bracket[T]{}}
}

// enter gives a lane's first ready item, or nil.
func (t *tournament[T]) enter(lane quota.Lane, head *entry[T]) {
	if t.heads[lane] == head {
		return
	}
	t.heads[lane], t.stale[lane] = head, true
	if head == nil {
		delete(t.heads, lane)
	}
}

// winner returns nil if nothing is ready.
func (t *tournament[T]) winner() *entry[T] {
	moved, all := t.quotas.Moved()
	if all {
		t.brackets, t.stale, moved = map[quota.Lane]*bracket[T]{}, map[quota.Lane]bool{}, slices.Collect(maps.Keys(t.heads))
	}
	for _, lane := range append(moved, t.nextDrifting()...) {
		t.stale[lane] = true
	}
	if len(t.stale) > 0 {
		for lane := range t.stale {
			for b := t.bracket(lane); b != nil; b = b.parent {
				t.replay(b)
			}
		}
		t.stale = map[quota.Lane]bool{}
	}
	return t.bracket(quota.Lane{}).winner
}

// nextDrifting catches up with a few lanes at once, and with many one by one, so that no turn pays for them all.
func (t *tournament[T]) nextDrifting() (lanes []quota.Lane) {
	const few = 64
	if (len(t.drifting) == 0 || len(t.heads) <= few) && t.quotas.Drifted() {
		t.drifting = slices.Collect(maps.Keys(t.heads))
	}
	count := len(t.drifting)
	if count > few {
		count = 1
	}
	lanes, t.drifting = t.drifting[:count], t.drifting[count:]
	return lanes
}

func (t *tournament[T]) bracket(lane quota.Lane) *bracket[T] {
	if b := t.brackets[lane]; b != nil {
		return b
	}
	b := &bracket[T]{lane: lane, queue: t.quotas.Queue(lane.Queue), index: -1}
	b.children.Less, b.children.Moved = (*bracket[T]).before, func(child *bracket[T], index int) { child.index = index }
	b.users = b.children
	switch {
	case lane.User != "":
		b.parent = t.bracket(quota.Lane{Queue: lane.Queue})
	case b.queue != nil && len(b.queue.Path()) > 1:
		b.parent = t.bracket(quota.Lane{Queue: b.queue.Path()[1].Name})
	case lane.Queue != "":
		b.parent = t.bracket(quota.Lane{})
	}
	t.brackets[lane] = b
	return b
}

func (t *tournament[T]) replay(b *bracket[T]) {
	if b.index >= 0 {
		b.siblings().Remove(b.index)
	}
	// A bracket's own work has no share against its children, so it meets their winner by age.
	b.winner = t.heads[b.lane]
	b.meet(&b.users)
	b.meet(&b.children)
	switch {
	case b.winner == nil && b.lane.User != "":
		delete(t.brackets, b.lane) // anyone can make up users
		return
	case b.winner == nil || b.parent == nil:
		return
	case b.lane.User != "":
		b.turn = t.quotas.TurnOfUser(b.lane)
	case b.queue != nil:
		b.turn = t.quotas.TurnOf(b.queue, b.winner.Ask)
	}
	b.siblings().Push(b)
}

func (b *bracket[T]) siblings() *minheap.Heap[*bracket[T]] {
	if b.lane.User != "" {
		return &b.parent.users
	}
	return &b.parent.children
}

func (b *bracket[T]) meet(others *minheap.Heap[*bracket[T]]) {
	if others.Len() > 0 && (b.winner == nil || others.Top().winner.Before(&b.winner.SortKey)) {
		b.winner = others.Top().winner
	}
}

func (b *bracket[T]) before(other *bracket[T]) bool {
	return cmp.Or(b.winner.compareRank(&other.winner.SortKey), b.turn.Compare(other.turn), b.winner.CompareAge(&other.winner.SortKey)) < 0
}
