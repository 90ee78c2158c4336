package integration

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// scenes plays several cases on one control plane, which is slow to start.
type scenes struct {
	*harness.Cluster
	t *testing.T
	// earlier has the pods that earlier scenes evicted.
	earlier sets.Set[types.UID]
}

func newScenes(t *testing.T, options ...harness.Option) *scenes {
	t.Helper()
	t.Parallel()
	return &scenes{Cluster: harness.New(t, options...), t: t, earlier: sets.New[types.UID]()}
}

// scene begins a case, with no scheduler, pod, node, queue, group, budget or event.
func (c *scenes) scene(name string) {
	c.t.Helper()
	c.Stop()
	if len(c.Find("")) > 0 {
		c.Remove("")
	}
	for resource, namespace := range map[schema.GroupVersionResource]string{
		{Version: "v1", Resource: "nodes"}:  "",
		v1alpha1.Queues:                     "",
		{Version: "v1", Resource: "events"}: metav1.NamespaceDefault,
		{Group: "scheduling.x-k8s.io", Version: "v1alpha1", Resource: "podgroups"}: metav1.NamespaceDefault,
		{Group: "policy", Version: "v1", Resource: "poddisruptionbudgets"}:         metav1.NamespaceDefault,
	} {
		require.NoError(c.t, c.Dynamic.Resource(resource).Namespace(namespace).DeleteCollection(c.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
	for _, pod := range c.Sandbox.Evicted("") {
		c.earlier.Insert(pod.UID)
	}
	c.t.Log("scene:", name)
}

// victims lists this scene's evicted pods, sorted by name.
func (c *scenes) victims() []*v1.Pod {
	return slices.DeleteFunc(c.Sandbox.Evicted(""), func(pod *v1.Pod) bool { return c.earlier.Has(pod.UID) })
}

func (c *scenes) victimNames() []string {
	var names []string
	for _, pod := range c.victims() {
		names = append(names, pod.Name)
	}
	return names
}

// evicted waits until this scene has evicted exactly these pods.
func (c *scenes) evicted(names ...string) {
	c.t.Helper()
	c.Until(fmt.Sprintf("%q are evicted", names), func() bool { return len(c.victims()) >= len(names) })
	require.ElementsMatch(c.t, names, c.victimNames())
}

// evictsOnly is evicted, and checks for a moment that no more follow.
func (c *scenes) evictsOnly(names ...string) {
	c.t.Helper()
	c.evicted(names...)
	c.Stays(harness.Moment, fmt.Sprintf("only %q are evicted", names), func() bool { return len(c.victims()) == len(names) })
}

// bindsOn waits until a prefix has one pod on each of these nodes, which are sorted.
func (c *scenes) bindsOn(prefix string, nodes ...string) {
	c.t.Helper()
	c.Binds(prefix, len(nodes))
	require.Equal(c.t, nodes, c.Placed(prefix), "the nodes of %q", prefix)
}

// refused waits until every pod of a prefix is unbound and says the words.
func (c *scenes) refused(prefix string, words ...string) {
	c.t.Helper()
	c.Says(prefix, words[0], words[1:]...)
	require.Empty(c.t, c.Placed(prefix), "the nodes of %q", prefix)
}

// nominated waits until a prefix's pods are nominated to these nodes, which are sorted.
func (c *scenes) nominated(prefix string, nodes ...string) {
	c.t.Helper()
	c.Until(fmt.Sprintf("%q is nominated to %q", prefix, nodes), func() bool {
		var nominations []string
		for _, pod := range c.Find(prefix) {
			if node := pod.Status.NominatedNodeName; node != "" {
				nominations = append(nominations, node)
			}
		}
		slices.Sort(nominations)
		return slices.Equal(nodes, nominations)
	})
}

// running puts a pod of some GPUs on a node.
func (c *scenes) running(name, node string, gpus int, options ...with.PodOption) *v1.Pod {
	c.t.Helper()
	return c.Pod(name, append(slices.Clip(options), with.OnNode(node), with.GPUs(gpus))...)
}

// untilRemoved keeps an evicted pod terminating until the test calls Remove.
func untilRemoved() with.PodOption { return with.ExitAfter(time.Hour) }

func onHostPort(port int32) with.PodFunc {
	return func(pod *v1.Pod) {
		pod.Spec.Containers[0].Ports = []v1.ContainerPort{{ContainerPort: port, HostPort: port}}
	}
}
