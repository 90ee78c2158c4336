// Package simulation runs the whole scheduler against an API server in memory.
// Inside a testing/synctest bubble, an hour of a small cluster takes a fraction
// of a second. Outside one it runs on the real clock, as benchmarks need.
//
// Pods have what the scheduler relies on: versions, preconditions, bindings,
// graceful deletion and watches by phase, each of which may lag. Other objects
// are client-go's fakes, whose watches hold 100 events: make a large cluster's
// nodes and queues before Start. There is no admission and no defaulting.
package simulation

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/sandbox/with"
)

// Cluster has the namespace "default", and serves no custom resource but Queues.
type Cluster struct {
	// Client takes further reactors, to inject faults, before Start.
	Client *fake.Clientset
	Pods   *Pods
	Claims *Claims

	t      testing.TB
	custom queuesOnly
	// stop ends the scheduler. It is nil while none runs.
	stop func()
	log  errorLog
}

// New returns a cluster with no node and no scheduler. It ends with the test.
func New(t testing.TB) *Cluster {
	c := &Cluster{t: t, Pods: newPods(), Client: fake.NewSimpleClientset(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceDefault}})}
	c.custom.FakeDynamicClient = dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), map[schema.GroupVersionResource]string{v1alpha1.Queues: "QueueList"})
	c.Pods.serve(c.Client)
	c.Claims = serveClaims(c.Client)
	c.Client.PrependReactor("create", "events", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, nil })
	t.Cleanup(c.Stop)
	return c
}

// Node creates a ready node.
func (c *Cluster) Node(name string, options ...with.NodeOption) *v1.Node {
	c.t.Helper()
	node := with.NewNode(name, options...)
	node.UID = types.UID(name)
	_, err := c.Client.CoreV1().Nodes().Create(c.t.Context(), node, metav1.CreateOptions{})
	require.NoError(c.t, err)
	return node
}

// Pod creates a pod. One that has a node is running at once.
func (c *Cluster) Pod(name string, options ...with.PodOption) {
	c.Pods.Create(with.NewPod(name, options...))
}

// SetQueue creates a queue, or replaces its spec.
func (c *Cluster) SetQueue(queue *v1alpha1.Queue) {
	c.t.Helper()
	queues := c.custom.Resource(v1alpha1.Queues)
	spec, err := json.Marshal(queue.Spec)
	require.NoError(c.t, err)
	_, err = queues.Patch(c.t.Context(), queue.Name, types.JSONPatchType, fmt.Appendf(nil, `[{"op":"add","path":"/spec","value":%s}]`, spec), metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		object := &unstructured.Unstructured{}
		object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(queue)
		require.NoError(c.t, err)
		object.SetGroupVersionKind(v1alpha1.Queues.GroupVersion().WithKind("Queue"))
		object.SetUID(c.Pods.newUID())
		_, err = queues.Create(c.t.Context(), object, metav1.CreateOptions{})
	}
	require.NoError(c.t, err)
}

// DeleteQueue deletes a queue.
func (c *Cluster) DeleteQueue(name string) {
	c.t.Helper()
	require.NoError(c.t, c.custom.Resource(v1alpha1.Queues).Delete(c.t.Context(), name, metav1.DeleteOptions{}))
}

// QueueStatus returns what the scheduler last wrote of a queue.
func (c *Cluster) QueueStatus(name string) v1alpha1.QueueStatus {
	c.t.Helper()
	object, err := c.custom.Resource(v1alpha1.Queues).Get(c.t.Context(), name, metav1.GetOptions{})
	require.NoError(c.t, err)
	var queue v1alpha1.Queue
	require.NoError(c.t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &queue))
	return queue.Status
}

// queuesOnly answers for other resources as a server without their CRDs does. The fake would panic.
type queuesOnly struct{ *dynamicfake.FakeDynamicClient }

func (q queuesOnly) Resource(resource schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	if resource == v1alpha1.Queues {
		return q.FakeDynamicClient.Resource(resource)
	}
	return unserved{resource: resource.GroupResource()}
}

// unserved can only be listed, which is how the scheduler probes a resource.
type unserved struct {
	dynamic.NamespaceableResourceInterface
	resource schema.GroupResource
}

func (u unserved) List(context.Context, metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	return nil, apierrors.NewNotFound(u.resource, "")
}
