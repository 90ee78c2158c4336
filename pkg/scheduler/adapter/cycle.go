package adapter

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
	schedulerutil "k8s.io/kubernetes/pkg/scheduler/util"
)

// cycle is a profile as kube-scheduler's cycle sees it.
type cycle struct {
	framework.Framework
	adapter  *Adapter
	recorder events.EventRecorderLogger
	// defaultBinderOnly means that muster may send the same request itself.
	defaultBinderOnly bool
}

func (a *Adapter) newCycle(profile framework.Framework) cycle {
	return cycle{Framework: profile, adapter: a, recorder: a.options.Recorder(profile.ProfileName()),
		defaultBinderOnly: slices.Equal(pluginNames(profile.ListPlugins().Bind), []string{names.DefaultBinder})}
}

func (c cycle) EventRecorder() events.EventRecorderLogger { return c.recorder }

func (c cycle) RunPermitPlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node string) (map[string]time.Duration, *fwk.Status) {
	timeouts, status := c.Framework.RunPermitPlugins(ctx, state, pod, node)
	if status.IsSuccess() || status.IsWait() {
		c.adapter.assigned.Progress = Permitted
	}
	return timeouts, status
}

// WillWaitOnPermit decides whether the cycle writes a nomination. A barrier alone is too short for that.
func (c cycle) WillWaitOnPermit(_ context.Context, pod *v1.Pod) bool {
	waiting := c.GetWaitingPod(pod.UID)
	return waiting != nil && slices.ContainsFunc(waiting.GetPendingPlugins(), func(plugin string) bool {
		return !c.adapter.options.IsBarrier(c.ProfileName(), plugin)
	})
}

func (c cycle) RunBindPlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node string) *fwk.Status {
	return c.adapter.options.Bind(ctx, pod, node, func(ctx context.Context) *fwk.Status {
		ctx, done, err := c.adapter.options.Lease.Pass(ctx)
		if err != nil {
			return fwk.AsStatus(err)
		}
		defer done()
		if !passageOf(state).beginBinding() {
			return recalledStatus()
		}
		return c.sendBinding(ctx, state, pod, node)
	})
}

// sendBinding does what DefaultBinder does, but with the assignment's annotations.
func (c cycle) sendBinding(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node string) *fwk.Status {
	var recorded map[string]string
	if annotations := passageOf(state).annotations; annotations != nil {
		recorded = annotations()
	}
	if len(recorded) == 0 || !c.defaultBinderOnly {
		return c.Framework.RunBindPlugins(ctx, state, pod, node)
	}
	start := time.Now()
	status := fwk.AsStatus(schedulerutil.BindPod(ctx, c.ClientSet(), &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Annotations: recorded},
		Target:     v1.ObjectReference{Kind: "Node", Name: node},
	}))
	metrics.FrameworkExtensionPointDuration.WithLabelValues(metrics.Bind, status.Code().String(), c.ProfileName()).Observe(metrics.SinceInSeconds(start))
	return status
}
