package why

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/policy/gang"
)

// Job explains a Job by the first of its pods that has no node, or by those that it lacks.
func (e *Explainer) Job(job *batchv1.Job) *Answer {
	for _, condition := range job.Status.Conditions {
		if condition.Status == v1.ConditionTrue && (condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed) {
			a := &Answer{State: Finished}
			a.add(Note, "Job", "%s %s ago. %s", condition.Type, term.Age(e.Now, condition.LastTransitionTime.Time), condition.Message)
			e.addEvictionFrom(a, job.Namespace, job.Name)
			return a
		}
	}
	active := slices.DeleteFunc(slices.Clone(e.Pods), func(pod *v1.Pod) bool {
		return !metav1.IsControlledBy(pod, job) || snapshot.Finished(pod) || pod.DeletionTimestamp != nil
	})
	wanted := int(ptr.Deref(job.Spec.Parallelism, 1))
	if job.Spec.Completions != nil {
		wanted = min(wanted, int(*job.Spec.Completions-job.Status.Succeeded))
	} else if job.Status.Succeeded > 0 {
		wanted = len(active) // a work queue starts no pod once one has succeeded
	}
	a := e.waitingSince(job.CreationTimestamp.Time)
	switch unplaced := slices.IndexFunc(active, func(pod *v1.Pod) bool { return pod.Spec.NodeName == "" }); {
	case ptr.Deref(job.Spec.Suspend, false):
		a.block(Suspended, "Job", "spec.suspend is true, so it has no pods")
		a.remedy("resume the Job, or wait for whatever suspended it (such as Kueue) to admit it")
	case unplaced >= 0:
		a = e.pod(active[unplaced])
	case len(active) < wanted && job.Status.Failed > 0 && e.history.latest(job.UID, "FailedCreate") == nil:
		a = e.waitingSince(e.lastLoss(job))
		a.block(MembersMissing, "Pods", "%d of %d pods are gone, and the Job counts %d as failed", wanted-len(active), wanted, job.Status.Failed)
		a.remedy("nothing; the Job controller replaces them after a delay that doubles with each failure, up to 10 minutes")
	case len(active) < wanted:
		e.addMissing(a, job.Namespace, len(active), wanted, job.UID, e.groupOfTemplate(job))
	default:
		a = &Answer{State: Placed}
		a.add(Passes, "Job", "has %s on nodes", term.Count(len(active), "pod"))
		e.addRunning(a, active)
	}
	if !slices.ContainsFunc(a.Steps, func(step Step) bool { return step.Topic == "Evicted" }) {
		e.addEvictionFrom(a, job.Namespace, job.Name)
	}
	return a
}

// lastLoss is when one of the Job's pods last ended or was evicted, as far as that is still known.
func (e *Explainer) lastLoss(job *batchv1.Job) time.Time {
	times := []time.Time{job.CreationTimestamp.Time}
	if event := e.history.lastEviction(job.Namespace, madeBy(job.Name)); event != nil {
		times = append(times, lastSeen(event))
	}
	for _, pod := range e.Pods {
		if metav1.IsControlledBy(pod, job) && snapshot.Finished(pod) {
			times = append(times, gang.EndedAt(pod))
		}
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

func (e *Explainer) groupOfTemplate(job *batchv1.Job) *gang.Group {
	pod := &v1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec}
	pod.Namespace = job.Namespace
	group, _ := e.Ledger.Group(gang.Of(pod).Key)
	return group
}
