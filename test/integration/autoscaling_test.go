package integration

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"muster.dev/muster/apis/v1alpha1"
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
