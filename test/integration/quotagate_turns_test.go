package integration

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// refusal is what the API server would say to such a pod, or "".
func (c migrated) refusal(options ...with.PodOption) string {
	c.t.Helper()
	_, err := c.Client.CoreV1().Pods("default").Create(c.t.Context(), with.NewPod("trial", options...), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil {
		return ""
	}
	require.True(c.t, apierrors.IsForbidden(err), err)
	return err.Error()
}

// trainingJob is an operator that makes one pod at each step, which is the surest way into a deadlock.
type trainingJob struct {
	migrated
	name    string
	gpus    int
	volcano bool
	made    int
}

const trainingSize = 4

// submit makes a group as Kubeflow does for GPUs that stand only under limits.
func (c migrated) submit(name string, gpus int, volcano bool) *trainingJob {
	if volcano {
		c.volcanoGroup(name, fmt.Sprintf("minMember: %d, minResources: {cpu: 400m}", trainingSize))
	} else {
		c.Group(name, trainingSize, with.CPU("400m"))
	}
	return &trainingJob{migrated: c, name: name, gpus: gpus, volcano: volcano}
}

func (j *trainingJob) step() {
	if j.made == trainingSize || j.volcano && j.phaseOf(j.name) != "Inqueue" {
		return
	}
	member := with.Gang(j.name)
	if j.volcano {
		member = inVolcanoGroup(j.name, "")
	}
	pod := with.NewPod(fmt.Sprint(j.name, "-", j.made), member, with.GPUs(j.gpus), with.Owner("PyTorchJob", j.name))
	if _, err := j.Client.CoreV1().Pods(pod.Namespace).Create(j.t.Context(), pod, metav1.CreateOptions{}); !apierrors.IsForbidden(err) {
		require.NoError(j.t, err)
		j.made++
	}
}

func TestJobsWhoseGroupsLeaveOutTheGPUs(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ volcano, oldPolicy bool }{
		"Volcano":                       {volcano: true},
		"scheduler-plugins":             {},
		"Volcano, old policy":           {volcano: true, oldPolicy: true},
		"scheduler-plugins, old policy": {oldPolicy: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newMigrated(t, harness.Controllers(controlplane.ResourceQuotas))
			if test.oldPolicy {
				policy, err := os.ReadFile("testdata/quota-gate-0.1.0.yaml")
				require.NoError(t, err)
				c.Apply(string(policy))
				c.AwaitPolicies()
			}
			c.Nodes("n", 2, with.GPUs(8))
			c.Quota("default", "gpus", quotaGPUs(4))
			a, b := c.submit("a", 1, test.volcano), c.submit("b", 1, test.volcano)
			jobs := []*trainingJob{a, b}
			runs := func(job *trainingJob) {
				c.Until(job.name+" runs whole", func() bool {
					for _, each := range jobs {
						each.step()
					}
					return len(c.Placed(job.name)) == trainingSize
				})
			}
			c.start()
			c.Reports("b", "Waiting for a turn", "leaves out requests.nvidia.com/gpu")
			c.Until("the policy has the list", func() bool { return c.refusal(with.Gang("absent"), with.Owner("Job", "j")) != "" })
			runs(a)
			assert.Zero(t, b.made)

			cpus := c.submit("cpus", 0, test.volcano)
			jobs = append(jobs, cpus)
			runs(cpus)
			c.Finish("a")
			runs(b)
			assert.Empty(t, c.Evicted(""))
		})
	}
}

func TestRoomIsKeptForAGroupThatHasHalfItsPods(t *testing.T) {
	t.Parallel()
	c := newMigrated(t, harness.Controllers(controlplane.ResourceQuotas))
	c.Nodes("n", 2, with.GPUs(8))
	c.Quota("default", "gpus", quotaGPUs(4))
	half := c.submit("half", 1, false)
	half.step()
	half.step()
	c.submit("volcano", 1, true)
	c.submit("plugins", 1, false)
	c.start()
	c.Reports("volcano", "Waiting for a turn")
	plugin{t, c.Sandbox.AdminKubeconfig}.waitsFor("gang/volcano", why.NotAdmitted, "its turn")

	inInitContainer := with.PodFunc(func(pod *v1.Pod) {
		pod.Spec.InitContainers = []v1.Container{{Name: "first", Image: "first", Resources: v1.ResourceRequirements{Limits: v1.ResourceList(with.GPUs(1))}}}
	})
	c.reachesPhase("volcano", "Pending")
	c.Until("the policy has the bars", func() bool { return c.refusal(inVolcanoGroup("volcano", ""), with.GPUs(1)) != "" })
	for _, member := range []with.PodOption{inVolcanoGroup("volcano", ""), with.Gang("plugins")} {
		assert.Contains(t, c.refusal(member, with.Owner("Job", "j"), with.GPUs(1)), "until another PodGroup has had its turn")
		assert.Contains(t, c.refusal(member, with.Owner("Job", "j"), inInitContainer), "until another PodGroup has had its turn")
		assert.Empty(t, c.refusal(member, with.Owner("Job", "j"), with.GPUs(0)), "a pod without GPUs needs no turn")
	}
	assert.Empty(t, c.refusal(with.GPUs(1)), "a pod in no group is not the gate's")
	c.Until("the half becomes whole", func() bool { half.step(); return len(c.Placed("half")) == trainingSize })
}

func TestAFullQueueLeavesTheResourceQuotaToOthers(t *testing.T) {
	t.Parallel()
	c := newMigrated(t, harness.Controllers(controlplane.ResourceQuotas))
	c.Nodes("n", 2, with.GPUs(8))
	c.Quota("default", "gpus", quotaGPUs(4))
	c.Create(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Value: 10})
	for _, name := range []string{"full", "open"} {
		c.volcanoQueue(name, "capability: {nvidia.com/gpu: 4}")
	}
	c.Pod("running", with.GPUs(4), with.OnNode("n0"), with.Queue("full"), with.Namespace("elsewhere"))
	const needs = "minMember: 4, minResources: {nvidia.com/gpu: 4}, "
	end := func(group string) {
		require.NoError(t, c.Dynamic.Resource(volcanoGroups).Namespace("default").Delete(t.Context(), group, metav1.DeleteOptions{}))
	}
	c.volcanoGroup("blocked", needs+"queue: full")
	c.Start(harness.Args("Coscheduling", "groupPriorityClasses: [urgent]"))
	c.Reports("blocked", "Leaving ResourceQuota gpus to groups that can run", `queue "full" has no room`)
	plugin{t, c.Sandbox.AdminKubeconfig}.waitsFor("gang/blocked", why.NotAdmitted, "room in the group's queue")
	c.volcanoGroup("free", needs+"queue: open")
	c.reachesPhase("free", "Inqueue")
	end("free")
	c.volcanoGroup("preemptor", needs+"queue: full, priorityClassName: urgent")
	c.reachesPhase("preemptor", "Inqueue")
	end("preemptor")
	c.Quiet(harness.Moment)
	assert.Equal(t, "Pending", c.phaseOf("blocked"))
	c.Finish("running")
	c.reachesPhase("blocked", "Inqueue")
}

func TestQuotaGateCountsClaims(t *testing.T) {
	t.Parallel()
	c := newMigrated(t, harness.Controllers(controlplane.ResourceQuotas, controlplane.ResourceClaims))
	devices := &scenes{Cluster: c.Cluster, t: t}
	const byClass = "gpu.deviceclass.resource.k8s.io/devices"
	devices.deviceClass("gpu", false)
	devices.deviceNode("n0", "gpu", 8)
	claim := devices.ownClaim("gpu", "count: 1")
	quota := c.Quota("default", "devices", with.Resource(byClass, "4"))
	devices.sharedClaim("gpu", "count: 1") // no pod uses it
	for name, count := range map[string]int{"a": 4, "b": 2, "c": 2} {
		c.volcanoGroup(name, fmt.Sprintf("minMember: %d, minResources: {%s: %[1]d}", count, byClass))
	}
	c.start()
	c.Reports("a", "needs 4 more "+byClass, "1 are used")
	c.Reports("c", "1 are used and 2 are kept")
	c.reachesPhase("b", "Inqueue")
	c.Pods("b", 2, claim, inVolcanoGroup("b", ""))
	c.Binds("b", 2)
	require.NoError(t, c.Client.ResourceV1().ResourceClaims("default").Delete(t.Context(), "gpu", metav1.DeleteOptions{}))
	c.reachesPhase("c", "Inqueue") // b's claims are not counted twice
	assert.Equal(t, "Pending", c.phaseOf("a"))

	// A group that leaves the devices out may not make claims from what is kept for another.
	c.Pod("c-0", claim, inVolcanoGroup("c", ""))
	c.submit("vague", 0, true)
	c.Until("the group is barred", func() bool { return c.refusal(claim, inVolcanoGroup("vague", "")) != "" })
	assert.Empty(t, c.refusal(inVolcanoGroup("vague", "")))
	c.Refresh(quota)
	assert.Contains(t, quota.Annotations[v1alpha1.BarredRequestsAnnotation], "volcano/vague:claims")
}
