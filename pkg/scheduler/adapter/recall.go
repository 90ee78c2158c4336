package adapter

import (
	"context"
	"slices"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

const (
	passageKey fwk.StateKey = "muster.dev/passage"
	// RecallMessage is the reason that a recalled pod comes back with.
	RecallMessage = "its room was taken by preemption before it was bound"
)

// The stages of a passage. It goes from preparing to one of the others, and no further.
const (
	preparing int32 = iota
	recalled
	binding
)

// passage is a pod's way through the cycle, which the scheduling goroutine and the pod's own both see.
type passage struct {
	annotations map[string]string
	profile     fwk.Handle
	stage       atomic.Int32
	// recall ends when the pod is recalled, and ended when the cycle is done with it.
	recall, ended context.Context
	cancel, end   context.CancelFunc
	bound         atomic.Bool
	// preBindFailed is set before the pod is returned.
	preBindFailed atomic.Bool
}

func newPassage(profile fwk.Handle, annotations map[string]string) *passage {
	p := &passage{profile: profile, annotations: annotations}
	p.recall, p.cancel = context.WithCancel(context.Background())
	p.ended, p.end = context.WithCancel(context.Background())
	return p
}

func (p *passage) Clone() fwk.StateData { return p }

// passageOf returns one that nobody can recall for a state that confirmNode has not seen.
func passageOf(state fwk.CycleState) *passage {
	data, _ := state.Read(passageKey)
	if p, ok := data.(*passage); ok {
		return p
	}
	return newPassage(nil, nil)
}

// beginBinding is false if the pod was recalled. Otherwise it no longer can be.
func (p *passage) beginBinding() bool {
	return p.stage.CompareAndSwap(preparing, binding) || p.stage.Load() == binding
}

func recalledStatus() *fwk.Status { return fwk.NewStatus(fwk.Unschedulable, RecallMessage) }

// Recall makes the cycle give the pod back unbound. It is false if the Binding has been sent already.
func (a *Assignment) Recall() bool {
	p := a.passage
	if p == nil {
		return true
	}
	if !p.stage.CompareAndSwap(preparing, recalled) {
		return p.stage.Load() == recalled
	}
	p.cancel()
	if waiting := p.profile.GetWaitingPod(a.Pod.Pod.UID); waiting != nil {
		waiting.Reject("", RecallMessage)
	}
	return true
}

// AwaitBinding reports whether a pod that could not be recalled has been bound. Any goroutine may call it.
func (a *Assignment) AwaitBinding(ctx context.Context) bool {
	select {
	case <-a.passage.ended.Done():
	case <-ctx.Done():
	}
	return a.passage.bound.Load()
}

// PreBindFailed reports whether a pod has come back because its node could not be prepared for it.
func (a *Assignment) PreBindFailed() bool { return a.passage != nil && a.passage.preBindFailed.Load() }

// RunPreBindPlugins ends early if the pod is recalled, since a volume may take minutes.
func (c cycle) RunPreBindPlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node string) *fwk.Status {
	p := passageOf(state)
	ctx, done, err := c.adapter.options.Lease.Pass(ctx)
	if err != nil {
		return fwk.AsStatus(err)
	}
	defer done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.recall, cancel)()
	status := c.Framework.RunPreBindPlugins(ctx, state, pod, node)
	switch {
	case p.stage.Load() == recalled:
		return recalledStatus()
	case !status.IsSuccess():
		p.preBindFailed.Store(true)
		return status
	case slices.ContainsFunc(c.Extenders(), func(extender fwk.Extender) bool { return extender.IsBinder() && extender.IsInterested(pod) }):
		return c.beforeExtenderBinds(ctx, p)
	default:
		return status
	}
}

// beforeExtenderBinds is the last word, because the cycle does not call RunBindPlugins for such a pod.
func (c cycle) beforeExtenderBinds(ctx context.Context, p *passage) *fwk.Status {
	_, done, err := c.adapter.options.Lease.Pass(ctx)
	if err != nil {
		return fwk.AsStatus(err)
	}
	done()
	if !p.beginBinding() {
		return recalledStatus()
	}
	return nil
}

func (c cycle) RunPostBindPlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node string) {
	p := passageOf(state)
	p.bound.Store(true)
	p.end()
	c.Framework.RunPostBindPlugins(ctx, state, pod, node)
}

func (c cycle) RunReservePluginsUnreserve(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node string) {
	defer passageOf(state).end()
	c.Framework.RunReservePluginsUnreserve(ctx, state, pod, node)
}
