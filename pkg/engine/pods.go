package engine

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/pending/wake"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// watchLag is how much later than a member's deletion the news may come that it succeeded.
const watchLag = time.Second

// waiter is a pod of ours, from its arrival until it is bound or gone.
type waiter struct {
	// member is the pod as it was at revision.
	member   *placement.Member
	revision int
	// inCycle means that kube-scheduler has the pod and has not said how it went.
	inCycle bool
	// failures counts its cycles that failed, and notBefore ends its back-off.
	failures  int
	notBefore time.Time

	attempts int
	arrived  time.Time
	gauge    gauge
}

func (e *Engine) onPending(object *v1.Pod) {
	if object.Spec.NodeName != "" || e.profiles[object.Spec.SchedulerName] == nil {
		return
	}
	revision := -1
	if known := e.ledger.Pod(object.UID); known != nil {
		revision = known.Revision
	}
	pod := e.ledger.SetPod(object)
	if pod.Bound || pod.Stage == gang.Finished {
		return
	}
	if e.waiters[pod] == nil {
		e.waiters[pod] = &waiter{arrived: time.Now()}
	}
	if own := e.waiters[pod]; own.attempts == 0 {
		own.notBefore = own.arrived.Add(dialect.GroupDelay(object, e.statuses.objects[dialect.VolcanoQueues] != nil))
	}
	if pod.Revision != revision {
		e.checkGates(pod)
	}
}

func (e *Engine) onBound(object *v1.Pod) {
	known := e.ledger.Pod(object.UID)
	if known == nil || known.Node == "" {
		e.onIntruder(object)
	}
	e.stopWaiting(e.ledger.SetPod(object))
}

func (e *Engine) onFinished(object *v1.Pod) {
	e.ledger.SetFinished(object)
	if pod := e.ledger.Pod(object.UID); pod != nil && pod.Stage == gang.Finished {
		e.stopWaiting(pod)
	}
}

// onDeleted ignores the queue's word about a bound pod, which only means that it no longer waits.
func (e *Engine) onDeleted(uid types.UID, fromCache bool) {
	if pod := e.ledger.Pod(uid); pod != nil && (fromCache || !pod.Bound) {
		if j := e.jobs[pod.Work]; j != nil && pod.Stage == gang.Placed {
			j.doubtUntil = time.Now().Add(watchLag)
		}
		e.noteExit(pod)
		e.stopWaiting(pod)
		e.ledger.DeletePod(uid)
	}
}

func (e *Engine) stopWaiting(pod *ledger.Pod) {
	if own := e.waiters[pod]; own != nil {
		own.gauge.set(nil, 0)
		delete(e.waiters, pod)
		e.gated.Remove(pod)
		e.conditions.Forget(pod.Object.UID)
	}
}

// checkGates runs the PreEnqueue plugins, and reports whether they let the pod through.
func (e *Engine) checkGates(pod *ledger.Pod) bool {
	own := e.waiters[pod]
	if own == nil || pod.Node != "" {
		return false
	}
	for _, plugin := range e.profiles[pod.Object.Spec.SchedulerName].Framework.PreEnqueuePlugins() {
		if !plugin.PreEnqueue(e.ctx, pod.Object).IsSuccess() {
			e.ledger.SetGated(pod, true)
			// Asking the gate again is as cheap as its hint, and DefaultPreemption's hint never says yes.
			e.gated.Sleep(pod, wake.Interest{Pod: pod.Object, Plugins: sets.New(plugin.Name()), Unhinted: true})
			own.gauge.set(gatedPods, 1)
			return false
		}
	}
	e.ledger.SetGated(pod, false)
	e.gated.Remove(pod)
	own.gauge.set(nil, 0)
	return true
}

// activate is a plugin's request to try a pod again.
func (e *Engine) activate(uid types.UID) {
	if pod := e.ledger.Pod(uid); pod != nil && e.checkGates(pod) && e.jobs[pod.Work] != nil {
		e.wake(e.jobs[pod.Work])
	}
}

// memberOf returns a waiting pod as package placement takes it.
func (e *Engine) memberOf(pod *ledger.Pod) *placement.Member {
	own := e.waiters[pod]
	if own.member == nil || own.revision != pod.Revision {
		info, _ := framework.NewPodInfo(pod.Object) // the API server has validated the affinity terms
		own.revision, own.member = pod.Revision, &placement.Member{
			Info: info, Profile: e.profiles[pod.Object.Spec.SchedulerName].Profile, Shape: placement.ShapeOf(pod.Object),
			Requests: pod.Requests, Charge: pod.Requests,
		}
	}
	return own.member
}

func (e *Engine) shapesOf(pods []*ledger.Pod) int {
	shapes := sets.New[placement.Shape]()
	for _, pod := range pods {
		shapes.Insert(e.memberOf(pod).Shape)
	}
	return shapes.Len()
}

func (e *Engine) podOf(member *placement.Member) *ledger.Pod { return e.ledger.Pod(member.Pod().UID) }
