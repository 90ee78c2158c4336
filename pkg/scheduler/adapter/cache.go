package adapter

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/pkg/scheduler/wake"
)

// cacheObserver passes on every change to a node or its pods that kube-scheduler makes in its cache.
type cacheObserver struct {
	schedulercache.Cache
	adapter *Adapter
}

// changePod changes one pod in the cache. The node that it leaves may not be the one that it names.
func (c cacheObserver) changePod(pod *v1.Pod, change func() error, event func(Observer)) (err error) {
	a := c.adapter
	a.options.Inbox.PostWith(func() {
		a.changedNodes = append(a.changedNodes, pod.Spec.NodeName)
		if cached, _ := c.GetPod(pod); cached != nil {
			a.changedNodes = append(a.changedNodes, cached.Spec.NodeName)
		}
		err = change()
	}, func() { event(a.options.Observer) })
	return err
}

func (c cacheObserver) changeNode(node *v1.Node, change func(), event func(Observer)) {
	a := c.adapter
	a.options.Inbox.PostWith(func() {
		a.changedNodes = append(a.changedNodes, node.Name)
		change()
	}, func() { event(a.options.Observer) })
}

// knownAlready is the event of a change that muster has decided on itself.
func knownAlready(Observer) {}

func (c cacheObserver) AssumePod(logger klog.Logger, pod *v1.Pod) error {
	return c.changePod(pod, func() error { return c.Cache.AssumePod(logger, pod) }, knownAlready)
}

func (c cacheObserver) ForgetPod(logger klog.Logger, pod *v1.Pod) error {
	return c.changePod(pod, func() error { return c.Cache.ForgetPod(logger, pod) }, knownAlready)
}

func (c cacheObserver) RemoveAssumedPod(logger klog.Logger, pod *v1.Pod) error {
	return c.changePod(pod, func() error { return c.Cache.RemoveAssumedPod(logger, pod) }, knownAlready)
}

func (c cacheObserver) AddPod(logger klog.Logger, pod *v1.Pod) error {
	return c.changePod(pod, func() error { return c.Cache.AddPod(logger, pod) }, func(o Observer) { o.PodBound(pod) })
}

func (c cacheObserver) UpdatePod(logger klog.Logger, old, updated *v1.Pod) error {
	if old.UID == updated.UID {
		return c.changePod(updated, func() error { return c.Cache.UpdatePod(logger, old, updated) }, func(o Observer) { o.PodBound(updated) })
	}
	// A relist has merged a deletion with the creation of a namesake.
	err := c.RemovePod(logger, old)
	if updated.Spec.NodeName != "" {
		return c.AddPod(logger, updated)
	}
	c.adapter.post(func(o Observer) {
		o.PodPending(updated)
		o.ClusterEvent(wake.Event{ClusterEvent: framework.EventAssignedPodDelete, Old: old})
	})
	return err
}

func (c cacheObserver) RemovePod(logger klog.Logger, pod *v1.Pod) error {
	return c.changePod(pod, func() error { return c.Cache.RemovePod(logger, pod) }, func(o Observer) { o.PodDeleted(pod.UID) })
}

func (c cacheObserver) AddNode(logger klog.Logger, node *v1.Node) {
	c.changeNode(node, func() { c.Cache.AddNode(logger, node) }, func(o Observer) { o.NodeSet(node) })
}

func (c cacheObserver) UpdateNode(logger klog.Logger, old, updated *v1.Node) {
	c.changeNode(updated, func() { c.Cache.UpdateNode(logger, old, updated) }, func(o Observer) { o.NodeSet(updated) })
}

func (c cacheObserver) RemoveNode(logger klog.Logger, node *v1.Node) (err error) {
	c.changeNode(node, func() { err = c.Cache.RemoveNode(logger, node) }, func(o Observer) { o.NodeDeleted(node.Name) })
	return err
}
