package scheduler

import (
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/packing"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/scheduler/metrics"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// gauges publishes the series that describe the whole cluster.
type gauges struct {
	cluster *placement.Cluster
	quotas  *quota.Tree
	// gpus are the first profile's.
	gpus   config.GPUResources
	queues metrics.QueueSeries
}

// publishGPUs counts the GPUs that are held and stranded.
func (g *gauges) publishGPUs() {
	count := func(resources amount.Amounts) int64 { return resources.GPUs(g.gpus) }
	var heldIdle int64
	var stranded float64
	for _, node := range g.cluster.Nodes() {
		all, used := node.Info.Allocatable, node.Info.Requested
		size := packing.Size{GPUs: count(all.ScalarResources), MilliCPU: all.MilliCPU, Memory: all.Memory}
		free := packing.Size{GPUs: size.GPUs - count(used.ScalarResources), MilliCPU: all.MilliCPU - used.MilliCPU, Memory: all.Memory - used.Memory}
		stranded += math.Floor(packing.Stranded(size, free))
		var held int64
		for _, pod := range g.cluster.HeldOn(node.Name) {
			held += count(pod.CalculateResource().Resource.GetScalarResources())
		}
		// Where free is negative, that much of the held room still runs other pods.
		heldIdle += max(0, held+min(0, free.GPUs))
	}
	metrics.GPUsHeldIdle.Set(float64(heldIdle))
	metrics.GPUsStranded.Set(stranded)
}

func (g *gauges) publishQueues(pending map[*quota.Queue]amount.Amounts) {
	var queues []metrics.Queue
	for queue := range g.quotas.Queues() {
		// Pending resources stay out, since anyone can ask for a resource of any name.
		resources := slices.Concat(queue.QuotaNames(), slices.DeleteFunc(queue.Total.Used.Names(), func(name v1.ResourceName) bool {
			return name != v1.ResourceCPU && name != v1.ResourceMemory && !g.gpus.Has(name)
		}), []v1.ResourceName{v1.ResourcePods})
		queues = append(queues, metrics.Queue{Name: queue.Name, Resources: resources,
			Used: queue.Total.Used, Guaranteed: queue.Guaranteed, Limit: queue.Limit, Pending: pending[queue]})
	}
	g.queues.Publish(queues)
}
