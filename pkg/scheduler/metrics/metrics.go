// Package metrics is muster's series on the scheduler's own endpoint. No label
// has more values than there are queues, namespaces, or resources that a queue names.
package metrics

import (
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"muster.dev/muster/pkg/policy/amount"
)

const namespace = "muster"

// RulePartialGang is the rule of evictions that undo a gang's start or finish its eviction.
const RulePartialGang = "partial_gang"

// RuleBrokenGang is the rule of evictions that let a broken gang start whole again.
const RuleBrokenGang = "broken_gang"

// The series.
var (
	GangWait = metrics.NewHistogram(&metrics.HistogramOpts{Namespace: namespace, Name: "gang_wait_seconds",
		Help: "Time from a gang's oldest pod to its start.", Buckets: metrics.ExponentialBuckets(1, 3, 12)})
	Planning = metrics.NewHistogramVec(&metrics.HistogramOpts{Namespace: namespace, Name: "planning_seconds",
		Help: "Time for one decision on a pod or a gang.", Buckets: metrics.ExponentialBuckets(0.0001, 3, 11)}, []string{"result"})
	Evictions = metrics.NewCounterVec(&metrics.CounterOpts{Namespace: namespace, Name: "evictions_total",
		Help: "Pods evicted, by the rule that allowed it."}, []string{"rule"})
	EvictedGPUSeconds = metrics.NewCounterVec(&metrics.CounterOpts{Namespace: namespace, Name: "evicted_gpu_seconds_total",
		Help: "GPU-seconds that evicted pods had run, by the rule that allowed it."}, []string{"rule"})
	GPUsHeldIdle = metrics.NewGauge(&metrics.GaugeOpts{Namespace: namespace, Name: "gpus_held_idle",
		Help: "GPUs that run nothing and are held for a preemptor or a reservation."})
	GPUsStranded = metrics.NewGauge(&metrics.GaugeOpts{Namespace: namespace, Name: "gpus_stranded",
		Help: "Free GPUs whose nodes have too little CPU or memory left for them."})
	Drift = metrics.NewCounter(&metrics.CounterOpts{Namespace: namespace, Name: "ledger_drift_total",
		Help: "Pods, charges and accounts that the periodic recount had to repair. It should stay at 0."})

	gpuSeconds = metrics.NewCounterVec(&metrics.CounterOpts{Namespace: namespace, Name: "gpu_seconds_total",
		Help: "GPU-seconds that pods have run while this process led, by their own queue and their namespace."}, []string{"queue", "namespace"})

	queueUsed       = queueGauge("used", "What a queue and those below it are charged, held room included.")
	queueGuaranteed = queueGauge("guaranteed", "A queue's guarantee.")
	queueLimit      = queueGauge("limit", "A queue's limit.")
	queuePending    = queueGauge("pending", "What the waiting pods of a queue and those below it request.")
)

func queueGauge(name, help string) *metrics.GaugeVec {
	return metrics.NewGaugeVec(&metrics.GaugeOpts{Namespace: namespace, Name: "queue_" + name, Help: help + " CPU is in cores."}, []string{"queue", "resource"})
}

// Register may be called many times.
var Register = sync.OnceFunc(func() {
	legacyregistry.MustRegister(GangWait, Planning, Evictions, EvictedGPUSeconds, GPUsHeldIdle, GPUsStranded, Drift, gpuSeconds,
		queueUsed, queueGuaranteed, queueLimit, queuePending)
	// A counter that starts at its first event hides that event from rate().
	for _, rule := range []string{"priority", "reclaim", "overrun", RulePartialGang, RuleBrokenGang} {
		Evictions.WithLabelValues(rule)
		EvictedGPUSeconds.WithLabelValues(rule)
	}
})

// Queue is one queue's figures. Only Resources are published.
type Queue struct {
	Name                             string
	Resources                        []v1.ResourceName
	Used, Guaranteed, Limit, Pending amount.Amounts
}

// QueueSeries remembers what was published, so that a deleted queue's series go.
type QueueSeries struct {
	published sets.Set[queueSeries]
}

type queueSeries struct {
	gauge           *metrics.GaugeVec
	queue, resource string
}

// Publish replaces all queues' series.
func (s *QueueSeries) Publish(queues []Queue) {
	current := sets.New[queueSeries]()
	for _, queue := range queues {
		for _, resource := range queue.Resources {
			set := func(gauge *metrics.GaugeVec, amounts amount.Amounts, evenIfAbsent bool) {
				value, present := amounts[resource]
				if !present && !evenIfAbsent {
					return
				}
				gauge.WithLabelValues(queue.Name, string(resource)).Set(amount.InUnits(resource, value))
				current.Insert(queueSeries{gauge, queue.Name, string(resource)})
			}
			set(queueUsed, queue.Used, true)
			set(queuePending, queue.Pending, true)
			set(queueGuaranteed, queue.Guaranteed, false)
			set(queueLimit, queue.Limit, false)
		}
	}
	for gone := range s.published.Difference(current) {
		gone.gauge.DeleteLabelValues(gone.queue, gone.resource)
	}
	s.published = current
}

// idleSeriesLife leaves Prometheus time to read a counter's last value.
const idleSeriesLife = 10 * time.Minute

// PayerSeries remembers when each series of GPU-seconds last rose, so that those of namespaces that come and go do not pile up.
type PayerSeries struct {
	rose map[[2]string]time.Time
}

// Add counts GPU-seconds.
func (s *PayerSeries) Add(queue, namespace string, seconds float64, now time.Time) {
	if s.rose == nil {
		s.rose = map[[2]string]time.Time{}
	}
	s.rose[[2]string{queue, namespace}] = now
	gpuSeconds.WithLabelValues(queue, namespace).Add(max(0, seconds))
}

// DropIdle ends the series that have not risen for long.
func (s *PayerSeries) DropIdle(now time.Time) {
	for labels, rose := range s.rose {
		if now.Sub(rose) > idleSeriesLife {
			gpuSeconds.DeleteLabelValues(labels[:]...)
			delete(s.rose, labels)
		}
	}
}
