package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	scheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// Kubeflow's operator watches its PodGroup, and not the ResourceQuota that has the list of admitted groups.
func TestAdmissionChangesTheGroupOnce(t *testing.T) {
	t.Parallel()
	c := newGatedCluster(t)
	c.Node("n", with.GPUs(8))
	c.Quota("default", "gpus", quotaGPUs(4))
	c.Start()
	first := c.Group("a", 4, with.GPUs(4))
	c.lets("+a -b")
	second := c.Group("b", 4, with.GPUs(4))
	c.Until("the second group is Pending", func() bool {
		c.Refresh(second)
		return second.Status.Phase == scheduling.PodGroupPending
	})
	assert.Zero(t, second.Status.ScheduleStartTime)

	c.Delete(first)
	c.Until("the second group has the time of its admission", func() bool {
		c.Refresh(second)
		return !second.Status.ScheduleStartTime.IsZero()
	})
	c.lets("+b")

	version := second.ResourceVersion
	c.Restart()
	c.Ready()
	c.Quiet(harness.Moment)
	c.Refresh(second)
	assert.Equal(t, version, second.ResourceVersion)
}
