package operators

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"muster.dev/muster/pkg/sandbox/with"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// volcanoJob has a master and workers. The spec's further fields and the master's are lines of YAML.
func volcanoJob(minAvailable, workers int, spec, master string) string {
	return fmt.Sprintf(`
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: train}
spec:
  minAvailable: %d
  %s
  tasks:
  - name: master
    replicas: 1
    %s
    template: {spec: {restartPolicy: Never, %s}}
  - name: worker
    replicas: %d
    minAvailable: %[5]d
    template: {spec: {restartPolicy: Never, %[4]s}}
`, minAvailable, spec, master, podSpec("main", "v1"), workers)
}

// resizeVolcanoJob changes single fields. Applying the manifest again would drop the tasks' defaults, which the webhook refuses.
func (c *cluster) resizeVolcanoJob(job *unstructured.Unstructured, minAvailable, workers int) {
	c.t.Helper()
	patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/minAvailable", "value": %d},
		{"op": "replace", "path": "/spec/tasks/1/replicas", "value": %d}, {"op": "replace", "path": "/spec/tasks/1/minAvailable", "value": %[2]d}]`, minAvailable, workers)
	jobs, err := c.Sandbox.Resource(job.GroupVersionKind(), "")
	require.NoError(c.t, err)
	_, err = jobs.Patch(c.t.Context(), job.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{})
	require.NoError(c.t, err)
}

// volcanoDeployment leaves making its group to Volcano's controller.
func volcanoDeployment(replicas int, image string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata:
  name: serve
  annotations: {scheduling.volcano.sh/group-min-member: "3"}
spec:
  replicas: %d
  selector: {matchLabels: {app: serve}}
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {app: serve}
      annotations: {scheduling.volcano.sh/group-min-member: "3"}
    spec: {schedulerName: volcano, %s}
`, replicas, podSpec("main", image))
}

// A Volcano Job's templates cannot be changed. TestVolcanoDeployment has the update.
func TestVolcanoJob(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, volcano)
	job := c.submit(volcanoJob(3, 2, "", ""))
	c.startsWhole("train", 3)
	c.reaches(job, "Running", "state", "phase")
	c.yieldsAndResumes("train", 3)
	c.replacesLostMember("train", "train-worker", 3)
	c.grows("train", func() { c.resizeVolcanoJob(job, 4, 3) })
	c.shrinks("train", 3, func() { c.resizeVolcanoJob(job, 3, 2) })
	c.reaches(job, "Running", "state", "phase")
	c.leavesNothing(job)
}

func TestVolcanoJobThatRestartsWhenEvicted(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, volcano)
	job := c.submit(volcanoJob(3, 2, "policies: [{event: PodEvicted, action: RestartJob}]", ""))
	c.Binds("train", 3)
	c.reaches(job, "Running", "state", "phase")
	c.yieldsAndResumes("train", 3)
	c.reaches(job, "Running", "state", "phase")
	c.reaches(job, "1", "retryCount")
	c.Finish("train")
	c.reaches(job, "Completed", "state", "phase")
}

func TestVolcanoJobWithStages(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, volcano)
	const afterWorkers = "dependsOn: {name: [worker]}"
	job := c.submit(volcanoJob(3, 2, "", afterWorkers))
	c.Says("train", "WaitingForGang")
	c.resizeVolcanoJob(job, 2, 2)
	c.startsWhole("train", 2)
	c.addNodes(1)
	c.Binds("train", 3)
}

func TestVolcanoDeployment(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, volcano)
	deployment := c.submit(volcanoDeployment(3, "v1"))
	c.startsWhole("serve", 3)
	c.yieldsAndResumes("serve", 3)
	c.replacesLostMember("serve", "serve", 3)
	c.grows("serve", func() { c.submit(volcanoDeployment(4, "v1")) })
	c.shrinks("serve", 3, func() { c.submit(volcanoDeployment(3, "v1")) })
	c.submit(volcanoDeployment(3, "v2"))
	c.runsImage("serve", 3, "v2")
	c.leavesNothing(deployment)
}

func TestPodsWaitForVolcanosLateController(t *testing.T) {
	t.Parallel()
	c := newClusterFor(t, 2, volcano)
	c.Ready()
	c.submit(volcanoDeployment(3, "v1"))
	c.Until("its pods exist", func() bool { return len(c.Find("serve")) == 3 })
	c.Stays(6*time.Second, "none is placed", func() bool { return len(c.Placed("serve")) == 0 })
	c.run(volcano)
	c.startsWhole("serve", 3)
	assert.Len(t, c.podGroups(), 1)
}

// Volcano's controller makes a group of each ReplicaSet, and a rolling update does not make a whole one.
func TestVolcanoDeploymentRollsOnlyWithMustersLabel(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 4, volcano)
	rolling := func(image string) string {
		return strings.Replace(volcanoDeployment(3, image), "Recreate", "RollingUpdate", 1)
	}
	deployment := c.submit(rolling("v1"))
	c.Binds("serve", 3)
	c.submit(rolling("v2"))
	c.Says("serve", "WaitingForGang", "1 of the 3")
	c.Delete(deployment)
	c.Until("its pods are gone", func() bool { return len(c.Find("serve")) == 0 })

	labelled := func(image string) string {
		return strings.NewReplacer("labels: {app: serve}", "labels: {app: serve, muster.dev/min-member: '3'}", "schedulerName: volcano", "schedulerName: muster",
			`annotations: {scheduling.volcano.sh/group-min-member: "3"}`, "annotations: {}").Replace(rolling(image))
	}
	c.submit(labelled("v1"))
	c.Binds("serve", 3)
	c.submit(labelled("v2"))
	c.runsImage("serve", 3, "v2")
}

func TestVolcanoJobWithPartitionsUnderHyperNodes(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0, volcano)
	for _, rack := range "aaabccc" {
		c.addNodes(1, with.Label("rack", string(rack)))
	}
	for _, rack := range "abc" {
		c.Apply(fmt.Sprintf(`{apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: %c},
  spec: {tier: 1, tierName: rack, members: [{type: Node, selector: {labelMatch: {matchLabels: {rack: %[1]c}}}}]}}`, rack))
	}
	spine := func(members string) {
		c.Apply(fmt.Sprintf("{apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: spine}, spec: {tier: 2, members: [%s]}}", members))
	}
	below := func(rack string) string { return "{type: HyperNode, selector: {exactMatch: {name: " + rack + "}}}" }
	spine(below("a") + "," + below("b"))
	job := c.submit(fmt.Sprintf(`
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: train}
spec:
  networkTopology: {mode: hard, highestTierAllowed: 2}
  tasks:
  - name: worker
    replicas: 4
    partitionPolicy: {totalPartitions: 2, partitionSize: 2, minPartitions: 2, networkTopology: {mode: hard, highestTierName: rack}}
    template: {spec: {restartPolicy: Never, %s}}
`, podSpec("main", "v1")))
	c.Says("train", "Unschedulable", `no HyperNode of tier 1 has room for segment "worker/1"`)
	spine(below("a") + "," + below("c"))
	c.Binds("train", 4)
	c.reaches(job, "Running", "state", "phase")
	inRackA := func(rank int) bool { return c.Placed(fmt.Sprint("train-worker-", rank))[0] < "n3" }
	assert.Equal(t, []bool{true, true, false, false}, []bool{inRackA(0), inRackA(1), inRackA(2), inRackA(3)})
	assert.NotContains(t, c.Placed("train"), "n3")
}
