package binder

import (
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
)

// waitingPod returns a member that waits in Permit, or nil.
func (current *batch) waitingPod(index int) fwk.WaitingPod {
	return current.places[index].Member.Profile.Framework.GetWaitingPod(current.pods[index].Object.UID)
}

// openBarrier lets the members go, unless one has been deleted or has timed out meanwhile.
func (b *Binder) openBarrier(current *batch) bool {
	if !current.hasBarrier() {
		return true
	}
	waiting := make([]fwk.WaitingPod, current.end-current.first)
	for i := range waiting {
		waiting[i] = current.waitingPod(current.first + i)
		if object := b.current(current.pods[current.first+i]); waiting[i] == nil || object == nil || object.DeletionTimestamp != nil {
			return false
		}
	}
	for _, pod := range waiting {
		pod.Allow(current.workload.Profile.Gangs.Name())
	}
	return true
}

// turnBack rejects the members at the barrier. They count as waiting at once,
// or the gang would look started and the rest would be bound without them.
func (b *Binder) turnBack(current *batch) {
	b.options.Logger.V(3).Info("Turning back a start", "workload", current.workload.Workload, "handed", len(current.assigned), "need", current.end)
	for i, pod := range current.pods[current.first:len(current.assigned)] {
		if waiting := current.waitingPod(current.first + i); waiting != nil && current.hasBarrier() {
			// The cycle would forget it a moment later, and no decision may see it in between.
			if err := b.options.Forget(waiting.GetPod()); err != nil {
				b.options.Logger.Error(err, "Cannot forget a member that was turned back", "pod", klog.KObj(pod.Object))
			}
			if waiting.Reject(current.workload.Profile.Gangs.Name(), "another member of its gang could not be reserved") {
				b.turnedBack.Insert(pod)
			}
		}
		b.options.Ledger.Unassume(pod)
	}
}
