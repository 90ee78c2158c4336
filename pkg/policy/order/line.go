// Package order decides whose turn it is among the work that waits.
package order

import (
	"cmp"
	"math"
	"time"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/minheap"
	"muster.dev/muster/pkg/policy/quota"
)

// Standing puts some work before other work of its priority.
type Standing int

// The standings, from last to first.
const (
	Ordinary Standing = iota
	// Holding work has room that is kept for it, by more than a reservation.
	Holding
	// Started gangs run with fewer members than their minimum.
	Started
)

// SortKey is all that decides an item's place.
type SortKey struct {
	quota.Lane
	Priority int32
	Standing Standing
	// First is the item's place, from 1, among those that an administrator has put first, or 0.
	First   int
	Created time.Time
	Serial  uint64
	// Ask is what the item would be charged.
	Ask amount.Amounts
	// Optional items never block a strict queue.
	Optional bool
	// Strict means that the item's queue starts its items only in order.
	Strict bool
}

func (t *SortKey) compareRank(other *SortKey) int {
	return cmp.Or(t.CompareUnheld(other), cmp.Compare(other.Standing, t.Standing))
}

// CompareUnheld orders by priority, started gangs and what is put first, as if neither item held room.
func (t *SortKey) CompareUnheld(other *SortKey) int {
	return cmp.Or(cmp.Compare(other.Priority, t.Priority), cmp.Compare(other.Standing/Started, t.Standing/Started), t.CompareFirst(other))
}

// CompareFirst is negative if an administrator has put the item before the other.
func (t *SortKey) CompareFirst(other *SortKey) int {
	return cmp.Compare(cmp.Or(t.First, math.MaxInt), cmp.Or(other.First, math.MaxInt))
}

// CompareAge is negative if the item is the older.
func (t *SortKey) CompareAge(other *SortKey) int {
	return cmp.Or(t.Created.Compare(other.Created), cmp.Compare(t.Serial, other.Serial))
}

// Before is the order inside one lane: priority, started gangs, what is put first, held room, then age.
func (t *SortKey) Before(other *SortKey) bool { return t.Compare(other) < 0 }

// Compare is negative if Before.
func (t *SortKey) Compare(other *SortKey) int {
	if order := t.compareRank(other); order != 0 {
		return order
	}
	return t.CompareAge(other)
}

// Line has the items that wait, of which some are ready for a turn. A turn
// costs the depth of the queue tree, times the logarithm of what waits.
type Line[T comparable] struct {
	entries    map[T]*entry[T]
	lanes      map[quota.Lane]*lane[T]
	tournament tournament[T]
}

type entry[T comparable] struct {
	SortKey
	item                 T
	readyIndex, allIndex int
}

// lane has the items of one queue, or of one of its users.
type lane[T comparable] struct {
	ready, all minheap.Heap[*entry[T]]
	size       int
}

func (l *lane[T]) head() *entry[T] {
	if l.ready.Len() == 0 {
		return nil
	}
	return l.ready.Top()
}

// New returns an empty line.
func New[T comparable](quotas *quota.Tree) *Line[T] {
	return &Line[T]{entries: map[T]*entry[T]{}, lanes: map[quota.Lane]*lane[T]{}, tournament: newTournament[T](quotas)}
}

// Enter adds an item that is not ready, or gives one a new key.
func (l *Line[T]) Enter(item T, key SortKey) {
	l.Leave(item)
	own := l.lanes[key.Lane]
	if own == nil {
		own = &lane[T]{}
		before := func(a, b *entry[T]) bool { return a.Before(&b.SortKey) }
		own.ready.Less, own.ready.Moved = before, func(e *entry[T], index int) { e.readyIndex = index }
		own.all.Less, own.all.Moved = before, func(e *entry[T], index int) { e.allIndex = index }
		l.lanes[key.Lane] = own
	}
	e := &entry[T]{SortKey: key, item: item, readyIndex: -1, allIndex: -1}
	l.entries[item] = e
	own.size++
	if !key.Optional {
		own.all.Push(e)
	}
}

// Leave removes an item, if it is in line.
func (l *Line[T]) Leave(item T) {
	e := l.entries[item]
	if e == nil {
		return
	}
	delete(l.entries, item)
	own := l.lanes[e.Lane]
	l.unready(e)
	if e.allIndex >= 0 {
		own.all.Remove(e.allIndex)
	}
	own.size--
	if own.size == 0 {
		delete(l.lanes, e.Lane)
	}
}

// Ready gives an item that is in line a turn.
func (l *Line[T]) Ready(item T) {
	if e := l.entries[item]; e != nil && e.readyIndex < 0 {
		if !e.Optional && e.allIndex < 0 {
			l.lanes[e.Lane].all.Push(e)
		}
		l.lanes[e.Lane].ready.Push(e)
		l.tournament.enter(e.Lane, l.lanes[e.Lane].head())
	}
}

func (l *Line[T]) unready(e *entry[T]) {
	if own := l.lanes[e.Lane]; e.readyIndex >= 0 {
		own.ready.Remove(e.readyIndex)
		l.tournament.enter(e.Lane, own.head())
	}
}

// Take is Next for a ready item that goes out of turn.
func (l *Line[T]) Take(item T) { l.unready(l.entries[item]) }

// StandAside keeps an item from being the First of its lane until it is next ready.
func (l *Line[T]) StandAside(item T) {
	if e := l.entries[item]; e.allIndex >= 0 {
		l.lanes[e.Lane].all.Remove(e.allIndex)
	}
}

// Next returns the item whose turn it is. The item stays in line, but is no longer ready.
func (l *Line[T]) Next() (item T, ok bool) {
	best := l.tournament.winner()
	if best == nil {
		return item, false
	}
	l.unready(best)
	return best.item, true
}

// HasReady reports whether Next has an item.
func (l *Line[T]) HasReady() bool { return len(l.tournament.heads) > 0 }

// First returns the first in a strict queue's line, ready or not.
func (l *Line[T]) First(queue string) (item T, ok bool) {
	if own := l.lanes[quota.Lane{Queue: queue}]; own != nil && own.all.Len() > 0 {
		return own.all.Top().item, true
	}
	return item, false
}
