package integration

import (
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// halfCleared begins a scene in which the gang "train" holds n0 and n1. n0 is
// empty already, and the victim "slow" is still on n1.
func (c *scenes) halfCleared(name string) {
	c.t.Helper()
	c.scene(name)
	c.Nodes("n", 2, with.GPUs(8))
	c.running("fast", "n0", 8)
	c.running("slow", "n1", 8, untilRemoved())
	c.Gang("train", 2, with.GPUs(8), with.Priority(10))
	c.Start()
	c.evicted("fast", "slow")
	c.nominated("train", "n0", "n1")
	c.Until("the fast victim has gone", func() bool { return len(c.Find("fast")) == 0 })
}

func TestHoldLasts(t *testing.T) {
	c := newScenes(t)

	c.halfCleared("against a replacement, an equal, and a restart")
	c.Pod("replacement", with.GPUs(8))
	c.Pod("equal", with.GPUs(8), with.Priority(10))
	for _, waiting := range []string{"replacement", "equal"} {
		c.refused(waiting, "Unschedulable", "held", "autoscalers")
	}
	c.Node("n2", with.GPUs(8), with.Label("pool", "other"), with.Taint("other", "NoSchedule"))
	c.Restart()
	c.Ready()
	c.Remove("slow")
	c.bindsOn("train", "n0", "n1")
	c.evictsOnly("fast", "slow")

	c.scene("a restart evicts nothing more, although something cheaper has come")
	c.Nodes("n", 2, with.GPUs(8))
	c.running("slow", "n0", 8, untilRemoved())
	c.running("dear", "n1", 8, with.Priority(20))
	c.Pod("urgent", with.GPUs(8), with.Priority(10))
	c.Start()
	c.evicted("slow")
	c.Stop()
	c.Remove("dear")
	c.running("cheap", "n1", 1)
	c.Restart()
	c.Ready()
	c.evictsOnly("slow")
	c.Remove("slow")
	c.bindsOn("urgent", "n0")

	c.scene("a second preemptor finds victims of its own")
	c.Nodes("n", 2, with.GPUs(8))
	c.running("low-0", "n0", 4, untilRemoved())
	c.running("low-1", "n1", 8, untilRemoved())
	c.Pod("first", with.GPUs(8), with.Priority(10))
	c.Start()
	c.nominated("first", "n0")
	c.Pod("second", with.GPUs(8), with.Priority(10))
	c.nominated("second", "n1")
	c.evicted("low-0", "low-1")
	c.Remove("low")
	c.Binds("", 2)

	c.scene("quota is held too")
	c.Nodes("n", 3, with.GPUs(8))
	c.Queue("team", with.Limit(16))
	c.running("fast", "n0", 8, with.Queue("team"))
	c.running("slow", "n1", 8, with.Queue("team"), untilRemoved())
	c.Gang("train", 2, with.GPUs(8), with.Priority(10), with.Queue("team"))
	c.Start()
	c.evicted("fast", "slow")
	c.Until("the fast victim has gone", func() bool { return len(c.Find("fast")) == 0 })
	c.Pod("replacement", with.GPUs(8), with.Queue("team"))
	c.refused("replacement", "WaitingForQueue", "held")
	c.Remove("slow")
	c.Binds("train", 2)

	c.scene("against a replacement that the preemptor repels")
	noisy := with.Label("app", "noisy")
	c.Node("n0", with.GPUs(8))
	c.running("noisy", "n0", 1, noisy, untilRemoved())
	c.Pod("urgent", with.GPUs(1), with.Priority(10), with.AwayFrom("noisy", v1.LabelHostname))
	c.Start()
	c.evicted("noisy")
	c.Pod("replacement", with.GPUs(1), noisy)
	c.refused("replacement", "Unschedulable")
	c.Remove("noisy")
	c.Binds("urgent", 1)
	c.evicted("noisy")
}

func TestHoldEnds(t *testing.T) {
	c := newScenes(t)

	c.halfCleared("when a higher priority takes it")
	c.Pod("urgent", with.GPUs(8), with.Priority(20))
	c.bindsOn("urgent", "n0")
	c.nominated("train")
	c.evicted("fast", "slow")

	c.halfCleared("when a higher priority that may not evict takes it")
	c.Pod("polite", with.GPUs(8), with.Priority(20), with.NeverPreempting())
	c.bindsOn("polite", "n0")
	c.nominated("train")
	c.evicted("fast", "slow")

	c.halfCleared("when a member of the preemptor is deleted")
	c.Pod("replacement", with.GPUs(8))
	c.refused("replacement", "held")
	c.Remove("train-0")
	c.bindsOn("replacement", "n0")
	c.nominated("train")

	c.halfCleared("when a held node goes")
	c.Pod("replacement", with.GPUs(8))
	c.refused("replacement", "held")
	c.Delete(with.NewNode("n1"))
	c.bindsOn("replacement", "n0")
	c.nominated("train")

	c.halfCleared("when room comes elsewhere")
	c.Node("n2", with.GPUs(8))
	c.bindsOn("train", "n0", "n2")

	c.halfCleared("when another scheduler takes the room, and the next eviction waits")
	c.running("intruder", "n0", 8, with.Scheduler("other"))
	c.refused("train", "Unschedulable", "another scheduler")
	require.Len(t, c.victims(), 2)
	c.Remove("slow")
	c.bindsOn("train", "n0", "n1")
	c.evicted("fast", "slow", "intruder")

	c.scene("when another scheduler takes the quota, and the next eviction waits")
	team, foreign := with.Queue("team"), with.Scheduler("other")
	c.Node("ours", with.GPUs(8), with.Label("pool", "ours"))
	c.Nodes("theirs", 2, with.GPUs(8))
	c.Queue("team", with.Limit(8))
	c.running("foreign", "theirs0", 8, team, foreign, untilRemoved())
	c.Pod("urgent", with.GPUs(8), with.Priority(10), team, with.NodeSelector("pool", "ours"))
	c.Start()
	c.evicted("foreign")
	c.running("replacement", "theirs1", 8, team, foreign)
	c.Remove("foreign")
	c.refused("urgent", "WaitingForQueue")
	require.Len(t, c.victims(), 1)
	c.Binds("urgent", 1)
}

// reserving begins a scene in which the gang "big" keeps the empty n0 while "long" runs on n1.
func (c *scenes) reserving(name string, options ...with.PodOption) {
	c.t.Helper()
	c.scene(name)
	c.Nodes("n", 2, with.GPUs(8))
	c.Queue("owed", with.Guaranteed(8))
	c.running("long", "n1", 8, with.Priority(100))
	c.Gang("big", 2, append(options, with.GPUs(8))...)
	c.Start(harness.Args("Coscheduling", "reserveAfter: 1s"))
	c.awaitReservation()
}

// awaitReservation offers small pods until one is kept out, which stays as "small".
func (c *scenes) awaitReservation(options ...with.PodOption) {
	c.t.Helper()
	c.Until("a small pod is kept out", func() bool {
		c.Pod("small", append(options, with.GPUs(1))...)
		c.Until("the small pod has an answer", func() bool { return c.Condition("small").Status != "" })
		if len(c.Placed("small")) == 0 {
			return true
		}
		c.Remove("small")
		return false
	})
}

func TestReservation(t *testing.T) {
	c := newScenes(t)

	c.reserving("keeps nodes as they drain, with no eviction or nomination")
	c.refused("small", "Unschedulable", "held")
	c.Pod("no-gpu")
	c.Binds("no-gpu", 1)
	c.nominated("big")
	c.Finish("long")
	c.bindsOn("big", "n0", "n1")
	c.evicted()

	c.reserving("yields to a higher priority")
	c.Pod("urgent", with.GPUs(8), with.Priority(1), with.NeverPreempting())
	c.bindsOn("urgent", "n0")

	c.reserving("yields to a started gang")
	c.Group("started", 2)
	c.running("started-0", "n1", 0, with.Gang("started"))
	c.Pod("started-1", with.GPUs(8), with.Gang("started"))
	c.bindsOn("started-1", "n0")

	c.reserving("yields to a queue's guarantee")
	c.Pod("owed", with.GPUs(8), with.Queue("owed"))
	c.bindsOn("owed", "n0")

	c.reserving("ends with the gang")
	c.Remove("big")
	c.bindsOn("small", "n0")

	c.scene("is not made for a gang that an emptied cluster or queue cannot hold")
	c.Nodes("n", 2, with.GPUs(8))
	c.Queue("tight", with.Limit(8))
	c.running("long", "n1", 8)
	c.Gang("huge", 3, with.GPUs(8))
	c.Gang("capped", 2, with.GPUs(8), with.Queue("tight"))
	c.Start(harness.Args("Coscheduling", "reserveAfter: 1ms"))
	c.refused("huge", "Unschedulable")
	c.Waits("capped")
	c.Pod("small", with.GPUs(1))
	c.Binds("small", 1)

	c.scene("yields its quota to a higher priority that was waiting for it")
	team := with.Queue("team")
	c.Node("n0", with.GPUs(32))
	c.Queue("team", with.Limit(9))
	c.Pods("long", 2, with.GPUs(4), with.OnNode("n0"), with.Priority(100), team)
	c.Gang("big", 2, with.GPUs(4), team)
	c.Start(harness.Args("Coscheduling", "reserveAfter: 1s"))
	c.awaitReservation(team)
	c.Pod("urgent", with.GPUs(4), with.Priority(50), team)
	c.refused("urgent", "WaitingForQueue")
	c.Finish("long-0")
	c.Binds("urgent", 1)
}
