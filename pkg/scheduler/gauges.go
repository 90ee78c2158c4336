package scheduler

import (
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/cluster/ledger"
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
	devices *ledger.Devices
	gpuTime *ledger.GPUTime
	// gpus are the first profile's.
	gpus   config.GPUResources
	queues metrics.QueueSeries
	payers metrics.PayerSeries
}

// publishGPUs counts the GPUs that are held and stranded, and the time that they have run.
func (g *gauges) publishGPUs() {
	now := time.Now()
	for payer, seconds := range g.gpuTime.Collect() {
		g.payers.Add(payer.Queue, payer.Namespace, seconds, now)
	}
	g.payers.DropIdle(now)
	var heldIdle, stranded float64
	for _, node := range g.cluster.Nodes() {
		// On a node with no device plugin, a request is served by devices, which are counted by themselves.
		count := func(scalars map[v1.ResourceName]int64) float64 {
			amounts := amount.Amounts{}
			for name, value := range scalars {
				if node.Info.Allocatable.ScalarResources[name] > 0 {
					amounts[name] = amount.FromScalar(name, value)
				}
			}
			return float64(amounts.GPUs(g.gpus, node.Labels())) / amount.Whole
		}
		all, used, devices := node.Info.Allocatable, node.Info.Requested, g.devices.SupplyAmong(node.Name, g.gpus.Has)
		size := packing.Size{GPUs: count(all.ScalarResources), MilliCPU: all.MilliCPU, Memory: all.Memory}
		free := packing.Size{GPUs: size.GPUs - count(used.ScalarResources), MilliCPU: all.MilliCPU - used.MilliCPU, Memory: all.Memory - used.Memory}
		var held float64
		for _, pod := range g.cluster.HeldOn(node.Name) {
			held += count(pod.CalculateResource().Resource.GetScalarResources())
		}
		// Where free is negative, that much of the held room still runs other pods.
		heldIdle += max(0, held+min(0, free.GPUs)) + float64(devices.Held)/amount.Whole
		size.GPUs, free.GPUs = size.GPUs+float64(devices.Total)/amount.Whole, free.GPUs+float64(devices.Free)/amount.Whole
		stranded += math.Floor(packing.Stranded(size, free))
	}
	metrics.GPUsHeldIdle.Set(heldIdle)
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
