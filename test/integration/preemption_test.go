package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

func TestPlansAreComparedInOrder(t *testing.T) {
	c := newScenes(t)
	// takes has a pod of 8 GPUs choose between the nodes n0 and n1.
	takes := func(node string, victims ...string) {
		t.Helper()
		c.Nodes("n", 2, with.GPUs(8))
		c.Pod("urgent", with.GPUs(8), with.Priority(100))
		c.Start()
		c.bindsOn("urgent", node)
		c.evicted(victims...)
	}
	budget := func(app string, allowed string) {
		t.Helper()
		object := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: app, Namespace: "default"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: with.AppSelector(app)}}
		c.Create(object)
		c.Patch(object, `{"status": {"disruptionsAllowed": `+allowed+`}}`, "status")
	}

	c.scene("budgets before priority")
	budget("db", "0")
	c.running("db", "n0", 1, with.Label("app", "db"))
	c.running("dear", "n1", 8, with.Priority(50))
	takes("n1", "dear")

	c.scene("priority before GPUs")
	c.running("dear", "n0", 1, with.Priority(50))
	c.running("cheap", "n1", 8)
	takes("n1", "cheap")

	c.scene("GPUs before GPU-hours")
	c.running("young", "n0", 4)
	c.running("old", "n1", 2, with.StartedAgo(100*time.Hour))
	takes("n1", "old")

	c.scene("GPU-hours before pods")
	c.running("old", "n0", 4, with.StartedAgo(100*time.Hour))
	c.Pods("young", 2, with.GPUs(2), with.OnNode("n1"))
	takes("n1", "young-0", "young-1")

	c.scene("a gang costs all its GPUs, wherever they are")
	c.Node("far", with.GPUs(4))
	c.Group("wide", 2)
	c.running("wide-0", "n0", 1, with.Gang("wide"))
	c.running("wide-1", "far", 4, with.Gang("wide"))
	c.running("lone", "n1", 3)
	takes("n1", "lone")

	c.scene("a budget is counted across the plan, and broken if it must be")
	budget("web", "1")
	c.Nodes("n", 3, with.GPUs(8))
	c.running("web-0", "n0", 1, with.Label("app", "web"))
	c.running("web-1", "n1", 2, with.Label("app", "web"))
	c.running("batch", "n2", 8)
	c.Gang("train", 2, with.GPUs(8), with.Priority(100))
	c.Start()
	c.bindsOn("train", "n0", "n2")
	c.evicted("web-0", "batch")
	budget("last", "0")
	c.Patch(c.Find("web-1")[0].DeepCopy(), `{"metadata": {"labels": {"app": "last"}}}`)
	c.Pod("urgent", with.GPUs(8), with.Priority(100))
	c.bindsOn("urgent", "n1")
}

func TestWhoIsEvicted(t *testing.T) {
	c := newScenes(t)

	c.scene("another scheduler's pod, which is told by whom and why")
	c.Node("n0", with.GPUs(8))
	c.running("foreign", "n0", 8, with.Scheduler("other"), with.Priority(5))
	c.running("bystander", "n0", 0)
	c.Gang("train", 2, with.GPUs(4), with.Priority(10))
	c.Start()
	c.Binds("train", 2)
	c.evicted("foreign")
	mark := sandbox.Condition(c.victims()[0], v1.DisruptionTarget)
	assert.Equal(t, v1.ConditionTrue, mark.Status)
	assert.Equal(t, v1.PodReasonPreemptionByScheduler, mark.Reason)
	c.Reports("foreign", "Preempted", "gang default/train", "priority 10", "5")
	c.Reports("train", "Preempting", "default/foreign")

	c.scene("a surplus member alone, and then the whole gang")
	c.Nodes("n", 3, with.GPUs(8))
	c.Group("elastic", 2)
	c.running("elastic-0", "n0", 8, with.Gang("elastic"), with.StartedAgo(time.Hour))
	c.running("elastic-1", "n1", 8, with.Gang("elastic"), with.StartedAgo(time.Hour))
	c.running("elastic-2", "n2", 8, with.Gang("elastic"))
	c.Pod("first", with.GPUs(8), with.Priority(10))
	c.Start()
	c.bindsOn("first", "n2")
	c.evicted("elastic-2")
	c.Pod("second", with.GPUs(8), with.Priority(10))
	c.Binds("second", 1)
	c.evicted("elastic-0", "elastic-1", "elastic-2")

	c.scene("the holder of a port, and not of a GPU")
	c.Node("n0", with.GPUs(8))
	c.running("port", "n0", 0, onHostPort(8080))
	c.running("gpu", "n0", 4)
	c.Pod("urgent", with.GPUs(4), onHostPort(8080), with.Priority(10))
	c.Start()
	c.Binds("urgent", 1)
	c.evicted("port")

	c.scene("a pod that the preemptor repels, and one that repels it")
	c.Node("n0", with.GPUs(8))
	c.running("noisy", "n0", 1, with.Label("app", "noisy"))
	c.running("shy", "n0", 1, with.AwayFrom("urgent", v1.LabelHostname))
	c.running("bystander", "n0", 1)
	c.Pod("urgent", with.GPUs(1), with.Label("app", "urgent"), with.AwayFrom("noisy", v1.LabelHostname), with.Priority(10))
	c.Start()
	c.Binds("urgent", 1)
	c.evicted("noisy", "shy")

	c.scene("not the pod that the preemptor must be near")
	c.Node("n0", with.GPUs(8))
	c.running("cache", "n0", 2, with.Label("app", "cache"))
	c.running("batch", "n0", 6)
	c.Pod("urgent", with.GPUs(2), with.NextTo("cache", v1.LabelHostname), with.Priority(10))
	c.Start()
	c.Binds("urgent", 1)
	c.evicted("batch")

	c.scene("for a gang whose workers must be near its leader")
	c.racks(2, 1)
	c.running("low-0", "a0", 8)
	c.running("low-1", "a1", 8)
	c.running("low-2", "b0", 8)
	c.Group("train", 3)
	c.Pods("train-a", 2, with.GPUs(8), with.Gang("train"), with.Priority(10), with.NextTo("leader", "rack"))
	c.Pod("train-leader", with.Gang("train"), with.Priority(10), with.Label("app", "leader"))
	c.Start()
	c.bindsOn("train-a", "a0", "a1")
	c.evicted("low-0", "low-1")
}

func TestWhenNothingIsEvicted(t *testing.T) {
	c := newScenes(t)

	c.scene("for work that may not, or would not fit even then")
	c.Nodes("n", 2, with.GPUs(8))
	c.Group("mixed", 2)
	c.running("mixed-low", "n0", 8, with.Gang("mixed"), with.Priority(1))
	c.running("mixed-high", "n1", 1, with.Gang("mixed"), with.Priority(50))
	c.running("plain", "n1", 7, with.Priority(10))
	c.Queue("tight", with.Limit(2))
	c.Pod("equal", with.GPUs(4), with.Priority(10))
	c.Pod("polite", with.GPUs(4), with.Priority(100), with.NeverPreempting())
	c.Pod("below-the-highest", with.GPUs(8), with.Priority(40))
	c.Gang("too-big", 3, with.GPUs(8), with.Priority(100))
	c.Pod("over-quota", with.GPUs(4), with.Priority(100), with.Queue("tight"))
	c.Pod("incomplete", with.GPUs(4), with.Priority(100), with.MinMember(2), with.Gang("incomplete"))
	c.Group("uneven", 2)
	c.Pod("uneven-high", with.GPUs(1), with.Priority(100), with.Gang("uneven"))
	c.Pod("uneven-low", with.GPUs(1), with.Priority(5), with.Gang("uneven"))
	c.Start()
	for _, waiting := range []string{"equal", "polite", "below-the-highest", "too-big", "uneven"} {
		c.refused(waiting, "Unschedulable")
	}
	c.refused("over-quota", "WaitingForQueue")
	c.refused("incomplete", "WaitingForGang")
	c.evictsOnly()
	c.nominated("")

	c.scene("while a terminating pod is about to make the room")
	c.Nodes("n", 2, with.GPUs(8))
	c.running("stays", "n0", 1)
	c.Delete(c.running("leaves", "n1", 8, untilRemoved()))
	c.Pod("urgent", with.GPUs(8), with.Priority(10))
	c.Start()
	c.nominated("urgent", "n1")
	c.Remove("leaves")
	c.bindsOn("urgent", "n1")
	c.evicted("leaves")

	c.scene("in a dry run")
	c.Node("n0", with.GPUs(8))
	c.running("low", "n0", 8)
	c.Pod("urgent", with.GPUs(8), with.Priority(10))
	c.Start(harness.Args("GPUPreemption", "dryRun: true"))
	c.refused("urgent", "Unschedulable", "dryRun")
	c.Reports("urgent", "would evict", "default/low")
	c.evictsOnly()
	c.nominated("urgent")
	require.Empty(t, sandbox.Condition(c.Find("low")[0], v1.DisruptionTarget).Status)

	c.scene("before minRuntime, unless the preemptor is critical")
	c.Nodes("n", 2, with.GPUs(8))
	c.running("young", "n0", 8)
	c.running("nearly", "n1", 8, with.StartedAgo(time.Hour-4*time.Second))
	grown := c.Find("nearly")[0].Status.StartTime.Add(time.Hour)
	c.Pods("urgent", 2, with.GPUs(8), with.Priority(10))
	c.Start(harness.Args("GPUPreemption", "minRuntime: 1h"))
	c.evicted("nearly")
	require.False(t, time.Now().Before(grown), "evicted before its minimum runtime")
	c.bindsOn("urgent", "n1")
	c.evictsOnly("nearly")
	c.Pod("critical", with.GPUs(8), with.PodFunc(func(pod *v1.Pod) { pod.Spec.PriorityClassName = "system-cluster-critical" }))
	c.bindsOn("critical", "n0")
}

func TestEvictionsThatFail(t *testing.T) {
	c := newScenes(t)

	c.scene("a victim that never exits is planned around")
	c.Nodes("n", 2, with.GPUs(8))
	c.running("stuck", "n0", 1, untilRemoved(), with.PodFunc(func(pod *v1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(1)) }))
	c.running("next", "n1", 8)
	c.Pod("urgent", with.GPUs(8), with.Priority(10))
	c.Start(harness.Args("GPUPreemption", "victimExitTimeout: 1s"))
	c.bindsOn("urgent", "n1")
	c.evicted("stuck", "next")

	c.scene("a gang with a member that cannot be deleted is left whole")
	c.RefuseDeletion("guarded-1")
	c.Nodes("n", 2, with.GPUs(8))
	c.Gang("guarded", 2, with.GPUs(1), with.OnNode("n0"))
	c.running("next", "n1", 8)
	c.Pod("urgent", with.GPUs(8), with.Priority(10))
	c.Start()
	c.bindsOn("urgent", "n1")
	c.evicted("next")
	c.Reports("urgent", "cannot evict", "guarded-1", "refused on purpose")
	for _, pod := range c.Find("guarded") {
		assert.NotEqual(t, v1.ConditionTrue, sandbox.Condition(pod, v1.DisruptionTarget).Status, pod.Name)
	}
}
