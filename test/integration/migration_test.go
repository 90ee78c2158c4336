package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	native "k8s.io/api/scheduling/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/util/feature"

	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// These follow doc/migrating.md.

func TestMigrationStartsWithADryRun(t *testing.T) {
	t.Parallel()
	c := newMigrated(t)
	for _, node := range c.Nodes("n", 2, with.GPUs(8)) {
		c.Pod("inference-"+node, with.GPUs(8), with.OnNode(node))
	}
	c.start("dryRun: false", "dryRun: true")
	c.volcanoGroup("train", "minMember: 2, queue: default")
	c.Pods("train", 2, with.GPUs(8), with.Priority(10), inVolcanoGroup("train", ""))
	c.Reports("train", "inference-n0")
	c.Evicts(0)

	c.Stop()
	c.start()
	c.Binds("train", 2)
	c.Evicts(2)
	c.reachesPhase("train", "Running")
}

func TestMigrationAdoptsWhatVolcanoStarted(t *testing.T) {
	t.Parallel()
	c := newMigrated(t)
	c.Nodes("n", 2, with.GPUs(8))
	c.volcanoQueue("research", "capability: {nvidia.com/gpu: 8}")
	c.volcanoGroup("old", "minMember: 2, queue: research")
	c.Pods("old", 2, with.GPUs(4), with.OnNode("n0"), inVolcanoGroup("old", ""))
	c.start()
	c.volcanoGroup("new", "minMember: 1, queue: research")
	c.Pod("new", with.GPUs(4), inVolcanoGroup("new", ""))
	c.Says("new", "WaitingForQueue", "research")
	c.Finish("old")
	c.Binds("new", 1)
	assert.Empty(t, c.Evicted(""))
}

func TestMigratedVolcanoQueuesKeepTheirTreeAndGuarantees(t *testing.T) {
	t.Parallel()
	c := newMigrated(t)
	c.Nodes("n", 2, with.GPUs(8))
	c.volcanoQueue("root", "weight: 1, reclaimable: false") // as the chart makes it
	c.volcanoQueue("lab", "parent: root, deserved: {nvidia.com/gpu: 8}, capability: {nvidia.com/gpu: 8}")
	c.volcanoQueue("owner", "parent: lab, deserved: {nvidia.com/gpu: 4}, guarantee: {resource: {nvidia.com/gpu: 2}}")
	c.volcanoQueue("guest", "parent: lab, reclaimable: true")
	c.start()
	in := func(queue string) with.Meta { return with.Annotation("scheduling.volcano.sh/queue-name", queue) }
	c.Pods("borrower", 3, with.GPUs(4), in("guest"))
	c.Binds("borrower", 2)
	c.Says("borrower", "WaitingForQueue", "lab")
	c.Pod("deserving", with.GPUs(4), in("owner"))
	c.Binds("deserving", 1)
	c.Evicts(1)

	c.setVolcanoQueueState("owner", "Closed")
	c.Pod("late", in("owner"), with.GPUs(1))
	c.Says("late", "WaitingForQueue", "closed")
}

func TestMigratedVolcanoTasksAndPreemptable(t *testing.T) {
	t.Parallel()
	c := newMigrated(t)
	c.Node("only", with.GPUs(8))
	c.start()
	c.volcanoGroup("job", "minMember: 2, minTaskMember: {ps: 1, worker: 1}")
	spared := with.Annotation("volcano.sh/preemptable", "false")
	c.Pods("job-worker", 2, with.GPUs(4), spared, inVolcanoGroup("job", "worker"))
	c.Says("job", "WaitingForGang", "ps")
	c.Pod("job-ps", with.GPUs(4), spared, inVolcanoGroup("job", "ps"))
	c.Binds("job-ps", 1)
	c.Binds("job-worker", 1)

	c.Pod("urgent", with.GPUs(4), with.Priority(100))
	c.Says("urgent", "nvidia.com/gpu")
	c.Evicts(0)
}

func TestMigratedVolcanoGroupsEnterAResourceQuotaInTurn(t *testing.T) {
	t.Parallel()
	c := newMigrated(t, harness.Controllers(controlplane.ResourceQuotas))
	c.Quota("default", "gpus", with.Resource("requests.nvidia.com/gpu", "4"))
	for _, name := range []string{"a", "b"} {
		c.volcanoGroup(name, "minMember: 4, minResources: {nvidia.com/gpu: '4'}")
	}
	c.start()
	c.reachesPhase("a", "Inqueue")
	c.Stays(harness.Moment, "the second waits", func() bool { return c.phaseOf("b") != "Inqueue" })
	require.NoError(t, c.Dynamic.Resource(volcanoGroups).Namespace("default").Delete(t.Context(), "a", metav1.DeleteOptions{}))
	c.reachesPhase("b", "Inqueue")
}

func TestMigratedElasticQuotasLendAndReclaim(t *testing.T) {
	t.Parallel()
	c := newMigrated(t)
	c.Node("only", with.GPUs(8))
	for _, team := range []string{"red", "blue"} {
		c.Namespace(team)
		c.Apply("apiVersion: scheduling.x-k8s.io/v1alpha1\nkind: ElasticQuota\nmetadata: {name: quota, namespace: " + team +
			"}\nspec: {min: {nvidia.com/gpu: 4}, max: {nvidia.com/gpu: 6}}")
	}
	c.start()
	c.Pods("red", 4, with.GPUs(2), with.Namespace("red"), with.Scheduler("scheduler-plugins-scheduler"))
	c.Binds("red", 3)
	c.Says("red", "WaitingForQueue")
	c.Pod("blue", with.GPUs(4), with.Namespace("blue"))
	c.Binds("blue", 1)
	c.Evicts(1)
	c.Until("status.used follows", func() bool {
		return fieldOf(t, c.Cluster, elasticQuotas, "red", "quota", "status", "used", "nvidia.com/gpu") == "4"
	})
}

func TestMigratedLabelsMakeGangs(t *testing.T) {
	t.Parallel()
	c := migrated{harness.New(t), t}
	c.Node("first", with.GPUs(4))
	c.start()
	for _, domain := range []string{"sigs.k8s.io", "x-k8s.io"} {
		prefix := "pod-group.scheduling." + domain
		c.Pods("job-"+domain[:1], 2, with.GPUs(4), with.Label(prefix+"/name", domain), with.Label(prefix+"/min-available", "2"))
	}
	kueue := func(group string) []with.PodOption {
		return []with.PodOption{with.Label("kueue.x-k8s.io/pod-group-name", group), with.Annotation("kueue.x-k8s.io/pod-group-total-count", "2")}
	}
	c.Pods("job-kueue", 2, append(kueue("whole"), with.GPUs(4))...)
	c.Pod("fast", append(kueue("fast"), with.Annotation("kueue.x-k8s.io/pod-group-fast-admission", "true"))...)
	c.Binds("fast", 1)
	c.Says("job", "nvidia.com/gpu")
	assert.Empty(t, c.Placed("job"))
	c.Nodes("more", 3, with.GPUs(8))
	c.Binds("job", 6)
}

func TestKubernetesOwnPodGroupQueuesAndPreempts(t *testing.T) {
	muster, _ := schedulerPrograms(t)
	t.Parallel()
	// muster may have been given the API server's gates, or not.
	for _, gate := range []string{"true", "false"} {
		runInOwnProcess(t, gate, func(t *testing.T) {
			require.NoError(t, feature.DefaultMutableFeatureGate.Set("GenericWorkload=true"))
			c := harness.New(t, harness.APIServerFlags("--runtime-config=scheduling.k8s.io/v1beta1=true"))
			for _, node := range c.Nodes("n", 2, with.GPUs(8)) {
				c.Pod("inference-"+node, with.GPUs(1), with.Priority(-1), with.OnNode(node))
			}
			queue := c.Queue("research", with.Limit(8))
			startSchedulerProcess(t, muster, "--kubeconfig="+c.Sandbox.SchedulerKubeconfig, "--feature-gates=GenericWorkload="+gate)
			group := &native.PodGroup{ObjectMeta: metav1.ObjectMeta{Name: "train", Namespace: "default"}}
			group.Spec.SchedulingPolicy.Gang = &native.GangSchedulingPolicy{MinCount: 2}
			c.Create(group)
			c.Pods("train", 2, with.GPUs(8), with.Queue("research"), with.PodFunc(func(pod *v1.Pod) {
				pod.Spec.SchedulingGroup = &v1.PodSchedulingGroup{PodGroupName: &group.Name}
			}))
			c.Says("train", "WaitingForQueue", "research")
			c.Evicts(0)

			c.Patch(queue, `{"spec": {"limit": {"nvidia.com/gpu": 16}}}`)
			c.Binds("train", 2)
			c.Evicts(2)
			c.Until("the group has its condition", func() bool {
				c.Refresh(group)
				return meta.IsStatusConditionTrue(group.Status.Conditions, native.PodGroupInitiallyScheduled)
			})
		})
	}
}
