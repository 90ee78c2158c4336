package faults

import (
	"slices"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/pkg/sandbox/with"
)

// controller is what owns a job's pods.
type controller string

const (
	// unknownController has no object that the scheduler could read.
	unknownController controller = ""
	// As the Job controller does, these count each pod that ends, or is deleted, with the tracking finalizer.
	plainJob  controller = "Job"
	strictJob controller = "Job that fails on disruptions"
)

var jobResource = batchv1.SchemeGroupVersion.WithResource("jobs")

// requeued reports whether the scheduler must keep its evictions from the job's count.
func (j *job) requeued() bool { return j.controller == plainJob && (j.gang || j.queue != "") }

func tracked(object *v1.Pod) bool {
	return slices.Contains(object.Finalizers, batchv1.JobTrackingFinalizer)
}

func tracking(meta *metav1.ObjectMeta) { meta.Finalizers = []string{batchv1.JobTrackingFinalizer} }

// report writes a Job's object, with its counts.
func (w *world) report(j *job) {
	if j.controller == unknownController {
		return
	}
	object := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: j.name, UID: types.UID("uid-" + j.name)}}
	object.SetGroupVersionKind(batchv1.SchemeGroupVersion.WithKind("Job"))
	object.Spec.Template.Labels = with.NewPod("template", j.membership()...).Labels
	if j.controller == strictJob {
		object.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{Action: batchv1.PodFailurePolicyActionFailJob,
			OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: v1.DisruptionTarget, Status: v1.ConditionTrue}}}}}
	}
	object.Status.Active = int32(count(j.pods, func(p *pod) bool { return p.runs() || p.waits() }))
	object.Status.Succeeded = int32(count(j.pods, func(p *pod) bool { return p.succeeded }))
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	w.must(err)
	jobs, written := w.custom.Resource(jobResource).Namespace(object.Namespace), &unstructured.Unstructured{Object: content}
	if _, err = jobs.Update(w.t.Context(), written, metav1.UpdateOptions{}); apierrors.IsNotFound(err) {
		_, err = jobs.Create(w.t.Context(), written, metav1.CreateOptions{})
	}
	w.must(err)
}

// collectSucceeded deletes the finished pods of a Job, which has counted them. A Job's count names no role.
func (w director) collectSucceeded() {
	collectable := func(p *pod) bool {
		return p.succeeded && p.job.controller != unknownController && !p.inRole && w.cluster.Pods.Get(p.name) != nil
	}
	choose(w.world, filter(w.pods, collectable), func(p *pod) {
		w.logf("%s has succeeded, and is collected", p.name)
		w.cluster.Pods.Remove(p.name)
	})
}

// judgeJobs checks that each Job has counted what it should, and nothing else.
func (w judge) judgeJobs() {
	for _, p := range filter(w.pods, func(p *pod) bool { return p.job.controller != unknownController }) {
		switch object := w.cluster.Pods.Get(p.name); {
		case p.eviction != nil:
			assert.Equal(w.t, !p.job.requeued() || p.eviction.overrun, p.eviction.counted, "whether the eviction of %s counts for its %s", p.name, p.job.controller)
		// Only a gang's finished pods are kept for a new leader to see.
		case p.runs() || p.waits() || p.succeeded && object != nil && (p.job.gang || w.failures == 0):
			assert.True(w.t, tracked(object), "%s was not evicted, and its Job cannot count it", p.name)
		}
	}
}
