// Package allowance works out which of the work that lacks nodes its queues' limits would
// admit, if nodes came for all of it. Only that work should call an autoscaler. It decides
// nothing about what is scheduled.
package allowance

import (
	"cmp"
	"math"
	"slices"

	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/policy/quota"
)

// Demand is pods that are granted quota together or not at all: a lone pod, a gang's minimum, or one member above it.
type Demand[T comparable] struct {
	Owner T
	// Key names a queue that exists. Its Ask is at least the sum of the Asks.
	Key  order.SortKey
	User quota.User
	Asks []Ask
	// After, if not nil, is an earlier demand in the same queue, without which this one cannot start.
	After *Demand[T]

	// Granted is the answer. Set it to what the pods were last told before the demand is added.
	Granted bool
	// Shortfalls are the limits that refuse the demand, with their numbers as of the last change of answer.
	Shortfalls []diagnosis.Shortfall

	// place is Key as the demand is sorted, and number tells apart the demands of one gang.
	place    order.SortKey
	number   uint64
	answered bool
	removed  bool
	// granting is the answer of the round in progress.
	granting bool
}

// Book keeps demands in the order of their queues' lines, so that a round sorts only the new ones.
type Book[T comparable] struct {
	sorted, unsorted []*Demand[T]
	lastNumber       uint64
}

// Add enters a demand for the next round.
func (b *Book[T]) Add(demand *Demand[T]) {
	b.lastNumber++
	demand.number = b.lastNumber
	b.unsorted = append(b.unsorted, demand)
}

// Remove takes a demand out.
func (b *Book[T]) Remove(demand *Demand[T]) { demand.removed = true }

// Share answers every demand, in the order of the line. Work that is refused takes nothing, so smaller
// work behind it may be granted. The lifted charges are left out of the tree's use, which is not changed.
// It returns the demands that are new or have another answer, the first in line first.
func (b *Book[T]) Share(tree *quota.Tree, lifted []*quota.Charge) (changed []*Demand[T]) {
	b.sort()
	r := round[T]{before: tree.Fork(lifted...), trial: tree.Fork(lifted...)}
	r.takeTurns(b.lanes())
	for _, demand := range b.sorted {
		if r.answer(demand) {
			changed = append(changed, demand)
		}
	}
	return changed
}

// lanes returns each lane's demands.
func (b *Book[T]) lanes() map[quota.Lane][]*Demand[T] {
	lanes := map[quota.Lane][]*Demand[T]{}
	for _, demand := range b.sorted {
		demand.granting = false
		lanes[demand.Key.Lane] = append(lanes[demand.Key.Lane], demand)
	}
	return lanes
}

func (b *Book[T]) sort() {
	moved := slices.DeleteFunc(b.unsorted, func(demand *Demand[T]) bool { return demand.removed })
	kept := slices.DeleteFunc(b.sorted, func(demand *Demand[T]) bool {
		moves := !demand.removed && demand.place.Serial != demand.serial()
		if moves {
			moved = append(moved, demand)
		}
		return moves || demand.removed
	})
	for _, demand := range moved {
		demand.place = demand.Key
		demand.place.Serial = demand.serial()
	}
	slices.SortFunc(moved, compare)
	b.sorted, b.unsorted = merge(kept, moved), nil
}

// serial puts what is granted first among work made in the same second. The line orders such work
// by its arrival, which a restart forgets, and the answers must not change with it.
func (d *Demand[T]) serial() uint64 {
	if d.Granted && (d.After == nil || d.After.Granted) {
		return d.Key.Serial
	}
	return d.Key.Serial + math.MaxInt64
}

func compare[T comparable](a, b *Demand[T]) int {
	switch {
	case a.place.Before(&b.place):
		return -1
	case b.place.Before(&a.place):
		return 1
	default:
		return cmp.Compare(a.number, b.number)
	}
}

func merge[T comparable](long, short []*Demand[T]) []*Demand[T] {
	if len(short) == 0 {
		return long
	}
	merged := make([]*Demand[T], 0, len(long)+len(short))
	for _, demand := range short {
		at, _ := slices.BinarySearchFunc(long, demand, compare)
		merged, long = append(append(merged, long[:at]...), demand), long[at:]
	}
	return append(merged, long...)
}
