package requeue

import (
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// JobSetGroup is the API group of JobSets.
const JobSetGroup = "jobset.x-k8s.io"

// JobSet has the fields of a JobSet that say what becomes of it when one of its Jobs fails.
type JobSet struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		FailurePolicy struct {
			MaxRestarts int32      `json:"maxRestarts"`
			Rules       []struct{} `json:"rules"`
		} `json:"failurePolicy"`
	} `json:"spec"`
}

// decidesOnRestarts is false for a JobSet that just fails with its first Job, as by default.
func (s *JobSet) decidesOnRestarts() bool {
	return s.Spec.FailurePolicy.MaxRestarts > 0 || len(s.Spec.FailurePolicy.Rules) > 0
}

// JobSetOf returns the reference to the JobSet that controls a Job, or nil.
func JobSetOf(job *batchv1.Job) *metav1.OwnerReference {
	if owner := metav1.GetControllerOfNoCopy(job); owner != nil && kindOf(owner) == (schema.GroupKind{Group: JobSetGroup, Kind: "JobSet"}) {
		return owner
	}
	return nil
}
