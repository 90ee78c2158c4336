package operators

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// rayCluster is "rl", with a head and one group of workers.
type rayCluster struct {
	replicas, minReplicas, hosts int
	autoscaling                  bool
	image                        string
}

func (r rayCluster) String() string {
	return fmt.Sprintf(`
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: rl
  labels: {ray.io/gang-scheduling-enabled: "true"}
spec:
  enableInTreeAutoscaling: %t
  upgradeStrategy: {type: Recreate}
  headGroupSpec:
    template: {spec: {%s}}
  workerGroupSpecs:
  - {groupName: gpu, replicas: %d, minReplicas: %d, maxReplicas: 8, numOfHosts: %d, template: {spec: {%[2]s}}}
`, r.autoscaling, podSpec("ray", cmp.Or(r.image, "v1")), r.replicas, r.minReplicas, max(1, r.hosts))
}

var raySchedulers = []string{"volcano", "scheduler-plugins"}

func TestRayCluster(t *testing.T) {
	withEachGangScheduler(t, kubeRay, raySchedulers, func(t *testing.T, o operator) {
		c := newCluster(t, 2, o)
		ray := c.submit(rayCluster{replicas: 2}.String())
		c.startsWhole("rl", 3)
		c.reports(ray, "RayClusterProvisioned")
		if o.gangScheduler == volcano.name {
			assert.Contains(t, c.podGroups()[0].Object["spec"], "subGroupPolicy")
		}
		c.yieldsAndResumes("rl", 3)
		c.replacesLostMember("rl", "rl-gpu", 3)
		c.replacesLostMember("rl", "rl-head", 3)
		c.grows("rl", func() { c.submit(rayCluster{replicas: 3}.String()) })
		c.shrinks("rl", 3, func() { c.submit(rayCluster{replicas: 2}.String()) })
		c.submit(rayCluster{replicas: 2, image: "v2"}.String())
		c.runsImage("rl", 3, "v2")
		c.leavesNothing(ray)
	})
}

// With the groups of scheduler-plugins, the minimum stays what it was at first.
func TestRayClusterThatShrankReplacesAWorker(t *testing.T) {
	withEachGangScheduler(t, kubeRay, raySchedulers, func(t *testing.T, o operator) {
		c := newCluster(t, 4, o)
		c.submit(rayCluster{replicas: 3}.String())
		c.Binds("rl", 4)
		c.shrinks("rl", 2, func() { c.submit(rayCluster{replicas: 1}.String()) })
		c.replacesLostMember("rl", "rl-gpu", 2)

		c.Pod("urgent", with.GPUs(8), with.Priority(1000))
		c.Binds("urgent", 1)
		c.Remove("urgent")
		if o.gangScheduler != volcano.name {
			c.Says("rl", "WaitingForGang")
			c.Patch(&c.podGroups()[0], `{"spec": {"minMember": 2}}`)
		}
		c.Binds("rl", 2)
	})
}

func TestAutoscaledRayClusterYieldsOnlyItsSpareWorkers(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, kubeRay.with("volcano"))
	c.submit(rayCluster{autoscaling: true, replicas: 3, minReplicas: 1}.String())
	c.waitsWhole("rl", 4)
	c.addNodes(1)
	c.Binds("rl", 2)
	c.Binds("rl-head", 1)
	head := c.Sandbox.Placed("rl-head")
	c.addNodes(2)
	c.Binds("rl", 4)
	c.Pods("urgent", 2, with.GPUs(8), with.Priority(1000))
	c.Binds("urgent", 2)
	c.Evicts(2)
	c.stillRun(head)
}

func TestRayClusterWhoseMinimumRisesAddsWorkersTogether(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 4, kubeRay.with("volcano"))
	c.submit(rayCluster{replicas: 1, hosts: 2}.String())
	c.Binds("rl", 3)
	before := c.Sandbox.Placed("rl")
	c.submit(rayCluster{replicas: 2, hosts: 2}.String())
	c.Until("the new workers exist", func() bool { return len(c.Find("rl")) == 5 })
	c.Says("rl", "nvidia.com/gpu")
	c.Stays(harness.Moment, "neither new worker is placed", func() bool { return len(c.Placed("rl")) == 3 })
	c.addNodes(1)
	c.Binds("rl", 5)
	c.stillRun(before)
}

func TestAutoscaledRayClusterStartsWithAWholeReplica(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, kubeRay.with("volcano"))
	c.submit(rayCluster{autoscaling: true, replicas: 2, minReplicas: 1, hosts: 2}.String())
	c.waitsWhole("rl", 5)
	c.addNodes(1)
	c.Binds("rl", 3)
	workers := c.Sandbox.Placed("rl-gpu")
	require.Len(t, workers, 2)
	const replica = "ray.io/worker-group-replica-name"
	assert.NotEmpty(t, workers[0].Labels[replica])
	assert.Equal(t, workers[0].Labels[replica], workers[1].Labels[replica])

	c.addNodes(1)
	c.Stays(harness.Moment, "half a replica is not placed", func() bool { return len(c.Placed("rl")) == 3 })
	c.addNodes(1)
	c.Binds("rl", 5)
}
