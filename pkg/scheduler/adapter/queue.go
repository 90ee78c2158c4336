package adapter

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedulerqueue "k8s.io/kubernetes/pkg/scheduler/backend/queue"

	"muster.dev/muster/pkg/scheduler/wake"
)

// queueObserver stands in for kube-scheduler's queue, which stays empty. That queue
// holds single pods in a fixed order and lets new ones overtake those in
// back-off, so it can serve neither gangs nor fair shares.
type queueObserver struct {
	schedulerqueue.SchedulingQueue
	adapter *Adapter
}

// Add ignores a pod that has a node, which kube-scheduler queues to preempt for its resize.
func (q queueObserver) Add(_ context.Context, pod *v1.Pod) {
	if pod.Spec.NodeName == "" {
		q.adapter.post(func(o Observer) { o.PodPending(pod) })
	}
}

func (q queueObserver) Update(ctx context.Context, old, updated *v1.Pod) {
	if old.UID != updated.UID {
		q.Delete(klog.FromContext(ctx), old)
	}
	q.Add(ctx, updated)
}

func (q queueObserver) Delete(_ klog.Logger, pod *v1.Pod) {
	q.adapter.post(func(o Observer) { o.PodUnqueued(pod.UID) })
}

func (q queueObserver) MoveAllToActiveOrBackoffQueue(_ klog.Logger, event fwk.ClusterEvent, old, updated any, _ schedulerqueue.PreEnqueueCheck) {
	q.adapter.post(func(o Observer) { o.ClusterEvent(wake.Event{ClusterEvent: event, Old: old, New: updated}) })
}

func (q queueObserver) Activate(_ klog.Logger, pods map[string]*v1.Pod) {
	for _, pod := range pods {
		q.adapter.post(func(o Observer) { o.PodActivated(pod.UID) })
	}
}

// NominatedPodsForNode shows holds to other plugins, which ask while a plan is made.
func (q queueObserver) NominatedPodsForNode(name string) []fwk.PodInfo {
	return q.adapter.options.HeldOn(name)
}

func (q queueObserver) Close() {
	q.adapter.options.Stop()
	q.SchedulingQueue.Close()
}
