package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	scheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/sandbox/with"
)

func TestGangStartsWholeOrNotAtAll(t *testing.T) {
	c := newScenes(t)

	c.scene("a waiting gang holds nothing, and starts when there is room")
	c.Nodes("n", 2, with.GPUs(8))
	c.Gang("train", 3, with.GPUs(8))
	c.Start()
	c.refused("train", "Unschedulable", "nvidia.com/gpu", "2 of the 3")
	c.nominated("train")
	c.Pod("small", with.GPUs(8))
	c.Binds("small", 1)
	c.Node("n2", with.GPUs(8))
	c.Finish("small")
	c.bindsOn("train", "n0", "n1", "n2")

	c.scene("members above the minimum follow as room comes")
	c.Nodes("n", 3, with.GPUs(8))
	c.Pods("elastic", 5, with.GPUs(8), with.MinMember(2), with.Owner("Job", "elastic"))
	c.Start()
	c.Binds("elastic", 3)
	c.Says("elastic", "Unschedulable", "has its minimum")
	c.Node("n3", with.GPUs(8))
	c.Binds("elastic", 4)

	c.scene("shapes that fit only one way")
	c.Nodes("n", 2, with.GPUs(10))
	for i, gpus := range []int{5, 4, 3, 3, 3, 2} {
		c.Pod(fmt.Sprint("mixed-", i), with.GPUs(gpus), with.MinMember(6), with.Owner("Job", "mixed"))
	}
	c.Start()
	c.Binds("mixed", 6)
	require.Equal(t, c.Placed("mixed-0"), c.Placed("mixed-5"), "5, 3 and 2 share a node")

	c.scene("the small members make the minimum where the big one would use up the room")
	c.Node("n0", with.GPUs(8))
	c.Group("some", 3)
	c.Pod("some-big", with.GPUs(8), with.Gang("some"))
	c.Pods("some-small", 3, with.GPUs(2), with.Gang("some"))
	c.Start()
	c.Binds("some-small", 3)

	c.scene("a gated member keeps the others waiting")
	c.Nodes("n", 2, with.GPUs(8))
	c.Group("gated", 2)
	c.Pod("gated-free", with.GPUs(8), with.Gang("gated"))
	late := c.Pod("gated-late", with.GPUs(8), with.Gang("gated"), with.PodFunc(func(pod *v1.Pod) {
		pod.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "example.com/wait"}}
	}))
	c.Start()
	c.refused("gated-free", "WaitingForGang", "default/gated", "1 of the 2", "gated")
	c.Patch(late, `{"spec": {"schedulingGates": null}}`)
	c.Binds("gated", 2)
}

func TestGangMembersKeepTheirOwnRules(t *testing.T) {
	c := newScenes(t)
	app := with.Label("app", "train")

	c.scene("affinity finds the one zone that holds all")
	c.Nodes("a", 2, with.GPUs(8), with.Label("zone", "a"))
	c.Nodes("b", 3, with.GPUs(8), with.Label("zone", "b"))
	c.Nodes("c", 1, with.GPUs(8), with.Label("zone", "c"))
	c.Gang("train", 3, with.GPUs(8), app, with.NextTo("train", "zone"))
	c.Start()
	c.bindsOn("train", "b0", "b1", "b2")

	c.scene("workers that must be near a leader who came last")
	c.Node("a0", with.GPUs(8), with.Label("zone", "a"))
	c.Nodes("b", 2, with.GPUs(8), with.Label("zone", "b"))
	c.Group("train", 3)
	c.Pods("train-a", 2, with.GPUs(8), with.Gang("train"), with.NextTo("leader", "zone"))
	c.Pod("train-leader", with.Gang("train"), with.Label("app", "leader"))
	c.Start()
	c.bindsOn("train-a", "b0", "b1")

	c.scene("spread counts the siblings")
	c.Node("a0", with.GPUs(8), with.Label("zone", "a"))
	c.Node("b0", with.GPUs(1), with.Label("zone", "b"))
	c.Gang("train", 4, with.GPUs(1), app, with.SpreadOver("train", "zone", v1.DoNotSchedule))
	c.Start()
	c.refused("train", "Unschedulable", "3 of the 4", "spread")
	c.Node("b1", with.GPUs(1), with.Label("zone", "b"))
	c.bindsOn("train", "a0", "a0", "b0", "b1")

	c.scene("a host port is taken by a sibling")
	c.Nodes("n", 2, with.GPUs(8))
	c.Gang("train", 3, with.GPUs(1), onHostPort(2222))
	c.Start()
	c.refused("train", "Unschedulable", "ports")
	c.Node("n2", with.GPUs(8))
	c.bindsOn("train", "n0", "n1", "n2")

	c.scene("a running pod repels one of two alike members, until it is relabelled")
	c.Node("n0", with.GPUs(8))
	c.running("shy", "n0", 0, with.AwayFrom("loud", v1.LabelHostname))
	c.Group("train", 2)
	c.Pod("train-0", with.GPUs(1), with.Gang("train"))
	loud := c.Pod("train-1", with.GPUs(1), with.Gang("train"), with.Label("app", "loud"))
	c.Start()
	c.refused("train", "Unschedulable", "anti-affinity")
	c.Patch(loud, `{"metadata": {"labels": {"app": "quiet"}}}`)
	c.Binds("train", 2)
}

func TestWhoBelongsToAGang(t *testing.T) {
	c := newScenes(t)
	c.Node("n0", with.GPUs(64))
	c.Start()

	attempt := func(number string) []with.PodOption {
		return []with.PodOption{with.MinMember(2), with.Annotation(v1alpha1.GangByAnnotation, "set, attempt"), with.Label("set", "s"), with.Label("attempt", number)}
	}
	c.Pod("first-0", append(attempt("1"), with.Owner("Job", "leader"))...)
	c.Pod("second-0", append(attempt("2"), with.Owner("Job", "leader"))...)
	c.Pod("orphan", with.Gang("late"))
	c.Pod("bad", with.Label(v1alpha1.MinMemberLabel, "100001"), with.Owner("Job", "bad"))
	c.Pod("here", with.MinMember(2), with.Gang("twin"))
	c.Pod("there", with.MinMember(2), with.Gang("twin"), with.Namespace("elsewhere"))
	c.Group("none", 0)
	c.Pods("none", 2, with.Gang("none"), with.GPUs(40))
	c.Group("overruled", 5)
	c.Pods("overruled", 2, with.Gang("overruled"), with.MinMember(2))

	c.Binds("none", 1)
	c.Binds("overruled", 2)
	for _, lonely := range []string{"first", "second", "here", "there"} {
		c.refused(lonely, "WaitingForGang", "1 of the 2")
	}
	c.refused("orphan", "WaitingForGang", "default/late", "does not exist")
	c.refused("bad", "WaitingForGang", v1alpha1.MinMemberLabel, "100001")

	c.Pod("second-1", append(attempt("2"), with.Owner("Job", "workers"))...)
	c.Group("late", 1)
	c.Binds("second", 2)
	c.Binds("orphan", 1)
	require.Empty(t, c.Placed("first"))
}

func TestWhichMembersCount(t *testing.T) {
	c := newScenes(t)

	c.scene("a member that succeeded counts, also after a restart, and one that failed does not")
	c.Node("n0")
	member := []with.PodOption{with.MinMember(3), with.Owner("Job", "job")}
	c.Pods("job", 3, member...)
	c.Start()
	c.Binds("job", 3)
	c.Finish("job-0")
	c.Fail("job-1")
	c.Fail("job-2")
	c.Restart()
	c.Pod("again-1", member...)
	c.refused("again", "WaitingForGang", "2 of the 3")
	c.Pod("again-2", member...)
	c.Binds("again", 2)

	c.scene("another owner's successes do not count")
	c.Node("n0")
	c.Gang("run", 2, with.Owner("Job", "monday"))
	c.Start()
	c.Binds("run", 2)
	c.Finish("run")
	c.Pod("tuesday", with.Gang("run"), with.Owner("Job", "tuesday"))
	c.refused("tuesday", "WaitingForGang", "1 of the 2")

	c.scene("a group that is made again starts afresh")
	c.Node("n0")
	group := c.Gang("run", 2)
	c.Start()
	c.Binds("run", 2)
	c.Finish("run")
	c.phaseIs(group, scheduling.PodGroupFinished)
	c.Delete(group)
	group = c.Group("run", 3)
	c.phaseIs(group, scheduling.PodGroupPending)
	c.Pods("new", 2, with.Gang("run"))
	c.refused("new", "WaitingForGang", "2 of the 3")
	c.Pod("new-2", with.Gang("run"))
	c.Binds("new", 3)

	c.scene("terminating members do not count")
	c.Node("n0")
	c.Gang("old", 2, untilRemoved())
	c.Start()
	c.Binds("old", 2)
	for _, pod := range c.Find("old") {
		c.Delete(pod.DeepCopy())
	}
	c.Pod("new", with.Gang("old"))
	c.refused("new", "WaitingForGang", "1 of the 2")
}

func (c *scenes) phaseIs(group *scheduling.PodGroup, phase scheduling.PodGroupPhase) scheduling.PodGroupStatus {
	c.t.Helper()
	var status scheduling.PodGroupStatus
	c.Until(fmt.Sprintf("group %s is %s", group.Name, phase), func() bool {
		current := with.NewGroup(group.Name, 0)
		c.Refresh(current)
		status = current.Status
		return status.Phase == phase
	})
	return status
}

func TestGroupsStatusAndMinResources(t *testing.T) {
	c := newScenes(t)

	c.scene("the status follows the members")
	c.Start()
	group := c.Group("job", 2)
	c.phaseIs(group, scheduling.PodGroupPending)
	c.Pods("job", 2, with.Gang("job"), with.Owner("Job", "job"))
	c.phaseIs(group, scheduling.PodGroupScheduling)
	c.Node("n0")
	running := c.phaseIs(group, scheduling.PodGroupRunning)
	require.Equal(t, scheduling.PodGroupStatus{Phase: scheduling.PodGroupRunning, Running: 2, OccupiedBy: "default/job", ScheduleStartTime: running.ScheduleStartTime}, running)
	c.Finish("job")
	require.EqualValues(t, 2, c.phaseIs(group, scheduling.PodGroupFinished).Succeeded)
	broken := c.Gang("broken", 2)
	c.phaseIs(broken, scheduling.PodGroupRunning)
	c.Fail("broken-0")
	require.EqualValues(t, 1, c.phaseIs(broken, scheduling.PodGroupFailed).Failed)

	c.scene("a driver waits until its queue has room for the executors")
	c.Node("n0", with.GPUs(16))
	c.Queue("team", with.Limit(8))
	c.running("other", "n0", 4, with.Queue("team"))
	c.Group("spark", 1, with.GPUs(6), with.Queue("team"))
	c.Pod("driver", with.Gang("spark"))
	c.Start()
	c.refused("driver", "WaitingForQueue", "team", "asked 6", "used 4", "limit 8")
	c.Finish("other")
	c.Binds("driver", 1)
	c.Pods("executor", 3, with.Gang("spark"), with.GPUs(2))
	c.Binds("executor", 3)

	c.scene("also where the limit is a flavor's")
	c.Node("n0", with.GPUs(16), with.Label("model", "h100"))
	c.Queue("team", with.Flavor("h100", "model", with.Limit(8)))
	c.running("other", "n0", 4, with.Queue("team"))
	c.Group("spark", 1, with.GPUs(6), with.Queue("team"))
	c.Pod("driver", with.Gang("spark"))
	c.Start()
	c.refused("driver", "WaitingForQueue", "asked 6")
	c.Finish("other")
	c.Binds("driver", 1)
}
