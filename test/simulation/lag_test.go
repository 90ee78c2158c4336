package simulation_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/simulation"
)

// The scheduler hears of a pod's end from two watches, in either order.

func TestLaggingWatchOfLivePodsCostsNoSecondVictim(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		c.Pods.LiveLag = 100 * time.Millisecond
		c.Node("n0", with.GPUs(8))
		c.Node("n1", with.GPUs(8))
		member := []with.PodOption{with.OnNode("n0"), with.GPUs(2), with.MinMember(2), with.Owner("Job", "cheap")}
		c.Pod("cheap-0", append(member, with.ExitAfter(time.Second))...)
		c.Pod("cheap-1", append(member, with.ExitAfter(time.Second+50*time.Millisecond))...)
		c.Pod("bystander", with.OnNode("n1"), with.GPUs(8))
		c.Pod("urgent", with.GPUs(8), with.Priority(10))
		c.Start(simulation.Options{})
		simulation.Pass(time.Minute)
		assert.ElementsMatch(t, []string{"cheap-0", "cheap-1"}, c.Pods.Evicted())
		assert.Equal(t, "n0", c.Pods.Get("urgent").Spec.NodeName)
	})
}

func TestLaggingWatchOfFinishedPodsLetsNoSurplusMemberBreakAGang(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		c.Pods.FinishedLag = 100 * time.Millisecond
		c.Node("n0", with.GPUs(2))
		c.Node("n1", with.GPUs(8))
		c.SetQueue(with.NewQueue("owed", with.Guaranteed(10)))
		c.SetQueue(with.NewQueue("borrower"))
		member := []with.PodOption{with.MinMember(2), with.Owner("Job", "job"), with.Queue("owed")}
		c.Pod("job-0", append(member, with.OnNode("n0"), with.GPUs(1))...)
		c.Pod("job-1", append(member, with.OnNode("n0"), with.GPUs(1))...)
		c.Pod("job-surplus", append(member, with.GPUs(8))...)
		addGang(c, "bystander", 2, with.OnNode("n1"), with.GPUs(4), with.Queue("borrower"))
		c.Start(simulation.Options{})
		simulation.Pass(time.Minute)
		assert.Empty(t, c.Pods.Evicted())
		c.Pods.Finish("job-0", v1.PodSucceeded)
		simulation.Pass(time.Minute)
		assert.Empty(t, c.Pods.Evicted())
		c.Pods.Finish("job-1", v1.PodFailed)
		simulation.Pass(time.Minute)
		assert.Len(t, c.Pods.Evicted(), 2, "the member is now part of the minimum")
	})
}
