package gang

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Job is a Job's own count of its pods, which outlasts them and a restart.
type Job struct {
	UID types.UID
	// Key and Role are those of its template.
	Key               Key
	Role              string
	Active, Succeeded int
	// Ended is zero until it has completed or failed.
	Ended time.Time
}

// JobFields are the paths that ReadJob reads, beside the Job's namespace, name and UID.
var JobFields = [][]string{{"spec", "template", "metadata"}, {"spec", "template", "spec", "schedulingGroup"}, {"status"}}

// ReadJob returns nil for a Job that adds nothing to a gang's count.
func ReadJob(object *batchv1.Job) *Job {
	job := &Job{UID: object.UID, Active: int(object.Status.Active), Succeeded: int(object.Status.Succeeded)}
	if uncounted := object.Status.UncountedTerminatedPods; uncounted != nil {
		job.Succeeded += len(uncounted.Succeeded)
	}
	if job.Succeeded == 0 {
		return nil
	}
	pod := &v1.Pod{ObjectMeta: object.Spec.Template.ObjectMeta, Spec: object.Spec.Template.Spec}
	pod.Namespace, pod.OwnerReferences = object.Namespace, []metav1.OwnerReference{*metav1.NewControllerRef(object, batchv1.SchemeGroupVersion.WithKind("Job"))}
	membership := Of(pod)
	if membership.Key.Source == Lone {
		return nil
	}
	job.Key, job.Role = membership.Key, membership.Role
	for _, condition := range object.Status.Conditions {
		if condition.Status == v1.ConditionTrue && (condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed) {
			job.Ended = condition.LastTransitionTime.Time
		}
	}
	return job
}
