package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

func TestAnEvictedJobKeepsItsPlaceInLine(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Controllers(controlplane.Jobs))
	c.Node("n", with.GPUs(2))
	c.Start()
	c.Create(brittleJob("first", 2, with.MinMember(2)))
	c.Binds("first", 2)
	c.Create(brittleJob("second", 2, with.MinMember(2)))
	c.Waits("second")
	c.Pod("urgent", with.GPUs(2), with.Priority(10))
	c.Binds("urgent", 1)
	c.Until("the first Job has new pods", func() bool { return len(c.Sandbox.Waiting("first")) == 2 })
	c.Says("first", "Unschedulable")
	c.Finish("urgent")
	c.Binds("first", 2)
}

func TestARetryRunsAfterFinishedPodsWereCollected(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Controllers(controlplane.Jobs))
	c.Node("n", with.GPUs(3))
	c.Start()
	job := c.Job("train", 3, with.GPUs(1), with.MinMember(3))
	c.Binds("train", 3)
	c.Finish("train-0")
	c.Finish("train-1")
	c.Until("the Job has counted two", func() bool {
		c.Refresh(job)
		return job.Status.Succeeded == 2
	})
	c.Remove("train-0")
	c.Remove("train-1")
	c.Restart()
	c.Fail("train-2")
	c.Binds("train-2", 1)
}

func TestADeploymentRollsOut(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Controllers(controlplane.Deployments))
	c.Node("n", with.GPUs(4))
	c.Start()
	pod := with.NewPod("serve", with.App("serve"), with.MinMember(3), with.GPUs(1))
	pod.Spec.RestartPolicy = v1.RestartPolicyAlways
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: "serve"}, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(3)), Selector: with.AppSelector("serve"), Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}}}
	c.Create(deployment)
	c.Binds("serve", 3)
	for version, surge := range map[string]int32{"one more": 1, "one fewer": 0} {
		c.Patch(deployment, fmt.Sprintf(`{"spec": {"strategy": {"rollingUpdate": {"maxSurge": %d, "maxUnavailable": %d}},
			"template": {"metadata": {"annotations": {"version": %q}}}}}`, surge, 1-surge, version))
		c.Until("only new pods run, with "+version+" at a time", func() bool {
			return len(c.Placed("serve")) == 3 && !slices.ContainsFunc(c.Find("serve"), func(pod *v1.Pod) bool { return pod.Annotations["version"] != version })
		})
	}
}

func TestAStartedGangGoesOn(t *testing.T) {
	c := newScenes(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}

	c.scene("a gang that shrank gets its replacement, and is not broken")
	c.Node("n", with.GPUs(4))
	c.Gang("ray", 4, with.GPUs(1))
	c.Start(harness.Args("Coscheduling", "brokenGangTimeout: 1ms"))
	c.Binds("ray", 4)
	for _, name := range []string{"ray-1", "ray-2", "ray-3"} {
		c.Remove(name)
	}
	c.Pod("ray-4", with.Gang("ray"), with.GPUs(4))
	c.refused("ray-4", "Unschedulable")
	p.shows("why pod/ray-4", "goes on without 2 absent members of its minimum of 4")
	c.Node("more", with.GPUs(4))
	c.Binds("ray", 2)
	c.evictsOnly()

	c.scene("a retry runs after a sibling Job has finished, but a new owner waits for the minimum")
	c.Node("n", with.GPUs(8))
	c.Group("set", 4)
	of := func(job string) []with.PodOption { return []with.PodOption{with.Gang("set"), with.Owner("Job", job)} }
	c.Pods("a", 2, of("a")...)
	c.Pods("b", 2, of("b")...)
	c.Start()
	c.Binds("", 4)
	c.Finish("a")
	c.Fail("b")
	c.Pods("retry", 2, of("b")...)
	c.Binds("retry", 2)
	c.Remove("a")
	c.Fail("retry-0")
	c.Restart()
	c.Pod("next", of("next")...)
	c.refused("next", "WaitingForGang")
	c.Waits("next")

	c.scene("Kueue's group of a leader starts without the workers that wait for it to be ready")
	c.Node("n")
	c.Start()
	group := []with.PodOption{with.Label("kueue.x-k8s.io/pod-group-name", "lws"), with.Annotation("kueue.x-k8s.io/pod-group-total-count", "3")}
	c.Pod("leader", append(group, with.Label("leaderworkerset.sigs.k8s.io/worker-index", "0"))...)
	c.Binds("leader", 1)
}

func TestABrokenGang(t *testing.T) {
	c := newScenes(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	// It loses a node, and the replacement has nowhere to go.
	breakGang := func(restartAfter string, options ...harness.SchedulerOption) {
		member := []with.PodOption{with.GPUs(1), with.Annotation(v1alpha1.RestartAfterAnnotation, restartAfter)}
		c.Nodes("n", 3, with.GPUs(1))
		c.Gang("job", 3, member...)
		c.Start(options...)
		c.Binds("job", 3)
		c.Patch(with.NewNode(c.Placed("job-2")[0]), `{"spec": {"unschedulable": true}}`)
		c.Ready()
		c.Remove("job-2")
		c.Pod("job-3", append(member, with.Gang("job"))...)
	}

	c.scene("is left alone until its time, and a bad time is named")
	breakGang("10")
	c.Reports("job", "InvalidRestartAfter", `"10"`)
	c.evictsOnly()
	c.Patch(c.Find("job-3")[0].DeepCopy(), `{"metadata": {"annotations": {"muster.dev/restart-after": "1h"}}}`)
	p.shows("why pod/job-3", "after 1h0m0s with no room for them")
	assert.Equal(t, map[string]string{"job-0": "broken gang, after 1h0m0s", "job-1": "broken gang, after 1h0m0s"}, p.foreseen())
	c.evictsOnly()

	c.scene("is only named in a dry run")
	breakGang("1s", harness.Args("GPUPreemption", "dryRun: true"))
	c.Reports("job", "WouldBeEvicted")
	c.evictsOnly()

	c.scene("gives its GPUs back, and starts whole again")
	c.Control("job")
	breakGang("1h", harness.Args("Coscheduling", "brokenGangTimeout: 1s"))
	c.evicted("job-0", "job-1")
	c.Reports("job", "GangRestarted", "lacked 1 of its minimum of 3")
	c.Until("all three wait", func() bool { return len(c.Sandbox.Waiting("job")) == 3 })
	c.Waits("job")
	c.Node("repaired", with.GPUs(1))
	c.Binds("job", 3)
}
