package loadaware

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/apis/scheduling"
	schedulerutil "k8s.io/kubernetes/pkg/scheduler/util"

	"muster.dev/muster/pkg/policy/load"
)

// PreFilter skips the filter when it could refuse no node.
func (p *Plugin) PreFilter(ctx context.Context, _ fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if !p.filters || exempt(pod) {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	if p.alone != nil {
		p.alone.poller.AwaitFirstPoll(ctx)
	}
	if len(p.readings()) == 0 {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	return nil, nil
}

// PreFilterExtensions implements fwk.PreFilterPlugin.
func (p *Plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// Filter refuses a node whose load, without the pod, is above a limit.
func (p *Plugin) Filter(_ context.Context, _ fwk.CycleState, pod *v1.Pod, node fwk.NodeInfo) *fwk.Status {
	limit, exceeded := p.exceeded(pod, node, nil)
	if !exceeded {
		return nil
	}
	if p.alone == nil {
		return fwk.NewStatus(fwk.Unschedulable, limit.Reason)
	}
	// DefaultPreemption would evict recent pods just to lower the estimate.
	p.alone.remember(pod)
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, limit.Reason)
}

// AdmitsWithout implements hooks.LoadFilter.
func (p *Plugin) AdmitsWithout(pod *v1.Pod, node fwk.NodeInfo, leaving []fwk.PodInfo) bool {
	_, exceeded := p.exceeded(pod, node, leaving)
	return !exceeded
}

func (p *Plugin) exceeded(pod *v1.Pod, node fwk.NodeInfo, leaving []fwk.PodInfo) (load.Limit, bool) {
	if !p.filters || exempt(pod) {
		return load.Limit{}, false
	}
	readings, ok := p.readings()[node.Node().Name]
	if !ok {
		return load.Limit{}, false
	}
	return p.limits.Exceeded(node.Node(), readings, readings.Estimate(node.GetPods(), leaving))
}

// exempt reports whether the pod must run however hot its node is.
func exempt(pod *v1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet" || corev1helpers.PodPriority(pod) >= scheduling.SystemCriticalPriority
}

// EventsToRegister lists what can open a node between two readings.
func (p *Plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add | fwk.UpdateNodeAllocatable}},
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.UpdateNodeAnnotation}, QueueingHintFn: p.afterAnnotationChange},
		{Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Delete | fwk.UpdatePodScaleDown}},
	}, nil
}

func (p *Plugin) afterAnnotationChange(_ klog.Logger, _ *v1.Pod, oldObject, newObject any) (fwk.QueueingHint, error) {
	oldNode, newNode, err := schedulerutil.As[*v1.Node](oldObject, newObject)
	if err != nil || oldNode == nil || newNode == nil {
		return fwk.Queue, err
	}
	before, _ := p.limits.On(oldNode)
	after, _ := p.limits.On(newNode)
	if before == after {
		return fwk.QueueSkip, nil
	}
	return fwk.Queue, nil
}
