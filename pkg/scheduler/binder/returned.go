package binder

import (
	"context"

	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/scheduler/adapter"
	"muster.dev/muster/pkg/scheduler/status"
)

// FailedBind is a pod in back-off after an error, and the node that it was going to.
type FailedBind struct {
	Pod  *ledger.Pod
	Node string
	// Devices were planned for it.
	Devices []*dra.Allocation
}

// Returned makes a pod wait again after the cycle refused it or skipped it.
func (b *Binder) Returned(pod *ledger.Pod, how adapter.Return) {
	pods, status, turnedBack, assignment := b.options.Pods, how.Status, b.turnedBack.Has(pod), b.inCycle[pod]
	b.Forget(pod)
	own := pods.Get(pod)
	if own == nil {
		return // it was bound or deleted after all
	}
	own.InCycle, pod.Lineage = false, nil
	b.options.Ledger.Unassume(pod)
	b.options.Status.NoteReturn(pod.Object.UID)
	if pod.Eviction() != ledger.NotEvicted {
		// A victim that was never bound has lost only its room.
		b.options.Ledger.SetEviction(pod, ledger.NotEvicted)
		pod.EvictedFor, turnedBack = nil, true
	}
	// kube-scheduler passes on no updates of a pod while it is assumed.
	if object := b.current(pod); object != nil {
		pods.Set(object)
	}
	if assignment.Assignment != nil {
		turnedBack = turnedBack || assignment.Blameless()
		if !turnedBack && assignment.PreBindFailed() {
			own.FailedNodes = append(own.FailedNodes, how.Node)
		}
		if turnedBack || assignment.PreBindFailed() {
			b.calledOff = append(b.calledOff, pod)
		}
	}
	switch {
	case turnedBack:
	case status.IsError():
		pods.BackOff(pod)
		b.explain(pod, diagnosis.SchedulerError, status)
		b.failedBinds = append(b.failedBinds, FailedBind{pod, how.Node, assignment.devices})
	case how.RejectedBy != "" && !pod.Workload.IsGang():
		// A gang is tried again after its back-off, since one member's hints know nothing of the others.
		pods.BackOff(pod)
		pods.Reject(pod, how.RejectedBy)
		b.explain(pod, diagnosis.Rejected, status)
	case own.Failures == 0 && (how.Node == "" || pod.Workload.IsGang()):
		own.Failures++ // the cluster changed under the plan, so plan again at once
	case status == nil:
		pods.BackOff(pod)
	default:
		pods.BackOff(pod)
		b.explain(pod, diagnosis.Rejected, status)
	}
}

func (b *Binder) explain(pod *ledger.Pod, cause diagnosis.Cause, refusal *fwk.Status) {
	b.options.Status.Set(pod.Object, status.NewWaiting(&diagnosis.Diagnosis{Cause: cause, Detail: refusal.Message()}))
}

// Forget drops what is remembered of a pod that no longer waits.
func (b *Binder) Forget(pod *ledger.Pod) {
	b.turnedBack.Delete(pod)
	b.forgetClaims(b.inCycle[pod].Assignment)
	delete(b.inCycle, pod)
}

// Recall stops a pod that has its room but is not bound yet, and reports whether it is on its way back.
// If its Binding has been sent, awaitBinding tells on any goroutine how that went. It is nil for a bound pod.
func (b *Binder) Recall(pod *ledger.Pod) (recalled bool, awaitBinding func(context.Context) bool) {
	switch assignment := b.inCycle[pod]; {
	case assignment.Assignment == nil:
		return false, nil
	case assignment.Recall():
		return true, nil
	default:
		return false, assignment.AwaitBinding
	}
}

// TakeCalledOff returns the pods that have come back since the last call and are sure not to be bound, but may have left claims allocated.
func (b *Binder) TakeCalledOff() []*ledger.Pod {
	pods := b.calledOff
	b.calledOff = nil
	return pods
}

// TakeFailedBinds returns those since the last call.
func (b *Binder) TakeFailedBinds() []FailedBind {
	failed := b.failedBinds
	b.failedBinds = nil
	return failed
}
