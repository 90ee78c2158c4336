package ledger

import (
	"cmp"
	"slices"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/order"
)

// Startable returns those of the waiting members that the next plan may place, the highest priority first.
func (w *Workload) Startable(waiting []*Pod) []*Pod {
	if w.Tally.Expecting {
		waiting = slices.DeleteFunc(slices.Clone(waiting), func(pod *Pod) bool { return pod.NewRun })
	}
	if w.Tally.LowestPriority < w.Tally.HighestPriority {
		waiting = slices.SortedStableFunc(slices.Values(waiting), func(a, b *Pod) int { return cmp.Compare(b.Priority(), a.Priority()) })
	}
	return waiting
}

// SortKeyOf has the lowest priority of the startable members, so that none goes ahead on a sibling's.
// Members above the minimum have their own age, like lone pods.
func (w *Workload) SortKeyOf(startable []*Pod) order.SortKey {
	age := startable[0].Age()
	if w.IsGang() && w.Tally.Need() > 0 {
		age = w.Age()
	}
	return order.SortKey{Priority: startable[len(startable)-1].Priority(), Created: age.Created, Serial: age.Serial}
}

// LeastAsk is the least that one start of these members is charged, in each resource. charges matches them.
func (w *Workload) LeastAsk(startable []*Pod, charges []amount.Amounts) amount.Amounts {
	if !w.Tally.Selective() {
		return amount.LeastOf(charges, max(1, w.Tally.Need()))
	}
	paths := make([][]*gang.PodSet, len(startable))
	for i, pod := range startable {
		paths[i] = pod.Path
	}
	return w.Tally.LeastAsk(charges, paths)
}
