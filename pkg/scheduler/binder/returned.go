package binder

import (
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/scheduler/status"
)

// FailedBind is a pod in back-off after an error, and the node that it was going to.
type FailedBind struct {
	Pod  *ledger.Pod
	Node string
}

// Returned makes a pod wait again after the cycle refused it, or skipped it, which has no status.
func (b *Binder) Returned(pod *ledger.Pod, node string, status *fwk.Status) {
	pods, turnedBack := b.options.Pods, b.turnedBack.Has(pod)
	b.Forget(pod)
	own := pods.Get(pod)
	if own == nil {
		return // it was bound or deleted after all
	}
	own.InCycle, pod.Lineage = false, nil
	b.options.Ledger.Unassume(pod)
	// kube-scheduler passes on no updates of a pod while it is assumed.
	if object := b.current(pod); object != nil {
		pods.Set(object)
	}
	switch {
	case turnedBack:
	case status.IsError():
		pods.BackOff(pod)
		b.explain(pod, diagnosis.SchedulerError, status)
		b.failedBinds = append(b.failedBinds, FailedBind{pod, node})
	case own.Failures == 0:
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
func (b *Binder) Forget(pod *ledger.Pod) { b.turnedBack.Delete(pod) }

// TakeFailedBinds returns those since the last call.
func (b *Binder) TakeFailedBinds() []FailedBind {
	failed := b.failedBinds
	b.failedBinds = nil
	return failed
}
