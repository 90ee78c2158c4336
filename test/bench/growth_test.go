package main

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/pkg/scheduler/planner"
	"muster.dev/muster/test/fixture"
)

// apps is how many Services the one namespace has.
const apps = 20

func newCluster(b *testing.B, nodes, queues int) *fixture.Cluster {
	c := fixture.New(b, fixture.Options{})
	for i := range nodes {
		c.Node(fmt.Sprint("n", i), with.GPUs(8), with.CPU("64"), with.Label(v1.LabelTopologyZone, zoneOf(i)))
	}
	for i := range apps {
		c.Service(fmt.Sprint("web", i))
	}
	for i := range queues {
		c.Queue(fmt.Sprint("org", i/20))
		c.Queue(fmt.Sprint("team", i), with.Parent(fmt.Sprint("org", i/20)), with.Limit(1<<20))
	}
	c.Sync()
	return c
}

// placeAll takes every waiting workload through the line and the planner, with no API server and no binding.
func placeAll(b *testing.B, c *fixture.Cluster) {
	line := order.New[*hooks.QueuedWorkload](c.Ledger.Quotas)
	c.Sync()
	for workload := range c.Ledger.Workloads() {
		if workload.Tally.Waiting > 0 {
			w := c.Queued(workload)
			line.Enter(w, w.SortKey)
			line.Ready(w)
		}
	}
	for w, ok := line.Next(); ok; w, ok = line.Next() {
		line.Leave(w)
		decision := c.Planner.Plan(b.Context(), c.Turn(w))
		require.Equal(b, planner.Place, decision.Action)
		c.Bind(w, decision.Places)
		c.Sync()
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
					c := newCluster(b, nodes, queues)
					b.StartTimer()
					for i := range count {
						c.Pod(fmt.Sprint("pod-", i), options(i)...)
					}
					placeAll(b, c)
					b.StopTimer()
					b.ReportMetric((heap()-before)/float64(count), "B/pod")
					runtime.KeepAlive(c)
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*count), "µs/pod")
			})
		}
		measure("pods in queues", 15000*scale, func(i int) []with.PodOption {
			return []with.PodOption{with.GPUs(1), with.Label("muster.dev/queue", fmt.Sprint("team", i%queues))}
		})
		measure("replicas of services", 600*scale, func(i int) []with.PodOption {
			return []with.PodOption{with.App(fmt.Sprint("web", i%apps))}
		})
		measure("no two alike", 600*scale, func(i int) []with.PodOption {
			return []with.PodOption{with.GPUs(1), with.CPU(fmt.Sprint(100+i, "m"))}
		})
		measure("one gang", 1000*scale, func(int) []with.PodOption {
			return []with.PodOption{with.GPUs(8), with.Gang("giant"), with.MinMember(1000 * scale)}
		})
	}
}

// BenchmarkTopology counts and plans one gang on a cluster that is a third full, at one size and at ten times that.
func BenchmarkTopology(b *testing.B) {
	for _, scale := range []int{1, 10} {
		for _, name := range []string{"flat", "segments", "segments that preempt"} {
			b.Run(fmt.Sprintf("%s/%dx", name, scale), func(b *testing.B) {
				c, random, members, action := fixture.New(b, fixture.Options{}), rand.New(rand.NewPCG(1, 1)), 1000*scale, planner.Place
				gang := []with.PodOption{with.GPUs(8), with.Gang("ring"), with.MinMember(members), with.Priority(10)}
				if name != "flat" {
					gang = append(gang, inSegments...)
				}
				if name == "segments that preempt" {
					action = planner.Preempt
				}
				for i := range 5000 * scale {
					c.Node(fmt.Sprint("n", i), wired(i)...)
					if random.IntN(3) == 0 || action == planner.Preempt {
						c.Pod(fmt.Sprint("low-", i), with.GPUs(8), with.OnNode(fmt.Sprint("n", i)))
					}
				}
				for i := range members {
					c.Pod(fmt.Sprint("ring-", i), append(gang, with.Index(i))...)
				}
				ring := c.Ledger.Pod("ring-0")
				for b.Loop() {
					c.Cluster.Forget()
					c.Ledger.Touch(ring.Workload)
					require.Equal(b, action, c.Plan(ring).Action)
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*members), "µs/pod")
			})
		}
	}
}

// BenchmarkOrder takes one turn and charges it, while every user has work waiting and a past. The clock moves a millisecond each turn.
func BenchmarkOrder(b *testing.B) {
	for _, queues := range []int{20, 200, 2000} {
		b.Run(fmt.Sprintf("%d queues and %d users", queues, 10*queues), func(b *testing.B) {
			tree, gpu, now := quota.NewTree(), amount.Amounts{with.GPU: amount.Whole}, time.Now()
			tree.AddCapacity(gpu, 1<<20)
			for i := range queues {
				org := fmt.Sprint("org", i/20)
				tree.Set(quota.Spec{Name: org})
				tree.Set(quota.Spec{Name: fmt.Sprint("team", i), Parent: org, PerUser: &quota.PerUser{}})
			}
			tree.Settle()
			line := order.New[*quota.Queue](tree)
			for i := range 10 * queues {
				user := tree.Queue(fmt.Sprint("team", i/10)).For(quota.User{Namespace: fmt.Sprint("user", i)})
				line.Enter(user, order.SortKey{Lane: user.Lane(), Ask: gpu, Serial: uint64(i)})
				line.Ready(user)
			}
			first, _ := line.Next() // it builds the tournament
			line.Ready(first)
			for b.Loop() {
				now = now.Add(time.Millisecond)
				tree.Meters.Advance(now)
				user, _ := line.Next()
				tree.Add(user.Charge(quota.Node{}, gpu))
				line.Ready(user)
			}
		})
	}
}

// BenchmarkQuotaTree checks, charges and refunds one pod in a tree of two levels.
func BenchmarkQuotaTree(b *testing.B) {
	for _, queues := range []int{200, 2000} {
		b.Run(fmt.Sprint(queues, " queues"), func(b *testing.B) {
			tree := newCluster(b, 0, queues).Ledger.Quotas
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
