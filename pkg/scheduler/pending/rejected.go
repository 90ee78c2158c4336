package pending

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/scheduler/wake"
)

// keptEvents bounds the events that are kept for pods in the cycle.
const keptEvents = 256

// recentEvents lets a pod that a plugin rejects learn what happened while it was in the cycle.
type recentEvents struct {
	ring  [keptEvents]wake.Event
	count int
}

func (r *recentEvents) add(event wake.Event) {
	r.ring[r.count%keptEvents] = event
	r.count++
}

// EnterCycle notes that kube-scheduler has the pod.
func (p *Pods) EnterCycle(pod *ledger.Pod) {
	own := p.pods[pod]
	own.InCycle, own.eventsBefore = true, p.recent.count
}

// Reject makes a pod that is back from the cycle wait for an event that the plugin's hints accept, as well as for its back-off.
func (p *Pods) Reject(pod *ledger.Pod, plugin string) {
	own, profile := p.pods[pod], pod.Object.Spec.SchedulerName
	if !p.options.Hints.Registered(profile, plugin) || p.recent.count-own.eventsBefore > keptEvents {
		return
	}
	own.rejected = true
	own.blame.set(profile, []string{plugin}, 1)
	p.rejected.Sleep(pod, wake.Interest{Pods: []*v1.Pod{pod.Object}, Plugins: sets.New(plugin)})
	for serial := own.eventsBefore; serial < p.recent.count && own.rejected; serial++ {
		// Giving its own room back is no news.
		if event := p.recent.ring[serial%keptEvents]; !event.Concerns(pod.Object.UID) && p.rejected.Helps(klog.FromContext(p.ctx), pod, event) {
			p.Forgive(pod)
		}
	}
}

// Forgive ends a pod's wait for an event after a rejection.
func (p *Pods) Forgive(pod *ledger.Pod) {
	if own := p.pods[pod]; own != nil && own.rejected {
		own.rejected = false
		own.blame.set("", nil, 0)
		p.rejected.Remove(pod)
		p.ledger.Touch(pod.Workload)
	}
}

func (p *Pods) anyRejected(pods []*ledger.Pod) bool {
	return slices.ContainsFunc(pods, func(pod *ledger.Pod) bool { return p.pods[pod].rejected })
}
