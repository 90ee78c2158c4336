// Package dialect turns every kind of group and queue object into muster's own
// gang or queue, and muster's view of it into the status that its project would
// write. Nothing behind it knows the dialect. Pods' labels are read by gang.Of.
package dialect

import (
	"encoding/json"
	"fmt"
	"iter"
	"regexp"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
)

// Kinds has every kind that muster reads. None of them need be installed.
var Kinds = []*Kind{PodGroups, Queues, ElasticQuotas, VolcanoPodGroups, VolcanoQueues, NativePodGroups}

// Kind is one kind of group or queue.
type Kind struct {
	Resource   schema.GroupVersionResource
	Kind       string
	Namespaced bool
	// Without says what is off while it cannot be read.
	Without string
	// Source is how pods name a group of this kind. It is gang.Lone for queues.
	Source gang.Source
	// Gated groups enter ResourceQuotas one at a time.
	Gated bool
	// InlineStatus means that its project's CRD has no status subresource.
	InlineStatus bool

	read func(*Object, json.RawMessage) error
	// queueName and origin place a queue object in the tree.
	queueName, origin func(cache.ObjectName) string
	status            func(previous json.RawMessage, view *View) (json.RawMessage, error)
}

// Object is a group or a queue: exactly one of Group and Queue is set.
type Object struct {
	Kind *Kind
	metav1.ObjectMeta
	Group *gang.Group
	Queue *quota.Spec
	// GPUTime is nil unless a queue's status has a record of it.
	GPUTime *v1alpha1.GPUTime
	// QuotaNeed is a group's minResources, as written.
	QuotaNeed v1.ResourceList
	// Finished and Failed are what a group's status says of its end.
	Finished, Failed bool
	// Ignored names the fields that are set and have no effect.
	Ignored []string
	// Status has the fields of its status that muster keeps.
	Status json.RawMessage
}

// View is what muster knows of a group or a queue.
type View struct {
	// Group and Members are for groups.
	Group   *gang.Group
	Members iter.Seq[*gang.Member]
	// Admitted says whether the group's ResourceQuotas and its queue let it create pods. It is nil until that is known.
	Admitted *bool
	// Waiting is what its members were last told, or empty.
	Waiting string
	Now     time.Time

	// Queue, Pending and Warnings are for queues.
	Queue    *quota.Queue
	Pending  amount.Amounts
	Warnings []quota.Problem
}

// hugeExponent matches amounts that take minutes to parse, and that other projects' CRDs let through.
var hugeExponent = regexp.MustCompile(`"\s*[+-]?[\d.]+[eE][+-]?\d{4,}\s*"`)

// IsGroup is false for queues.
func (k *Kind) IsGroup() bool { return k.Source != gang.Lone }

// Read never fails. An object that does not parse has a problem, so that its pods wait and are told.
func (k *Kind) Read(content *unstructured.Unstructured) *Object {
	object := &Object{Kind: k, Status: json.RawMessage("{}"), ObjectMeta: metav1.ObjectMeta{
		Namespace: content.GetNamespace(), Name: content.GetName(), UID: content.GetUID(), Labels: content.GetLabels(),
		Annotations: content.GetAnnotations(), CreationTimestamp: content.GetCreationTimestamp(), DeletionTimestamp: content.GetDeletionTimestamp(),
		OwnerReferences: content.GetOwnerReferences(),
	}}
	if k.IsGroup() {
		object.Group = gang.NewGroup(k.Source, &object.ObjectMeta)
	} else {
		object.Queue = &quota.Spec{Reclaimable: true}
	}
	encoded, err := json.Marshal(document[any, any]{Spec: content.Object["spec"], Status: content.Object["status"]})
	if absurd := hugeExponent.Find(encoded); absurd != nil {
		err = fmt.Errorf("the amount %.40s is out of range", absurd)
	}
	if err == nil {
		err = k.read(object, encoded)
	}
	switch {
	case err != nil && k.IsGroup():
		object.Group.Problem = fmt.Sprintf("its %s cannot be read: %v", k.Kind, err)
	case err != nil:
		object.Queue.Invalid = fmt.Sprintf("cannot be read: %v", err)
	}
	if !k.IsGroup() {
		object.Queue.Name, object.Queue.Origin = k.QueueOf(cache.MetaObjectToName(content))
	}
	return object
}

// KeyOf returns the gang that a group object describes.
func (k *Kind) KeyOf(name cache.ObjectName) gang.Key {
	return gang.Key{Source: k.Source, Namespace: name.Namespace, Name: name.Name}
}

// QueueOf returns the name and origin that a queue object has in the tree.
func (k *Kind) QueueOf(name cache.ObjectName) (queue, origin string) {
	return k.queueName(name), k.origin(name)
}

// Status returns muster's fields of an object's status, given what they were.
func (k *Kind) Status(previous json.RawMessage, view *View) (json.RawMessage, error) {
	return k.status(previous, view)
}

// document is an object as far as a dialect reads it. Status has only the fields that muster keeps.
type document[Spec, Status any] struct {
	Spec   Spec   `json:"spec"`
	Status Status `json:"status"`
}

// reader adapts a dialect's typed reading.
func reader[Spec, Status any](read func(*Object, *Spec, *Status)) func(*Object, json.RawMessage) error {
	return func(object *Object, encoded json.RawMessage) (err error) {
		var parsed document[Spec, Status]
		if err := json.Unmarshal(encoded, &parsed); err != nil {
			return err
		}
		read(object, &parsed.Spec, &parsed.Status)
		object.Status, err = json.Marshal(&parsed.Status)
		return err
	}
}

// writer adapts a dialect's typed status.
func writer[Status any](write func(Status, *View) Status) func(json.RawMessage, *View) (json.RawMessage, error) {
	return func(encoded json.RawMessage, view *View) (json.RawMessage, error) {
		var previous Status
		if err := json.Unmarshal(encoded, &previous); err != nil {
			return nil, err
		}
		status := write(previous, view)
		return json.Marshal(&status)
	}
}

func ownName(name cache.ObjectName) string { return name.Name }
