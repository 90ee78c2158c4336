package integration

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli"
	"muster.dev/muster/pkg/cli/nodes"
	"muster.dev/muster/pkg/cli/queues"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// plugin runs kubectl muster as one user.
type plugin struct {
	t          *testing.T
	kubeconfig string
}

func (p plugin) try(line string) (string, error) {
	var out bytes.Buffer
	command := cli.New()
	command.SetArgs(append(strings.Fields(line), "--kubeconfig="+p.kubeconfig))
	command.SetOut(&out)
	err := command.ExecuteContext(p.t.Context())
	return out.String(), err
}

func (p plugin) run(line string) string {
	p.t.Helper()
	out, err := p.try(line)
	require.NoError(p.t, err, line)
	return out
}

// shows checks for texts, whatever the spaces that align them.
func (p plugin) shows(line string, texts ...string) {
	p.t.Helper()
	out := p.run(line)
	for _, text := range texts {
		assert.Contains(p.t, strings.Join(strings.Fields(out), " "), text, "%s:\n%s", line, out)
	}
}

func pluginJSON[T any](p plugin, line string) (report T) {
	p.t.Helper()
	require.NoError(p.t, json.Unmarshal([]byte(p.run(line+" -o json")), &report))
	return report
}

func TestListingsAgreeWithTheScheduler(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	p.shows("queues", "no queues")
	p.shows("gangs", "no gangs in namespace default")

	c.Nodes("n", 3, with.GPUs(8), with.Label(v1.LabelTopologyZone, "east"))
	c.Node("plain")
	c.Load("n0", "32", "128Gi")
	c.Queue("research", with.Limit(16))
	vision := c.Queue("vision", with.Parent("research"), with.Guaranteed(8), with.Flavor("east", v1.LabelTopologyZone, with.Limit(12)))
	c.Queue("orphan", with.Parent("nobody"))
	c.Pod("greedy", with.OnNode("n2"), with.CPU("64"), with.GPUs(1))
	c.Gang("runs", 3, with.GPUs(4), with.Queue("vision"))
	c.Start()
	c.Binds("runs", 3)
	c.Gang("waits", 2, with.GPUs(4), with.Queue("vision"), with.Namespace("other"))
	c.Group("empty", 5)
	c.Until("the scheduler has counted", func() bool {
		c.Refresh(vision)
		return vision.Status.PendingPods == 2 && vision.Status.Used.Pods().Value() == 3
	})

	listed := pluginJSON[queues.Report](p, "queues").Items
	require.Len(t, listed, 3)
	assert.Equal(t, vision.Status.Used, listed[2].Used)
	assert.Equal(t, vision.Status.Pending, listed[2].Pending)
	p.shows("queues", "research nvidia.com/gpu 12 - 16 8 ++++++++++++....", "└ vision nvidia.com/gpu 12 8 - 8 ###########+++++",
		"[east] nvidia.com/gpu 12 - 12", `orphan starts nothing: queue "orphan" has the parent "nobody"`)
	p.shows("gangs -A", "default runs 3/3 vision", "other waits 0/2 vision", "a queue is at its limit", "empty 0/5")
	assert.NotContains(t, p.run("gangs"), "waits")
	assert.Equal(t, nodes.GPUs{Used: 13, Free: 4, Stranded: 7}, pluginJSON[nodes.Report](p, "nodes").Total)
	p.shows("nodes", "ZONE", "east n0", "50% 25%", "n2 #xxxxxxx 0/8", "1 node without GPUs")
	p.shows("nodes -o yaml -l kubernetes.io/hostname=plain", "name: plain")

	completions, err := p.complete("why", "g")
	require.NoError(t, err)
	assert.Equal(t, "gang/runs\ngreedy\n:4\n", completions)
}

func (p plugin) complete(words ...string) (string, error) {
	var out bytes.Buffer
	command := cli.New()
	command.SetArgs(append([]string{"__complete", "--kubeconfig=" + p.kubeconfig}, words...))
	command.SetOut(&out)
	command.SetErr(&bytes.Buffer{})
	err := command.ExecuteContext(p.t.Context())
	return out.String(), err
}

func TestPreflightForeseesWhatTheSchedulerEvicts(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.NoManifests())
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	p.shows("preflight", "ok Version", "CRDs are not installed", "WARN Rights", "none at once")
	_, err := p.try("preflight --scheduler-user=nobody")
	require.ErrorContains(t, err, "not ready")

	c.Install("rbac.yaml", "crds/*.yaml")
	c.Nodes("a", 3, with.GPUs(8), with.Label("pool", "a"))
	c.Pod("high", with.OnNode("a0"), with.GPUs(8), with.Priority(500))
	c.Pod("low", with.OnNode("a1"), with.GPUs(8), with.Priority(1))
	c.Pod("small", with.OnNode("a2"), with.GPUs(2), with.Priority(1))
	c.Pod("urgent", with.GPUs(8), with.Priority(100), with.NodeSelector("pool", "a"))
	c.Pod("meek", with.GPUs(8), with.Priority(200), with.NeverPreempting(), with.NodeSelector("pool", "a"))
	c.Node("b", with.GPUs(8), with.Label("pool", "b"))
	c.Queue("owner", with.Guaranteed(8))
	c.Queue("guest")
	c.Gang("borrower", 2, with.OnNode("b"), with.GPUs(4), with.Queue("guest"), with.Priority(900))
	c.Pod("owed", with.GPUs(4), with.Queue("owner"), with.NodeSelector("pool", "b"))
	c.Pod("lost", with.Queue("typo"))

	p.shows("preflight", "ok Rights", `pod default/lost: would wait: queue "typo" does not exist`)
	assert.Equal(t, map[string]string{"small": "priority", "borrower-0": "reclaim", "borrower-1": "reclaim"}, p.foreseen())
	c.Remove("meek") // it would take the room that is cleared for urgent
	c.Start()
	c.Evicts(3)
	assert.Equal(t, []string{"borrower-0", "borrower-1", "small"}, c.Evicted(""))
}

func TestPreflightNamesForeignFields(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Apply(volcanoCRDs)
	c.Apply(`
{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: research}, spec: {priority: 5, capability: {nvidia.com/gpu: 4}}}
---
{apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup, metadata: {name: wired}, spec: {subGroupPolicy: [{subGroupSize: 900000}]}}`)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	out, err := p.try("preflight")
	require.Error(t, err)
	assert.Contains(t, out, "Queue research: muster ignores spec.priority")
	assert.Regexp(t, `FAIL +Objects +PodGroup default/wired: would never start: .*subGroupPolicy`, out)
	p.shows("queues", "research nvidia.com/gpu 0 - 4")
}

func TestCleanupRemovesOnlyWhatIsMusters(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	node := c.Node("hot", with.Taint("theirs", v1.TaintEffectNoSchedule), with.Taint(v1alpha1.OverloadedTaint, v1.TaintEffectNoSchedule))
	quota := with.NewQuota("team", "gpus", with.CPU("1"))
	quota.Annotations = map[string]string{v1alpha1.AdmittedGroupsAnnotation: "a", "theirs": "b"}
	c.Create(quota)
	c.RefuseBinding("theirs")

	for range 2 {
		p.shows("cleanup", "ValidatingAdmissionPolicy muster-quota-gate", "ResourceQuota team/gpus", "Node hot", "Nothing was changed")
	}
	p.shows("cleanup --yes", "Node hot overload taint removed")
	p.shows("cleanup", "has left no policy")
	node.Spec.Taints, quota.Annotations = nil, nil
	c.Refresh(node)
	c.Refresh(quota)
	assert.Equal(t, []v1.Taint{{Key: "theirs", Effect: v1.TaintEffectNoSchedule}}, node.Spec.Taints)
	assert.Equal(t, map[string]string{"theirs": "b"}, quota.Annotations)
	policies, err := c.Client.AdmissionregistrationV1().ValidatingAdmissionPolicies().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Len(t, policies.Items, 1)
}
