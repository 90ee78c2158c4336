package quota

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/policy/amount"
)

// Turn is a queue's claim to go before its siblings: first the one under its
// guarantee, then the one with the lower weighted dominant share.
type Turn struct {
	owed  bool
	share float64
}

// TurnOf returns the claim of a queue that would start ask. It holds until Moved names the queue, or one below it.
func (t *Tree) TurnOf(q *Queue, ask amount.Amounts) Turn { return Turn{q.owed(ask), t.share(q)} }

// Compare is negative if t goes first.
func (t Turn) Compare(other Turn) int {
	switch {
	case t.owed == other.owed:
		return cmp.Compare(t.share, other.share)
	case t.owed:
		return -1
	default:
		return 1
	}
}

// Moved returns the queues whose use has changed since the last call. all means
// that the tree or the cluster's size has, and with it every turn.
func (t *Tree) Moved() (queues []*Queue, all bool) {
	if len(t.moved) > 0 {
		queues, t.moved = slices.Collect(maps.Keys(t.moved)), map[*Queue]struct{}{}
	}
	all, t.allMoved = t.allMoved, false
	return queues, all
}

// sides returns each queue's path up to, and without, the lowest common ancestor.
func sides(a, b *Queue) (sideA, sideB []*Queue) {
	sideA, sideB = a.path, b.path
	for len(sideA) > 0 && len(sideB) > 0 && sideA[len(sideA)-1] == sideB[len(sideB)-1] {
		sideA, sideB = sideA[:len(sideA)-1], sideB[:len(sideB)-1]
	}
	return sideA, sideB
}

// owed reports whether the queue is under its guarantee in something that it asks for.
func (q *Queue) owed(ask amount.Amounts) bool {
	under := func(account *Account) bool {
		for name, guaranteed := range account.Guaranteed {
			if ask[name] > 0 && account.Used[name] < guaranteed {
				return true
			}
		}
		return false
	}
	return under(q.Total) || slices.ContainsFunc(q.ByFlavor, under)
}

// share is the largest part of the cluster that the queue has borrowed of any resource, for each unit of weight.
func (t *Tree) share(q *Queue) float64 {
	var dominant float64
	for name := range q.Total.Used {
		if capacity := t.capacity[name]; capacity > 0 && name != v1.ResourcePods {
			dominant = max(dominant, float64(q.Borrowed(name))/float64(capacity))
		}
	}
	return dominant / float64(q.Weight)
}

// Borrowed is what the queue uses beyond its guarantee: the queue's own, or else its flavors'.
func (q *Queue) Borrowed(name v1.ResourceName) int64 {
	covered, named := q.Total.Guaranteed[name]
	if !named {
		for _, flavor := range q.ByFlavor {
			covered += min(flavor.Used[name], flavor.Guaranteed[name])
		}
	}
	return max(0, q.Total.Used[name]-covered)
}

// Entitled reports whether the queue is guaranteed something that it asks for
// and, given ask as well, stays within all its guarantees.
func (q *Queue) Entitled(ask amount.Amounts) bool {
	if q == nil {
		return false
	}
	guaranteed := false
	for name, asked := range ask {
		promise, named := q.Total.Guaranteed[name]
		if !named {
			for _, flavor := range q.ByFlavor {
				promise += flavor.Guaranteed[name]
			}
		}
		if promise > 0 || named {
			if q.Total.Used[name]+asked > promise {
				return false
			}
			guaranteed = true
		}
	}
	return guaranteed
}
