package faults

import (
	"flag"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics/legacyregistry"

	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/simulation"
)

var churnPods = flag.Int("pods", 3000, "how many pods come and go")

const (
	podsInRound = 100
	// warmRounds fill the caches and buffers whose size has a bound.
	warmRounds    = 10
	changesForPod = 8
	// heapSlack is 5 bytes for each of 100,000 pods.
	heapSlack = 512 << 10
	// rareSeries may come late, for a number of attempts, an event or a refusal. It is less than one for each round.
	rareSeries = 15
)

func TestPodsThatComeAndGoLeaveNothingBehind(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		for i := range 8 {
			c.Node(fmt.Sprint("n", i), with.GPUs(8))
		}
		c.Start(simulation.Options{})
		simulation.Pass(time.Second)
		for round := range warmRounds {
			churn(t, c, round)
		}
		c.Forget(*churnPods * changesForPod)
		heap, series := footprint(t)
		for round := range *churnPods / podsInRound {
			churn(t, c, warmRounds+round)
		}
		heapAfter, seriesAfter := footprint(t)
		t.Logf("after %d pods the heap has grown by %d KiB", *churnPods, (heapAfter-heap)>>10)
		assert.Less(t, heapAfter-heap, heapSlack)
		for name, count := range seriesAfter {
			assert.LessOrEqual(t, count, series[name]+rareSeries, "the series of %s", name)
		}
	})
}

// churn has pods wait, run, preempt, end and go, in a queue, gangs and shapes that are never seen again.
func churn(t *testing.T, c *simulation.Cluster, round int) {
	queue := fmt.Sprint("team", round)
	c.SetQueue(with.NewQueue(queue, with.Limit(64)))
	simulation.Pass(time.Second)
	const gangSize, urgent = 4, 4
	for i := range podsInRound {
		job := fmt.Sprintf("job%d-%d", round, i/gangSize)
		options := []with.PodOption{with.GPUs(1), with.Queue(queue), with.Owner("Job", job), with.Memory(fmt.Sprint(round+1, "Mi")), with.Image(queue)}
		switch {
		case i >= podsInRound-urgent:
			simulation.Pass(time.Second)
			options = append(options, with.Priority(10))
		case i%(2*gangSize) < gangSize:
			options = append(options, with.MinMember(gangSize))
		}
		c.Pod(fmt.Sprint(job, "-", i), options...)
	}
	simulation.Pass(3 * time.Second)
	require.GreaterOrEqual(t, len(c.Pods.Evicted()), urgent)
	for i, pod := range c.Pods.All() {
		if pod.Spec.NodeName == "" || i%2 == 0 {
			c.Pods.Remove(pod.Name)
		}
	}
	for _, pod := range c.Pods.All() {
		c.Pods.Finish(pod.Name, v1.PodSucceeded)
	}
	simulation.Pass(time.Second)
	for _, pod := range c.Pods.All() {
		c.Pods.Remove(pod.Name)
	}
	c.DeleteQueue(queue)
	simulation.Pass(3 * time.Second)
	c.Forget(0)
}

func footprint(t *testing.T) (heap int, series map[string]int) {
	simulation.Pass(15 * time.Minute) // for timers that hold on to a job
	families, err := legacyregistry.DefaultGatherer.Gather()
	require.NoError(t, err)
	series = map[string]int{}
	for _, family := range families {
		series[family.GetName()] = len(family.GetMetric())
	}
	runtime.GC()
	runtime.GC() // the second empties the pools
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return int(memory.HeapAlloc), series
}
