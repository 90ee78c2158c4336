package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/gangs"
	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/timelimit"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

var reserveSoon = harness.Args("Coscheduling", "reserveAfter: 1s")

// timeLeft is how long a bound pod may still run by its record, to five minutes.
func timeLeft(t *testing.T, c *harness.Cluster, prefix string) time.Duration {
	t.Helper()
	record, _, _ := strings.Cut(c.Find(prefix)[0].Annotations[v1alpha1.EndsAnnotation], "/")
	ends, err := time.Parse(time.RFC3339, record)
	require.NoError(t, err, prefix)
	return time.Until(ends).Round(5 * time.Minute)
}

func untilReserved(c *harness.Cluster, prefix string) {
	c.Until(prefix+" reserves for a known time", func() bool {
		return slices.ContainsFunc(c.Find(prefix), func(pod *v1.Pod) bool {
			told := diagnosis.Stored(pod)
			return told != nil && told.Reserved
		})
	})
}

func TestTheShortestTimeLimitIsRecordedForGood(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Controllers(controlplane.Jobs))
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	c.AwaitPolicies()
	c.Node("n", with.GPUs(8))
	c.Queue("org", with.QueueTimeLimit("4:00:00"))
	c.Queue("team", with.Parent("org"), with.QueueTimeLimit("1d"))
	c.Group("grouped", 1, with.TimeLimit("2h"))
	c.Pod("grouped", with.Gang("grouped"), with.TimeLimit("3h"))
	capped := c.Pod("capped", with.Queue("team"), with.TimeLimit("7d"))
	c.Pod("unread", with.TimeLimit("480"))
	job := with.NewJob("deadline", 1, with.TimeLimit("1d"))
	job.Spec.ActiveDeadlineSeconds = new(int64(3600))
	c.Create(job)
	c.Start()
	c.Binds("", 4)
	for prefix, want := range map[string]time.Duration{"grouped": 2 * time.Hour, "capped": 4 * time.Hour, "deadline": time.Hour} {
		assert.Equal(t, want, timeLeft(t, c, prefix), prefix)
	}
	c.Reports("unread", "InvalidTimeLimit", `"480"`)
	p.shows("why unread", `is "480" and is ignored`)
	p.shows("why capped", "Time limit ends in")
	p.shows("queues -o wide", "TIME-LIMIT")

	foreign := c.Pod("foreign", with.OnNode("n"), with.TimeLimit("1h"))
	for pod, annotation := range map[*v1.Pod]string{capped: v1alpha1.EndsAnnotation, foreign: v1alpha1.TimeLimitAnnotation} {
		_, err := c.Client.CoreV1().Pods(pod.Namespace).Patch(t.Context(), pod.Name, types.MergePatchType,
			fmt.Appendf(nil, `{"metadata": {"annotations": {%q: null}}}`, annotation), metav1.PatchOptions{})
		assert.ErrorContains(t, err, "changed or removed", annotation)
	}

	for _, limit := range []string{"90m", "1.5H", "1d 12h", "1-12:00:00", "480", "4:00", "0s", "0:00:00", "1m1h", "soon"} {
		_, readable := timelimit.Parse(limit)
		err := c.Sandbox.Create(t.Context(), with.NewQueue(fmt.Sprintf("q%x", limit), with.QueueTimeLimit(limit)))
		assert.Equal(t, readable, err == nil, "the API server and the scheduler must agree on %q: %v", limit, err)
	}
}

func TestAJobThatOverrunsIsEvictedByItsEqualAndCountsAFailure(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Controllers(controlplane.Jobs))
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	c.Node("n", with.GPUs(2))
	c.Start()
	job := brittleJob("slow", 2, with.MinMember(2), with.TimeLimit("1s"))
	c.Create(job)
	c.Binds("slow", 2)
	c.Until("it has overrun", func() bool { return strings.Contains(p.run("why job/slow"), "It runs on until") })
	c.Stop()
	c.Pod("equal", with.GPUs(1))
	p.shows("preflight", "overrun")
	c.Start()
	c.Binds("equal", 1)
	c.Reports("slow", "Preempted", "its time limit ended")
	c.Until("the Job fails", func() bool { return jobFails(c, job) })
}

func TestWhyExplainsAReservationOfDevices(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	c.Create(with.NewDeviceClass(with.GPUDriver))
	for _, node := range c.Nodes("n", 2) {
		c.Create(with.NewSlice(with.GPUDriver, node, 8))
	}
	claiming := func(name string, gpus int, options ...with.PodOption) {
		c.Create(with.NewDeviceClaim(name, with.Devices(with.GPUDriver, gpus)))
		c.Pod(name, append(options, with.DeviceClaim(name))...)
	}
	c.Start(reserveSoon)
	claiming("long", 8, with.TimeLimit("2h"))
	c.Binds("long", 1)
	c.Group("big", 2)
	claiming("big-0", 8, with.Gang("big"), with.TimeLimit("1h"))
	claiming("big-1", 8, with.Gang("big"), with.TimeLimit("1h"))
	untilReserved(c, "big")

	start := pluginJSON[why.Answer](p, "why gang/big").ExpectedStart
	assert.WithinDuration(t, time.Now().Add(2*time.Hour), start, 5*time.Minute)
	assert.Equal(t, start, pluginJSON[gangs.Report](p, "gangs").Items[0].ExpectedStart)
	p.shows("gangs", "STARTS")
	p.shows("why big-1", "nodes are kept for it")

	claiming("slow", 1, with.TimeLimit("3h"))
	c.Says("slow", "Unschedulable", "held")
	p.shows("why slow", "default/big has reserved nodes", "This has a limit of 3h")
	claiming("quick", 4, with.TimeLimit("30m"))
	c.Binds("quick", 1)
	c.Waits("slow")
}
