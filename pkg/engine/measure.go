package engine

import (
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/packing"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/scheduler/metrics"
)

const measureInterval = 10 * time.Second

// isGPU goes by the first profile, because the metrics are the whole cluster's.
func (e *Engine) isGPU(name v1.ResourceName) bool {
	return e.profiles[e.options.Config.Profiles[0].SchedulerName].preemption.GPUResources.Has(name)
}

func (e *Engine) gpusIn(amounts map[v1.ResourceName]int64) (count int64) {
	for name, value := range amounts {
		if e.isGPU(name) {
			count += value
		}
	}
	return count
}

// measureGPUs publishes the GPUs that are held and stranded, now and from then on.
func (e *Engine) measureGPUs() {
	var heldIdle int64
	var stranded float64
	for _, node := range e.cluster.Nodes() {
		all, used := node.Info.Allocatable, node.Info.Requested
		size := packing.Size{GPUs: e.gpusIn(all.ScalarResources), MilliCPU: all.MilliCPU, Memory: all.Memory}
		free := packing.Size{GPUs: size.GPUs - e.gpusIn(used.ScalarResources), MilliCPU: all.MilliCPU - used.MilliCPU, Memory: all.Memory - used.Memory}
		stranded += math.Floor(packing.Stranded(size, free))
		var held int64
		for _, pod := range node.Held() {
			held += e.gpusIn(pod.CalculateResource().Resource.GetScalarResources())
		}
		// Where free is negative, that much of the held room still runs other pods.
		heldIdle += max(0, held+min(0, free.GPUs))
	}
	metrics.GPUsHeldIdle.Set(float64(heldIdle))
	metrics.GPUsStranded.Set(stranded)
	e.after(measureInterval, e.measureGPUs)
}

func (e *Engine) measureQueues(pending map[*quota.Queue]amount.Amounts) {
	var queues []metrics.Queue
	for queue := range e.ledger.Quotas.Queues() {
		// Pending resources stay out, since anyone can ask for a resource of any name.
		resources := slices.Concat(queue.QuotaNames(), slices.DeleteFunc(queue.Total.Used.Names(), func(name v1.ResourceName) bool {
			return name != v1.ResourceCPU && name != v1.ResourceMemory && !e.isGPU(name)
		}), []v1.ResourceName{v1.ResourcePods})
		queues = append(queues, metrics.Queue{Name: queue.Name, Resources: resources,
			Used: queue.Total.Used, Guaranteed: queue.Guaranteed, Limit: queue.Limit, Pending: pending[queue]})
	}
	e.queueSeries.Publish(queues)
}
