package harness

import (
	"fmt"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	scheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/with"
)

// Create creates objects of any kind, and their namespaces, and fills each with the answer.
func (c *tenant) Create(objects ...sandbox.Object) {
	c.t.Helper()
	c.must(c.Sandbox.Create(c.t.Context(), objects...))
}

func create[T sandbox.Object](c *tenant, object T) T {
	c.t.Helper()
	c.Create(object)
	return object
}

// Refresh reads an object again, in place.
func (c *tenant) Refresh(object sandbox.Object) {
	c.t.Helper()
	c.must(c.Sandbox.Get(c.t.Context(), object))
}

// Patch sends a JSON merge patch, and fills the object with the answer.
func (c *tenant) Patch(object sandbox.Object, patch string, subresource ...string) {
	c.t.Helper()
	c.must(c.Sandbox.Send(object, func(resource dynamic.ResourceInterface, _ *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		return resource.Patch(c.t.Context(), object.GetName(), types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	}))
}

// Delete deletes an object. For a pod that counts as an eviction; see Remove.
func (c *tenant) Delete(object sandbox.Object) {
	c.t.Helper()
	c.must(c.Sandbox.Send(object, func(resource dynamic.ResourceInterface, _ *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		return nil, resource.Delete(c.t.Context(), object.GetName(), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
	}))
}

// Namespace creates a namespace with labels. Others are made when first used.
func (c *tenant) Namespace(name string, options ...with.Meta) *v1.Namespace {
	c.t.Helper()
	namespace := &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, option := range options {
		option(&namespace.ObjectMeta)
	}
	return create(c, namespace)
}

// Node creates a ready node.
func (c *tenant) Node(name string, options ...with.NodeOption) *v1.Node {
	c.t.Helper()
	return create(c, with.NewNode(name, options...))
}

// Nodes creates the nodes prefix0, prefix1 and so on, and returns their names.
func (c *tenant) Nodes(prefix string, count int, options ...with.NodeOption) []string {
	c.t.Helper()
	names := make([]string, count)
	for i := range names {
		names[i] = c.Node(prefix+strconv.Itoa(i), options...).Name
	}
	return names
}

// Queue creates a Queue.
func (c *tenant) Queue(name string, options ...with.QueueOption) *v1alpha1.Queue {
	c.t.Helper()
	return create(c, with.NewQueue(name, options...))
}

// Group creates a PodGroup. Amounts among the options are its minResources.
func (c *tenant) Group(name string, minMember int, options ...with.GroupOption) *scheduling.PodGroup {
	c.t.Helper()
	return create(c, with.NewGroup(name, minMember, options...))
}

// Job creates an Indexed Job of such pods. It needs controlplane.Jobs.
func (c *tenant) Job(name string, size int32, options ...with.PodOption) *batchv1.Job {
	c.t.Helper()
	return create(c, with.NewJob(name, size, options...))
}

// Quota creates a ResourceQuota and waits until it is in force. It needs controlplane.ResourceQuotas.
func (c *tenant) Quota(namespace, name string, hard ...with.Amount) *v1.ResourceQuota {
	c.t.Helper()
	quota := create(c, with.NewQuota(namespace, name, hard...))
	c.Until("the ResourceQuota has a status", func() bool {
		c.Refresh(quota)
		return len(quota.Status.Used) == len(quota.Spec.Hard)
	})
	return quota
}

// Gang creates a PodGroup whose minimum is its size, and its members name-0,
// name-1 and so on. For any other gang, use Group, and Pods with with.Gang.
func (c *tenant) Gang(name string, size int, options ...with.PodOption) *scheduling.PodGroup {
	c.t.Helper()
	group := c.Group(name, size, with.Namespace(with.NewPod(name, options...).Namespace))
	c.Pods(name, size, append(slices.Clip(options), with.Gang(name))...)
	return group
}

// Pod creates a pod. When it returns, Find shows the pod, and one that was put
// on a node is running.
func (c *tenant) Pod(name string, options ...with.PodOption) *v1.Pod {
	c.t.Helper()
	return c.addPods([]string{name}, options)[0]
}

// Pods is like Pod, for the pods prefix-0, prefix-1 and so on.
func (c *tenant) Pods(prefix string, count int, options ...with.PodOption) []*v1.Pod {
	c.t.Helper()
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("%s-%d", prefix, i)
	}
	return c.addPods(names, options)
}

func (c *tenant) addPods(names []string, options []with.PodOption) []*v1.Pod {
	c.t.Helper()
	pods := make([]*v1.Pod, len(names))
	for i, name := range names {
		pods[i] = with.NewPod(name, options...)
		c.must(c.createPod(pods[i]))
	}
	for _, pod := range pods {
		c.await(pod.Name+" shows in the watch", func() bool {
			if seen := c.Sandbox.Kubelet.Pod(pod); seen != nil {
				return pod.Spec.NodeName == "" || seen.Status.Phase != v1.PodPending
			}
			return slices.ContainsFunc(c.Sandbox.Evicted(pod.Name), func(gone *v1.Pod) bool { return gone.UID == pod.UID })
		})
	}
	return pods
}
