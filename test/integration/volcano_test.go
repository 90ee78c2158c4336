package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

func inVolcanoQueue(name string) with.Meta {
	return with.Annotation("scheduling.volcano.sh/queue-name", name)
}

func (c migrated) allocates(queue, resource, amount string) {
	c.t.Helper()
	c.Until(queue+" has allocated "+amount+" "+resource, func() bool {
		return fieldOf(c.t, c.Cluster, volcanoQueues, "", queue, "status", "allocated", resource) == amount
	})
}

func TestPodsWaitForTheGroupThatVolcanosControllerWillMake(t *testing.T) {
	t.Parallel()
	c := newMigrated(t)
	c.Nodes("n", 2, with.GPUs(1))
	c.Apply(`{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: owned, namespace: default, annotations: {` + dialect.VolcanoMinMember + `: "2"}},
  spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: main, image: main}]}}}}`)
	c.start()
	volcano := with.Scheduler("volcano")
	pods := c.Pods("serve", 3, volcano, with.GPUs(1), with.Owner("ReplicaSet", "serve"), with.Annotation(dialect.VolcanoMinMember, "3"))
	c.Pod("owned", volcano, with.Owner("ReplicaSet", "owned"))
	c.Pod("single", volcano, with.Annotation(dialect.VolcanoMinMember, "1"))
	c.Binds("single", 1)
	c.Says("serve", "WaitingForGang", "the pod has "+dialect.VolcanoMinMember)
	c.Says("owned", "WaitingForGang", "its ReplicaSet has")
	plugin{t, c.Sandbox.AdminKubeconfig}.waitsFor("serve-0", why.GroupPending, "Volcano's controller")
	c.Restart()
	c.Ready()
	c.Quiet(harness.Moment)
	require.Empty(t, c.Placed("serve"))

	c.volcanoGroup("serve", "minMember: 3")
	for _, pod := range pods {
		c.Patch(pod, `{"metadata": {"annotations": {"scheduling.k8s.io/group-name": "serve"}}}`)
	}
	c.Says("serve", "Unschedulable", "2 of the 3")
	c.Node("third", with.GPUs(1))
	c.Binds("serve", 3)
}

func TestVolcanoCapabilityMeansWhatItDoesThere(t *testing.T) {
	t.Parallel()
	c := newMigrated(t, harness.Controllers(controlplane.ResourceClaims))
	p, devices := plugin{t, c.Sandbox.AdminKubeconfig}, &scenes{Cluster: c.Cluster, t: t}
	devices.deviceClass("gpu", false)
	devices.deviceNode("n0", "gpu", 8)
	claim := devices.ownClaim("gpu", "count: 2")
	const vGPUs = "volcano.sh/vgpu-number"
	c.Node("n1", with.GPUs(8), with.Resource(vGPUs, "10"))
	c.volcanoQueue("zero", "capability: {cpu: 0, memory: 0, nvidia.com/gpu: 0}")
	c.volcanoQueue("class", "capability: {deviceclass/gpu: 3}")
	c.volcanoQueue("parts", "capability: {memory.deviceclass/gpu: 1Gi, volcano.sh/vgpu-memory: 4000}")
	c.start()

	c.Pods("cpus", 2, with.CPU("1"), with.Memory("1Gi"), inVolcanoQueue("zero"))
	c.Pod("gpus", with.GPUs(1), inVolcanoQueue("zero"))
	c.Binds("cpus", 2)
	c.Says("gpus", "WaitingForQueue", "limit 0")
	c.allocates("zero", "pods", "2")
	c.Finish("cpus")
	c.allocates("zero", "pods", "0")

	c.Pod("first", claim, inVolcanoQueue("class"))
	c.Binds("first", 1)
	c.Pod("second", claim, inVolcanoQueue("class"))
	c.Says("second", "WaitingForQueue", "deviceclass/gpu")
	c.allocates("class", "deviceclass/gpu", "2")
	p.waitsFor("second", why.QueueLimit, "deviceclass/gpu")
	c.Remove("first")
	c.Binds("second", 1)

	c.Pod("part", claim, inVolcanoQueue("parts"))
	c.Pod("virtual", with.Resource(vGPUs, "1"), inVolcanoQueue("parts"))
	c.Pod("other", with.GPUs(1), inVolcanoQueue("parts"))
	c.Binds("other", 1)
	c.Says("part", "WaitingForQueue", "memory.deviceclass/gpu, which muster cannot count")
	c.Says("virtual", "WaitingForQueue", "vgpu-memory, which muster cannot count")
	p.waitsFor("virtual", why.QueueRefuses, "out of the queue's capability")
	p.shows("preflight", "Queue parts: would start nothing that asks for "+vGPUs)
}

func TestWorkInVolcanosAbsentDefaultQueueIsABorrower(t *testing.T) {
	t.Parallel()
	c := newMigrated(t)
	c.Node("n", with.GPUs(8))
	c.volcanoQueue("owner", "deserved: {nvidia.com/gpu: 4}")
	c.Queue("team", with.Limit(0))
	c.Namespace("labelled", with.Queue("team"))
	c.start()
	c.Pod("labelled", with.GPUs(1), inVolcanoQueue("default"), with.Namespace("labelled"))
	c.Says("labelled", "WaitingForQueue", "team")
	c.volcanoGroup("borrower", "minMember: 1, queue: default")
	c.reachesPhase("borrower", "Inqueue")
	c.Pod("borrower", with.GPUs(8), inVolcanoGroup("borrower", ""))
	c.Binds("borrower", 1)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	p.shows("queues", "default nvidia.com/gpu 8")
	p.shows("preflight", "Volcano's Queue default does not exist")
	c.Pod("deserving", with.GPUs(4), inVolcanoQueue("owner"))
	c.Binds("deserving", 1)
	c.Evicts(1)
}

func TestVolcanosSchedulingGate(t *testing.T) {
	t.Parallel()
	c := newMigrated(t)
	c.Node("n")
	gated := func(name string, gates ...string) *v1.Pod {
		return c.Pod(name, with.Scheduler("volcano"), with.Annotation(dialect.VolcanoQueueGate, "true"), with.PodFunc(func(pod *v1.Pod) {
			for _, gate := range gates {
				pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, v1.PodSchedulingGate{Name: gate})
			}
		}))
	}
	gated("early", dialect.VolcanoQueueGate)
	c.start()
	c.Reports("early", "SchedulingGateKept", "volcano.removeQueueGate")
	assert.Contains(t, c.Log(), "removing Volcano's scheduling gate")
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	p.waitsFor("early", why.Gated, "volcano.removeQueueGate")
	p.shows("preflight", "would keep the scheduling gate")

	c.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ungate}, rules: [{apiGroups: [""], resources: [pods], verbs: [patch]}]}`)
	c.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: ungate},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ungate}, subjects: [{kind: User, name: "system:kube-scheduler"}]}`)
	c.Until("the right is in force", func() bool {
		return schedulerMay(t, c.Cluster, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"patch"}})
	})
	c.Restart()
	c.Binds("early", 1)
	twice := gated("twice", "example.com/approval", dialect.VolcanoQueueGate)
	c.Until("only Volcano's gate goes", func() bool { return len(c.Find(twice.Name)[0].Spec.SchedulingGates) == 1 })
	assert.Equal(t, "example.com/approval", c.Find(twice.Name)[0].Spec.SchedulingGates[0].Name)
}
