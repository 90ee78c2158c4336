package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/sandbox/dump"
	"muster.dev/muster/pkg/sandbox/whatif"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

func tryWhatIf(t *testing.T, config string, files ...string) (*whatif.Report, error) {
	t.Helper()
	var objects []dump.Object
	for _, file := range files {
		read, err := dump.Read("file", []byte(file))
		require.NoError(t, err)
		objects = append(objects, read...)
	}
	return whatif.Run(t.Context(), objects, whatif.Options{Config: config, Progress: io.Discard})
}

func dumpOf(t *testing.T, c *harness.Cluster, paths ...string) (files []string) {
	t.Helper()
	for _, path := range paths {
		list, err := c.Client.Discovery().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(t.Context())
		require.NoError(t, err)
		files = append(files, string(list))
	}
	return files
}

func TestWhatIfOnTheDumpOfACluster(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Nodes("n", 3, with.GPUs(8))
	c.Queue("vision", with.Limit(0))
	c.Pod("old", with.OnNode("n0"), with.GPUs(8), with.Priority(10), with.StartedAgo(9*time.Hour))
	c.Pod("young", with.OnNode("n1"), with.GPUs(8), with.Priority(10), with.StartedAgo(time.Minute))
	c.Pod("half", with.OnNode("n2"), with.GPUs(4), with.Priority(2000))
	c.Pod("unused", with.OnNode("n2"), with.Priority(1000))
	c.Pod("z-older", with.GPUs(4), with.Scheduler("volcano"))
	second := time.Now().Unix()
	c.Until("ages differ", func() bool { return time.Now().Unix() > second })
	c.Pod("a-newer", with.GPUs(4))
	files := dumpOf(t, c, "/api/v1/pods", "/api/v1/nodes", "/api/v1/services", "/apis/muster.dev/v1alpha1/queues")

	report, err := tryWhatIf(t, "", append(files, `
{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: vision}, spec: {limit: {nvidia.com/gpu: 8}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train, namespace: new}
spec:
  parallelism: 2
  template:
    metadata: {labels: {muster.dev/min-member: "2", muster.dev/queue: vision}}
    spec:
      priorityClassName: p1000
      schedulerName: muster
      restartPolicy: Never
      containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 4}}}]
      affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: NotIn, values: [n2]}]}]}}}
`)...)
	require.NoError(t, err)
	assert.Equal(t, []whatif.Eviction{{Pod: "default/young", Node: "n1", Reason: "Preempted by gang new/train: priority 1000 is above 10."}}, report.Evicted)
	require.Len(t, report.Placed, 3)
	assert.Equal(t, whatif.Placement{Pod: "default/z-older", Node: "n2", Workload: "pod default/z-older"}, report.Placed[0])
	require.Len(t, report.Waiting, 1)
	assert.Equal(t, "pod default/a-newer", report.Waiting[0].Subject)
	assert.Equal(t, why.NodesFull, report.Waiting[0].Cause)
	assert.Equal(t, map[string]int{"Service": 1}, report.Skipped)
	var text bytes.Buffer
	require.NoError(t, term.Format("").Write(&text, report))
	assert.Contains(t, text.String(), "On 3 nodes, muster placed 3 pods, evicted 1 and left 1 waiting.")
}

func whatIfNode(t *testing.T) string {
	t.Helper()
	node := with.NewNode("n", with.GPUs(8))
	node.SetGroupVersionKind(v1.SchemeGroupVersion.WithKind("Node"))
	encoded, err := json.Marshal(node)
	require.NoError(t, err)
	return string(encoded)
}

func TestWhatIfReadsVolcanosObjectsAndAConfiguration(t *testing.T) {
	t.Parallel()
	report, err := tryWhatIf(t, "\uFEFFapiVersion: kubescheduler.config.k8s.io/v1\r\nkind: KubeSchedulerConfiguration\r\nprofiles: [{schedulerName: muster}]\r\n", whatIfNode(t), `
{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: shut, uid: q}, spec: {weight: 1}, status: {state: Closed}}
---
{apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup, metadata: {name: job, uid: g}, spec: {minMember: 1, queue: shut}}
---
{apiVersion: v1, kind: Pod, metadata: {name: job-0, uid: p, annotations: {scheduling.k8s.io/group-name: job}}, spec: {containers: [{name: a, image: a}]}, status: {phase: Pending}}
---
{apiVersion: v1, kind: Pod, metadata: {name: plain}, spec: {priority: 7, containers: [{name: a, image: a}]}}`)
	require.NoError(t, err)
	assert.Equal(t, []whatif.Placement{{Pod: "default/plain", Node: "n", Workload: "pod default/plain"}}, report.Placed)
	require.Len(t, report.Waiting, 1)
	assert.Contains(t, report.Waiting[0].Steps, why.Step{Topic: "Queue", Verdict: why.Blocks, Text: `queue "shut" is closed`})
}

func TestWhatIfRemembersTheQueuesPastUse(t *testing.T) {
	t.Parallel()
	files := []string{whatIfNode(t)}
	for _, queue := range []struct {
		name       string
		gpuSeconds int
	}{{"heavy", 1_000_000}, {"light", 0}} {
		files = append(files, fmt.Sprintf(`
{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: %[1]s, uid: %[1]s}, status: {usage: {asOf: %[3]q, gpuSeconds: %[2]d, recentGPUSeconds: %[2]d}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: %[1]s, labels: {muster.dev/queue: %[1]s}}, spec: {containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 8}}}]}}`,
			queue.name, queue.gpuSeconds, time.Now().Format(time.RFC3339)))
	}
	report, err := tryWhatIf(t, "", files...)
	require.NoError(t, err)
	assert.Equal(t, []whatif.Placement{{Pod: "default/light", Node: "n", Workload: "pod default/light"}}, report.Placed, "the other pod is older")
}

func TestWhatIfNamesAnObjectThatTheServerRefuses(t *testing.T) {
	t.Parallel()
	const typo = "{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: vision}, spec: {promised: {cpu: 1}}}"
	_, err := tryWhatIf(t, "", typo)
	require.ErrorContains(t, err, "no Node")
	_, err = tryWhatIf(t, "", "{apiVersion: v1, kind: Job, metadata: {name: train}}")
	require.ErrorContains(t, err, `Job "train": v1 has no such kind`)
	_, err = tryWhatIf(t, "", "{apiVersion: v1, kind: pod, metadata: {name: running, uid: p}}")
	require.ErrorContains(t, err, `pod "running": the kind is spelt Pod`)
	_, err = tryWhatIf(t, "", whatIfNode(t)+"\n---\n"+typo)
	require.ErrorContains(t, err, `file: document 2: Queue "vision": `)
	require.ErrorContains(t, err, "promised")
}
