package engine

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/watch"
)

// watch follows what the scheduler's own handlers do not pass on.
func (e *Engine) watch(handle fwk.Handle) error {
	informers := handle.SharedInformerFactory()
	err := follow(e, informers.Core().V1().Namespaces().Informer(), e.ledger.SetNamespace,
		func(namespace *v1.Namespace) { e.ledger.DeleteNamespace(namespace.Name) })
	if handle.SharedDRAManager() != nil {
		err = errors.Join(err,
			follow(e, informers.Resource().V1().DeviceClasses().Informer(),
				func(class *resourceapi.DeviceClass) {
					e.ledger.SetDeviceClass(class.Name, v1.ResourceName(ptr.Deref(class.Spec.ExtendedResourceName, "")))
				},
				func(class *resourceapi.DeviceClass) { e.ledger.SetDeviceClass(class.Name, "") }),
			follow(e, informers.Resource().V1().ResourceClaims().Informer(),
				func(claim *resourceapi.ResourceClaim) { e.ledger.SetClaim(claim, nil) },
				func(claim *resourceapi.ResourceClaim) {
					e.ledger.DeleteClaim(types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name})
				}))
	}

	// The scheduler's own informer hides finished pods, and gangs count those that succeeded.
	finished := coreinformers.NewFilteredPodInformer(handle.ClientSet(), metav1.NamespaceAll, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown"
	})
	err = errors.Join(err, finished.SetTransform(slimFinishedPod),
		follow(e, finished, e.onFinished, func(pod *v1.Pod) { e.ledger.DeleteFinished(pod.UID) }))
	go finished.RunWithContext(e.ctx)

	for _, kind := range dialect.Kinds {
		e.followKind(kind)
	}
	return err
}

// follow posts an informer's events.
func follow[T any](e *Engine, informer cache.SharedIndexInformer, set, remove func(*T)) error {
	onSet := func(object any) { e.inbox.post(func() { set(object.(*T)) }) }
	onDelete := func(object any) {
		if unknown, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = unknown.Obj
		}
		e.inbox.post(func() { remove(object.(*T)) })
	}
	registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    onSet,
		DeleteFunc: onDelete,
		UpdateFunc: func(old, updated any) {
			if old.(metav1.Object).GetUID() != updated.(metav1.Object).GetUID() {
				onDelete(old)
			}
			onSet(updated)
		},
	})
	if err == nil {
		e.synced = append(e.synced, func(ctx context.Context) { cache.WaitFor(ctx, "", registration.HasSyncedChecker()) })
	}
	return err
}

// followKind follows one kind of group or queue, whose CRD may come and go.
func (e *Engine) followKind(kind *dialect.Kind) {
	settled := watch.Optional[unstructured.Unstructured]{
		Client: e.options.Dynamic, Resource: kind.Resource, Without: kind.Without,
		Set: func(content *unstructured.Unstructured, initial bool) {
			object := kind.Read(content)
			e.inbox.post(func() { e.onObject(object, initial) })
		},
		Delete: func(name cache.ObjectName) { e.inbox.post(func() { e.onObjectDeleted(kind, name) }) },
	}.Start(e.ctx)
	e.synced = append(e.synced, func(context.Context) { <-settled })
}

// slimFinishedPod keeps what says which gang a pod was in, and when it ended.
func slimFinishedPod(object any) (any, error) {
	pod, ok := object.(*v1.Pod)
	if !ok {
		return object, nil
	}
	slim := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion}}
	if gang.Of(pod).Key.Source != gang.Lone {
		slim.ObjectMeta = pod.ObjectMeta
		slim.ManagedFields = nil
		slim.Spec = v1.PodSpec{SchedulerName: pod.Spec.SchedulerName, Priority: pod.Spec.Priority, SchedulingGroup: pod.Spec.SchedulingGroup}
		slim.Status = v1.PodStatus{Phase: pod.Status.Phase, Conditions: []v1.PodCondition{{LastTransitionTime: metav1.NewTime(gang.EndedAt(pod))}}}
	}
	return slim, nil
}
