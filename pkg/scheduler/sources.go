package scheduler

import (
	"context"
	"errors"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/requeue"
	"muster.dev/muster/pkg/policy/timelimit"
	"muster.dev/muster/pkg/scheduler/adapter"
	"muster.dev/muster/pkg/scheduler/preemptor/evict"
	"muster.dev/muster/pkg/scheduler/watch"
)

// sources follows what kube-scheduler's own handlers do not pass on.
type sources struct {
	events observer
	// synced has one wait for each, which ends once its first list is in the inbox.
	synced []func(context.Context)
}

// watchSources starts the watches, and returns their waits.
func watchSources(events observer, handle fwk.Handle, custom dynamic.Interface, jobs *evict.Jobs) ([]func(context.Context), error) {
	s, state, informers := &sources{events: events}, events.s.ledger, handle.SharedInformerFactory()
	err := follow(s, informers.Core().V1().Namespaces().Informer().AddEventHandler, state.SetNamespace,
		func(namespace *v1.Namespace) { state.DeleteNamespace(namespace.Name) })
	if handle.SharedDRAManager() != nil {
		err = errors.Join(err, s.followDevices(handle))
	}

	// kube-scheduler's own informer hides finished pods, and gangs count those that succeeded.
	finished := coreinformers.NewFilteredPodInformer(handle.ClientSet(), metav1.NamespaceAll, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = adapter.FinishedPods
	})
	err = errors.Join(err, finished.SetTransform(slimFinishedPod),
		follow(s, finished.AddEventHandler, events.podFinished, func(pod *v1.Pod) { state.DeleteFinished(pod.UID) }))
	go finished.RunWithContext(events.s.ctx)

	for _, kind := range dialect.Kinds {
		s.followKind(custom, kind)
	}
	if state.PriorityClasses.Used() {
		s.followPriorityClasses(custom)
	}
	s.followHyperNodes(custom)
	if usesJobs(events.s.profiles) {
		s.followJobs(custom, jobs)
	}
	return s.synced, err
}

func (s *sources) followDevices(handle fwk.Handle) error {
	claims, resourceSlices, err := adapter.DeviceSources(handle.SharedDRAManager())
	if err != nil {
		return err
	}
	devices, classes := s.events.s.ledger.Devices, handle.SharedInformerFactory().Resource().V1().DeviceClasses().Informer()
	return errors.Join(follow(s, claims, devices.SetClaim, devices.DeleteClaim),
		follow(s, resourceSlices, devices.SetSlice, func(slice *resourceapi.ResourceSlice) { devices.DeleteSlice(slice.Name) }),
		follow(s, classes.AddEventHandler, devices.SetClass, func(class *resourceapi.DeviceClass) { devices.DeleteClass(class.Name) }))
}

// follow posts a source's events.
func follow[T any](s *sources, subscribe adapter.Subscribe, set, remove func(*T)) error {
	inbox := s.events.s.inbox
	onSet := func(object any) { inbox.Post(func() { set(object.(*T)) }) }
	onDelete := func(object any) {
		if unknown, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = unknown.Obj
		}
		inbox.Post(func() { remove(object.(*T)) })
	}
	registration, err := subscribe(cache.ResourceEventHandlerFuncs{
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
		s.synced = append(s.synced, func(ctx context.Context) { cache.WaitFor(ctx, "", registration.HasSyncedChecker()) })
	}
	return err
}

// followKind follows one kind of group or queue, whose CRD may come and go.
func (s *sources) followKind(custom dynamic.Interface, kind *dialect.Kind) {
	inbox := s.events.s.inbox
	settled := watch.Optional[unstructured.Unstructured]{
		Client: custom, Resource: kind.Resource, Without: kind.Without,
		Unavailable: func(unavailable bool) {
			if kind == dialect.VolcanoPodGroups {
				s.events.s.volcano.setUnavailable(unavailable)
			}
		},
		Set: func(content *unstructured.Unstructured, initial bool) {
			object := kind.Read(content)
			inbox.Post(func() { s.events.objectSet(object, initial) })
		},
		Delete: func(name cache.ObjectName) { inbox.Post(func() { s.events.objectDeleted(kind, name) }) },
	}.Start(s.events.s.ctx)
	s.synced = append(s.synced, func(context.Context) { <-settled })
}

func (s *sources) followPriorityClasses(custom dynamic.Interface) {
	inbox, classes := s.events.s.inbox, s.events.s.ledger.PriorityClasses
	settled := watch.Optional[schedulingv1.PriorityClass]{
		Client: custom, Resource: schedulingv1.SchemeGroupVersion.WithResource("priorityclasses"), Without: "groupPriorityClasses: only the pods' own priorities count",
		Set:    func(class *schedulingv1.PriorityClass, _ bool) { inbox.Post(func() { classes.Set(class) }) },
		Delete: func(name cache.ObjectName) { inbox.Post(func() { classes.Delete(name.Name) }) },
	}.Start(s.events.s.ctx)
	s.synced = append(s.synced, func(context.Context) { <-settled })
}

func (s *sources) followHyperNodes(custom dynamic.Interface) {
	inbox, network := s.events.s.inbox, s.events.s.ledger.Network
	settled := watch.Optional[unstructured.Unstructured]{
		Client: custom, Resource: dialect.HyperNodes.Resource, Without: dialect.HyperNodes.Without,
		Set: func(content *unstructured.Unstructured, _ bool) {
			hyperNode := dialect.ReadHyperNode(content)
			inbox.Post(func() { network.SetHyperNode(hyperNode) })
		},
		Delete: func(name cache.ObjectName) { inbox.Post(func() { network.DeleteHyperNode(name.Name) }) },
	}.Start(s.events.s.ctx)
	s.synced = append(s.synced, func(context.Context) { <-settled })
}

// followJobs tells evictions which Jobs may be requeued, gangs how many of a Job's pods have succeeded, and pods their Job's time limit.
func (s *sources) followJobs(custom dynamic.Interface, jobs *evict.Jobs) {
	inbox, state := s.events.s.inbox, s.events.s.ledger
	history, warnings, limits := state.History, state.Warnings, state.TimeLimits
	settled := watch.Optional[batchv1.Job]{
		Client: custom, Resource: batchv1.SchemeGroupVersion.WithResource("jobs"),
		Without: "requeueing: a Job counts its evicted pods. A Job's deadline is no time limit. And a restart forgets a gang's members that succeeded and were deleted",
		Fields:  slices.Concat(requeue.JobFields, gang.JobFields, timelimit.JobFields, [][]string{{"metadata", "labels"}}), Unavailable: jobs.SetUnreadable,
		Set: func(object *batchv1.Job, _ bool) {
			jobs.Set(object)
			name, job := types.NamespacedName{Namespace: object.Namespace, Name: object.Name}, gang.ReadJob(object)
			strayLabel, uid, limit := ledger.StrayQueueLabel(object), object.UID, timelimit.OfJob(object)
			inbox.Post(func() {
				history.SetJob(name, job)
				warnings.SetJob(name, strayLabel)
				limits.SetJob(name, uid, limit)
			})
		},
		Delete: func(name cache.ObjectName) {
			jobs.Delete(name)
			inbox.Post(func() {
				history.SetJob(name.AsNamespacedName(), nil)
				warnings.SetJob(name.AsNamespacedName(), "")
				limits.SetJob(name.AsNamespacedName(), "", timelimit.Limit{})
			})
		},
	}.Start(s.events.s.ctx)
	s.synced = append(s.synced, func(context.Context) { <-settled })
}

// usesJobs is false if no profile has gangs or queues, or requeues Jobs.
func usesJobs(all profiles) bool {
	for _, profile := range all {
		if profile.Gangs != nil || profile.Queues != nil || *profile.Evictions.RequeueJobs {
			return true
		}
	}
	return false
}

// slimFinishedPod keeps what says which gang a pod was in, when it was bound, and when and how it ended.
func slimFinishedPod(object any) (any, error) {
	pod, ok := object.(*v1.Pod)
	if !ok {
		return object, nil
	}
	slim := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion}}
	slim.Status.Phase = pod.Status.Phase
	if gang.Of(pod).Key.Source != gang.Lone {
		slim.ObjectMeta = pod.ObjectMeta
		slim.ManagedFields = nil
		slim.Spec = v1.PodSpec{SchedulerName: pod.Spec.SchedulerName, Priority: pod.Spec.Priority, SchedulingGroup: pod.Spec.SchedulingGroup}
		slim.Status = v1.PodStatus{Phase: pod.Status.Phase, Conditions: []v1.PodCondition{{LastTransitionTime: metav1.NewTime(gang.EndedAt(pod))}}}
		if at, bound := gang.BoundAt(pod); bound {
			slim.Status.Conditions = append(slim.Status.Conditions, v1.PodCondition{Type: v1.PodScheduled, Status: v1.ConditionTrue, LastTransitionTime: metav1.NewTime(at)})
		}
		if gang.Evicted(pod) {
			slim.Status.Conditions[0].Type, slim.Status.Conditions[0].Status = v1.DisruptionTarget, v1.ConditionTrue
		}
	}
	return slim, nil
}
