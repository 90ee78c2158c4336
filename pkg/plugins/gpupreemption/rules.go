package gpupreemption

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/apis/scheduling"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/extension"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/victim"
)

// MayPreempt is false if the group or any waiting member has preemptionPolicy Never.
func (p *plugin) MayPreempt(w *hooks.QueuedWorkload) bool {
	if w.Group != nil && w.Group.NeverPreempts {
		return false
	}
	return !slices.ContainsFunc(w.Waiting, func(pod *ledger.Pod) bool {
		return ptr.Deref(pod.Object.Spec.PreemptionPolicy, "") == v1.PreemptNever
	})
}

// Outranks goes by the priority that the work has in line.
func (p *plugin) Outranks(preemptor *hooks.QueuedWorkload, priority int32) bool {
	return priority < preemptor.SortKey.Priority
}

// Protect spares unpreemptable pods and those younger than minRuntime, unless the preemptor is system-critical.
func (p *plugin) Protect(preemptor extension.Preemptor, pod extension.Victim) extension.Protection {
	switch minimum := p.args.MinRuntime.Duration; {
	case preemptor.Priority >= scheduling.SystemCriticalPriority:
		return extension.Protection{}
	case pod.Unpreemptable:
		return extension.Protection{Indefinite: true}
	case minimum > 0:
		// Start times are cut down to a whole second.
		return extension.Protection{Until: pod.Started.Add(minimum + time.Second)}
	default:
		return extension.Protection{}
	}
}

// Cost counts a member at its gang's highest priority, with its GPUs and the work that they have done.
func (p *plugin) Cost(pod *ledger.Pod, of *ledger.Workload, now time.Time) victim.Cost {
	cost := victim.Cost{Priority: int64(of.Tally.HighestPriority), GPUs: pod.GPUs(p.args.GPUResources)}
	if started, ok := pod.StartedAt(); ok {
		cost.Seconds = max(0, int64(now.Sub(started).Seconds()))
		cost.GPUSeconds = cost.GPUs * cost.Seconds
	}
	return cost
}
