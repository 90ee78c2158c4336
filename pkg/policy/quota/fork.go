package quota

import "maps"

// Fork returns a tree with the same queues and use, less some of the charges, for trials that must leave
// this one alone. It costs only the number of queues. The tree must be settled, and the fork is not to be edited.
func (t *Tree) Fork(without ...*Charge) *Tree {
	fork := NewTree()
	fork.specs, fork.capacity, fork.edited = maps.Clone(t.specs), maps.Clone(t.capacity), true
	fork.Settle()
	for name, queue := range fork.queues {
		originals := t.queues[name].accounts()
		for i, account := range queue.accounts() {
			account.Used, account.Held = maps.Clone(originals[i].Used), maps.Clone(originals[i].Held)
		}
	}
	for _, charge := range without {
		if _, known := t.charges[charge]; known {
			fork.post(charge, -1)
		}
	}
	return fork
}

// Limited reports whether the queue, one above it or a flavor of theirs has a limit. A nil queue has none.
func (q *Queue) Limited() bool {
	if q == nil {
		return false
	}
	for _, level := range q.path {
		if len(level.Limit) > 0 {
			return true
		}
		for _, flavor := range level.ByFlavor {
			if len(flavor.Limit) > 0 {
				return true
			}
		}
	}
	return false
}

// Account returns a flavor's account, the queue's own for "", or nil.
func (q *Queue) Account(flavor string) *Account {
	for _, account := range q.accounts() {
		if account.Flavor == flavor {
			return account
		}
	}
	return nil
}
