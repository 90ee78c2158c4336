package pending

import (
	componentmetrics "k8s.io/component-base/metrics"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
)

// kube-scheduler's names for its queues.
const (
	activeQueue        = "active"
	backoffQueue       = "backoff"
	unschedulableQueue = "unschedulable"
)

// seriesOf returns the series of scheduler_pending_pods that counts a state's pods, or nil.
func seriesOf(state State) componentmetrics.GaugeMetric {
	switch state {
	case Ready:
		return metrics.ActivePods()
	case BackingOff:
		return metrics.BackoffPods()
	case Done:
		return nil
	default:
		return metrics.UnschedulablePods()
	}
}

// countIncoming adds to scheduler_queue_incoming_pods_total.
func countIncoming(queue, event string, pods int) {
	metrics.SchedulerQueueIncomingPods.WithLabelValues(queue, event).Add(float64(pods))
}

// blame is some pods' part of scheduler_unschedulable_pods, which has a series for each plugin that refused them.
type blame []gauge

func (b *blame) set(profile string, plugins []string, pods int) {
	for i := range *b {
		(*b)[i].set(nil, 0)
	}
	*b = make(blame, len(plugins))
	for i, plugin := range plugins {
		(*b)[i].set(metrics.UnschedulableReason(plugin, profile), pods)
	}
}

// gauge is some pods' part of one series.
type gauge struct {
	series componentmetrics.GaugeMetric
	pods   int
}

// set moves the pods to another series, or to none.
func (g *gauge) set(series componentmetrics.GaugeMetric, pods int) {
	if g.series != nil {
		g.series.Add(float64(-g.pods))
	}
	g.series, g.pods = series, pods
	if series != nil {
		series.Add(float64(pods))
	}
}
