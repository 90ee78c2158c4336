package integration

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

const (
	scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	doNotDisrupt      = "karpenter.sh/do-not-disrupt"
)

// nodeAnnotations leaves out the nodes that have none.
func nodeAnnotations(t *testing.T, c *harness.Cluster) map[string]map[string]string {
	t.Helper()
	all := map[string]map[string]string{}
	for _, node := range listNodes(t, c) {
		if len(node.Annotations) > 0 {
			all[node.Name] = node.Annotations
		}
	}
	return all
}

func TestAutoscalersAreToldToKeepATaintedNode(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Patch(hotNode(c, "karpenters"), `{"metadata": {"labels": {"karpenter.sh/nodepool": "default"}}}`)
	c.Patch(hotNode(c, "pinned"), `{"metadata": {"annotations": {"`+scaleDownDisabled+`": "true"}}}`)
	hotNode(c, "shared")
	hotNode(c, "upgraded", with.Taint(v1alpha1.OverloadedTaint, v1.TaintEffectNoSchedule))
	c.Start(cpuLimit("taint: {enabled: true, after: 0s, maxNodesPercent: 100}"))
	web := c.Pod("web")
	awaitTainted(t, c, "karpenters", "pinned", "shared", "upgraded")
	theirs, ours := map[string]string{scaleDownDisabled: "true"}, map[string]string{scaleDownDisabled: "true", v1alpha1.KeepAnnotation: scaleDownDisabled}
	kept := map[string]map[string]string{"pinned": theirs, "shared": ours, "upgraded": ours,
		"karpenters": {scaleDownDisabled: "true", doNotDisrupt: "true", v1alpha1.KeepAnnotation: scaleDownDisabled + "," + doNotDisrupt}}
	c.Until("all are kept", func() bool { return maps.EqualFunc(nodeAnnotations(t, c), kept, maps.Equal) })

	c.Delete(web)
	_, err := c.Client.CoreV1().Nodes().Apply(t.Context(), applycorev1.Node("shared").WithAnnotations(theirs), metav1.ApplyOptions{FieldManager: "another-tool"})
	require.NoError(t, err)
	c.Patch(with.NewNode("upgraded"), `{"spec": {"taints": null}}`)
	c.Until("a node that lost its taint is let go", func() bool { return nodeAnnotations(t, c)["upgraded"] == nil })

	c.Stop()
	c.Start()
	awaitTainted(t, c)
	assert.Equal(t, map[string]map[string]string{"pinned": theirs, "shared": theirs}, nodeAnnotations(t, c))
}

func TestCleanupLetsKeptNodesGo(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Patch(hotNode(c, "hot"), `{"metadata": {"labels": {"karpenter.sh/nodepool": "default"}, "annotations": {"`+doNotDisrupt+`": "true"}}}`)
	c.Start(cpuLimit(taintOn))
	c.Pod("web")
	awaitTainted(t, c, "hot")
	c.Stop()
	plugin{t, c.Sandbox.AdminKubeconfig}.shows("cleanup --yes", "Node hot annotations for autoscalers removed", "Node hot overload taint removed")
	assert.Equal(t, map[string]map[string]string{"hot": {doNotDisrupt: "true"}}, nodeAnnotations(t, c))
}

func TestWhyAPodBeyondTheLimitCallsForNoNode(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	c.Node("plain")
	c.Queue("team", with.Limit(24))
	c.Start()
	c.Group("elastic", 2)
	c.Pods("elastic", 4, with.GPUs(8), with.Gang("elastic"), with.Queue("team"))
	c.Pod("late", with.GPUs(8), with.Queue("team"))
	c.Says("elastic-2", v1.PodReasonUnschedulable)
	c.Says("elastic-3", v1alpha1.ReasonWaitingForQueue)
	c.Says("late", v1alpha1.ReasonWaitingForQueue, "earmarked for work that waits for nodes")
	p.waitsFor("late", why.QueueLimit, "8 more nvidia.com/gpu of quota in team")
	p.shows("why late", "24 is earmarked", "gang default/elastic")
	p.shows("why gang/elastic", "no room for 1 member above the minimum")
}

// callsForNodes waits until just these waiting pods say Unschedulable, and all the others wait for quota.
func callsForNodes(c *harness.Cluster, names ...string) {
	c.Until(fmt.Sprint("only ", names, " call for nodes"), func() bool {
		calling := 0
		for _, pod := range c.Sandbox.Waiting("") {
			want := v1alpha1.ReasonWaitingForQueue
			if slices.Contains(names, pod.Name) {
				want = v1.PodReasonUnschedulable
				calling++
			}
			if sandbox.Condition(pod, v1.PodScheduled).Reason != want {
				return false
			}
		}
		return calling == len(names)
	})
}

func TestAutoscalersSeeOnlyWhatLimitsAdmit(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Node("plain")
	org := c.Queue("org", with.Limit(24))
	c.Queue("serving", with.Parent("org"))
	c.Queue("batch", with.Parent("org"), with.Limit(16))
	c.Start()
	c.Group("serve", 2)
	for _, role := range []string{"decode", "prefill"} {
		c.Pods(role, 2, with.GPUs(8), with.Gang("serve"), with.Queue("serving"), with.Label(v1alpha1.RoleLabel, role), with.Label(v1alpha1.RoleMinMemberLabel, "1"))
	}
	callsForNodes(c, "decode-0", "decode-1", "prefill-0")
	for _, name := range []string{"a", "b", "c"} {
		// A new leader takes pods of the same second in any order.
		made := c.Pod(name, with.GPUs(8), with.Queue("batch")).CreationTimestamp
		c.Until("the next second has begun", func() bool { return time.Now().Unix() > made.Unix() })
	}
	callsForNodes(c, "a", "decode-0", "prefill-0")

	c.Quiet(time.Second)
	podWrites := func() (count int) {
		for _, write := range c.Writes() {
			if write.Resource == "pods/status" {
				count++
			}
		}
		return count
	}
	before := podWrites()
	require.Positive(t, before)
	c.Restart()
	c.Ready()
	c.Quiet(time.Second)
	assert.Equal(t, before, podWrites(), "a restart changes no answer")

	c.Patch(org, `{"spec": {"limit": {"nvidia.com/gpu": 64}}}`)
	callsForNodes(c, "a", "b", "decode-0", "decode-1", "prefill-0", "prefill-1")
	c.Nodes("bought", 6, with.GPUs(8))
	callsForNodes(c)
	c.Binds("", 6) // every node that was called for is used
	c.Says("c", "queue \"batch\" is short")
}

func TestWhyAGangWhoseOldestMemberIsBeyondTheLimit(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Node("plain")
	c.Queue("team", with.Limit(8))
	c.Group("mixed", 2)
	c.Pod("big", with.GPUs(8), with.Gang("mixed"), with.Queue("team"))
	c.Pods("small", 2, with.GPUs(4), with.Gang("mixed"), with.Queue("team"))
	c.Start()
	callsForNodes(c, "small-0", "small-1")
	plugin{t, c.Sandbox.AdminKubeconfig}.waitsFor("gang/mixed", why.NoSuitableNode, "nvidia.com/gpu")
}
