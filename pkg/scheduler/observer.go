package scheduler

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/adapter"
	"muster.dev/muster/pkg/scheduler/wake"
)

// observer applies events from the inbox. It decides nothing: the ledger notes which workloads changed, and the loop reviews those.
type observer struct {
	s *Scheduler
}

var _ adapter.Observer = observer{}

func (o observer) PodPending(object *v1.Pod) { o.s.pods.Set(object) }

// PodUnqueued ignores a bound pod, for which it only means that the pod no longer waits.
func (o observer) PodUnqueued(uid types.UID) {
	if pod := o.s.ledger.Pod(uid); pod != nil && !pod.Bound {
		o.PodDeleted(uid)
	}
}

func (o observer) PodBound(object *v1.Pod) {
	s, known := o.s, o.s.ledger.Pod(object.UID)
	if known == nil || known.Node == "" {
		s.holds.noteIntruder(object)
	}
	wasBound, revision := known != nil && known.Bound, 0
	if wasBound {
		revision = known.Revision
	}
	pod := s.ledger.SetPod(object)
	o.stopWaiting(pod)
	if wasBound && pod.Revision != revision {
		s.queue.WakeRefusedBy(wake.ProtectedVictim)
	}
}

func (o observer) PodDeleted(uid types.UID) {
	s, pod := o.s, o.s.ledger.Pod(uid)
	if pod == nil {
		return
	}
	if pod.Stage == gang.Placed && s.queue.Entry(pod.Workload) != nil {
		s.preemptor.NoteMemberGone(pod.Workload)
	}
	s.preemptor.NoteExit(pod)
	s.binder.Recall(pod) // PreBind could keep its room for minutes
	o.stopWaiting(pod)
	s.ledger.DeletePod(uid)
}

func (o observer) podFinished(object *v1.Pod) {
	o.s.ledger.SetFinished(object)
	if pod := o.s.ledger.Pod(object.UID); pod != nil && pod.Stage == gang.Finished {
		o.stopWaiting(pod)
	}
}

func (o observer) stopWaiting(pod *ledger.Pod) {
	if s := o.s; s.pods.Remove(pod) {
		s.planner.Forget(pod)
		s.binder.Forget(pod)
		s.status.Pods.Forget(pod.Object.UID)
	}
}

func (o observer) PodActivated(uid types.UID) {
	if pod := o.s.ledger.Pod(uid); pod != nil && o.s.pods.CheckGates(pod) {
		o.s.pods.Forgive(pod)
		o.s.queue.Wake(pod.Workload)
	}
}

func (o observer) PodReturned(uid types.UID, how adapter.Return) {
	if pod := o.s.ledger.Pod(uid); pod != nil {
		o.s.binder.Returned(pod, how)
	}
}

func (o observer) ClaimsWritten(uid types.UID) { o.s.ledger.Devices.Unreserve(uid) }

func (o observer) NodeSet(node *v1.Node) { o.s.ledger.SetNode(node) }

func (o observer) NodeDeleted(name string) {
	o.s.ledger.DeleteNode(name)
	o.s.holds.wakeHoldersOn(name)
}

func (o observer) ClusterEvent(event wake.Event) {
	if event.Resource == fwk.DeviceClass {
		o.s.cluster.Forget() // it decides which resources NodeResourcesFit leaves to DRA
	}
	o.s.pods.WakeOn(event)
	o.s.queue.WakeOn(event)
}

// objectSet takes a new or changed group or queue. initial means that it may have been there for long.
func (o observer) objectSet(object *dialect.Object, initial bool) {
	if object.Group != nil {
		o.s.ledger.SetGroup(object.Group, initial)
	} else {
		o.s.ledger.Quotas.Set(*object.Queue)
	}
	o.s.status.Objects.Set(object)
}

func (o observer) objectDeleted(kind *dialect.Kind, name cache.ObjectName) {
	if kind.IsGroup() {
		o.s.ledger.DeleteGroup(kind.KeyOf(name))
	} else {
		o.s.ledger.Quotas.DeleteFrom(kind.QueueOf(name))
	}
	o.s.status.Objects.Delete(kind, name)
}
