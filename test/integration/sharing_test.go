package integration

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/preflight"
	"muster.dev/muster/pkg/cli/queues"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

const userLabel = "example.com/user"

func TestGuaranteesOfGPUWork(t *testing.T) {
	c := newScenes(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	// foresees starts the scheduler, which must evict what preflight said that it would.
	foresees := func(names ...string) {
		t.Helper()
		var foreseen []string
		for _, eviction := range pluginJSON[preflight.Report](p, "preflight").Evictions {
			foreseen = append(foreseen, eviction.Pod[len("default/"):])
		}
		assert.ElementsMatch(t, names, foreseen)
		c.Start()
		c.Ready()
		c.evictsOnly(names...)
	}

	c.scene("a CPU pod takes only the CPU that no guaranteed GPU covers")
	c.Nodes("n", 2, with.GPUs(8), with.CPU("16"))
	c.Queue("train", with.Guaranteed(16), with.GuaranteedCPU(4))
	c.Queue("etl", with.GuaranteedCPU(16))
	c.running("covered", "n0", 8, with.CPU("15"), with.Queue("train"))
	c.running("greedy", "n1", 1, with.CPU("15"), with.Queue("train"), with.Priority(10))
	c.Pods("report", 2, with.CPU("8"), with.Queue("etl"))
	c.Pod("late", with.CPU("4"), with.Queue("etl"), with.Priority(-1))
	foresees("greedy")

	c.scene("GPU work reclaims on the nodes where its GPUs cover its CPU")
	c.Node("lean", with.GPUs(8), with.CPU("20"))
	c.Node("rich", with.GPUs(8), with.CPU("64"))
	c.Queue("a")
	c.Queue("b", with.Guaranteed(4), with.GuaranteedCPU(1))
	c.running("cheap", "lean", 8, with.Queue("a"))
	c.running("dear", "rich", 8, with.Queue("a"), with.Priority(10))
	c.Pod("job", with.GPUs(4), with.CPU("16"), with.Queue("b"))
	c.Start()
	c.bindsOn("job", "rich")
	c.evictsOnly("dear")

	c.scene("a team reclaims on its organisation's guarantee, but no daemon and nothing critical")
	c.Nodes("n", 3, with.CPU("4"))
	c.Queue("org", with.GuaranteedCPU(12))
	c.Queue("team", with.Parent("org"))
	c.Queue("other")
	c.running("agent", "n0", 0, with.CPU("1"), with.Queue("other"), with.Owner("DaemonSet", "agent"))
	c.running("critical", "n1", 0, with.CPU("1"), with.Queue("other"), with.PodFunc(func(pod *v1.Pod) { pod.Spec.PriorityClassName = "system-cluster-critical" }))
	c.running("plain", "n2", 0, with.CPU("1"), with.Queue("other"), with.Priority(10))
	c.Pods("job", 3, with.CPU("4"), with.Queue("team"))
	foresees("plain")

	c.scene("a pod that was resized past a limit shows on the queue, and is reclaimed first")
	c.Node("n0", with.CPU("8"))
	c.Queue("a", func(spec *v1alpha1.QueueSpec) { spec.Limit = v1.ResourceList{v1.ResourceCPU: resource.MustParse("4")} })
	c.Queue("b", with.GuaranteedCPU(4))
	c.running("steady", "n0", 0, with.CPU("3"), with.Queue("a"))
	resized := c.running("resized", "n0", 0, with.CPU("1"), with.Queue("a"), with.Priority(10))
	c.Start()
	c.queueUses("a", v1.ResourceCPU, "4")
	c.Patch(resized, `{"status": {"containerStatuses": [{"name": "main", "state": {"running": {}}, "resources": {"requests": {"cpu": "1"}}}]}}`, "status")
	c.Patch(resized, `{"spec": {"containers": [{"name": "main", "image": "registry.example/app:1", "imagePullPolicy": "IfNotPresent",
		"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "resources": {"requests": {"cpu": "3"}}}]}}`, "resize")
	c.queueCondition("a", v1alpha1.QueueOverLimit, v1alpha1.ReasonUseAboveLimit)
	p.shows("queues", `queue "a" runs 6 cpu, above its limit of 4`)
	c.Pod("job", with.CPU("4"), with.Queue("b"))
	c.evictsOnly("resized")

	c.scene("work goes where it is guaranteed, though another flavor would pack better")
	c.Node("a100", with.GPUs(2), with.Label("model", "a100"))
	c.Node("h100", with.GPUs(8), with.Label("model", "h100"))
	c.Queue("org", with.Flavor("h100", "model", with.Guaranteed(2)))
	c.Queue("team", with.Parent("org"))
	c.Start()
	c.Pod("first", with.GPUs(2), with.Queue("team"))
	c.bindsOn("first", "h100")
	c.Pod("second", with.GPUs(2), with.Queue("team"))
	c.bindsOn("second", "a100")
}

func TestUsersAndControls(t *testing.T) {
	c := newScenes(t, harness.Controllers(controlplane.Jobs))
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	as := func(user string) with.PodOption { return with.Label(userLabel, user) }

	c.scene("a user's limit holds through relabelling and a restart, and so does the queue's GPU time")
	c.Node("n0", with.GPUs(16))
	c.Queue("lab", with.PerUser(userLabel, with.Limit(4)))
	first := c.Pod("first", with.GPUs(4), with.Queue("lab"), as("ann"))
	c.Start()
	c.Binds("first", 1)
	c.queueShows("lab", "4 GPUs running", func(status v1alpha1.QueueStatus) bool {
		return status.GPUTime != nil && status.GPUTime.GPUs.Value() == 4
	})
	c.Patch(first, `{"metadata": {"labels": {"example.com/user": "bob"}}}`)
	c.Restart()
	c.Pod("second", with.GPUs(1), with.Queue("lab"), as("ann"))
	c.Pod("other", with.GPUs(4), with.Queue("lab"), as("bob"))
	c.refused("second", "WaitingForQueue", `user "ann" of queue "lab"`, "used 4", "limit 4")
	p.shows("why second", "user ann of lab uses 4 nvidia.com/gpu (limit 4)")
	c.Binds("other", 1)
	c.Pod("mixed-0", with.Queue("lab"), with.Gang("mixed"), with.MinMember(2), as("ann"))
	c.Pod("mixed-1", with.Queue("lab"), with.Gang("mixed"), with.MinMember(2), as("bob"))
	c.refused("mixed", "WaitingForQueue", "a gang has one user")
	c.Finish("first")
	c.Binds("second", 1)
	c.queueShows("lab", "the time of its GPUs", func(status v1alpha1.QueueStatus) bool {
		return status.GPUTime.GPUs.Value() == 5 && status.GPUTime.GPUSeconds > 0
	})

	c.scene("a user preempts only their own work for their limit")
	c.Node("n0", with.GPUs(16))
	c.Queue("lab", with.PerUser(userLabel, with.Limit(4)))
	c.running("anns", "n0", 4, with.Queue("lab"), as("ann"), with.Priority(5))
	c.running("bobs", "n0", 4, with.Queue("lab"), as("bob"))
	c.Pod("urgent", with.GPUs(4), with.Queue("lab"), as("ann"), with.Priority(10))
	c.Start()
	c.Binds("urgent", 1)
	c.evictsOnly("anns")

	c.scene("a paused queue evicts nothing, and says so")
	c.Node("n0", with.GPUs(8))
	org := c.Queue("org", with.Paused())
	c.Queue("team", with.Parent("org"))
	c.running("low", "n0", 8)
	c.Pod("high", with.GPUs(8), with.Queue("team"), with.Priority(10))
	c.Start()
	c.refused("high", "WaitingForQueue", `"org"`, "paused")
	c.queueCondition("team", v1alpha1.QueueReady, v1alpha1.ReasonPaused)
	p.shows("why high", "its queue is paused", "spec.paused")
	assert.True(t, pluginJSON[queues.Report](p, "queues").Items[0].Paused)
	c.evictsOnly()
	c.Patch(org, `{"spec": {"paused": false}}`)
	c.Binds("high", 1)

	c.scene("a gang that is put first takes the room that another has reserved")
	c.Nodes("n", 2, with.GPUs(8))
	team := c.Queue("team")
	c.running("running", "n0", 8)
	c.Gang("old", 2, with.GPUs(8), with.Queue("team"))
	c.Start(harness.Args("Coscheduling", "{reserveAfter: 1s}"))
	c.queueUses("team", with.GPU, "16")
	c.Gang("deadline", 2, with.GPUs(4), with.Queue("team"))
	c.Waits("deadline")
	c.Patch(team, `{"spec": {"first": ["default/deadline"]}}`)
	c.Binds("deadline", 2)

	c.scene("a quota that limits nothing says so")
	c.Node("n0", with.GPUs(8))
	c.Queue("org", with.Flavor("h100", "model", with.Limit(8)))
	c.Queue("team", with.Parent("org"), func(spec *v1alpha1.QueueSpec) {
		spec.Limit = v1.ResourceList{"nvidia.com/gpus": resource.MustParse("1")}
	})
	c.Start()
	c.queueCondition("team", v1alpha1.QueueIneffective, v1alpha1.ReasonUnknownResource)
	c.queueCondition("org", v1alpha1.QueueIneffective, v1alpha1.ReasonUnmatchedFlavor)
	c.Node("n1", with.GPUs(8), with.Label("model", "h100"))
	c.queueShows("org", "no warning", func(status v1alpha1.QueueStatus) bool {
		return meta.FindStatusCondition(status.Conditions, v1alpha1.QueueIneffective) == nil
	})
	c.Pod("in-parent", with.Queue("org"))
	c.Reports("in-parent", `queue "org" is a parent`)
	job := with.NewJob("stray", 1)
	job.Labels = map[string]string{v1alpha1.QueueLabel: "team"}
	c.Create(job)
	c.Reports("stray", "its pod template does not")
	c.Binds("stray", 1)
	p.shows("why job/stray", "Move the label")
}

func TestTheExamplePolicyMakesUsersNameThemselves(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Install("examples/users.yaml")
	c.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: ann, namespace: lab},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: ann@example.com}]}`)
	config, err := clientcmd.BuildConfigFromFlags("", c.Sandbox.AdminKubeconfig)
	require.NoError(t, err)
	config.Impersonate.UserName = "ann@example.com"
	ann, dryRun := kubernetes.NewForConfigOrDie(config), []string{metav1.DryRunAll}
	create := func(ctx context.Context, options ...with.PodOption) (pod, job error) {
		options = append(options, with.Namespace("lab"))
		_, pod = ann.CoreV1().Pods("lab").Create(ctx, with.NewPod("pod", options...), metav1.CreateOptions{DryRun: dryRun})
		_, job = ann.BatchV1().Jobs("lab").Create(ctx, with.NewJob("job", 1, options...), metav1.CreateOptions{DryRun: dryRun})
		return pod, job
	}
	const refusal = "example.com/user=ann_example.com"
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		for _, options := range [][]with.PodOption{nil, {with.Label(userLabel, "bob")}} {
			pod, job := create(context.Background(), options...)
			assert.ErrorContains(t, pod, refusal)
			assert.ErrorContains(t, job, refusal)
		}
	}, harness.Patience, 100*time.Millisecond)
	pod, job := create(t.Context(), with.Label(userLabel, "ann_example.com"))
	assert.NoError(t, pod)
	assert.NoError(t, job)

	for patch, allowed := range map[string]bool{`{"metadata": {"labels": {"note": "x"}}}`: true, `{"spec": {"parallelism": 9}}`: false} {
		_, err = ann.BatchV1().Jobs("lab").Patch(t.Context(), "deadline", types.MergePatchType, []byte(patch), metav1.PatchOptions{DryRun: dryRun})
		assert.Equal(t, allowed, err == nil, "%s: %v", patch, err)
	}
}
