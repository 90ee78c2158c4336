package operators

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/kubernetes/pkg/controller/podgc"
	"k8s.io/kubernetes/pkg/controller/statefulset"

	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

var (
	volcanoGroups = schema.GroupVersionResource{Group: "scheduling.volcano.sh", Version: "v1beta1", Resource: "podgroups"}
	pluginGroups  = schema.GroupVersionResource{Group: "scheduling.x-k8s.io", Version: "v1alpha1", Resource: "podgroups"}
)

// schedulerConfig answers to the names that operators hard-code, and lets groups name one priority class.
const schedulerConfig = `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: default-scheduler
  pluginConfig: &args
  - {name: Coscheduling, args: {groupPriorityClasses: [listed]}}
- {schedulerName: muster, pluginConfig: *args}
- {schedulerName: volcano, pluginConfig: *args}
- {schedulerName: scheduler-plugins-scheduler, pluginConfig: *args}
`

// cluster has Kubernetes' controllers, some operators, and muster in place of every scheduler.
// Each node has room for one pod of podSpec.
type cluster struct {
	*harness.Cluster
	t *testing.T
	// groups has the kinds of PodGroup that are installed.
	groups []schema.GroupVersionResource
	nodes  int
}

// newCluster runs the operators. Volcano runs beside one that is set to use it.
func newCluster(t *testing.T, nodes int, o operator) *cluster {
	t.Helper()
	operators := []operator{o}
	if o.gangScheduler == volcano.name {
		operators = []operator{volcano, o}
	}
	c := newClusterFor(t, nodes, operators...)
	for _, o := range operators {
		c.run(o)
		if o.name == volcano.name {
			c.awaitVolcanoQueue("default")
		}
	}
	return c
}

// newClusterFor installs the operators' CRDs, and leaves running them to the test.
func newClusterFor(t *testing.T, nodes int, operators ...operator) *cluster {
	t.Helper()
	c := &cluster{Cluster: harness.New(t), t: t, groups: []schema.GroupVersionResource{pluginGroups}}
	for _, o := range operators {
		c.installCRDs(o)
		if o.name == volcano.name {
			c.groups = append(c.groups, volcanoGroups)
			// Volcano's scheduler made these, and now the chart's volcano.createQueues does.
			c.volcanoQueue("root", "weight: 1, reclaimable: false")
			c.volcanoQueue("default", "weight: 1, reclaimable: true, parent: root")
		}
	}
	// The garbage collector looks for new kinds only twice a minute, so it starts after the CRDs.
	require.NoError(t, c.Sandbox.StartControllers(t.Context(),
		controlplane.Jobs, controlplane.Deployments, controlplane.ResourceQuotas, controlplane.Deletions))
	c.startMoreControllers()
	c.addNodes(nodes)
	c.Start(harness.Config(schedulerConfig))
	return c
}

// startMoreControllers runs two that the sandbox lacks: for StatefulSets, and for the pods of nodes that have gone.
func (c *cluster) startMoreControllers() {
	const workers, period = 2, 500 * time.Millisecond
	ctx, cancel := context.WithCancel(context.WithoutCancel(c.t.Context()))
	factory := informers.NewSharedInformerFactory(c.Client, 0)
	core, apps := factory.Core().V1(), factory.Apps().V1()
	sets := statefulset.NewStatefulSetController(ctx, core.Pods(), apps.StatefulSets(), core.PersistentVolumeClaims(), apps.ControllerRevisions(), c.Client)
	collector := podgc.NewPodGCInternal(ctx, c.Client, core.Pods(), core.Nodes(), 0, period, period)
	factory.Start(ctx.Done())
	var running sync.WaitGroup
	running.Go(func() { sets.Run(ctx, workers) })
	running.Go(func() { collector.Run(ctx) })
	c.Sandbox.Defer(func() {
		cancel()
		running.Wait()
		factory.Shutdown()
	})
}

func (c *cluster) volcanoQueue(name, spec string) {
	c.t.Helper()
	c.Apply(fmt.Sprintf("apiVersion: scheduling.volcano.sh/v1beta1\nkind: Queue\nmetadata: {name: %s}\nspec: {%s}", name, spec))
}

// awaitVolcanoQueue waits until Volcano's controller has opened a queue, and its webhook knows that.
func (c *cluster) awaitVolcanoQueue(name string) {
	c.t.Helper()
	probe := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": volcanoGroups.GroupVersion().String(), "kind": "PodGroup",
		"metadata": map[string]any{"name": "probe"}, "spec": map[string]any{"queue": name},
	}}
	c.Until("Volcano's queue "+name+" takes work", func() bool {
		_, err := c.Dynamic.Resource(volcanoGroups).Namespace(metav1.NamespaceDefault).
			Create(c.t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err == nil
	})
}

// addNodes adds nodes whose names are new.
func (c *cluster) addNodes(count int, options ...with.NodeOption) {
	c.t.Helper()
	for range count {
		c.Node(fmt.Sprint("n", c.nodes), append(slices.Clip(options), with.GPUs(8))...)
		c.nodes++
	}
}

// podSpec has the fields of a pod that fills a node. As is usual, its GPUs stand only under limits.
func podSpec(container, image string) string {
	return fmt.Sprintf("containers: [{name: %s, image: 'example.com/%s', resources: {requests: {cpu: 1}, limits: {nvidia.com/gpu: 8}}}]", container, image)
}

// submit applies a manifest of one object, and returns that for Refresh, Patch and Delete.
func (c *cluster) submit(manifest string) *unstructured.Unstructured {
	c.t.Helper()
	objects, err := controlplane.Decode([]byte(manifest))
	require.NoError(c.t, err)
	require.Len(c.t, objects, 1)
	c.Apply(manifest)
	return objects[0]
}

// podGroups lists the PodGroups of every kind.
func (c *cluster) podGroups() []unstructured.Unstructured {
	c.t.Helper()
	var groups []unstructured.Unstructured
	for _, resource := range c.groups {
		list, err := c.Dynamic.Resource(resource).List(c.t.Context(), metav1.ListOptions{})
		require.NoError(c.t, err)
		groups = append(groups, list.Items...)
	}
	return groups
}

// reports waits until an object has a condition that is true.
func (c *cluster) reports(object *unstructured.Unstructured, condition string) {
	c.t.Helper()
	c.Until(fmt.Sprintf("%s is %s", object.GetName(), condition), func() bool {
		c.Refresh(object)
		conditions, _, err := unstructured.NestedSlice(object.Object, "status", "conditions")
		require.NoError(c.t, err)
		return slices.ContainsFunc(conditions, func(entry any) bool {
			fields, _ := entry.(map[string]any)
			return fields["type"] == condition && fields["status"] == string(v1.ConditionTrue)
		})
	})
}

// reaches waits until a field of an object's status has a value.
func (c *cluster) reaches(object *unstructured.Unstructured, value string, path ...string) {
	c.t.Helper()
	c.Until(fmt.Sprintf("%s has %v: %s", object.GetName(), path, value), func() bool {
		c.Refresh(object)
		found, _, err := unstructured.NestedFieldNoCopy(object.Object, append([]string{"status"}, path...)...)
		require.NoError(c.t, err)
		return fmt.Sprint(found) == value
	})
}
