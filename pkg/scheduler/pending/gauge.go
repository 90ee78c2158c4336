package pending

import (
	componentmetrics "k8s.io/component-base/metrics"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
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
