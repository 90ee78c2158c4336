package evict

import (
	"context"
	"sync"
	"sync/atomic"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/policy/requeue"
)

var (
	jobResource    = batchv1.SchemeGroupVersion.WithResource("jobs")
	jobSetResource = schema.GroupVersionResource{Group: requeue.JobSetGroup, Version: "v1alpha2", Resource: "jobsets"}
)

// Jobs knows which Jobs may be requeued. Any goroutine may use it.
type Jobs struct {
	client     dynamic.Interface
	unreadable atomic.Bool
	// jobSetsForbidden means that the log has said so.
	jobSetsForbidden atomic.Bool

	mutex sync.Mutex
	known map[cache.ObjectName]jobTerms
}

// jobTerms is what an eviction means for one Job. Its zero value stands for a Job that is gone or cannot be read.
type jobTerms struct {
	uid       types.UID
	objection string
	// inJobSet is the Job, if its JobSet may lift the objection.
	inJobSet *batchv1.Job
}

func termsOf(job *batchv1.Job) jobTerms {
	terms := jobTerms{uid: job.UID, objection: requeue.Objection(job, nil)}
	if requeue.JobSetOf(job) != nil {
		terms.inJobSet = job
	}
	return terms
}

func (t jobTerms) requeued() bool { return t.uid != "" && t.objection == "" }

// note ends the victim's event.
func (t jobTerms) note() string {
	switch {
	case t.requeued():
		return " Its Job is requeued, and counts no failure."
	case t.objection != "":
		return " Its Job is not requeued, because " + t.objection + "."
	default:
		return ""
	}
}

// NewJobs knows no Job until Set is called. Nothing need wait for that.
func NewJobs(client dynamic.Interface) *Jobs {
	return &Jobs{client: client, known: map[cache.ObjectName]jobTerms{}}
}

// Set adds or updates a Job. It reads only requeue.JobFields.
func (j *Jobs) Set(job *batchv1.Job) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.known[cache.MetaObjectToName(job)] = termsOf(job)
}

// Delete forgets a Job.
func (j *Jobs) Delete(name cache.ObjectName) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	delete(j.known, name)
}

// SetUnreadable says whether the right to list Jobs is missing.
func (j *Jobs) SetUnreadable(unreadable bool) { j.unreadable.Store(unreadable) }

// termsFor says what evicting a pod means for its Job. A JobSet is read only now, so that none need be watched.
func (j *Jobs) termsFor(ctx context.Context, pod *v1.Pod) (jobTerms, error) {
	terms, err := j.find(ctx, pod)
	if err != nil || terms.inJobSet == nil {
		return terms, err
	}
	name := requeue.JobSetOf(terms.inJobSet).Name
	// Anyone can write an owner reference, and an error for a bad one would keep the pod from being evicted.
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return terms, nil
	}
	object, err := j.client.Resource(jobSetResource).Namespace(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	switch set := (&requeue.JobSet{}); {
	case apierrors.IsNotFound(err):
	case apierrors.IsForbidden(err):
		if !j.jobSetsForbidden.Swap(true) {
			klog.FromContext(ctx).Info("Resource is forbidden", "resource", jobSetResource.GroupResource().String(),
				"off", "a JobSet's Jobs count their evicted pods", "cause", err.Error())
		}
		terms.objection = "muster may not read its JobSet"
	case err != nil:
		return jobTerms{}, err
	case runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, set) == nil:
		terms.objection = requeue.Objection(terms.inJobSet, set)
	}
	return terms, nil
}

// find finds the Job of a pod. It asks the API server if the watch is behind, with the right that the watch has.
func (j *Jobs) find(ctx context.Context, pod *v1.Pod) (jobTerms, error) {
	owner := requeue.JobOf(pod)
	if j == nil || owner == nil || j.unreadable.Load() {
		return jobTerms{}, nil
	}
	j.mutex.Lock()
	terms := j.known[cache.NewObjectName(pod.Namespace, owner.Name)]
	j.mutex.Unlock()
	if terms.uid == owner.UID {
		return terms, nil
	}
	list, err := j.client.Resource(jobResource).Namespace(pod.Namespace).List(ctx,
		metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, owner.Name).String()})
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return jobTerms{}, nil
	} else if err != nil {
		return jobTerms{}, err
	}
	for _, item := range list.Items {
		if item.GetUID() == owner.UID {
			job := &batchv1.Job{}
			err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, job)
			return termsOf(job), err
		}
	}
	return jobTerms{}, nil
}
