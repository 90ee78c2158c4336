// Package ungate removes the scheduling gate that only Volcano's scheduler would.
//
// That gate hides pods from autoscalers until their queue has room. The reason
// WaitingForQueue does the same, so the gate can go at once.
package ungate

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/cluster/dialect"
)

// askAgainAfter is as long as other waiting pods go between events.
const askAgainAfter = 30 * time.Minute

// Remover removes the gate from the pods that asked for it.
type Remover struct {
	Client kubernetes.Interface
	Pods   coreinformers.PodInformer
	// Ours is false for another scheduler's pod.
	Ours     func(*v1.Pod) bool
	Recorder events.EventRecorder

	// refused means that the lack of the right has been logged.
	refused bool
}

// Run removes gates until ctx ends. Only the leader may call it.
func (r *Remover) Run(ctx context.Context) {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName]())
	context.AfterFunc(ctx, queue.ShutDown)
	_, err := r.Pods.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) {
			if pod := object.(*v1.Pod); r.gated(pod) {
				queue.Add(cache.MetaObjectToName(pod))
			}
		},
		UpdateFunc: func(old, updated any) {
			if before, pod := old.(*v1.Pod), updated.(*v1.Pod); r.gated(pod) && (before.UID != pod.UID || !r.gated(before)) {
				queue.Add(cache.MetaObjectToName(pod))
			}
		},
	})
	if err != nil {
		klog.FromContext(ctx).Error(err, "Volcano's scheduling gate is not removed: pods cannot be watched")
		return
	}
	for {
		name, shutDown := queue.Get()
		if shutDown {
			return
		}
		switch err := r.remove(ctx, name); {
		case err == nil, apierrors.IsNotFound(err):
			queue.Forget(name)
		case apierrors.IsForbidden(err):
			queue.AddAfter(name, askAgainAfter)
		default:
			queue.AddRateLimited(name)
		}
		queue.Done(name)
	}
}

func (r *Remover) gated(pod *v1.Pod) bool { return dialect.HasVolcanoQueueGate(pod) && r.Ours(pod) }

func (r *Remover) remove(ctx context.Context, name cache.ObjectName) error {
	pod, err := r.Pods.Lister().Pods(name.Namespace).Get(name.Name)
	if err != nil || !r.gated(pod) {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"schedulingGates":[{"$patch":"delete","name":%q}]}}`, pod.UID, dialect.VolcanoQueueGate)
	_, err = r.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	if !apierrors.IsForbidden(err) {
		return err
	}
	if !r.refused {
		r.refused = true
		klog.FromContext(ctx).Info("Pods may not be patched", "off", "removing Volcano's scheduling gate", "cause", err.Error())
	}
	r.Recorder.Eventf(pod, nil, v1.EventTypeWarning, "SchedulingGateKept", "Scheduling",
		"muster may not patch pods, so nothing removes the gate %s. Leave out the annotation of that name, which muster does not need, "+
			"or have the administrator set the chart's volcano.removeQueueGate", dialect.VolcanoQueueGate)
	return err
}
