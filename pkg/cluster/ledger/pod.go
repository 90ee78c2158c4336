package ledger

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
)

// Pod is the ledger's record of a pod. Others may write only the last block of fields.
type Pod struct {
	gang.Member
	// Workload is nil only for a finished pod that is in no gang.
	Workload *Workload
	Requests amount.Amounts
	// Node is where the pod is bound or being bound. Bound means that the API server has confirmed it.
	Node  string
	Bound bool
	// Revision rises when something that may decide where the pod can go changes.
	Revision int

	gated    bool
	eviction Eviction
	// finished and deleted come from the watch of finished pods, which may be ahead of the scheduler's.
	finished, deleted bool
	// named is the queue that the pod was first seen in on its node. recorded means that muster bound it there.
	named    string
	recorded bool
	user     quota.User
	charge   *quota.Charge
	claims   []*Claim
	// price is Requests as a queue is charged them, and is nil without a node.
	price amount.Amounts
	node  quota.Node
	// grown means that it may have been resized upwards on its node.
	grown bool
	// metered is what GPUTime counts for it.
	metered metered
	// lost means that its end has been noted, and replacement that it stands in for a pod that a paused queue has lost.
	lost, replacement bool
	// inherited is nil unless the pod replaces one that muster evicted.
	inherited    *Age
	afterOverrun bool
	timing       timing

	// Lineage is how the pod came by its room, if that was by eviction.
	Lineage *Lineage
	// SpareUntil keeps a pod that could not be evicted out of plans.
	SpareUntil time.Time
	// EvictedFor is the workload that it makes room for, or nil.
	EvictedFor *Workload
	// ForOverrun, set before SetEviction, means that it is evicted for a time limit, and so loses its place in line.
	ForOverrun bool
}

// StartedAt is when the pod began to run, or else when it was bound. It is false for a pod that is not bound yet.
func (p *Pod) StartedAt() (time.Time, bool) {
	if started := p.Object.Status.StartTime; started != nil {
		return started.Time, true
	}
	return gang.BoundAt(p.Object)
}

// Eviction is how far muster has got with evicting a pod.
type Eviction int

const (
	// NotEvicted pods are left alone by muster.
	NotEvicted Eviction = iota
	// Evicting pods count as leaving from the decision on.
	Evicting
	// EvictionStuck pods must go with their gang, but their deletion keeps failing. No plan counts on their room.
	EvictionStuck
)

// Eviction says whether muster has decided to evict the pod.
func (p *Pod) Eviction() Eviction { return p.eviction }

// Preempted is true for muster's victims, and also for those of an earlier leader or another scheduler.
func (p *Pod) Preempted() bool {
	return p.eviction != NotEvicted || slices.ContainsFunc(p.Object.Status.Conditions, func(mark v1.PodCondition) bool {
		return mark.Type == v1.DisruptionTarget && mark.Status == v1.ConditionTrue && mark.Reason == v1.PodReasonPreemptionByScheduler
	})
}

// SetPod adds or updates a pod that has not finished.
func (l *Ledger) SetPod(object *v1.Pod) *Pod {
	pod := l.pods[object.UID]
	switch {
	case pod == nil:
		pod = l.newPod(object)
	case pod.finished && object.Spec.NodeName != "":
		pod.Bound = true
		l.move(pod, object.Spec.NodeName)
		l.restage(pod)
		return pod
	case pod.finished, pod.Bound && object.Spec.NodeName == "":
		return pod // a late event
	}
	old := pod.Object
	pod.Object = object
	if requests := amount.OfPod(object); !maps.Equal(requests, pod.Requests) || old == nil || differs(old, object) {
		pod.grown = pod.grown || grew(pod, old, requests)
		if object.DeletionTimestamp != nil {
			l.History.losses.note(pod)
		}
		pod.Requests = requests
		pod.Revision++
		l.TimeLimits.read(pod)
		l.file(pod)
		if old == nil && object.Spec.NodeName == "" {
			l.History.vacancies.fill(pod)
		}
		if object.Spec.NodeName != "" {
			pod.Bound = true
			l.move(pod, object.Spec.NodeName)
		}
		l.restage(pod)
	} else if old.Status.Phase != object.Status.Phase {
		l.noteGroup(pod)
	}
	return pod
}

// grew goes by the generation for a pod that is first seen on its node, since its first size is unknown.
func grew(pod *Pod, old *v1.Pod, requests amount.Amounts) bool {
	if old == nil {
		return pod.Object.Spec.NodeName != "" && pod.Object.Generation > 1
	}
	return pod.Node != "" && (requests[v1.ResourceCPU] > pod.Requests[v1.ResourceCPU] || requests[v1.ResourceMemory] > pod.Requests[v1.ResourceMemory])
}

func (l *Ledger) newPod(object *v1.Pod) *Pod {
	l.pods[object.UID] = &Pod{}
	l.podsIn[object.Namespace]++
	return l.pods[object.UID]
}

// differs ignores what changes all the time and decides nothing: most of the status.
func differs(old, updated *v1.Pod) bool {
	return old.Spec.NodeName != updated.Spec.NodeName || old.Generation != updated.Generation ||
		(old.DeletionTimestamp == nil) != (updated.DeletionTimestamp == nil) ||
		!maps.Equal(old.Labels, updated.Labels) || !sameAnnotations(old.Annotations, updated.Annotations) ||
		len(old.Spec.SchedulingGates) != len(updated.Spec.SchedulingGates) ||
		!equality.Semantic.DeepEqual(old.OwnerReferences, updated.OwnerReferences) ||
		!equality.Semantic.DeepEqual(old.Status.ResourceClaimStatuses, updated.Status.ResourceClaimStatuses)
}

// sameAnnotations ignores the diagnosis, or writing it would give the pod another turn.
func sameAnnotations(old, updated map[string]string) bool {
	within := func(a, b map[string]string) bool {
		for key, value := range a {
			if other, ok := b[key]; key != v1alpha1.DiagnosisAnnotation && (!ok || other != value) {
				return false
			}
		}
		return true
	}
	return within(old, updated) && within(updated, old)
}

// DeletePod forgets a pod. The scheduler sees a pod that finishes as deleted,
// so one that is known to have finished stays until DeleteFinished.
func (l *Ledger) DeletePod(uid types.UID) {
	switch pod := l.pods[uid]; {
	case pod == nil:
	case !pod.finished || pod.deleted:
		l.History.losses.noteExit(pod)
		l.forget(pod)
	default:
		l.move(pod, "")
		l.restage(pod)
	}
}

// SetFinished adds a pod that succeeded or failed. Only members of gangs are kept.
// One that has a node counts as leaving it until DeletePod, when the scheduler's cache drops it too.
func (l *Ledger) SetFinished(object *v1.Pod) {
	pod := l.pods[object.UID]
	if object.Status.Phase == v1.PodFailed {
		l.History.losses.noteFailure(object.UID)
	}
	if pod == nil {
		if gang.Of(object).Key.Source == gang.Lone {
			return
		}
		pod = l.newPod(object)
	} else if pod.Membership.Key.Source == gang.Lone {
		return
	}
	if !pod.finished {
		pod.Interrupted = object.DeletionTimestamp != nil
	}
	pod.Object, pod.finished, pod.Lineage = object, true, nil
	l.file(pod)
	l.restage(pod)
}

// DeleteFinished forgets a pod that SetFinished was given.
func (l *Ledger) DeleteFinished(uid types.UID) {
	if pod := l.pods[uid]; pod != nil && pod.finished {
		if workload := pod.Workload; workload != nil && !pod.deleted {
			workload.run.Collect(&pod.Member, workload.Group)
		}
		pod.deleted = true
		if pod.Node == "" {
			l.forget(pod)
		}
	}
}

func (l *Ledger) forget(pod *Pod) {
	l.move(pod, "")
	l.recharge(pod)
	l.unfile(pod)
	l.TimeLimits.unfile(pod)
	l.leaving.Delete(pod)
	l.unsettled.Delete(pod)
	delete(l.pods, pod.Object.UID)
	l.podsIn[pod.Object.Namespace]--
	if l.podsIn[pod.Object.Namespace] == 0 {
		delete(l.podsIn, pod.Object.Namespace)
	}
	pod.Stage = gang.Finished
}

// Assume charges a waiting pod as it was admitted, as if it were bound to the node now.
func (l *Ledger) Assume(pod *Pod, node string, admission Admission, now time.Time) {
	pod.timing.assumed = now
	pod.KeepPosition()
	pod.named, pod.user, pod.recorded = admission.Queue, admission.User, admission.Queue != ""
	l.move(pod, node)
	l.restage(pod)
	l.recharge(pod)
}

// Unassume takes back an Assume whose binding failed. It leaves a bound pod alone.
func (l *Ledger) Unassume(pod *Pod) {
	if !pod.Bound && l.pods[pod.Object.UID] == pod {
		pod.named, pod.user, pod.recorded = "", quota.User{}, false
		l.Devices.Unreserve(pod.Object.UID)
		l.move(pod, "")
		l.restage(pod)
	}
}

// SetGated says whether a PreEnqueue plugin keeps a pod from being scheduled.
func (l *Ledger) SetGated(pod *Pod, gated bool) {
	if pod.gated != gated {
		pod.gated = gated
		l.restage(pod)
	}
}

// SetEviction notes a decision to evict a pod, its trouble, or that it is taken back.
func (l *Ledger) SetEviction(pod *Pod, eviction Eviction) {
	if l.pods[pod.Object.UID] != pod {
		return
	}
	if eviction == NotEvicted {
		l.History.vacancies.close(pod)
	} else if pod.eviction == NotEvicted {
		l.History.vacancies.open(pod)
	}
	pod.eviction = eviction
	l.restage(pod)
}

func (l *Ledger) move(pod *Pod, node string) {
	if pod.Node == node {
		return
	}
	l.countPriority(pod, -1)
	if pod.Node != "" {
		l.nodes[pod.Node].pods.Delete(pod)
		l.nodes.prune(pod.Node)
	}
	pod.Node = node
	if node != "" {
		l.nodes.entry(node).pods.Insert(pod)
	}
	l.countPriority(pod, 1)
}

func (l *Ledger) restage(pod *Pod) {
	switch {
	case pod.finished:
		pod.Stage = gang.Finished
	case pod.eviction != NotEvicted || pod.Object.DeletionTimestamp != nil:
		pod.Stage = gang.Leaving
	case pod.Node != "":
		pod.Stage = gang.Placed
	case pod.gated:
		pod.Stage = gang.Gated
	default:
		pod.Stage = gang.Waiting
	}
	if pod.Stage >= gang.Leaving && pod.Node != "" {
		l.leaving.Insert(pod)
	} else {
		l.leaving.Delete(pod)
	}
	l.unsettled.Insert(pod)
	if pod.Workload != nil {
		l.changes.Workloads.Insert(pod.Workload)
	}
	l.noteGroup(pod)
}
