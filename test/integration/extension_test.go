package integration

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

func TestTheExamplePluginAddsAnEvictionRule(t *testing.T) {
	muster, _ := schedulerPrograms(t)
	t.Parallel()
	c := harness.New(t)
	c.Nodes("n", 3, with.GPUs(8))
	quiet := with.Annotation("example.com/quiet-period", "30m")
	c.Pod("ripe", with.OnNode("n0"), with.GPUs(8), with.Priority(5), quiet, with.StartedAgo(time.Hour))
	young := c.Pod("young", with.OnNode("n1"), with.GPUs(8), quiet)
	c.Pod("younger", with.OnNode("n2"), with.GPUs(8), with.Priority(1), quiet)
	c.Until("ripe runs", func() bool { return c.Find("ripe")[0].Status.StartTime != nil })
	startSchedulerProcess(t, filepath.Join(filepath.Dir(muster), "quietperiod"), "--config", configConnectingWith(t, []byte(`
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection: {leaderElect: false}
profiles:
- plugins: {multiPoint: {enabled: [{name: QuietPeriod}]}}`), c.Sandbox.SchedulerKubeconfig))

	c.Pod("first", with.GPUs(8), with.Priority(10))
	c.Binds("first", 1)
	assert.Equal(t, []string{"ripe"}, c.Evicted(""), "the lower priorities are in their quiet periods")

	c.Pod("second", with.GPUs(8), with.Priority(10))
	c.Says("second", "Insufficient")
	c.Patch(young, `{"metadata": {"annotations": {"example.com/quiet-period": null}}}`)
	c.Binds("second", 1)

	c.Pod("urgent", with.GPUs(8), with.Priority(1000))
	c.Binds("urgent", 1)
	assert.Equal(t, []string{"ripe", "young", "younger"}, c.Evicted(""))
}

func TestAGroupWithNoMinimumChargesEachPodOnlyItsOwn(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Node("n", with.GPUs(8))
	c.Queue("team", with.Limit(8))
	c.Group("loose", 0, with.GPUs(8))
	c.Start()
	c.Pods("loose", 4, with.Gang("loose"), with.GPUs(2), with.Queue("team"))
	c.Binds("loose", 4)
}
