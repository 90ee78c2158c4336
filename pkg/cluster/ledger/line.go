package ledger

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/policy/quota"
)

// Startable returns those of the waiting members that the next plan may place, the highest priority first.
// In a gang with a topology they are otherwise in rank order.
func (w *Workload) Startable(waiting []*Pod) []*Pod {
	if w.Tally.Expecting {
		waiting = slices.DeleteFunc(slices.Clone(waiting), func(pod *Pod) bool { return pod.NewRun })
	}
	if w.Tally.HasTopology {
		if ready := slices.DeleteFunc(slices.Clone(waiting), func(pod *Pod) bool { return pod.Segment() != nil && pod.Segment().Unready }); len(ready) > 0 {
			slices.SortFunc(ready, func(a, b *Pod) int { return a.Rank.Compare(&b.Rank) })
			waiting = ready
		}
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

// FirstIn is the workload's place, from 1, among those that a queue or one above it puts first, or 0.
// A name may be the gang's, a waiting pod's, or its controller's.
func (w *Workload) FirstIn(queue *quota.Queue, waiting []*Pod) (first int) {
	for _, level := range queue.Path() {
		if len(level.First) == 0 {
			continue
		}
		note := func(name string) {
			if place := level.First[w.Key.Namespace+"/"+name]; place > 0 {
				first = min(place, cmp.Or(first, place))
			}
		}
		note(w.Key.Name)
		for _, pod := range waiting {
			note(pod.Object.Name)
			if owner := metav1.GetControllerOfNoCopy(pod.Object); owner != nil {
				note(owner.Name)
			}
		}
	}
	return first
}

// LeastAsk is the least that one start of these members is charged, in each resource. charges matches them.
func (w *Workload) LeastAsk(startable []*Pod, charges []amount.Amounts) amount.Amounts {
	if !w.Tally.Selective() {
		return amount.LeastOf(charges, max(1, w.Tally.Step()))
	}
	paths := make([][]*gang.PodSet, len(startable))
	for i, pod := range startable {
		paths[i] = pod.Path
	}
	return w.Tally.LeastAsk(charges, paths)
}
