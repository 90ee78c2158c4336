package main

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodevolumelimits"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/plugins/gpupacking"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// decider is the engine's parts on a real cache and framework, with no API server and no binding.
type decider struct {
	*testing.B
	cache    cache.Cache
	snapshot *cache.Snapshot
	profile  *placement.Profile
	ledger   *ledger.Ledger
	cluster  *placement.Cluster
	line     *order.Line[*ledger.Work]
}

func newDecider(b *testing.B, nodes, queues int) *decider {
	metrics.Register()
	d := &decider{B: b, cache: cache.New(b.Context(), nil, false, false), snapshot: cache.NewEmptySnapshot(), ledger: ledger.New(nil)}
	configuration, err := latest.Default()
	require.NoError(b, err)
	profile, registry := &configuration.Profiles[0], plugins.NewInTreeRegistry()
	require.NoError(b, registry.Register(config.GPUPacking, gpupacking.New))
	for i, plugin := range profile.Plugins.MultiPoint.Enabled {
		if plugin.Name == names.DynamicResources { // it needs an API server
			profile.Plugins.MultiPoint.Enabled[i] = schedulerconfig.Plugin{Name: config.GPUPacking, Weight: 10}
		}
	}
	client := fake.NewClientset()
	built, err := frameworkruntime.NewFramework(b.Context(), registry, profile, frameworkruntime.WithClientSet(client),
		frameworkruntime.WithInformerFactory(informers.NewSharedInformerFactory(client, 0)), frameworkruntime.WithSharedCSIManager(nodevolumelimits.NewCSIManager(nil)),
		frameworkruntime.WithSnapshotSharedLister(d.snapshot), frameworkruntime.WithMutableSnapshotLister(d.snapshot))
	require.NoError(b, err)
	d.profile, d.cluster, d.line = placement.NewProfile(built, 0), placement.NewCluster(d.snapshot, d.ledger.Quotas), order.New[*ledger.Work](d.ledger.Quotas)

	for i := range nodes {
		node := with.NewNode(fmt.Sprint("n", i), with.GPUs(8), with.CPU("64"))
		d.cache.AddNode(klog.Background(), node)
		d.ledger.SetNode(node)
	}
	for i := range queues {
		d.ledger.Quotas.Set(quota.Spec{Name: fmt.Sprint("org", i/20), Weight: 1})
		d.ledger.Quotas.Set(quota.Spec{Name: fmt.Sprint("team", i), Parent: fmt.Sprint("org", i/20), Weight: 1,
			Quota: quota.Quota{Limit: amount.Amounts{"nvidia.com/gpu": 1 << 20}}})
	}
	return d
}

// place takes the pods through the ledger, the line and placement, each work in the queue that its first pod names.
func (d *decider) place(pods []*v1.Pod) {
	for _, pod := range pods {
		pod.UID = types.UID(pod.Name)
		d.ledger.SetPod(pod)
	}
	queues := map[*ledger.Work]string{}
	for work := range d.ledger.Settle().Works {
		first := work.At(gang.Waiting)[0]
		queues[work], _ = gang.QueueOf(first.Object, nil)
		d.line.Enter(work, order.Ticket{Queue: queues[work], Serial: work.Serial, Ask: first.Requests})
		d.line.Ready(work)
	}
	var changed []string
	for work, ok := d.line.Next(); ok; work, ok = d.line.Next() {
		d.line.Leave(work)
		require.NoError(d, d.cache.UpdateSnapshot(klog.Background(), d.snapshot))
		require.NoError(d, d.cluster.Sync(changed))
		changed = nil
		request := &placement.Request{Need: work.Tally.Need(), Queue: d.ledger.Quotas.Queue(queues[work])}
		for _, pod := range work.At(gang.Waiting) {
			info, _ := framework.NewPodInfo(pod.Object)
			request.Members = append(request.Members, &placement.Member{Info: info, Profile: d.profile, Shape: placement.ShapeOf(pod.Object), Requests: pod.Requests, Charge: pod.Requests})
		}
		outcome := d.cluster.Place(d.Context(), request)
		require.Nil(d, outcome.Failure)
		for _, place := range outcome.Places {
			d.ledger.Assume(d.ledger.Pod(place.Pod.UID), place.Node.Name, queues[work])
			changed = append(changed, place.Node.Name)
			assumed := *place.Pod
			assumed.Spec.NodeName = place.Node.Name
			require.NoError(d, d.cache.AssumePod(klog.Background(), &assumed))
		}
		d.ledger.Settle()
	}
}

func heap() float64 {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return float64(memory.HeapAlloc)
}

// BenchmarkGrowth reports the time and the memory for each pod, at one size and at ten times that.
func BenchmarkGrowth(b *testing.B) {
	for _, scale := range []int{1, 10} {
		nodes, queues := 2000*scale, 200*scale
		measure := func(name string, count int, options func(i int) []with.PodOption) {
			b.Run(fmt.Sprintf("%s/%dx", name, scale), func(b *testing.B) {
				for range b.N {
					b.StopTimer()
					before := heap()
					d, pods := newDecider(b, nodes, queues), make([]*v1.Pod, count)
					for i := range pods {
						pods[i] = with.NewPod(fmt.Sprint("pod-", i), options(i)...)
					}
					b.StartTimer()
					d.place(pods)
					b.StopTimer()
					b.ReportMetric((heap()-before)/float64(count), "B/pod")
					runtime.KeepAlive(d)
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*count), "µs/pod")
			})
		}
		measure("pods in queues", 15000*scale, func(i int) []with.PodOption {
			return []with.PodOption{with.GPUs(1), with.Label("muster.dev/queue", fmt.Sprint("team", i%queues))}
		})
		measure("one gang", 1000*scale, func(int) []with.PodOption {
			return []with.PodOption{with.GPUs(8), with.Gang("giant"), with.MinMember(1000 * scale)}
		})
	}
}

// BenchmarkQuotaTree checks, charges and refunds one pod in a tree of two levels.
func BenchmarkQuotaTree(b *testing.B) {
	for _, queues := range []int{200, 2000} {
		b.Run(fmt.Sprint(queues, " queues"), func(b *testing.B) {
			tree := newDecider(b, 0, queues).ledger.Quotas
			tree.Settle()
			charge := &quota.Charge{Queue: "team7", Amounts: amount.Amounts{"nvidia.com/gpu": 1, v1.ResourceCPU: 100}}
			for b.Loop() {
				if tree.Queue(charge.Queue).ShortOn(nil, charge.Amounts) == nil {
					tree.Add(charge)
					tree.Remove(charge)
				}
			}
		})
	}
}
