// Package harness has the words that integration tests are written in. Each
// test gets a control plane of its own, and builds objects with package with:
//
//	func TestGangWaitsForRoom(t *testing.T) {
//		t.Parallel()
//		c := harness.New(t)
//		c.Nodes("n", 2, with.GPUs(8))
//		c.Start(harness.Args("Coscheduling", "reserveAfter: 2s"))
//		c.Gang("train", 3, with.GPUs(8))
//		c.Says("train", "nvidia.com/gpu")
//		c.Node("third", with.GPUs(8))
//		c.Binds("train", 3)
//	}
//
// A prefix such as "train" stands for the pod "train" and all pods "train-…",
// in any namespace; "" stands for every pod. A word that fails ends the test.
package harness

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admission "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/metricsserver"
)

// Cluster is one test's cluster. Its clients are an administrator's.
type Cluster struct {
	Client  kubernetes.Interface
	Dynamic dynamic.Interface
	tenant

	started sandbox.SchedulerOptions
	metrics *metricsserver.Server
	probes  int
}

// tenant makes objects, and acts as their owner.
type tenant struct {
	observer

	mu sync.Mutex
	// templates has the test's pods as they were before they were created.
	templates    map[types.UID]*v1.Pod
	controlled   []string
	replacements int
}

// observer reads the cluster and waits for it, and changes nothing.
type observer struct {
	// Sandbox has the kubeconfigs, and words that return an error for the test to look at.
	Sandbox *sandbox.Cluster

	t         *testing.T
	scheduler *sandbox.Scheduler
}

// Option changes the cluster that New starts.
type Option func(*sandbox.Options)

// NoManifests leaves out muster's CRDs, rights and policies. See Install.
func NoManifests() Option { return func(o *sandbox.Options) { o.SkipManifests = true } }

// APIServerFlags adds flags to kube-apiserver's.
func APIServerFlags(flags ...string) Option {
	return func(o *sandbox.Options) { o.APIServerFlags = append(o.APIServerFlags, flags...) }
}

// Controllers runs real controllers, such as controlplane.Jobs,
// controlplane.ResourceQuotas and controlplane.ResourceClaims.
func Controllers(controllers ...controlplane.Controller) Option {
	return func(o *sandbox.Options) { o.Controllers = append(o.Controllers, controllers...) }
}

// New starts a cluster with the shipped manifests in force, no node and no
// scheduler. It ends with the test.
func New(t *testing.T, options ...Option) *Cluster {
	t.Helper()
	chosen := sandbox.Options{Options: controlplane.Options{SkipOpenAPI: true}}
	for _, option := range options {
		option(&chosen)
	}
	box, err := sandbox.Start(t.Context(), chosen)
	require.NoError(t, err)
	c := &Cluster{Client: box.Client, Dynamic: box.Dynamic, tenant: tenant{observer: observer{Sandbox: box, t: t}, templates: map[types.UID]*v1.Pod{}}}
	box.Kubelet.OnEvicted(c.replaceIfControlled)
	t.Cleanup(func() {
		if c.scheduler != nil {
			c.scheduler.Stop()
			assert.NoError(t, c.scheduler.Err(), "the scheduler failed")
		}
		if t.Failed() {
			c.report()
		}
		require.NoError(t, box.Stop())
	})
	return c
}

func (c *observer) must(err error) {
	c.t.Helper()
	require.NoError(c.t, err)
}

// Install applies shipped manifests, such as "rbac.yaml" or "examples/*.yaml".
func (c *Cluster) Install(patterns ...string) {
	c.t.Helper()
	c.must(c.Sandbox.Install(c.t.Context(), patterns...))
}

// Apply applies YAML of any number of documents, and waits until its CRDs are served.
func (c *Cluster) Apply(manifest string) {
	c.t.Helper()
	c.must(c.Sandbox.Apply(c.t.Context(), []byte(manifest)))
}

// AwaitPolicies waits until the admission policies applied so far are in force.
func (c *Cluster) AwaitPolicies() {
	c.t.Helper()
	c.must(c.Sandbox.AwaitPolicies(c.t.Context()))
}

// RefuseBinding has the API server refuse to bind the pod with this name, until allow is called.
func (c *Cluster) RefuseBinding(pod string) (allow func()) {
	c.t.Helper()
	return c.refuse(admission.Create, "pods/binding", pod)
}

// RefuseDeletion has the API server refuse to delete the pod with this name, until allow is called.
func (c *Cluster) RefuseDeletion(pod string) (allow func()) {
	c.t.Helper()
	return c.refuse(admission.Delete, "pods", pod)
}

func (c *Cluster) refuse(operation admission.OperationType, resource, name string) func() {
	c.t.Helper()
	allow, err := c.Sandbox.Refuse(c.t.Context(), operation, resource, name)
	c.must(err)
	c.AwaitPolicies()
	return func() {
		c.t.Helper()
		c.must(allow(c.t.Context()))
		c.AwaitPolicies()
	}
}

// Load has a stand-in for metrics-server report this use of a node from now
// on, such as "1900m" and "1Gi". The first call installs the stand-in.
func (c *Cluster) Load(node, cpu, memory string) {
	c.t.Helper()
	if c.metrics == nil {
		var err error
		c.metrics, err = metricsserver.Start(c.t.Context(), c.Sandbox.Plane)
		c.must(err)
	}
	c.must(c.metrics.Set(c.t.Context(), node, cpu, memory))
}

// FreezeLoad lets the last sample from Load go stale.
func (c *Cluster) FreezeLoad(node string) { c.metrics.Freeze(node) }
