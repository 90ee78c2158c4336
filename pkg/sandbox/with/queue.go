package with

import (
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

// QueueOption makes any change to a queue's spec.
type QueueOption func(*v1alpha1.QueueSpec)

// NewQueue returns a queue, by default with no guarantee and no limit.
func NewQueue(name string, options ...QueueOption) *v1alpha1.Queue {
	queue := &v1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, option := range options {
		option(&queue.Spec)
	}
	return queue
}

// Guaranteed promises a queue GPUs.
func Guaranteed(gpus int) QueueOption {
	return func(spec *v1alpha1.QueueSpec) { Resource(GPU, strconv.Itoa(gpus)).addTo(&spec.Guaranteed) }
}

// Limit caps a queue's GPUs.
func Limit(gpus int) QueueOption {
	return func(spec *v1alpha1.QueueSpec) { Resource(GPU, strconv.Itoa(gpus)).addTo(&spec.Limit) }
}

// Parent puts a queue below another.
func Parent(name string) QueueOption {
	return func(spec *v1alpha1.QueueSpec) { spec.Parent = name }
}

// Weight sets a queue's share of what is spare.
func Weight(weight int32) QueueOption {
	return func(spec *v1alpha1.QueueSpec) { spec.Weight = &weight }
}

// StrictFIFO lets nothing pass the first in line.
func StrictFIFO() QueueOption {
	return func(spec *v1alpha1.QueueSpec) { spec.Policy = v1alpha1.StrictFIFO }
}

// Flavor gives a queue the quota of Guaranteed and Limit on the nodes whose
// label nodeLabel has the flavor's name as its value.
func Flavor(name, nodeLabel string, quota ...QueueOption) QueueOption {
	return func(spec *v1alpha1.QueueSpec) {
		spec.Flavors = append(spec.Flavors, v1alpha1.Flavor{
			Name: name, NodeLabels: map[string]string{nodeLabel: name}, Quota: NewQueue(name, quota...).Spec.Quota,
		})
	}
}

// GuaranteedCPU promises a queue cores.
func GuaranteedCPU(cores int) QueueOption {
	return func(spec *v1alpha1.QueueSpec) { CPU(strconv.Itoa(cores)).addTo(&spec.Guaranteed) }
}

// Paused lets nothing new start in or below a queue.
func Paused() QueueOption {
	return func(spec *v1alpha1.QueueSpec) { spec.Paused = true }
}

// First puts work, each as namespace/name, before others of its priority.
func First(names ...string) QueueOption {
	return func(spec *v1alpha1.QueueSpec) { spec.First = names }
}

// PerUser makes the users that a label names take turns, and gives each the quota of Limit.
func PerUser(label string, limit ...QueueOption) QueueOption {
	return func(spec *v1alpha1.QueueSpec) {
		spec.PerUser = &v1alpha1.PerUser{Label: label, Limit: NewQueue("", limit...).Spec.Limit}
	}
}

// QueueTimeLimit is the default and the cap for the queue's pods.
func QueueTimeLimit(limit string) QueueOption {
	return func(spec *v1alpha1.QueueSpec) { spec.TimeLimit = limit }
}
