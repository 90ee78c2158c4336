package simulation_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/component-base/metrics/testutil"

	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/simulation"
)

type labels = map[string]string

// series adds up the matching gauges, counters and counts of histograms, and the histograms' sums.
func series(t *testing.T, name string, match labels) (value, sum float64) {
	families, err := legacyregistry.DefaultGatherer.Gather()
	require.NoError(t, err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if family.GetName() == name && testutil.LabelsMatch(metric, match) {
				value += metric.GetGauge().GetValue() + metric.GetCounter().GetValue() + float64(metric.GetHistogram().GetSampleCount())
				sum += metric.GetHistogram().GetSampleSum()
			}
		}
	}
	return value, sum
}

// growth returns a function that tells how much a series has grown since.
func growth(t *testing.T, name string, match labels) func() float64 {
	before, _ := series(t, name, match)
	return func() float64 {
		after, _ := series(t, name, match)
		return after - before
	}
}

func TestAWaitingGangsEventIsRefreshedOnceTwiceAnHour(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		var events atomic.Int32
		c.Client.PrependReactor("create", "events", func(action clienttesting.Action) (bool, runtime.Object, error) {
			if action.(clienttesting.CreateAction).GetObject().(*eventsv1.Event).Reason == "FailedScheduling" {
				events.Add(1)
			}
			return true, nil, nil
		})
		c.Node("n0")
		addGang(c, "big", 4, with.GPUs(8))
		c.Start(simulation.Options{RetryAllAfter: 5 * time.Minute})
		simulation.Pass(time.Minute)
		first := events.Load()
		simulation.Pass(3*time.Hour + 10*time.Minute)
		assert.EqualValues(t, 6, events.Load()-first)
	})
}

func TestANodesAnnotationsRetryNoGang(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		node := c.Node("n0", with.GPUs(8))
		addGang(c, "big", 2, with.GPUs(8))
		c.Start(simulation.Options{})
		simulation.Pass(time.Second)
		plans := growth(t, "muster_planning_seconds", nil)
		update := func() {
			_, err := c.Client.CoreV1().Nodes().Update(t.Context(), node, metav1.UpdateOptions{})
			require.NoError(t, err)
			simulation.Pass(time.Second)
		}
		node.Annotations = labels{"heartbeat": "1"}
		update()
		assert.Zero(t, plans())
		node.Labels["pool"] = "other"
		update()
		assert.EqualValues(t, 1, plans())
	})
}

func TestKubeSchedulersOwnMetrics(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		const incoming, points, sli = "scheduler_queue_incoming_pods_total", "scheduler_framework_extension_point_duration_seconds", "scheduler_pod_scheduling_sli_duration_seconds"
		c.Node("n0")
		c.Start(simulation.Options{})
		simulation.Pass(time.Second)
		full := growth(t, "scheduler_unschedulable_pods", labels{"plugin": "NodeResourcesFit"})
		gated := growth(t, "scheduler_unschedulable_pods", labels{"plugin": "SchedulingGates"})
		active, failed := growth(t, incoming, labels{"queue": "active"}), growth(t, incoming, labels{"event": "ScheduleAttemptFailure"})
		filters, scores := growth(t, points, labels{"extension_point": "Filter"}), growth(t, points, labels{"extension_point": "Score"})
		_, waitedBefore := series(t, sli, nil)

		c.Pod("huge", with.GPUs(8))
		c.Pod("gated", with.PodFunc(func(pod *v1.Pod) { pod.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "gate"}} }))
		simulation.Pass(time.Minute)
		assert.Equal(t, []float64{1, 1, 1, 1}, []float64{full(), gated(), active(), failed()})

		c.Pods.Remove("huge")
		_, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).Patch(t.Context(), "gated", "application/strategic-merge-patch+json",
			[]byte(`{"spec": {"schedulingGates": null}}`), metav1.PatchOptions{})
		require.NoError(t, err)
		simulation.Pass(time.Second)
		require.Equal(t, "n0", nodeOf(c, "gated"))
		assert.Equal(t, []float64{0, 0}, []float64{full(), gated()})
		assert.Positive(t, min(filters(), scores()))
		_, waited := series(t, sli, nil)
		assert.Less(t, waited-waitedBefore, 1.0, "the minute behind the gate does not count")
	})
}
