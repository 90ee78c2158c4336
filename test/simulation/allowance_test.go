package simulation_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/simulation"
)

// callingForNodes lets the scheduler come to rest, and names the pods that an autoscaler would act on. All others must wait for quota.
func callingForNodes(t *testing.T, c *simulation.Cluster) (names []string) {
	t.Helper()
	simulation.Pass(5 * time.Second)
	for _, pod := range c.Pods.All() {
		switch reason := sandbox.Condition(pod, v1.PodScheduled).Reason; {
		case pod.Spec.NodeName != "" || pod.Status.NominatedNodeName != "":
		case reason == v1.PodReasonUnschedulable:
			names = append(names, pod.Name)
		default:
			assert.Equal(t, v1alpha1.ReasonWaitingForQueue, reason, pod.Name)
		}
	}
	return names
}

// staysQuiet checks that neither the periodic retry nor a restart writes a pod.
func staysQuiet(t *testing.T, c *simulation.Cluster) {
	t.Helper()
	changes := c.Pods.Changes()
	c.Start(simulation.Options{RetryAllAfter: time.Minute, Args: map[string]string{"Coscheduling": "{reserveAfter: 0s}"}})
	simulation.Pass(3 * time.Minute)
	assert.Equal(t, changes, c.Pods.Changes(), "pods were written while nothing changed")
	assert.Empty(t, c.Errors())
}

func TestTheNextInLineCallsForANodeWhenQuotaIsFreed(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		c.Node("plain")
		c.SetQueue(with.NewQueue("team", with.Limit(16)))
		c.Start(simulation.Options{})
		simulation.Pass(time.Second)
		// They come within one second, and a restart lists them the other way round.
		for _, name := range []string{"f", "e", "d", "c", "b", "a"} {
			c.Pod(name, with.GPUs(8), with.Queue("team"))
		}
		require.Equal(t, []string{"e", "f"}, callingForNodes(t, c))
		assert.Equal(t, 12, c.Pods.Changes(), "each is told once")
		assert.Equal(t, `queue "team" is short of nvidia.com/gpu: asked 8, used 0 and 16 earmarked for work that waits for nodes, limit 16`,
			sandbox.Condition(c.Pods.Get("a"), v1.PodScheduled).Message)

		c.Pods.Remove("f")
		require.Equal(t, []string{"d", "e"}, callingForNodes(t, c))
		last := c.Pods.Get("a")
		c.Node("bought", with.GPUs(8))
		require.Equal(t, []string{"d"}, callingForNodes(t, c))
		c.Pods.Finish("e", v1.PodSucceeded)
		require.Equal(t, []string{"c"}, callingForNodes(t, c))
		assert.Equal(t, "bought", nodeOf(c, "d"))
		assert.Same(t, last, c.Pods.Get("a"), "a pod whose answer stays is not written")
		staysQuiet(t, c)

		c.Pod("urgent", with.GPUs(8), with.Queue("team"), with.Priority(10), with.NodeSelector("pool", "empty"))
		require.Equal(t, []string{"urgent"}, callingForNodes(t, c))
		c.SetQueue(with.NewQueue("team", with.Limit(24)))
		calling := callingForNodes(t, c)
		require.Len(t, calling, 2, "any one of the three, whose order the restart has lost")
		require.Contains(t, calling, "urgent")
		c.SetQueue(with.NewQueue("team"))
		require.Equal(t, []string{"a", "b", "c", "urgent"}, callingForNodes(t, c))
		c.SetQueue(with.NewQueue("team", with.Limit(16)))
		require.Equal(t, []string{"urgent"}, callingForNodes(t, c))
	})
}

func TestWorkThatWaitsForQuotaStillStartsWhereItFits(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		c.SetQueue(with.NewQueue("team", with.Limit(8)))
		c.Pod("big", with.GPUs(8), with.Queue("team"))
		simulation.Pass(time.Second)
		c.Pod("small", with.GPUs(1), with.Queue("team"))
		c.Start(simulation.Options{})
		require.Equal(t, []string{"big"}, callingForNodes(t, c))
		c.Node("n", with.GPUs(1))
		assert.Empty(t, callingForNodes(t, c), "the quota that big was to have is gone")
		assert.Equal(t, "n", nodeOf(c, "small"))
		staysQuiet(t, c)
	})
}

func TestWorkThatIsOvertakenInAStrictQueueStopsCallingForNodes(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		c.Node("plain")
		c.SetQueue(with.NewQueue("team", with.StrictFIFO()))
		c.Start(simulation.Options{})
		c.Pod("early", with.GPUs(8), with.Queue("team"))
		require.Equal(t, []string{"early"}, callingForNodes(t, c))
		c.Pod("urgent", with.GPUs(8), with.Queue("team"), with.Priority(10))
		require.Equal(t, []string{"urgent"}, callingForNodes(t, c))
		c.Pods.Remove("urgent")
		require.Equal(t, []string{"early"}, callingForNodes(t, c))
	})
}

func TestWhichPodsCallForNodes(t *testing.T) {
	team, eight := with.Queue("team"), with.GPUs(8)
	missingClaim := with.PodFunc(func(pod *v1.Pod) {
		pod.Spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "absent"}}}}
	})
	// Each batch is a second younger than the one before.
	type batch struct {
		name    string
		count   int
		options []with.PodOption
	}
	pods := func(name string, count int, options ...with.PodOption) batch { return batch{name, count, options} }
	gang := func(name string, count, minimum int, options ...with.PodOption) batch {
		return batch{name, count, append(options, with.MinMember(minimum), with.Owner("Job", name))}
	}
	role := func(name string, count, minimum int, options ...with.PodOption) batch {
		return batch{name, count, append(options, team, with.MinMember(2), with.Owner("Job", "serve"),
			with.Label(v1alpha1.RoleLabel, name), with.Label(v1alpha1.RoleMinMemberLabel, fmt.Sprint(minimum)))}
	}
	member := func(name string, count, minimum int, options ...with.PodOption) batch {
		return batch{name, count, append(options, team, with.MinMember(minimum), with.Owner("Job", "train"))}
	}
	onFree := []with.PodOption{with.GPUs(4), with.NodeSelector("pool", "free")}
	for name, test := range map[string]struct {
		batches []batch
		want    []string
	}{
		"a gang whole or not at all": {[]batch{gang("a", 2, 2, team, eight), gang("b", 2, 2, team, eight), pods("c", 2, team, eight)}, []string{"a-0", "a-1", "c-0"}},
		"extra members one by one":   {[]batch{gang("a", 5, 2, team, eight)}, []string{"a-0", "a-1", "a-2"}},
		"no extra without its gang":  {[]batch{pods("a", 2, team, eight), gang("b", 3, 2, team, eight)}, []string{"a-0", "a-1"}},
		"extras of a gang that runs": {[]batch{gang("a", 5, 1, team, with.GPUs(4), with.NodeSelector("pool", "free")), pods("b", 1, team, eight)}, []string{"a-1", "a-2", "a-3", "a-4"}},
		"each role's minimum first":  {[]batch{role("decode", 4, 1, eight), role("prefill", 2, 1, eight)}, []string{"decode-0", "decode-1", "prefill-0"}},
		"no role without the other":  {[]batch{pods("a", 1, team, eight), role("decode", 3, 1, with.GPUs(6)), role("prefill", 2, 2, eight)}, []string{"a-0"}},
		"the lead, though it is last": {[]batch{member("worker", 4, 2, eight), member("head", 1, 2, eight, with.Label("ray.io/node-type", "head"))},
			[]string{"head-0", "worker-0", "worker-1"}},
		"the cheapest minimum":    {[]batch{pods("a", 1, team, eight), member("big", 2, 2, eight), member("small", 2, 2, with.GPUs(5))}, []string{"a-0", "small-0", "small-1"}},
		"extras by their own age": {[]batch{member("a", 2, 2, eight), pods("b", 1, team, eight), member("c", 1, 2, eight)}, []string{"a-0", "a-1", "b-0"}},
		"extras by their own priority": {[]batch{member("a", 1, 1, onFree...), pods("b", 2, team, eight, with.Priority(5), with.NeverPreempting()),
			member("c", 2, 1, eight), member("d", 2, 1, eight, with.Priority(9), with.NeverPreempting())}, []string{"d-0", "d-1"}},
		"a parent's limit, in turns": {[]batch{pods("a", 3, with.Queue("left"), eight), pods("b", 3, with.Queue("right"), eight)}, []string{"a-0", "b-0"}},
		"the flavors that exist":     {[]batch{pods("a", 4, with.Queue("mixed"), eight)}, []string{"a-0", "a-1"}},
		"one flavor": {[]batch{pods("a", 2, with.Queue("mixed"), eight, with.NodeSelector("model", "h100")), pods("b", 2, with.Queue("mixed"), eight)},
			[]string{"a-0", "b-0"}},
		"a flavor with no node yet": {[]batch{pods("a", 3, with.Queue("mixed"), eight, with.NodeSelector("model", "b200"))}, []string{"a-0", "a-1"}},
		"pods that no node helps take nothing": {
			[]batch{pods("claim", 1, team, eight, missingClaim), pods("pinned", 1, team, eight, with.NodeSelector(v1.LabelHostname, "h100")), pods("a", 4, team, eight)},
			[]string{"a-0", "a-1", "a-2", "claim-0", "pinned-0"}},
		"a gang that no node helps comes last": {[]batch{gang("claim", 2, 2, team, eight, missingClaim), pods("a", 2, team, eight)}, []string{"a-0", "a-1"}},
		"a preemptor's extra members": {[]batch{pods("victim", 1, with.GPUs(4), with.OnNode("free"), with.Priority(-1), with.ExitAfter(20*time.Second)),
			gang("a", 8, 1, team, with.GPUs(4))}, []string{"a-1", "a-2", "a-3", "a-4", "a-5"}},
	} {
		t.Run(name, func(t *testing.T) {
			simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
				for _, model := range []string{"a100", "h100"} {
					c.Node(model, eight, with.Label("model", model))
					c.Pod("on-"+model, eight, with.OnNode(model))
				}
				c.Node("free", with.GPUs(4), with.Label("pool", "free"))
				c.SetQueue(with.NewQueue("team", with.Limit(24)))
				c.SetQueue(with.NewQueue("org", with.Limit(16)))
				c.SetQueue(with.NewQueue("left", with.Parent("org")))
				c.SetQueue(with.NewQueue("right", with.Parent("org")))
				c.SetQueue(with.NewQueue("mixed", with.Flavor("a100", "model", with.Limit(8)), with.Flavor("h100", "model", with.Limit(8)), with.Flavor("b200", "model", with.Limit(16))))
				for _, b := range test.batches {
					for i := range b.count {
						c.Pod(fmt.Sprint(b.name, "-", i), b.options...)
					}
					simulation.Pass(time.Second)
				}
				c.Start(simulation.Options{})
				assert.Equal(t, test.want, callingForNodes(t, c))
				if len(c.Pods.Evicted()) == 0 {
					staysQuiet(t, c)
				}
			})
		})
	}
}

func TestABacklogIsNotWrittenWhenItsHeadMoves(t *testing.T) {
	const backlog = 2000
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		c.SetQueue(with.NewQueue("team", with.Limit(16)))
		c.Node("n", with.GPUs(8))
		for i := range backlog {
			c.Pod(fmt.Sprintf("p%05d", i), with.GPUs(8), with.Queue("team"))
		}
		c.Start(simulation.Options{})
		require.Len(t, callingForNodes(t, c), 1)
		for range 3 {
			before := c.Pods.All()
			c.Pods.Finish(before[slices.IndexFunc(before, takesRoom)].Name, v1.PodSucceeded)
			require.Len(t, callingForNodes(t, c), 1)
			written := slices.DeleteFunc(before, func(pod *v1.Pod) bool { return pod == c.Pods.Get(pod.Name) })
			assert.Len(t, written, 3, "one has finished, one has started, and one calls for a node")
		}
		staysQuiet(t, c)
	})
}

func saysUnschedulable(pod *v1.Pod) bool {
	return pod.Spec.NodeName == "" && sandbox.Condition(pod, v1.PodScheduled).Reason == v1.PodReasonUnschedulable
}

// calling names the pods that call for nodes.
func (w *world) calling() (names []string) {
	for _, pod := range w.Pods.All() {
		if saysUnschedulable(pod) {
			names = append(names, pod.Name)
		}
	}
	return names
}

// checkCallsForNodes checks that the pods that call for nodes fit their queues' limits, and that no lone pod could join them. No room may be held.
func (w *world) checkCallsForNodes() {
	pods := w.Pods.All()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	used, called := w.recount(pods), map[string]int64{}
	for _, pod := range pods {
		if saysUnschedulable(pod) {
			for name := pod.Labels[v1alpha1.QueueLabel]; name != ""; name = w.queues[name].Parent {
				called[name] += gpusOf(pod)
			}
		}
	}
	passes := func(queue string, more int64) bool {
		limit, limited := w.queues[queue].Limit[with.GPU]
		return limited && used[account{queue: queue}]+called[queue]+more > limit.Value()
	}
	for queue, gpus := range called {
		assert.False(w.t, gpus > 0 && passes(queue, 0), "%d GPUs are called for, beyond the limit of %s", gpus, queue)
	}
	for _, pod := range pods {
		if said := diagnosis.Of(pod); said.Cause == diagnosis.QueueLimit && said.Gang == nil && said.Shortfalls[0].Flavor == "" {
			assert.True(w.t, passes(said.Shortfalls[0].Queue, gpusOf(pod)), "%s calls for no node, though the limit that it names has room", pod.Name)
		}
	}
}

func TestAReserverCallsForNodesThoughOneBehindItKeepsQuota(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		addNodes(c, 3)
		c.SetQueue(with.NewQueue("team", with.Limit(32)))
		for i := range 3 {
			c.Pod(fmt.Sprint("old-", i), with.OnNode(fmt.Sprint("n", i)), with.GPUs(8), with.Queue("team"), with.TimeLimit("1h"))
		}
		c.Start(simulation.Options{})
		for _, name := range []string{"first", "second"} {
			c.Pod(name, with.GPUs(8), with.Queue("team"))
			simulation.Pass(reserving)
			require.True(t, diagnosis.EstimateOf(c.Pods.Get(name)).Reserved, name)
		}
		assert.Equal(t, []string{"first"}, callingForNodes(t, c))
	})
}
