// Package adapter is every place where muster reaches into kube-scheduler: its
// cache, its queue and its cycle. It knows nothing of gangs or quota.
//
// None of this is Kubernetes' public API. Each assumption has a test in this
// package that fails when a new release of Kubernetes breaks it.
package adapter

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"muster.dev/muster/pkg/scheduler/inbox"
	"muster.dev/muster/pkg/scheduler/lease"
	"muster.dev/muster/pkg/scheduler/wake"
)

// KubeScheduler is the scheduler that muster takes over.
type KubeScheduler = scheduler.Scheduler

// FinishedPods selects the pods that kube-scheduler's own informer hides.
const FinishedPods = "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown"

// Observer hears, through the inbox, what kube-scheduler learns of the cluster.
type Observer interface {
	// PodPending gives a new or changed pod of one of the profiles that has no node.
	PodPending(*v1.Pod)
	// PodUnqueued says that a pod no longer waits. It was deleted, unless PodBound has come first.
	PodUnqueued(types.UID)
	// PodBound gives a new or changed pod that has a node, whoever placed it.
	PodBound(*v1.Pod)
	// PodDeleted says that a pod which had a node has gone or finished.
	PodDeleted(types.UID)
	// PodActivated is a plugin's request to try a pod again.
	PodActivated(types.UID)
	// PodReturned says that the cycle did not bind a pod that it was assigned.
	PodReturned(types.UID, Return)
	// ClaimsWritten says that the cycle will store no more of the allocations that it reserved for a pod.
	ClaimsWritten(types.UID)
	NodeSet(*v1.Node)
	NodeDeleted(name string)
	// ClusterEvent gives an event for the plugins' queueing hints.
	ClusterEvent(wake.Event)
}

// Return is how a pod has come back from the cycle.
type Return struct {
	// Node is empty if the pod was never assumed.
	Node string
	// Status is nil for a pod that the cycle skipped.
	Status *fwk.Status
	// RejectedBy names the Reserve or Permit plugin that refused the pod, or is empty.
	RejectedBy string
}

// Options say what stands in for kube-scheduler's parts.
type Options struct {
	Inbox    *inbox.Inbox
	Observer Observer
	// Next is called on the scheduling goroutine, and blocks until a pod has a node to go to. It returns nil to stop.
	Next func() (*Assignment, error)
	// Bind wraps the request that binds a pod. It is called on the pod's own goroutine.
	Bind func(ctx context.Context, pod *v1.Pod, node string, send func(context.Context) *fwk.Status) *fwk.Status
	// Lease may be nil.
	Lease *lease.Fence
	// HeldOn lists the pods that room on a node is held for, which plugins see as nominated pods.
	HeldOn func(node string) []fwk.PodInfo
	// IsBarrier is true for a Permit plugin whose waits are too short to be worth a nomination.
	IsBarrier func(profile, plugin string) bool
	Recorder  func(profile string) events.EventRecorderLogger
	// Stop is called when the scheduler stops leading. Nothing may be written after it.
	Stop func()
}

// Adapter stands between kube-scheduler and its cache, queue and cycle.
type Adapter struct {
	options  Options
	logger   klog.Logger
	cache    cacheObserver
	snapshot *schedulercache.Snapshot
	// changedNodes have changed in the cache since the last Sync. It needs the inbox's lock.
	changedNodes []string
	// assigned is the pod that the scheduling goroutine has now.
	assigned *Assignment
}

// Frameworks returns a scheduler's profiles by name. They all share one client, one set of informers and one snapshot.
func Frameworks(sched *KubeScheduler) (map[string]framework.Framework, error) {
	frameworks := map[string]framework.Framework{}
	for name, profile := range sched.Profiles {
		if !slices.Contains(pluginNames(profile.ListPlugins().QueueSort), names.PrioritySort) {
			return nil, fmt.Errorf("profile %s: muster orders pods itself, so the queueSort plugin must be %s", name, names.PrioritySort)
		}
		frameworks[name] = profile
	}
	return frameworks, nil
}

// Attach takes over the scheduler's queue and its choice of nodes. Call it before the informers start.
func Attach(logger klog.Logger, sched *KubeScheduler, options Options) *Adapter {
	a := &Adapter{options: options, logger: logger}
	a.cache = cacheObserver{Cache: sched.Cache, adapter: a}
	queue := queueObserver{SchedulingQueue: sched.SchedulingQueue, adapter: a}
	sched.Cache, sched.SchedulingQueue = a.cache, queue
	sched.NextEntity, sched.SchedulePod, sched.FailureHandler = a.nextEntity, a.confirmNode, a.onFailure
	for name, profile := range sched.Profiles {
		a.snapshot = profile.MutableSnapshotSharedLister().(*schedulercache.Snapshot)
		profile.SetPodNominator(queue)
		profile.SetPodActivator(queue)
		sched.Profiles[name] = a.newCycle(profile)
	}
	return a
}

// Sync refreshes the snapshot and runs the inbox's events, so that both describe
// the same moment. It returns the nodes that changed, and whether there were events.
func (a *Adapter) Sync() (changedNodes []string, hadEvents bool, err error) {
	hadEvents = a.options.Inbox.Drain(func() {
		err = a.cache.UpdateSnapshot(a.logger, a.snapshot)
		if err == nil {
			changedNodes, a.changedNodes = a.changedNodes, nil
		}
	})
	return changedNodes, hadEvents, err
}

// SyncStandby runs the inbox's events, and leaves the snapshot for the first Sync to fill.
func (a *Adapter) SyncStandby() { a.options.Inbox.Drain(func() { a.changedNodes = nil }) }

// Forget takes an assumed pod out of the cache now. Its own goroutine would do that only a moment later.
func (a *Adapter) Forget(pod *v1.Pod) error { return a.cache.ForgetPod(a.logger, pod) }

func (a *Adapter) post(event func(Observer)) {
	a.options.Inbox.Post(func() { event(a.options.Observer) })
}
