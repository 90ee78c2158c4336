package adapter

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
)

// Assignment is a pod with its planned node, for kube-scheduler's cycle to check, reserve and bind.
type Assignment struct {
	Pod  *framework.PodInfo
	Node string
	// CheckAs is the pod as the filters get it, and SkipFilters are those that do not run.
	CheckAs     *v1.Pod
	SkipFilters []string
	// State is added to the cycle's, for plugins to read.
	State map[fwk.StateKey]fwk.StateData
	// Annotations is called just before the Binding is sent, on another goroutine. They reach the pod with that, at no further write or right.
	Annotations func() map[string]string
	// Devices is nil unless muster plans the profile's devices.
	Devices *DevicePlan
	// Allocated, if not nil, hears on the scheduling goroutine of each claim that the cycle is about to allocate.
	Allocated func(*resourceapi.ResourceClaim)
	// After has the pods in the cycle that last used one of its claims.
	After []*Assignment
	// Rendezvous may be nil.
	Rendezvous *Rendezvous
	// FirstAttempt and Attempts are for kube-scheduler's metrics.
	FirstAttempt time.Time
	Attempts     int

	// Progress is final once Next is called again.
	Progress Progress
	// passage is nil until the cycle has the pod.
	passage *passage
}

// Progress is how far a pod got on the scheduling goroutine.
type Progress int

const (
	// Skipped pods were dropped by the cycle, which says nothing more of them.
	Skipped Progress = iota
	// Refused pods come back through Observer.PodReturned.
	Refused
	// Permitted pods are reserved, and are being bound or wait in Permit.
	Permitted
)

// nextEntity is the scheduler's NextEntity.
func (a *Adapter) nextEntity(klog.Logger) (framework.QueuedEntityInfo, error) {
	next, err := a.options.Next()
	a.assigned = next
	if next == nil {
		return nil, err
	}
	return &framework.QueuedPodInfo{PodInfo: next.Pod, QueueingParams: framework.QueueingParams{
		Timestamp: next.FirstAttempt, Attempts: next.Attempts, InitialAttemptTimestamp: new(next.FirstAttempt)}}, nil
}

// confirmNode is the scheduler's SchedulePod. It runs the filters once more on
// the planned node, which also gives Reserve and PreBind the state that they need.
func (a *Adapter) confirmNode(ctx context.Context, profile framework.Framework, state fwk.CycleState, info *framework.QueuedPodInfo) (scheduler.ScheduleResult, error) {
	assigned := a.assigned
	assigned.Progress = Refused
	for key, data := range assigned.State {
		state.Write(key, data)
	}
	assigned.passage = a.passageFor(profile, assigned)
	state.Write(passageKey, assigned.passage)
	state.(*framework.CycleState).SetSkipAllPostFilterPlugins(true)

	switch status := a.filter(ctx, profile, state, assigned); {
	case status.IsSuccess():
		return scheduler.ScheduleResult{SuggestedHost: assigned.Node, EvaluatedNodes: 1, FeasibleNodes: 1}, nil
	case status.IsRejected():
		diagnosis := framework.Diagnosis{NodeToStatus: framework.NewDefaultNodeToStatus()}
		diagnosis.NodeToStatus.Set(assigned.Node, status)
		return scheduler.ScheduleResult{}, &framework.FitError{Pod: info.Pod, NumAllNodes: 1, Diagnosis: diagnosis}
	default:
		return scheduler.ScheduleResult{}, status.AsError()
	}
}

func (a *Adapter) passageFor(profile framework.Framework, assigned *Assignment) *passage {
	p, uid := newPassage(profile, assigned.Annotations), assigned.Pod.Pod.UID
	p.devices, p.rendezvous = assigned.Devices, assigned.Rendezvous
	if assigned.Allocated != nil {
		p.allocated = func(claim *resourceapi.ResourceClaim) {
			assigned.Allocated(claim)
			p.onEnd = func() { a.post(func(o Observer) { o.ClaimsWritten(uid) }) }
		}
	}
	for _, earlier := range assigned.After {
		if earlier.Progress == Permitted {
			p.writesAfter = append(p.writesAfter, earlier.passage.claimWrites.Done())
		}
	}
	assigned.After = nil // or the last of many would keep all the others in memory
	return p
}

func (a *Adapter) filter(ctx context.Context, profile framework.Framework, state fwk.CycleState, assigned *Assignment) *fwk.Status {
	node, err := a.snapshot.Get(assigned.Node)
	if err != nil {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the planned node is gone")
	}
	assigned.passage.node = node
	result, status, _ := profile.RunPreFilterPlugins(ctx, state, assigned.CheckAs)
	if !status.IsSuccess() {
		return status
	}
	if !result.AllNodes() && !result.NodeNames.Has(assigned.Node) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "a PreFilter plugin leaves out the planned node")
	}
	state.SetSkipFilterPlugins(state.GetSkipFilterPlugins().Union(sets.New(assigned.SkipFilters...)))
	return profile.RunFilterPlugins(ctx, state, assigned.CheckAs, node)
}

// onFailure is the scheduler's FailureHandler. Any goroutine may call it.
func (a *Adapter) onFailure(ctx context.Context, profile framework.Framework, info *framework.QueuedPodInfo, status *fwk.Status, _ *fwk.NominatingInfo, start time.Time) {
	if status.IsRejected() {
		metrics.PodUnschedulable(profile.ProfileName(), metrics.SinceInSeconds(start))
	} else if ctx.Err() == nil {
		metrics.PodScheduleError(profile.ProfileName(), metrics.SinceInSeconds(start))
		klog.FromContext(ctx).Error(status.AsError(), "Cannot bind a pod; retrying", "pod", klog.KObj(info.Pod))
	}
	uid, returned := info.Pod.UID, Return{Node: info.Pod.Spec.NodeName, Status: status}
	if rejection, ok := errors.AsType[*framework.FitError](status.AsError()); ok {
		returned.RejectedBy, _ = rejection.Diagnosis.UnschedulablePlugins.Clone().PopAny()
	}
	a.post(func(o Observer) { o.PodReturned(uid, returned) })
}
