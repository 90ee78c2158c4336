package quota

import "maps"

// Fork returns a tree with the same queues and use, less some of the charges, for trials that must leave
// this one alone. It costs only the number of queues. The tree must be settled, and stay as it is while the fork is used.
func (t *Tree) Fork(without ...*Charge) *Tree {
	fork := NewTree()
	fork.GPUs, fork.specs, fork.capacity, fork.gpuCapacity, fork.edited, fork.forkOf = t.GPUs, maps.Clone(t.specs), maps.Clone(t.capacity), t.gpuCapacity, true, t
	fork.Meters.HalfLife, fork.Meters.now, fork.Meters.typicalRun = t.Meters.HalfLife, t.Meters.now, t.Meters.typicalRun
	fork.Settle()
	for name, queue := range fork.queues {
		originals := t.queues[name].accounts()
		for i, account := range queue.accounts() {
			account.copyUse(originals[i])
		}
	}
	for _, charge := range without {
		if _, known := t.charges[charge]; known {
			fork.post(charge, -1)
		}
	}
	return fork
}

// Limited reports whether the queue, one above it or a flavor or user of theirs has a limit. A nil queue has none.
func (q *Queue) Limited() bool {
	if q == nil {
		return false
	}
	for _, level := range q.path {
		if len(level.Limit) > 0 || level.PerUser != nil && len(level.PerUser.Limit) > 0 {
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

// copyUse ignores a nil original.
func (a *Account) copyUse(original *Account) {
	if original == nil {
		return
	}
	a.Used, a.Held, a.covered, a.coveredHeld = maps.Clone(original.Used), maps.Clone(original.Held), maps.Clone(original.covered), maps.Clone(original.coveredHeld)
	a.reserved = maps.Clone(original.reserved)
	if a.meter != nil {
		meters := a.meter.Meters
		*a.meter = *original.meter
		a.meter.Meters = meters
	}
}
