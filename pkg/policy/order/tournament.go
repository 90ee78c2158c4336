package order

import (
	"cmp"

	"muster.dev/muster/pkg/policy/minheap"
	"muster.dev/muster/pkg/policy/quota"
)

// tournament picks among the first ready items of all queues, along the queue
// tree. Shares change with every bind, so a queue leaves its parent's heap
// while its key is made again.
type tournament[T comparable] struct {
	quotas *quota.Tree
	// heads has each queue's first ready item, and stale the queues where that has changed.
	heads    map[string]*entry[T]
	stale    map[string]bool
	brackets map[string]*bracket[T]
}

// bracket is a queue, or the root for "", with the winner of all in and below it.
type bracket[T comparable] struct {
	name     string
	queue    *quota.Queue
	parent   *bracket[T]
	children minheap.Heap[*bracket[T]]
	// index is its place among its parent's children, or -1 while it has no winner.
	index  int
	winner *entry[T]
	turn   quota.Turn
}

func newTournament[T comparable](quotas *quota.Tree) tournament[T] {
	return tournament[T]{quotas: quotas, heads: map[string]*entry[T]{}, stale: map[string]bool{}, brackets: map[string]*bracket[T]{}}
}

// enter gives a queue's first ready item, or nil.
func (t *tournament[T]) enter(queue string, head *entry[T]) {
	if t.heads[queue] == head {
		return
	}
	t.heads[queue], t.stale[queue] = head, true
	if head == nil {
		delete(t.heads, queue)
	}
}

// winner returns nil if nothing is ready.
func (t *tournament[T]) winner() *entry[T] {
	moved, all := t.quotas.Moved()
	if all {
		t.brackets, t.stale = map[string]*bracket[T]{}, map[string]bool{}
		for name := range t.heads {
			t.stale[name] = true
		}
	}
	for _, queue := range moved {
		t.stale[queue.Name] = true
	}
	if len(t.stale) > 0 {
		for name := range t.stale {
			for b := t.bracket(name); b != nil; b = b.parent {
				t.replay(b)
			}
		}
		t.stale = map[string]bool{}
	}
	return t.bracket("").winner
}

func (t *tournament[T]) bracket(name string) *bracket[T] {
	if b := t.brackets[name]; b != nil {
		return b
	}
	b := &bracket[T]{name: name, queue: t.quotas.Queue(name), index: -1}
	b.children.Less, b.children.Moved = (*bracket[T]).before, func(child *bracket[T], index int) { child.index = index }
	if b.queue != nil && len(b.queue.Path()) > 1 {
		b.parent = t.bracket(b.queue.Path()[1].Name)
	} else if name != "" {
		b.parent = t.bracket("")
	}
	t.brackets[name] = b
	return b
}

func (t *tournament[T]) replay(b *bracket[T]) {
	if b.index >= 0 {
		b.parent.children.Remove(b.index)
	}
	// A bracket's own work has no share against its children, so it meets their winner by age.
	b.winner = t.heads[b.name]
	if b.children.Len() > 0 {
		if below := b.children.Top().winner; b.winner == nil || below.Before(&b.winner.SortKey) {
			b.winner = below
		}
	}
	if b.winner == nil || b.parent == nil {
		return
	}
	if b.queue != nil {
		b.turn = t.quotas.TurnOf(b.queue, b.winner.Ask)
	}
	b.parent.children.Push(b)
}

func (b *bracket[T]) before(other *bracket[T]) bool {
	return cmp.Or(b.winner.compareRank(&other.winner.SortKey), b.turn.Compare(other.turn), b.winner.compareAge(&other.winner.SortKey)) < 0
}
