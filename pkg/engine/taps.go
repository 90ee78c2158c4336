package engine

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	schedulerqueue "k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/pkg/scheduler/pending/wake"
)

// cacheTap tells the engine of every node and bound pod that the scheduler's cache is told of.
type cacheTap struct {
	schedulercache.Cache
	engine *Engine
}

// changePod changes one pod in the cache. The node that it leaves may not be the one that it names.
func (t cacheTap) changePod(pod *v1.Pod, change func() error, event func()) (err error) {
	t.engine.inbox.postAfter(func() []string {
		nodes := []string{pod.Spec.NodeName}
		if cached, _ := t.GetPod(pod); cached != nil {
			nodes = append(nodes, cached.Spec.NodeName)
		}
		err = change()
		return nodes
	}, event)
	return err
}

func (t cacheTap) changeNode(node *v1.Node, change, event func()) {
	t.engine.inbox.postAfter(func() []string { change(); return []string{node.Name} }, event)
}

func (t cacheTap) AssumePod(logger klog.Logger, pod *v1.Pod) error {
	return t.changePod(pod, func() error { return t.Cache.AssumePod(logger, pod) }, func() {})
}

func (t cacheTap) ForgetPod(logger klog.Logger, pod *v1.Pod) error {
	return t.changePod(pod, func() error { return t.Cache.ForgetPod(logger, pod) }, func() {})
}

func (t cacheTap) RemoveAssumedPod(logger klog.Logger, pod *v1.Pod) error {
	return t.changePod(pod, func() error { return t.Cache.RemoveAssumedPod(logger, pod) }, func() {})
}

func (t cacheTap) AddPod(logger klog.Logger, pod *v1.Pod) error {
	return t.changePod(pod, func() error { return t.Cache.AddPod(logger, pod) }, func() { t.engine.onBound(pod) })
}

func (t cacheTap) UpdatePod(logger klog.Logger, old, updated *v1.Pod) (err error) {
	if old.UID != updated.UID {
		// A relist has merged a deletion with the creation of a namesake.
		if err = t.RemovePod(logger, old); updated.Spec.NodeName != "" {
			return t.AddPod(logger, updated)
		}
		t.engine.inbox.post(func() {
			t.engine.onPending(updated)
			t.engine.onClusterEvent(wake.Event{ClusterEvent: framework.EventAssignedPodDelete, Old: old})
		})
		return err
	}
	return t.changePod(updated, func() error { return t.Cache.UpdatePod(logger, old, updated) }, func() { t.engine.onBound(updated) })
}

func (t cacheTap) RemovePod(logger klog.Logger, pod *v1.Pod) error {
	return t.changePod(pod, func() error { return t.Cache.RemovePod(logger, pod) }, func() { t.engine.onDeleted(pod.UID, true) })
}

func (t cacheTap) AddNode(logger klog.Logger, node *v1.Node) {
	t.changeNode(node, func() { t.Cache.AddNode(logger, node) }, func() { t.engine.ledger.SetNode(node) })
}

func (t cacheTap) UpdateNode(logger klog.Logger, old, updated *v1.Node) {
	t.changeNode(updated, func() { t.Cache.UpdateNode(logger, old, updated) }, func() { t.engine.ledger.SetNode(updated) })
}

func (t cacheTap) RemoveNode(logger klog.Logger, node *v1.Node) (err error) {
	t.changeNode(node, func() { err = t.Cache.RemoveNode(logger, node) }, func() {
		t.engine.ledger.DeleteNode(node.Name)
		t.engine.wakeHoldersOn(node.Name)
	})
	return err
}

// queueTap stands in for kube-scheduler's queue, which stays empty. That queue
// holds single pods in a fixed order and lets new ones overtake those in
// back-off, so it can serve neither gangs nor fair shares.
type queueTap struct {
	schedulerqueue.SchedulingQueue
	engine *Engine
}

func (t queueTap) Add(_ context.Context, pod *v1.Pod) {
	t.engine.inbox.post(func() { t.engine.onPending(pod) })
}

func (t queueTap) Update(ctx context.Context, old, updated *v1.Pod) {
	if old.UID != updated.UID {
		t.Delete(klog.FromContext(ctx), old)
	}
	t.Add(ctx, updated)
}

// Delete is also called for a pod that has just been bound.
func (t queueTap) Delete(_ klog.Logger, pod *v1.Pod) {
	t.engine.inbox.post(func() { t.engine.onDeleted(pod.UID, false) })
}

func (t queueTap) MoveAllToActiveOrBackoffQueue(_ klog.Logger, event fwk.ClusterEvent, old, updated any, _ schedulerqueue.PreEnqueueCheck) {
	t.engine.inbox.post(func() { t.engine.onClusterEvent(wake.Event{ClusterEvent: event, Old: old, New: updated}) })
}

func (t queueTap) Activate(_ klog.Logger, pods map[string]*v1.Pod) {
	for _, pod := range pods {
		t.engine.inbox.post(func() { t.engine.activate(pod.UID) })
	}
}

// NominatedPodsForNode shows holds to other plugins, which ask during a decision.
func (t queueTap) NominatedPodsForNode(name string) []fwk.PodInfo {
	if node := t.engine.cluster.Node(name); node != nil {
		return node.Held()
	}
	return nil
}

// Close is called when the scheduler stops leading. Nothing may be written after it.
func (t queueTap) Close() {
	t.engine.stop()
	t.SchedulingQueue.Close()
}
