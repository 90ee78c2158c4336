package simulation_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/simulation"
)

// reserving is when work that came at the start has reserved, and has been told so.
const reserving = 10*time.Minute + 10*time.Second

func addNodes(c *simulation.Cluster, count int, options ...with.NodeOption) {
	for i := range count {
		c.Node(fmt.Sprint("n", i), append(options, with.GPUs(8))...)
	}
}

// offer reports whether a new pod starts at once. It is removed again.
func offer(c *simulation.Cluster, options ...with.PodOption) bool {
	c.Pod("offer", options...)
	simulation.Pass(time.Second)
	defer simulation.Pass(time.Second)
	defer c.Pods.Remove("offer")
	return nodeOf(c, "offer") != ""
}

// expected is the start that a pod was told, as the time since the test began, or 0.
func expected(c *simulation.Cluster, pod string) time.Duration {
	if told := diagnosis.Stored(c.Pods.Get(pod)); told != nil && !told.Start.IsZero() {
		return told.Start.Sub(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).Round(time.Minute)
	}
	return 0
}

// reserveIdleNode has the gang "big" keep n0 idle until n1 is free, after 2 hours.
func reserveIdleNode(c *simulation.Cluster, args map[string]string, options ...with.PodOption) {
	addNodes(c, 2)
	c.Pod("long", with.OnNode("n1"), with.GPUs(8), with.TimeLimit("2h"), with.Priority(1))
	addGang(c, "big", 2, append(options, with.GPUs(8), with.Priority(1))...)
	c.Start(simulation.Options{Args: args})
	simulation.Pass(reserving)
}

func TestOnlyWorkThatCannotDelayAReservationIsBackfilled(t *testing.T) {
	slowExit := with.PodFunc(func(pod *v1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(3600)) })
	hour := with.TimeLimit("1h")
	for name, test := range map[string]struct {
		preemption     string
		reserver, work []with.PodOption
		starts         bool
	}{
		"it ends in time":                          {work: []with.PodOption{hour}, starts: true},
		"its queue's limit ends in time":           {work: []with.PodOption{with.Queue("debug")}, starts: true},
		"it has no limit":                          {},
		"it ends too late":                         {work: []with.PodOption{with.TimeLimit("110m")}},
		"its grace period ends too late":           {work: []with.PodOption{hour, slowExit}},
		"the reserver evicts nothing":              {reserver: []with.PodOption{with.NeverPreempting()}, work: []with.PodOption{hour}},
		"nothing is evicted":                       {preemption: "{dryRun: true}", work: []with.PodOption{hour}},
		"it would still be too young to evict":     {preemption: "{minRuntime: 3h}", work: []with.PodOption{hour}},
		"it would borrow, and so is not protected": {reserver: []with.PodOption{with.Queue("owed")}, work: []with.PodOption{with.Queue("debug")}, starts: true},
	} {
		t.Run(name, func(t *testing.T) {
			simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
				c.SetQueue(with.NewQueue("debug", with.QueueTimeLimit("30m")))
				c.SetQueue(with.NewQueue("owed", with.Guaranteed(8)))
				reserveIdleNode(c, map[string]string{"GPUPreemption": cmp.Or(test.preemption, "{}")}, test.reserver...)
				assert.Equal(t, test.starts, offer(c, append(test.work, with.GPUs(4))...))
				assert.Empty(t, c.Pods.Evicted())
			})
		})
	}
}

func TestWorkThatOverstaysGoesOnlyWhenThatStartsTheReserver(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		reserveIdleNode(c, nil)
		require.Equal(t, 2*time.Hour, expected(c, "big-0"))
		c.Pod("filler", with.GPUs(4), with.TimeLimit("5m"))
		simulation.Pass(time.Hour)
		require.Equal(t, "n0", nodeOf(c, "filler"))
		c.Start(simulation.Options{})
		simulation.Pass(49 * time.Minute)
		require.False(t, offer(c, with.GPUs(1)), "a known start needs no progress, and outlives a restart")
		require.Empty(t, c.Pods.Evicted())
		simulation.Pass(time.Minute)
		assert.ElementsMatch(t, []string{"filler", "long"}, c.Pods.Evicted())
		assert.ElementsMatch(t, []string{"n0", "n1"}, []string{nodeOf(c, "big-0"), nodeOf(c, "big-1")})
	})
}

func TestJobsThatAlwaysOverrunDoNotEvictEachOtherForEver(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		submit := func(name string) { c.Pod(name, with.GPUs(8), with.Owner("Job", name[:1]), with.TimeLimit("1m")) }
		c.Pods.OnGone = func(pod *v1.Pod) { submit(pod.Name + "x") }
		addNodes(c, 1)
		c.Start(simulation.Options{})
		for _, name := range []string{"a", "b", "c"} {
			submit(name)
			simulation.Pass(2 * time.Second)
		}
		simulation.Pass(2 * time.Hour)
		assert.Equal(t, []string{"a", "b"}, c.Pods.Evicted())
	})
}

func TestAnOverrunIsEvictedFromAnotherQueueOnlyIfThatCannotReclaim(t *testing.T) {
	for _, test := range []struct {
		victim, preemptor string
		evicts            bool
	}{{"owed", "borrower", false}, {"borrower", "other", true}, {"owed", "owed", true}, {"owed", "", true}} {
		simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
			addNodes(c, 1)
			c.SetQueue(with.NewQueue("owed", with.Guaranteed(8)))
			c.SetQueue(with.NewQueue("borrower"))
			c.SetQueue(with.NewQueue("other"))
			c.Pod("victim", with.OnNode("n0"), with.GPUs(8), with.Queue(test.victim), with.TimeLimit("1m"))
			c.Pod("lower", with.GPUs(8), with.Queue(test.victim), with.Priority(-1))
			c.Start(simulation.Options{})
			simulation.Pass(2 * time.Minute)
			require.Empty(t, c.Pods.Evicted(), "%+v", test)
			c.Pod("preemptor", with.GPUs(8), with.Queue(test.preemptor))
			simulation.Pass(time.Second)
			assert.Equal(t, test.evicts, slices.Contains(c.Pods.Evicted(), "victim"), "%+v", test)
		})
	}
}

func TestReservationsAfterTheFirstAreBounded(t *testing.T) {
	const nodes = 30
	for percent, reserved := range map[int]int{0: 1 + 8, 50: 1 + nodes/2} {
		simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
			addNodes(c, nodes)
			for i := range nodes {
				c.Pod(fmt.Sprint("small-", i), with.OnNode(fmt.Sprint("n", i)), with.GPUs(1), with.TimeLimit("1d"))
				c.Pod(fmt.Sprint("whole-", i), with.GPUs(8))
			}
			c.Start(simulation.Options{Args: map[string]string{"Coscheduling": fmt.Sprintf("{maxReservedPercent: %d}", percent)}})
			simulation.Pass(reserving)
			var started int
			for i := range nodes {
				c.Pod(fmt.Sprint("late-", i), with.GPUs(7))
				if simulation.Pass(time.Second); nodeOf(c, fmt.Sprint("late-", i)) != "" {
					started++
				}
			}
			assert.Equal(t, nodes-reserved, started, "at %d %%", percent)
		})
	}
}

func TestAReservationThatKeepsNothingIdleIsOutsideTheBound(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		const nodes = 12
		addNodes(c, nodes)
		for i := range nodes {
			c.Pod(fmt.Sprint("old-", i), with.OnNode(fmt.Sprint("n", i)), with.GPUs(8), with.TimeLimit("1d"))
			c.Pod(fmt.Sprint("whole-", i), with.GPUs(8))
		}
		c.Start(simulation.Options{})
		simulation.Pass(reserving)
		for i := range nodes {
			assert.True(t, diagnosis.Stored(c.Pods.Get(fmt.Sprint("whole-", i))).Reserved, i)
		}
	})
}

func TestAReservationTakesTheRackThatIsFreeFirst(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		for node, limit := range map[string]string{"a0": "20m", "a1": "9h", "b0": "2h", "b1": "3h"} {
			c.Node(node, with.GPUs(8), with.Label("rack", node[:1]))
			c.Pod("on-"+node, with.OnNode(node), with.GPUs(4), with.TimeLimit(limit))
		}
		addGang(c, "big", 2, with.GPUs(8), with.Annotation(v1alpha1.RequiredTopologyAnnotation, "rack"))
		c.Start(simulation.Options{})
		simulation.Pass(reserving)
		open := func(rack string) bool { return offer(c, with.GPUs(1), with.NodeSelector("rack", rack)) }
		assert.Equal(t, 3*time.Hour, expected(c, "big-0"))
		assert.Equal(t, []bool{true, false}, []bool{open("a"), open("b")})

		c.Pods.Remove("on-a1")
		simulation.Pass(time.Minute)
		assert.Equal(t, 20*time.Minute, expected(c, "big-0"))
		assert.Equal(t, []bool{false, true}, []bool{open("a"), open("b")})
	})
}

func TestAReservationKeepsQuotaUnlessItsQueueIsPaused(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		addNodes(c, 4)
		team := with.Queue("team")
		c.SetQueue(with.NewQueue("team", with.Limit(16)))
		c.Pod("long", with.OnNode("n0"), with.GPUs(8), team, with.TimeLimit("2h"))
		addGang(c, "big", 2, with.GPUs(8), team)
		c.Start(simulation.Options{})
		simulation.Pass(reserving)
		assert.Equal(t, 2*time.Hour, expected(c, "big-0"))
		assert.False(t, offer(c, with.GPUs(1), team))
		assert.True(t, offer(c, with.GPUs(8), team, with.TimeLimit("1h")))

		c.SetQueue(with.NewQueue("team", with.Limit(16), with.Paused()))
		addGang(c, "other", 3, with.GPUs(8))
		simulation.Pass(time.Minute)
		assert.NotEmpty(t, nodeOf(c, "other-0"))
		assert.Zero(t, expected(c, "big-0"))
	})
}

func TestEachInLineIsToldItsStartAndSmallMovesCostNoWrite(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		addNodes(c, 1)
		c.Pod("first", with.OnNode("n0"), with.GPUs(8), with.TimeLimit("1h"))
		c.Start(simulation.Options{Args: map[string]string{"Coscheduling": "{reserveAfter: 0s}"}})
		line := []string{"a", "b", "c", "d"}
		for i, limit := range []string{"10h", "1h", "", "1h"} {
			c.Pod(line[i], with.GPUs(8), with.TimeLimit(limit))
			simulation.Pass(2 * time.Second)
		}
		told := func() (starts []time.Duration) {
			simulation.Pass(10 * time.Second)
			for _, pod := range line {
				starts = append(starts, expected(c, pod))
			}
			return starts
		}
		require.Equal(t, []time.Duration{time.Hour, 11 * time.Hour, 12 * time.Hour, 0}, told())
		writes := c.Pods.Changes()
		c.Start(simulation.Options{Args: map[string]string{"Coscheduling": "{reserveAfter: 0s}"}})
		simulation.Pass(10 * time.Minute)
		assert.Equal(t, writes, c.Pods.Changes(), "a restart tells nothing new")

		c.Pods.Remove("first")
		assert.Equal(t, []time.Duration{0, 11 * time.Hour, 12 * time.Hour, 0}, told(), "50 minutes are not much of 11 hours")
		c.Pods.Remove("a")
		line = line[1:]
		assert.Equal(t, []time.Duration{0, 70 * time.Minute, 0}, told())
	})
}

func TestAPodJoinsThoseThatEndWhenItDoes(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		addNodes(c, 3)
		limits := []string{"1h", "7d", "1d"}
		for i, limit := range limits {
			c.Pod(fmt.Sprint("old-", i), with.OnNode(fmt.Sprint("n", i)), with.GPUs(4), with.TimeLimit(limit))
		}
		c.Start(simulation.Options{})
		for i, limit := range slices.Backward(limits) {
			c.Pod("new", with.GPUs(1), with.TimeLimit(limit))
			simulation.Pass(time.Second)
			assert.Equal(t, fmt.Sprint("n", i), nodeOf(c, "new"), limit)
			c.Pods.Remove("new")
		}
	})
}

func TestALineOfReserversStarvesNoWorkThatIsAheadOfIt(t *testing.T) {
	for _, queue := range []string{"heavy", "light", ""} {
		simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
			addNodes(c, 1)
			c.SetQueue(with.NewQueue("heavy"))
			c.SetQueue(with.NewQueue("light"))
			whole := func(i int) { c.Pod(fmt.Sprint("whole-", i), with.GPUs(8), with.Queue("heavy"), with.TimeLimit("1h")) }
			c.Start(simulation.Options{})
			for i := range 2 {
				whole(i)
				simulation.Pass(reserving)
			}
			c.Pod("small", with.GPUs(1), with.Queue(queue))
			simulation.Pass(time.Second)
			whole(2)
			simulation.Pass(reserving)
			c.Pods.Remove("whole-0")
			simulation.Pass(reserving)
			require.Equal(t, "n0", nodeOf(c, "whole-1"), "it had reserved before the small pod came to %q", queue)
			c.Pods.Remove("whole-1")
			simulation.Pass(time.Second)
			assert.Equal(t, "n0", nodeOf(c, "small"), "in %q", queue)
		})
	}
}

func TestAReservationDoesNotExposeItsQueuesHolds(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		addNodes(c, 2)
		owed := with.Queue("owed")
		c.SetQueue(with.NewQueue("owed", with.Guaranteed(4)))
		c.SetQueue(with.NewQueue("other"))
		c.Pod("safe", with.OnNode("n0"), with.GPUs(8), with.Priority(30), with.TimeLimit("1d"))
		c.Pod("half", with.OnNode("n1"), with.GPUs(4), with.Priority(30))
		c.Pod("slow", with.OnNode("n1"), with.GPUs(4), with.Queue("other"), with.ExitAfter(20*time.Second))
		c.Pod("reserver", with.GPUs(8), with.Priority(20), owed, with.NeverPreempting())
		c.Start(simulation.Options{})
		simulation.Pass(reserving)
		c.Pod("small", with.GPUs(4), with.Priority(10), owed)
		simulation.Pass(time.Second)
		c.Pod("rival", with.GPUs(4), with.Priority(20), with.Queue("other"))
		simulation.Pass(time.Minute)
		assert.Equal(t, "n1", nodeOf(c, "small"))
		assert.Equal(t, []string{"slow"}, c.Pods.Evicted())
	})
}

func TestAGangKeepsItsDrainedNodesUnlessOthersAreMuchSooner(t *testing.T) {
	for limit, start := range map[string]time.Duration{"1h": 2 * time.Hour, "5m": 15 * time.Minute} {
		simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
			reserveIdleNode(c, nil)
			c.Pod("other", with.OnNode("new"), with.GPUs(8), with.TimeLimit(limit), with.Priority(1))
			simulation.Pass(time.Second)
			c.Node("new", with.GPUs(8))
			simulation.Pass(time.Minute)
			assert.Equal(t, start, expected(c, "big-0"), limit)
		})
	}
}

func TestAReserverWithNoKnownStartNamesItsNodes(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		addNodes(c, 2)
		c.Pod("big", with.OnNode("n0"), with.GPUs(7))
		c.Pod("small", with.OnNode("n1"), with.GPUs(1))
		c.Pod("whole", with.GPUs(8))
		c.Start(simulation.Options{})
		simulation.Pass(reserving)
		assert.Equal(t, diagnosis.Estimate{ReservedNodes: map[string]float64{"n1": 8}}, diagnosis.EstimateOf(c.Pods.Get("whole")))

		c.Start(simulation.Options{Args: map[string]string{"Coscheduling": "{reserveAfter: 0s}"}})
		simulation.Pass(time.Minute)
		assert.Zero(t, diagnosis.EstimateOf(c.Pods.Get("whole")), "a leader that reserves nothing takes it back")
	})
}

func TestWorkThatAnotherQueuesReservationKeepsOutHasAnExpectedStart(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		addNodes(c, 1)
		c.SetQueue(with.NewQueue("large"))
		c.SetQueue(with.NewQueue("small"))
		c.Start(simulation.Options{})
		c.Pod("old", with.GPUs(4), with.Queue("large"), with.TimeLimit("1h"))
		simulation.Pass(time.Second)
		c.Pod("whole", with.GPUs(8), with.Queue("large"), with.TimeLimit("2h"))
		simulation.Pass(reserving)
		c.Pod("long", with.GPUs(1), with.Queue("small"), with.TimeLimit("3h"))
		simulation.Pass(time.Minute)
		reserver := diagnosis.EstimateOf(c.Pods.Get("whole"))
		require.True(t, reserver.Reserved)
		assert.WithinDuration(t, reserver.Start.Add(2*time.Hour), diagnosis.EstimateOf(c.Pods.Get("long")).Start, time.Minute)
	})
}

func TestALargeReservationOutlastsASmallOneThatGoesAheadOfIt(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		const nodes, drained = 12, 6
		addNodes(c, nodes)
		c.Node("other", with.GPUs(8), with.Label("pool", "other"))
		c.Pod("there", with.OnNode("other"), with.GPUs(8), with.Priority(10), with.TimeLimit("3h"))
		for i := range nodes - drained {
			c.Pod(fmt.Sprint("old-", i), with.OnNode(fmt.Sprint("n", i)), with.GPUs(8), with.Priority(10), with.TimeLimit("2h"))
		}
		for i := range nodes {
			c.Pod(fmt.Sprint("large-", i), with.GPUs(8), with.Gang("large"), with.MinMember(nodes))
		}
		c.Start(simulation.Options{})
		simulation.Pass(reserving)
		c.Pod("late", with.GPUs(4))
		c.Pod("urgent", with.GPUs(8), with.Priority(5), with.NodeSelector("pool", "other"))
		simulation.Pass(reserving)

		require.True(t, diagnosis.EstimateOf(c.Pods.Get("urgent")).Reserved)
		assert.Len(t, diagnosis.EstimateOf(c.Pods.Get("large-0")).ReservedNodes, nodes)
		assert.Empty(t, nodeOf(c, "late"), "the nodes that have drained are kept")
	})
}
