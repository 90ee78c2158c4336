// Package requeue says which Jobs are spared the count of their evicted pods.
package requeue

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// passiveOwners restart nothing when what they own fails. An MPIJob just fails with its launcher, and a TrainJob with its JobSet.
var passiveOwners = []schema.GroupKind{
	{Group: batchv1.GroupName, Kind: "CronJob"}, {Group: "kubeflow.org", Kind: "MPIJob"}, {Group: "trainer.kubeflow.org", Kind: "TrainJob"},
}

// JobOf returns the reference to the Job that controls a pod, or nil.
func JobOf(pod *v1.Pod) *metav1.OwnerReference {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && kindOf(owner) == (schema.GroupKind{Group: batchv1.GroupName, Kind: "Job"}) {
		return owner
	}
	return nil
}

// Tracked reports whether the Job controller will count the pod when it ends.
func Tracked(pod *v1.Pod) bool { return slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer) }

// JobFields are the paths that Objection reads.
var JobFields = [][]string{{"metadata", "ownerReferences"}, {"spec", "managedBy"}, {"spec", "podFailurePolicy"}}

// Objection says why a Job must see how its evicted pods end. It is empty if the Job may be requeued.
// set is the Job's JobSet, or nil if it has none or that is not known.
func Objection(job *batchv1.Job, set *JobSet) string {
	owner := metav1.GetControllerOfNoCopy(job)
	if owner != nil && set != nil && set.UID == owner.UID && !set.decidesOnRestarts() {
		owner = metav1.GetControllerOfNoCopy(set)
	}
	if owner != nil && !slices.Contains(passiveOwners, kindOf(owner)) {
		return fmt.Sprintf("its %s decides on restarts", owner.Kind)
	}
	if manager := ptr.Deref(job.Spec.ManagedBy, batchv1.JobControllerName); manager != batchv1.JobControllerName {
		return "it is managed by " + manager
	}
	if policy := job.Spec.PodFailurePolicy; policy != nil {
		// The first rule that matches decides.
		if at := slices.IndexFunc(policy.Rules, matchesDisruptions); at >= 0 && policy.Rules[at].Action != batchv1.PodFailurePolicyActionIgnore {
			return fmt.Sprintf("its podFailurePolicy says %s for disruptions", policy.Rules[at].Action)
		}
	}
	return ""
}

func matchesDisruptions(rule batchv1.PodFailurePolicyRule) bool {
	return slices.Contains(rule.OnPodConditions, batchv1.PodFailurePolicyOnPodConditionsPattern{Type: v1.DisruptionTarget, Status: v1.ConditionTrue})
}

func kindOf(owner *metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}
