package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

func statusWrites(c *harness.Cluster, pod string) (count int) {
	for _, write := range c.Writes() {
		if write.Name == pod && strings.HasSuffix(write.Resource, "pods/status") {
			count++
		}
	}
	return count
}

func TestADiagnosisCostsNoWriteOfItsOwn(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Node("n", with.GPUs(8))
	queue := c.Queue("team", with.Limit(4))
	c.Start()
	c.Pod("train", with.GPUs(6), with.Queue("team"))
	c.Says("train", "is short of")
	assert.Equal(t, &diagnosis.Diagnosis{Cause: diagnosis.QueueLimit, Queue: "team",
		Shortfalls: []diagnosis.Shortfall{{Queue: "team", Resource: with.GPU, Asked: 6000, Limit: 4000}}}, diagnosis.Stored(c.Find("train")[0]))

	// A new leader finds the same cause with other numbers, and leaves it.
	c.Pod("small", with.GPUs(1), with.Queue("team"))
	c.Binds("small", 1)
	c.Restart()
	c.Ready()
	c.Quiet(2 * time.Second)
	assert.Equal(t, 1, statusWrites(c, "train"))

	c.Patch(queue, `{"spec": {"limit": {"nvidia.com/gpu": 8}}}`)
	c.Binds("train", 1)
	assert.Empty(t, c.Find("train")[0].Annotations[v1alpha1.DiagnosisAnnotation])
	assert.Equal(t, 1, statusWrites(c, "train"))
}

func TestWhyAnswersForAPodThatHasOnlyAMessage(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	c.Node("n", with.GPUs(8))
	pod := c.Pod("web", with.GPUs(1), with.NodeSelector("pool", "none"))
	c.Start()
	c.Says("web", "selector")
	c.Stop()
	require.NotNil(t, diagnosis.Stored(c.Find("web")[0]))

	// After a rollback, muster 0.1.0 rewrites the condition and leaves the annotation.
	c.Node("hot", with.GPUs(8), with.Label("pool", "none"))
	c.Patch(pod, fmt.Sprintf(`{"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": %q}]}}`,
		"0/2 nodes are available: 1 node(s) didn't match Pod's node affinity/selector, 1 node(s) had CPU load above 80%."), "status")
	p.waitsFor("web", why.NodesHot, "cools")
}
