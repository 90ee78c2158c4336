package engine

import (
	"context"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// heldRetries is how often a failed bind keeps its room outside a started gang.
// A bind that timed out may yet arrive, and the watch has that long to say so.
const heldRetries = 2

// onFailure is the scheduler's FailureHandler, for a member that was handed to the cycle. Any goroutine may call it.
func (e *Engine) onFailure(ctx context.Context, profile framework.Framework, info *framework.QueuedPodInfo, status *fwk.Status, _ *fwk.NominatingInfo, start time.Time) {
	if status.IsRejected() {
		metrics.PodUnschedulable(profile.ProfileName(), metrics.SinceInSeconds(start))
	} else if e.ctx.Err() == nil {
		metrics.PodScheduleError(profile.ProfileName(), metrics.SinceInSeconds(start))
		klog.FromContext(ctx).Error(status.AsError(), "Cannot bind a pod; retrying", "pod", klog.KObj(info.Pod))
	}
	uid, node := info.Pod.UID, info.Pod.Spec.NodeName
	e.inbox.post(func() {
		if pod := e.ledger.Pod(uid); pod != nil {
			e.onReturned(pod, status, node)
		}
	})
}

// onReturned makes a pod wait again after the cycle refused it (with a status) or skipped it.
func (e *Engine) onReturned(pod *ledger.Pod, status *fwk.Status, node string) {
	own := e.waiters[pod]
	if own == nil {
		return // it was bound or deleted after all
	}
	own.inCycle, pod.Lineage = false, nil
	e.ledger.Unassume(pod)
	// The scheduler passes on no updates of a pod while it is assumed.
	if current, err := e.pods.Pods(pod.Object.Namespace).Get(pod.Object.Name); err == nil && current.UID == pod.Object.UID {
		e.onPending(current)
	}
	switch {
	case strings.Contains(status.Message(), siblingFailed):
	case status.IsError():
		e.backOff(pod)
		e.conditions.Set(pod.Object, schedulerError(status.Message()))
		e.failedBinds = append(e.failedBinds, failedBind{pod, node})
	case own.failures == 0:
		own.failures++ // the cluster changed under the plan, so plan again at once
	default:
		if e.backOff(pod); status != nil {
			e.conditions.Set(pod.Object, fixed(v1.PodReasonUnschedulable, status.Message()))
		}
	}
}

func (e *Engine) backOff(pod *ledger.Pod) {
	own, limits := e.waiters[pod], e.options.Config
	own.notBefore = time.Now().Add(time.Duration(min(limits.PodMaxBackoffSeconds, limits.PodInitialBackoffSeconds<<min(own.failures, 20))) * time.Second)
	own.failures++
}

type failedBind struct {
	pod  *ledger.Pod
	node string
}

// holdForRetries keeps the room of pods whose binds failed, while they are in back-off.
func (e *Engine) holdForRetries() {
	places := map[*job][]placement.Place{}
	for _, failed := range e.failedBinds {
		pod, node := failed.pod, e.cluster.Node(failed.node)
		j := e.jobs[pod.Work]
		if j == nil || j.request == nil || !slices.Contains(j.planned, pod) || node == nil ||
			e.waiters[pod].failures > heldRetries && j.ticket.Standing != order.Started {
			continue
		}
		places[j] = append(places[j], placement.Place{Member: j.request.Members[slices.Index(j.planned, pod)], Node: node})
	}
	e.failedBinds = nil
	for j, kept := range places {
		if own := e.holds.Of(j.work); own != nil {
			for _, spot := range own.Spots {
				if node := e.cluster.Node(spot.Node); node != nil && spot.Pod.Stage == gang.Waiting {
					kept = append(kept, placement.Place{Member: spot.Member, Node: node})
				}
			}
		}
		e.keep(j, hold.Retry, kept, nil)
		e.ready(j)
	}
}
