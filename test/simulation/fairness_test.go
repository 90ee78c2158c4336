package simulation_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/simulation"
)

const userLabel = "example.com/user"

func bound(c *simulation.Cluster) (names []string) {
	for _, pod := range c.Pods.All() {
		if pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && pod.Status.Phase != v1.PodSucceeded && pod.Status.Phase != v1.PodFailed {
			names = append(names, pod.Name)
		}
	}
	return names
}

// Only one job runs at a time, so present use says nothing and the past alone must do. A minute stands for an hour, and the half-life is cut to match.
func TestAMonthIsSharedByWeight(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		weights, random := map[string]int32{"a": 1, "b": 1, "c": 2}, rand.New(rand.NewPCG(1, 1))
		c.Node("only", with.GPUs(8))
		made, gpus := 0, map[string]int{}
		submit := func(queue string) {
			made++
			name := fmt.Sprint(queue, made)
			gpus[name] = 5 + random.IntN(4)
			c.Pod(name, with.GPUs(gpus[name]), with.Queue(queue))
		}
		for _, queue := range []string{"a", "b", "c"} {
			c.SetQueue(with.NewQueue(queue, with.Weight(weights[queue])))
			submit(queue)
			submit(queue)
		}
		options := simulation.Options{Args: map[string]string{"QueueCapacity": "{usageHalfLife: 24m}"}}
		c.Start(options)
		simulation.Pass(5 * time.Second)
		hours, total := map[string]float64{}, 0.0
		for began, jobs := time.Now(), 1; time.Since(began) < 30*24*time.Minute; jobs++ {
			simulation.Pass(100 * time.Millisecond)
			running := bound(c)
			require.Len(t, running, 1)
			name, queue, runs := running[0], running[0][:1], time.Minute+time.Duration(random.IntN(300))*time.Second
			simulation.Pass(runs / 2)
			if jobs%50 == 0 {
				c.Start(options)
			}
			simulation.Pass(runs / 2)
			hours[queue], total = hours[queue]+float64(gpus[name])*runs.Hours(), total+float64(gpus[name])*runs.Hours()
			c.Pods.Remove(name)
			submit(queue)
		}
		simulation.Pass(5 * time.Second)
		for queue, weight := range weights {
			t.Logf("%s has %.1f %% of the GPU-hours", queue, 100*hours[queue]/total)
			assert.InEpsilon(t, float64(weight)/4, hours[queue]/total, 0.05, "the share of %s", queue)
			assert.InEpsilon(t, hours[queue], float64(c.QueueStatus(queue).GPUTime.GPUSeconds)/3600, 0.01, "the account of %s", queue)
		}
		assert.Empty(t, c.Pods.Evicted())
	})
}

func TestGPUTimeAcrossAnOutage(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		c.Node("only", with.GPUs(8))
		c.SetQueue(with.NewQueue("org"))
		c.SetQueue(with.NewQueue("team", with.Parent("org")))
		c.Pod("long", with.GPUs(4), with.Queue("team"))
		c.Pod("short", with.GPUs(2), with.Queue("team"))
		c.Start(simulation.Options{})
		simulation.Pass(5 * time.Second)
		first := c.QueueStatus("team").GPUTime
		simulation.Pass(time.Hour)
		c.Stop()
		simulation.Pass(30 * time.Hour)
		c.Start(simulation.Options{})
		simulation.Pass(time.Hour)
		assert.Equal(t, first, c.QueueStatus("team").GPUTime, "steady use is not written, by any leader")

		c.Stop()
		c.Pods.Remove("short")
		simulation.Pass(time.Minute)
		c.Start(simulation.Options{})
		simulation.Pass(5 * time.Second)
		c.Pods.Remove("long")
		simulation.Pass(5 * time.Second)
		ran := 32*time.Hour + 5*time.Second
		for _, queue := range []string{"team", "org"} {
			record := c.QueueStatus(queue).GPUTime
			assert.InDelta(t, 6*ran.Seconds()+4*65, record.GPUSeconds, 2*61, "what ended unseen may count until the next leader")
			assert.Less(t, record.RecentGPUSeconds, record.GPUSeconds*3/4)
			assert.Nil(t, record.GPUs)
		}

		c.DeleteQueue("team")
		c.SetQueue(with.NewQueue("team"))
		simulation.Pass(5 * time.Second)
		assert.Nil(t, c.QueueStatus("team").GPUTime, "a new queue of the same name has no past")
	})
}

func TestWhoseTurnItIs(t *testing.T) {
	type cluster = *simulation.Cluster
	user := func(name string) with.PodOption { return with.Label(userLabel, name) }
	past := func(c cluster, options ...with.PodOption) {
		c.Pod("past", append(options, with.GPUs(8))...)
		simulation.Pass(10 * time.Minute)
	}
	for name, test := range map[string]struct {
		queues map[string][]with.QueueOption
		args   string
		// play runs on a node of 8 GPUs. A pod named "past" is removed after it.
		play func(cluster)
		want []string
	}{
		"the queue that used less": {queues: map[string][]with.QueueOption{"a": nil, "b": nil}, want: []string{"b"}, play: func(c cluster) {
			past(c, with.Queue("a"))
			c.Pod("a", with.GPUs(8), with.Queue("a"))
			c.Pod("b", with.GPUs(8), with.Queue("b"))
		}},
		"the older, if the past does not count": {queues: map[string][]with.QueueOption{"a": nil, "b": nil}, args: "{usageHalfLife: 0s}", want: []string{"a"}, play: func(c cluster) {
			past(c, with.Queue("a"))
			c.Pod("a", with.GPUs(8), with.Queue("a"))
			c.Pod("b", with.GPUs(8), with.Queue("b"))
		}},
		"the user who used less": {queues: map[string][]with.QueueOption{"org": {with.PerUser(userLabel)}, "a": {with.Parent("org")}}, want: []string{"bob"}, play: func(c cluster) {
			past(c, with.Queue("a"), user("ann"))
			c.Pod("ann", with.GPUs(8), with.Queue("a"), user("ann"))
			c.Pod("bob", with.GPUs(8), with.Queue("a"), user("bob"))
		}},
		"what is put first, in any queue": {queues: map[string][]with.QueueOption{"a": {with.First("default/job")}, "b": nil}, want: []string{"a"}, play: func(c cluster) {
			past(c, with.Queue("a"))
			c.Pod("b", with.GPUs(8), with.Queue("b"))
			c.Pod("a", with.GPUs(8), with.Queue("a"), with.Owner("Job", "job"))
		}},
		"but not before a higher priority": {queues: map[string][]with.QueueOption{"a": {with.First("default/first")}}, want: []string{"high"}, play: func(c cluster) {
			past(c, with.Priority(10))
			c.Pod("first", with.GPUs(8), with.Queue("a"))
			c.Pod("high", with.GPUs(8), with.Queue("a"), with.Priority(1))
		}},
		"another user, when the first of a strict queue is at a limit": {queues: map[string][]with.QueueOption{"a": {with.StrictFIFO(), with.PerUser(userLabel, with.Limit(2))}},
			want: []string{"ann0", "bob"}, play: func(c cluster) {
				c.Pod("ann0", with.GPUs(2), with.Queue("a"), user("ann"))
				c.Pod("ann1", with.GPUs(2), with.Queue("a"), user("ann"))
				c.Pod("bob", with.GPUs(2), with.Queue("a"), user("bob"))
			}},
		"owners, before a borrower that they would evict together": {queues: map[string][]with.QueueOption{"a": {with.Guaranteed(4)}, "b": {with.Guaranteed(4)}, "guest": nil},
			want: []string{"a", "b"}, play: func(c cluster) {
				past(c, with.Priority(20))
				c.Pod("guest", with.GPUs(4), with.Queue("guest"), with.Priority(10))
				c.Pod("a", with.GPUs(4), with.Queue("a"))
				c.Pod("b", with.GPUs(4), with.Queue("b"))
			}},
		"the borrower, if the owner never evicts": {queues: map[string][]with.QueueOption{"a": {with.Guaranteed(8)}, "guest": nil}, want: []string{"guest"}, play: func(c cluster) {
			past(c, with.Priority(20))
			c.Pod("guest", with.GPUs(8), with.Queue("guest"), with.Priority(10))
			c.Pod("a", with.GPUs(8), with.Queue("a"), with.NeverPreempting())
		}},
		"the borrower, if the owner fits nowhere": {queues: map[string][]with.QueueOption{"a": {with.Guaranteed(16)}, "guest": nil}, want: []string{"guest"}, play: func(c cluster) {
			past(c, with.Priority(20))
			c.Pod("guest", with.GPUs(8), with.Queue("guest"), with.Priority(10))
			c.Pod("a", with.GPUs(16), with.Queue("a"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
				c.Node("only", with.GPUs(8))
				for queue, options := range test.queues {
					c.SetQueue(with.NewQueue(queue, options...))
				}
				options := simulation.Options{Args: map[string]string{}}
				if test.args != "" {
					options.Args["QueueCapacity"] = test.args
				}
				c.Start(options)
				simulation.Pass(time.Second)
				test.play(c)
				simulation.Pass(5 * time.Second)
				if c.Pods.Get("past") != nil {
					c.Pods.Remove("past")
				}
				simulation.Pass(time.Minute)
				assert.ElementsMatch(t, test.want, bound(c))
				assert.Empty(t, c.Pods.Evicted())
			})
		})
	}
}

func TestAnOwnerKeepsOffTheNodeOfABorrowerThatItOvertakes(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		c.Node("small", with.GPUs(4), with.Label("size", "small"))
		c.Node("large", with.GPUs(8))
		c.SetQueue(with.NewQueue("owner", with.Guaranteed(4)))
		c.SetQueue(with.NewQueue("guest"))
		c.Pod("guest", with.GPUs(4), with.Queue("guest"), with.Priority(10), with.NodeSelector("size", "small"))
		c.Pod("owner", with.GPUs(4), with.Queue("owner"))
		c.Start(simulation.Options{})
		simulation.Pass(time.Minute)
		assert.ElementsMatch(t, []string{"guest", "owner"}, bound(c))
	})
}

func TestAPausedQueueReplacesOnlyWhatItLoses(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		c.Node("only", with.GPUs(16))
		c.SetQueue(with.NewQueue("team", with.Paused()))
		pod := func(name, job string, options ...with.PodOption) {
			c.Pod(name, append(options, with.GPUs(1), with.Queue("team"), with.Owner("Job", job), with.PodFunc(func(pod *v1.Pod) { pod.Spec.RestartPolicy = v1.RestartPolicyNever }))...)
		}
		for _, job := range []string{"fails", "succeeds", "grows"} {
			pod(job+"-0", job, with.OnNode("only"))
		}
		pod("gang-0", "gang", with.OnNode("only"), with.MinMember(2))
		pod("gang-1", "gang", with.OnNode("only"), with.MinMember(2))
		c.Start(simulation.Options{})
		simulation.Pass(5 * time.Second)
		c.Pods.Finish("fails-0", v1.PodFailed)
		c.Pods.Finish("succeeds-0", v1.PodSucceeded)
		c.Pods.Finish("gang-1", v1.PodFailed)
		simulation.Pass(time.Second)
		for _, job := range []string{"fails", "succeeds", "grows"} {
			pod(job+"-1", job)
		}
		simulation.Pass(time.Second)
		pod("fails-2", "fails")
		pod("gang-2", "gang", with.MinMember(2))
		simulation.Pass(time.Minute)
		pod("gang-3", "gang", with.MinMember(2))
		simulation.Pass(time.Minute)
		assert.ElementsMatch(t, []string{"fails-1", "grows-0", "gang-0", "gang-2"}, bound(c))
	})
}

func TestWorkThatIsExitingCostsItsQueueNoOther(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		c.Node("only", with.GPUs(8))
		c.SetQueue(with.NewQueue("a", with.Guaranteed(4)))
		c.SetQueue(with.NewQueue("b", with.Guaranteed(4)))
		c.Pod("stays", with.GPUs(4), with.Queue("a"), with.OnNode("only"))
		c.Pod("exits", with.GPUs(4), with.Queue("a"), with.OnNode("only"), with.ExitAfter(20*time.Second))
		require.NoError(t, c.Client.CoreV1().Pods(metav1.NamespaceDefault).Delete(t.Context(), "exits", metav1.DeleteOptions{}))
		c.Pod("owner", with.GPUs(4), with.Queue("b"))
		c.Start(simulation.Options{Args: map[string]string{"GPUPreemption": "{victimExitTimeout: 1s}"}})
		simulation.Pass(time.Minute)
		assert.ElementsMatch(t, []string{"stays", "owner"}, bound(c))
	})
}
