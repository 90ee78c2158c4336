package integration

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"encoding/csv"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"muster.dev/muster/pkg/cli"
	"muster.dev/muster/pkg/cli/jobs"
	"muster.dev/muster/pkg/cli/nodes"
	"muster.dev/muster/pkg/cli/queues"
	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

func (p plugin) line(flags string) (names []string) {
	p.t.Helper()
	for _, job := range pluginJSON[jobs.Report](p, "jobs "+flags).Items {
		names = append(names, job.Name)
	}
	return names
}

func TestJobsListsWorkInTheOrderThatItStartsIn(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	p.shows("jobs", "No gang or GPU pod runs or waits in namespace default")
	c.Node("only", with.GPUs(8))
	c.Queue("lab")
	c.Queue("team", with.Parent("lab"), with.PerUser("user", with.Limit(100)))
	c.Queue("idle")
	c.Queue("below", with.Parent("team"))
	c.Start()
	c.Pod("web")
	c.Pod("running", with.GPUs(8), with.Queue("team"), with.Label("user", "a"), with.TimeLimit("2h"), with.StartedAgo(time.Hour))
	c.Binds("running", 1)
	for _, name := range []string{"a1", "a2", "b1", "b2"} {
		c.Gang(name, 2, with.GPUs(4), with.Queue("team"), with.Label("user", name[:1]), with.TimeLimit("1h"), with.Namespace("other"))
		c.Says(name, "Insufficient")
	}
	c.Pod("lost", with.GPUs(1), with.Queue("typo"))
	c.Group("empty", 3)
	c.Until("the last has an expected start", func() bool { return strings.Count(p.run("jobs -n other"), " in ") == 4 })

	line := p.line("-n other")
	assert.Equal(t, slices.Concat([]string{"running"}, line), p.line("-A --queue lab"))
	assert.ElementsMatch(t, []string{"lost", "empty"}, p.line("-A")[5:])
	assert.Equal(t, []string{"b1", "b2"}, p.line("-A -l user=b"))
	assert.Equal(t, []string{"b1", "b2"}, slices.DeleteFunc(slices.Clone(line), func(name string) bool { return name[0] == 'a' }))
	assert.Equal(t, "b1", line[0], "the user who has nothing is first")
	assert.NotEqual(t, "b2", line[1], "and then the users take turns")
	p.shows("jobs -A", "other gang/b1 team b 8 1", "its queue refuses it")
	assert.Regexp(t, `pod/running +team +a +8 +6\dm +1\d\dm +running\n.*gang/b1.* 60m +in 1\d\dm +the nodes are full`, p.run("jobs -A"))
	p.shows("jobs -n other -o csv", "namespace,kind,name,queue,", "other,gang,b1,team,b,0,Waiting,NodesFull,1,0,8,")
	p.shows("jobs -A --queue idle", "No gang or GPU pod runs or waits in queue idle.")
	_, err := p.try("jobs --queue absent")
	require.ErrorContains(t, err, `queue "absent" not found`)

	p.shows("queues team", "Parent lab", "each user takes turns, up to 100 nvidia.com/gpu", "USER GPUS WAITING a 8 16 b 0 16", "gang/b2")
	p.shows("queues below", "up to 100 nvidia.com/gpu, as team sets")
	assert.Len(t, pluginJSON[queues.Detail](p, "queues queue.muster.dev/lab").Items, 3)

	c.Finish("running")
	c.Binds(line[0], 2)
}

func TestUsageAddsTheTimeSinceTheLastRecord(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	c.Apply(volcanoCRDs)
	c.Apply(`{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: theirs}, spec: {}}`)
	c.Queue("unused")
	asOf := time.Now().Add(-2 * time.Hour).UTC().Format(time.RFC3339)
	c.Patch(c.Queue("team"), `{"status": {"usage": {"asOf": "`+asOf+`", "gpus": "500m", "gpuSeconds": 36000}}}`, "status")

	p.shows("usage", "team 0.5 11.0 100%", "unused 0 0.0 0%", "theirs 0 -", "no field for GPU-hours")
	rows, err := csv.NewReader(strings.NewReader(p.run("usage -o csv"))).ReadAll()
	require.NoError(t, err)
	assert.Equal(t, []string{"queue", "parent", "gpus", "gpu_hours", "since", "as_of"}, rows[0])
	assert.Contains(t, slices.Concat(rows...), "theirs")
	assert.Equal(t, []string{"team", "", "0.5", "11"}, rows[slices.IndexFunc(rows, func(row []string) bool { return row[0] == "team" })][:4])
}

func TestJobsWatchesTheCluster(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Pod("train", with.GPUs(8))
	c.Start()
	ctx, stop := context.WithTimeout(t.Context(), harness.Patience)
	defer stop()
	shown, out := io.Pipe()
	command := cli.New()
	command.SetArgs([]string{"jobs", "-w", "-o", "json", "--kubeconfig", c.Sandbox.AdminKubeconfig})
	command.SetOut(out)
	go func() { out.CloseWithError(command.ExecuteContext(ctx)) }()
	lists := json.NewDecoder(shown)
	await := func(holds func([]jobs.Job) bool) {
		t.Helper()
		for {
			var report jobs.Report
			require.NoError(t, lists.Decode(&report))
			if holds(report.Items) {
				return
			}
		}
	}

	await(func(list []jobs.Job) bool { return len(list) == 1 && list[0].State == why.Waiting })
	c.Node("new", with.GPUs(8))
	await(func(list []jobs.Job) bool { return len(list) == 1 && list[0].State == why.Placed && list[0].GPUs == 8 })
	c.Remove("train")
	await(func(list []jobs.Job) bool { return len(list) == 0 })
	stop()
	_, err := io.Copy(io.Discard, shown)
	assert.NoError(t, err, "an interrupt is no error")
}

func TestNodesTellsWhatCannotBeHadAndAddsUpModels(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	h100 := with.Label(sandbox.ModelLabel, "H100")
	c.Node("open", with.GPUs(8), h100)
	c.Node("cordoned", with.GPUs(8), h100, with.NodeFunc(func(node *v1.Node) { node.Spec.Unschedulable = true }))
	c.Patch(c.Node("down", with.GPUs(8), h100), `{"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}`, "status")
	c.Node("mixed", with.GPUs(6), with.Resource("nvidia.com/mig-1g.10gb", "14"), with.Label(sandbox.ModelLabel, "A100"))
	c.Node("single", with.GPUs(14), with.Label(sandbox.ModelLabel, "A100-MIG-1g.10gb"), with.Label("nvidia.com/gpu.slices.gi", "1"))
	c.Pod("stays", with.OnNode("cordoned"), with.GPUs(3))

	assert.Equal(t, []nodes.Model{
		{Name: "A100", Nodes: 2, GPUs: nodes.GPUs{Free: 10}},
		{Name: "H100", Nodes: 3, GPUs: nodes.GPUs{Used: 3, Free: 8, Unavailable: 13}},
	}, pluginJSON[nodes.Report](p, "nodes").Models)
	p.shows("nodes", "cordoned ###!!!!! 0/8", "not ready", "H100 3 24 3 8 13", "34 GPUs: # 3 used . 18 free ! 13 unavailable")
}
