package scheduler

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	appslisters "k8s.io/client-go/listers/apps/v1"

	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/scheduler/pending"
)

// ownerCheck is how often a pod that waits for its group looks whether its owner still asks for one.
const ownerCheck = 15 * time.Second

// volcanoGroups keeps pods waiting for the groups that Volcano's controller will put them in.
type volcanoGroups struct {
	scheduler    *Scheduler
	replicaSets  appslisters.ReplicaSetLister
	statefulSets appslisters.StatefulSetLister
	// readable is false without the CRD of Volcano's PodGroups, or the right to read them.
	readable bool
}

func newVolcanoGroups(s *Scheduler, factory informers.SharedInformerFactory) *volcanoGroups {
	apps := factory.Apps().V1()
	return &volcanoGroups{scheduler: s, replicaSets: apps.ReplicaSets().Lister(), statefulSets: apps.StatefulSets().Lister()}
}

// setUnavailable may be called from any goroutine.
func (v *volcanoGroups) setUnavailable(unavailable bool) {
	s := v.scheduler
	s.inbox.Post(func() {
		if v.readable != unavailable {
			return
		}
		v.readable = !unavailable
		for entry := range s.queue.Entries() {
			s.ledger.Touch(entry.Workload)
		}
	})
}

// refusal is nil unless the workload is a pod that waits for its group.
func (v *volcanoGroups) refusal(entry *pending.Entry) *diagnosis.Diagnosis {
	if !v.readable || entry.IsGang() || entry.Profile.Gangs == nil {
		return nil
	}
	pod := entry.Waiting[0].Object
	why := dialect.AwaitedGroup(pod, func(owner metav1.OwnerReference) string { return v.minimumOn(pod.Namespace, owner) })
	if why == "" {
		return nil
	}
	v.scheduler.queue.ReviewAt(entry, time.Now().Add(ownerCheck))
	return entry.Diagnosis(diagnosis.GroupPending, why)
}

// minimumOn returns Volcano's annotation on an owner, or "".
func (v *volcanoGroups) minimumOn(namespace string, owner metav1.OwnerReference) string {
	switch owner.Kind {
	case "ReplicaSet":
		if set, err := v.replicaSets.ReplicaSets(namespace).Get(owner.Name); err == nil {
			return set.Annotations[dialect.VolcanoMinMember]
		}
	case "StatefulSet":
		if set, err := v.statefulSets.StatefulSets(namespace).Get(owner.Name); err == nil {
			return set.Annotations[dialect.VolcanoMinMember]
		}
	}
	return ""
}
