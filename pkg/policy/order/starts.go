package order

import (
	"iter"

	"muster.dev/muster/pkg/policy/quota"
)

// Starts yields waiting work in the order that it would start in if each then ran, and so moved its queue's share.
// The tree must be settled, and is left as it is.
func Starts[T comparable](quotas *quota.Tree, waiting []T, describe func(T) (SortKey, quota.User)) iter.Seq[T] {
	return func(yield func(T) bool) {
		trial := quotas.Fork()
		line := New[T](trial)
		for _, work := range waiting {
			key, _ := describe(work)
			line.Enter(work, key)
			line.Ready(work)
		}
		for work, ok := line.Next(); ok && yield(work); work, ok = line.Next() {
			if key, user := describe(work); trial.Queue(key.Queue) != nil {
				trial.Add(&quota.Charge{Queue: key.Queue, User: user, Amounts: key.Ask})
			}
		}
	}
}
