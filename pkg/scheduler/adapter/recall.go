package adapter

import (
	"context"
	"slices"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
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
	annotations func() map[string]string
	profile     fwk.Handle
	stage       atomic.Int32
	// recall ends when the pod is recalled, and ended when the cycle is done with it.
	recall, ended context.Context
	cancel, end   context.CancelFunc
	bound         atomic.Bool
	// preBindFailed is set before the pod is returned.
	preBindFailed atomic.Bool
	// blameless means that it failed in PreBind only because another pod did.
	blameless atomic.Bool

	node    fwk.NodeInfo
	devices *DevicePlan
	// allocating has the claims that Reserve has allocated, and allocated hears of each.
	allocating []*resourceapi.ResourceClaim
	allocated  func(*resourceapi.ResourceClaim)
	// wroteClaims means that it has come as far as writing them.
	wroteClaims atomic.Bool
	// claimWrites ends once the pod will write its claims no more. It begins after writesAfter.
	claimWrites    context.Context
	endClaimWrites context.CancelFunc
	writesAfter    []<-chan struct{}
	rendezvous     *Rendezvous
	// onEnd is called when the cycle is done with a pod that has allocated claims.
	onEnd func()
}

func newPassage(profile fwk.Handle, annotations func() map[string]string) *passage {
	p := &passage{profile: profile, annotations: annotations}
	p.recall, p.cancel = context.WithCancel(context.Background())
	p.ended, p.end = context.WithCancel(context.Background())
	p.claimWrites, p.endClaimWrites = context.WithCancel(p.ended)
	return p
}

// finish says that the cycle is done with the pod.
func (p *passage) finish() {
	p.rendezvous.leave()
	if p.onEnd != nil {
		p.onEnd()
	}
	p.end()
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

// Blameless reports whether a pod has come back only because another one failed in PreBind.
func (a *Assignment) Blameless() bool { return a.passage != nil && a.passage.blameless.Load() }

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
	if p.rendezvous != nil {
		defer context.AfterFunc(p.rendezvous.failed, cancel)()
	}
	status := c.Framework.RunPreBindPlugins(ctx, state, pod, node)
	if p.rendezvous != nil && (p.rendezvous.failed.Err() != nil || status.IsSuccess() && !p.rendezvous.arrive(ctx)) {
		p.blameless.Store(true)
		status = siblingFailedStatus()
	}
	switch {
	case p.stage.Load() == recalled:
		return recalledStatus()
	case !status.IsSuccess():
		p.preBindFailed.Store(!p.blameless.Load())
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
	p.finish()
	c.Framework.RunPostBindPlugins(ctx, state, pod, node)
}

func (c cycle) RunReservePluginsUnreserve(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node string) {
	defer passageOf(state).finish()
	c.Framework.RunReservePluginsUnreserve(ctx, state, pod, node)
}
