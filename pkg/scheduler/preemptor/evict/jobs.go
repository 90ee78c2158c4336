package evict

import (
	"context"
	"sync"
	"sync/atomic"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"muster.dev/muster/pkg/policy/requeue"
	"muster.dev/muster/pkg/scheduler/watch"
)

var jobResource = batchv1.SchemeGroupVersion.WithResource("jobs")

// Jobs knows which Jobs may be requeued. Any goroutine may use it.
type Jobs struct {
	client     dynamic.Interface
	unreadable atomic.Bool

	mutex sync.Mutex
	known map[cache.ObjectName]jobTerms
}

// jobTerms is what an eviction means for one Job. Its zero value stands for a Job that is gone or cannot be read.
type jobTerms struct {
	uid       types.UID
	objection string
}

func termsOf(job *batchv1.Job) jobTerms { return jobTerms{job.UID, requeue.Objection(job)} }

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

// WatchJobs follows the Jobs until ctx ends. Nothing need wait for its first list.
func WatchJobs(ctx context.Context, client dynamic.Interface) *Jobs {
	j := &Jobs{client: client, known: map[cache.ObjectName]jobTerms{}}
	watch.Optional[batchv1.Job]{
		Client: client, Resource: jobResource, Without: "requeueing: a Job counts its evicted pods",
		Trim: trimJob, Unavailable: j.unreadable.Store,
		Set: func(job *batchv1.Job, _ bool) {
			j.mutex.Lock()
			defer j.mutex.Unlock()
			j.known[cache.MetaObjectToName(job)] = termsOf(job)
		},
		Delete: func(name cache.ObjectName) {
			j.mutex.Lock()
			defer j.mutex.Unlock()
			delete(j.known, name)
		},
	}.Start(ctx)
	return j
}

// trimJob keeps what requeue.Objection reads. A cluster may have very many Jobs, and most of each is its template.
func trimJob(job *unstructured.Unstructured) {
	slim := &unstructured.Unstructured{}
	slim.SetGroupVersionKind(job.GroupVersionKind())
	for _, path := range [][]string{
		{"metadata", "namespace"}, {"metadata", "name"}, {"metadata", "uid"}, {"metadata", "resourceVersion"}, {"metadata", "ownerReferences"},
		{"spec", "managedBy"}, {"spec", "podFailurePolicy"},
	} {
		if value, found, _ := unstructured.NestedFieldNoCopy(job.Object, path...); found {
			_ = unstructured.SetNestedField(slim.Object, value, path...) // its parents are maps
		}
	}
	job.Object = slim.Object
}

// termsFor finds the Job of a pod. It asks the API server if the watch is behind, with the right that the watch has.
func (j *Jobs) termsFor(ctx context.Context, pod *v1.Pod) (jobTerms, error) {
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
