package simulation_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/simulation"
)

// These cases take minutes of the default timeouts, or a fault at one exact request.

func addGang(c *simulation.Cluster, name string, size int, options ...with.PodOption) {
	for i := range size {
		c.Pod(fmt.Sprint(name, "-", i), append(options, with.MinMember(size), with.Owner("Job", name))...)
	}
}

func nodeOf(c *simulation.Cluster, pod string) string { return c.Pods.Get(pod).Spec.NodeName }

func TestReservationBeginsLetsGoAndComesBack(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		c.Node("n0", with.GPUs(8))
		c.Node("n1", with.GPUs(8))
		c.Pod("endless", with.OnNode("n1"), with.GPUs(8))
		addGang(c, "big", 2, with.GPUs(8))
		c.Start(simulation.Options{})
		offer := func(name string) bool {
			c.Pod(name, with.GPUs(1))
			simulation.Pass(time.Second)
			return nodeOf(c, name) != ""
		}
		simulation.Pass(9 * time.Minute)
		require.True(t, offer("early"))
		c.Pods.Remove("early")
		simulation.Pass(2 * time.Minute)
		require.False(t, offer("kept-out"))
		simulation.Pass(10 * time.Minute)
		require.Equal(t, "n0", nodeOf(c, "kept-out"), "ten minutes brought no progress")
		c.Pods.Remove("kept-out")
		simulation.Pass(10 * time.Minute)
		require.False(t, offer("late"))
		c.Pods.Finish("endless", v1.PodSucceeded)
		simulation.Pass(time.Second)
		assert.ElementsMatch(t, []string{"n0", "n1"}, []string{nodeOf(c, "big-0"), nodeOf(c, "big-1")})
		assert.Empty(t, c.Pods.Evicted())
	})
}

func TestASchedulerThatAlwaysTakesTheRoomBackCostsFewEvictions(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		foreign := func(name string) { c.Pod(name, with.OnNode("n0"), with.GPUs(8), with.Scheduler("other")) }
		c.Pods.OnEvict = func(pod *v1.Pod) { foreign(pod.Name + "x") }
		c.Node("n0", with.GPUs(8))
		foreign("foreign")
		c.Pod("urgent", with.GPUs(8), with.Priority(10))
		c.Start(simulation.Options{RetryAllAfter: 5 * time.Minute})
		simulation.Pass(time.Hour)
		assert.Greater(t, len(c.Pods.Evicted()), 1, "it tries again")
		assert.Less(t, len(c.Pods.Evicted()), 10)
	})
}

// refuseDeletion fails the real deletion of a pod, but not its dry run, while the result is true.
func refuseDeletion(c *simulation.Cluster, name string) *atomic.Bool {
	refusing := &atomic.Bool{}
	refusing.Store(true)
	c.Client.PrependReactor("delete", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		deletion := action.(clienttesting.DeleteAction)
		return refusing.Load() && deletion.GetName() == name && len(deletion.GetDeleteOptions().DryRun) == 0, nil, apierrors.NewInternalError(errors.New("etcd is away"))
	})
	return refusing
}

func TestALeaderLeavesNoGangHalfEvicted(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		refusing := refuseDeletion(c, "victim-1")
		c.Node("n0", with.GPUs(8))
		addGang(c, "victim", 2, with.OnNode("n0"), with.GPUs(4))
		c.Pod("urgent", with.GPUs(4), with.Priority(10))
		c.Start(simulation.Options{})
		simulation.Pass(time.Minute)
		require.Equal(t, []string{"victim-0"}, c.Pods.Evicted())
		require.Equal(t, "n0", nodeOf(c, "urgent"))
		refusing.Store(false)
		simulation.Pass(5 * time.Minute)
		assert.Equal(t, []string{"victim-0", "victim-1"}, c.Pods.Evicted())
	})
}

func TestNothingIsEvictedUntilThePlanIsWritten(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		var works atomic.Bool
		c.Client.PrependReactor("patch", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
			return !works.Load() && action.(clienttesting.PatchAction).GetName() == "train-1", nil, apierrors.NewTooManyRequests("busy", 1)
		})
		c.Node("n0", with.GPUs(8))
		c.Pod("low", with.OnNode("n0"), with.GPUs(8))
		addGang(c, "train", 2, with.GPUs(4), with.Priority(10))
		c.Start(simulation.Options{})
		simulation.Pass(time.Minute)
		require.Empty(t, c.Pods.Evicted())
		works.Store(true)
		simulation.Pass(time.Minute)
		assert.Equal(t, []string{"low"}, c.Pods.Evicted())
		assert.Equal(t, "n0", nodeOf(c, "train-1"))
	})
}

// refuseBindsBut fails every other pod's bind until allow is called.
func refuseBindsBut(c *simulation.Cluster, name string) (allow func()) {
	var works atomic.Bool
	c.Client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return !works.Load() && action.(clienttesting.CreateAction).GetObject().(*v1.Binding).Name != name, nil, apierrors.NewInternalError(errors.New("etcd is away"))
	})
	return func() { works.Store(true) }
}

func TestAGangWhoseBindsFailForAWhileKeepsItsRoom(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		allow := refuseBindsBut(c, "train-0")
		c.Node("n0", with.GPUs(6))
		addGang(c, "train", 3, with.GPUs(2))
		c.Start(simulation.Options{})
		simulation.Pass(time.Second)
		c.Pod("rival", with.GPUs(2), with.NeverPreempting())
		simulation.Pass(5 * time.Minute)
		allow()
		simulation.Pass(20 * time.Minute)
		assert.Equal(t, []string{"n0", "n0", ""}, []string{nodeOf(c, "train-1"), nodeOf(c, "train-2"), nodeOf(c, "rival")})
		assert.Empty(t, c.Pods.Evicted())
	})
}

func TestANewLeaderUndoesAStartThatIsBehindInAStrictQueue(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		refuseBindsBut(c, "train-0")
		c.Node("n0", with.GPUs(8))
		c.SetQueue(with.NewQueue("strict", with.StrictFIFO()))
		addGang(c, "train", 2, with.GPUs(4), with.Queue("strict"))
		c.Start(simulation.Options{})
		simulation.Pass(time.Second)
		c.Stop()
		require.Equal(t, "n0", nodeOf(c, "train-0"))
		c.Pod("huge", with.GPUs(16), with.Queue("strict"), with.Priority(10))
		c.Start(simulation.Options{})
		simulation.Pass(20 * time.Minute)
		assert.Equal(t, []string{"train-0"}, c.Pods.Evicted())
	})
}

func TestANewLeaderFinishesOnlyAnEvictionThatMarkedTheWholeGang(t *testing.T) {
	for marks, evicted := range map[int][]string{1: nil, 2: {"train-0", "train-1"}} {
		simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
			c.Node("n0", with.GPUs(8))
			for i := range 2 {
				c.Pod(fmt.Sprint("train-", i), with.OnNode("n0"), with.MinMember(3), with.Owner("Job", "train"), with.PodFunc(func(pod *v1.Pod) {
					if i < marks {
						pod.Status.Conditions = []v1.PodCondition{{Type: v1.DisruptionTarget, Status: v1.ConditionTrue,
							Message: "muster: Preempted. Its gang goes whole.", LastTransitionTime: metav1.NewTime(time.Now().Add(time.Minute))}}
					}
				}))
			}
			simulation.Pass(2 * time.Minute)
			c.Start(simulation.Options{})
			simulation.Pass(time.Minute)
			assert.ElementsMatch(t, evicted, c.Pods.Evicted())
		})
	}
}

// The reclaimer's parent is above its guarantee of 0, but that is not what the reclaim rested on.
func TestReclaimInsideAParentThatBorrowsEndsTheCircleOfEvictions(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		jobs := map[byte][]with.PodOption{
			'o': {with.Queue("owed")}, 'n': {with.Priority(10)}, 'h': {with.Queue("other"), with.Priority(20)},
		}
		submit := func(name string) { c.Pod(name, append(jobs[name[0]], with.GPUs(8))...) }
		c.Pods.OnGone = func(pod *v1.Pod) { submit(pod.Name + "x") }
		c.Node("n0", with.GPUs(8))
		c.SetQueue(with.NewQueue("org", with.Guaranteed(0)))
		c.SetQueue(with.NewQueue("owed", with.Parent("org"), with.Guaranteed(8)))
		c.SetQueue(with.NewQueue("other", with.Parent("org")))
		c.Start(simulation.Options{})
		for _, name := range []string{"none", "high", "owed"} {
			submit(name)
			simulation.Pass(time.Minute)
		}
		assert.Equal(t, []string{"none", "high"}, c.Pods.Evicted())
	})
}

// The reclaimer's queue borrows again as soon as its own low priority is back, on another node.
func TestQueueThatBorrowsOnlyForItsLowerPrioritiesEndsTheCircleOfEvictions(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		jobs := map[byte][]with.PodOption{
			'o': {with.GPUs(8), with.Queue("owed"), with.Priority(5)},
			'n': {with.GPUs(8), with.Priority(10)},
			'h': {with.GPUs(8), with.Queue("other"), with.Priority(20)},
			'l': {with.GPUs(4), with.Queue("owed")},
		}
		submit := func(name string) { c.Pod(name, jobs[name[0]]...) }
		c.Pods.OnGone = func(pod *v1.Pod) { submit(pod.Name + "x") }
		c.Node("big", with.GPUs(8))
		c.Node("small", with.GPUs(4))
		c.SetQueue(with.NewQueue("owed", with.Guaranteed(8)))
		c.SetQueue(with.NewQueue("other"))
		c.Start(simulation.Options{})
		for _, name := range []string{"none", "high", "low", "owed"} {
			submit(name)
			simulation.Pass(time.Minute)
		}
		simulation.Pass(10 * time.Minute)
		assert.ElementsMatch(t, []string{"none", "high", "low"}, c.Pods.Evicted())
		assert.Equal(t, "big", nodeOf(c, "owed"))
	})
}

func TestBindThatTimesOutAfterItWorkedKeepsItsRoomWhileTheWatchLags(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		c.Pods.LiveLag = time.Minute
		serve := c.Client.ReactionChain
		c.Client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
			_, _ = (&clienttesting.Fake{ReactionChain: serve}).Invokes(action, nil) // the answer is what gets lost
			return true, nil, apierrors.NewTimeoutError("no answer", 0)
		})
		c.Node("n0", with.GPUs(8))
		c.Pod("first", with.GPUs(8), with.Priority(10))
		c.Pod("second", with.GPUs(8))
		c.Start(simulation.Options{})
		simulation.Pass(5 * time.Minute)
		assert.Equal(t, []string{"n0", ""}, []string{nodeOf(c, "first"), nodeOf(c, "second")})
	})
}

func TestVictimsThatAlwaysOverstayAreNotEvictedForEver(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		slow := func(name string) {
			c.Pod(name, with.GPUs(8), with.Queue("borrower"), with.Priority(10), with.ExitAfter(4*time.Minute))
		}
		c.Pods.OnEvict = func(pod *v1.Pod) { slow(pod.Name + "x") }
		c.Node("n0", with.GPUs(8))
		c.SetQueue(with.NewQueue("owed", with.Guaranteed(8)))
		c.SetQueue(with.NewQueue("borrower"))
		slow("slow")
		c.Start(simulation.Options{})
		simulation.Pass(time.Minute)
		c.Pod("owed", with.GPUs(8), with.Queue("owed"))
		simulation.Pass(time.Hour)
		assert.Equal(t, "n0", nodeOf(c, "owed"))
		assert.LessOrEqual(t, len(c.Pods.Evicted()), 2)
	})
}

func TestAMemberThatIsStillBeingEvictedStartsNoGang(t *testing.T) {
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) {
		refuseDeletion(c, "victim-1")
		c.Node("n0", with.GPUs(8))
		addGang(c, "victim", 2, with.OnNode("n0"), with.GPUs(4))
		c.Pod("urgent", with.GPUs(4), with.Priority(10))
		c.Start(simulation.Options{})
		simulation.Pass(time.Minute)
		c.Node("n1", with.GPUs(8))
		c.Pod("victim-2", with.GPUs(4), with.MinMember(2), with.Owner("Job", "victim"))
		simulation.Pass(time.Minute)
		assert.Equal(t, []string{"n0", ""}, []string{nodeOf(c, "urgent"), nodeOf(c, "victim-2")})
	})
}
