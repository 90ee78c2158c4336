package planner_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/pkg/scheduler/planner"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/wake"
	"muster.dev/muster/test/fixture"
)

type options = []with.PodOption

// twoNodes has n0, which runs "resident" on all of its 8 GPUs, and the empty n1.
func twoNodes(t *testing.T, config fixture.Options) (c *fixture.Cluster, resident *ledger.Pod) {
	c = fixture.New(t, config)
	c.Node("n0", with.GPUs(8))
	c.Node("n1", with.GPUs(8))
	return c, c.Pod("resident", with.GPUs(8), with.OnNode("n0"))
}

// gangOf returns the last member.
func gangOf(c *fixture.Cluster, name string, size, minimum int, extra ...with.PodOption) (member *ledger.Pod) {
	for i := range size {
		member = c.Pod(fmt.Sprint(name, "-", i), append(options{with.Gang(name), with.MinMember(minimum)}, extra...)...)
	}
	return member
}

func createdAgo(age time.Duration) with.PodOption {
	return with.PodFunc(func(pod *v1.Pod) { pod.CreationTimestamp = metav1.NewTime(fixture.Now.Add(-age)) })
}

func nodesOf(decision planner.Decision) (nodes []string) {
	for _, place := range decision.Places {
		nodes = append(nodes, place.Node.Name)
	}
	slices.Sort(nodes)
	return nodes
}

func TestDecisions(t *testing.T) {
	big, old := with.GPUs(8), createdAgo(time.Hour)
	for name, test := range map[string]struct {
		size, minimum int
		pod           options
		args          map[string]string
		action        planner.Action
		nodes         []string
		cause         diagnosis.Cause
	}{
		"a gang that fits":         {2, 2, options{with.GPUs(4)}, nil, planner.Place, []string{"n1", "n1"}, ""},
		"only its minimum fits":    {3, 2, options{with.GPUs(4)}, nil, planner.Place, []string{"n1", "n1"}, ""},
		"one member too few fits":  {2, 2, options{big}, nil, planner.Wait, nil, diagnosis.NoRoom},
		"past its queue's limit":   {2, 2, options{with.GPUs(4), with.Queue("small")}, nil, planner.Wait, nil, diagnosis.QueueLimit},
		"a higher priority":        {2, 2, options{big, with.Priority(1)}, nil, planner.Preempt, []string{"n0", "n1"}, diagnosis.Preempting},
		"that never preempts":      {2, 2, options{big, with.Priority(1), with.NeverPreempting()}, nil, planner.Wait, nil, diagnosis.NoRoom},
		"too big even so":          {3, 3, options{big, with.Priority(1)}, nil, planner.Wait, nil, diagnosis.NoRoom},
		"a dry run":                {2, 2, options{big, with.Priority(1)}, map[string]string{"GPUPreemption": `{"dryRun": true}`}, planner.Wait, nil, diagnosis.NoRoom},
		"it has waited long":       {2, 2, options{big, old}, nil, planner.Reserve, []string{"n0", "n1"}, diagnosis.NoRoom},
		"but could never fit":      {3, 3, options{big, old}, nil, planner.Wait, nil, diagnosis.NoRoom},
		"and reservations are off": {2, 2, options{big, old}, map[string]string{"Coscheduling": `{"reserveAfter": "0s"}`}, planner.Wait, nil, diagnosis.NoRoom},
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := twoNodes(t, fixture.Options{Args: test.args})
			c.Queue("small", with.Limit(6))
			member := gangOf(c, "train", test.size, test.minimum, test.pod...)
			for range 2 { // a plan leaves no trace, so the second is the same
				decision := c.Plan(member)
				assert.Equal(t, test.action, decision.Action)
				assert.Equal(t, test.nodes, nodesOf(decision))
				if test.cause == "" {
					assert.Nil(t, decision.Diagnosis)
				} else if assert.NotNil(t, decision.Diagnosis) {
					assert.Equal(t, test.cause, decision.Diagnosis.Cause)
				}
				assert.Empty(t, c.Ledger.Quotas.Queue("small").Total.Used)
				assert.EqualValues(t, []int64{0, 8000}, []int64{c.Cluster.Node("n0").Free(with.GPU), c.Cluster.Node("n1").Free(with.GPU)})
			}
		})
	}
}

func TestAFailureSaysWhyAndWhatWouldEndIt(t *testing.T) {
	c, _ := twoNodes(t, fixture.Options{})
	c.Queue("small", with.Limit(6))

	decision := c.Plan(gangOf(c, "wide", 2, 2, with.GPUs(8)))
	assert.Equal(t, &diagnosis.Diagnosis{Cause: diagnosis.NoRoom, Preemption: diagnosis.NoVictims, Gang: &diagnosis.Gang{Name: "default/wide", Need: 2, Fit: 1},
		Nodes: &diagnosis.Nodes{Total: 2, Full: true, Reasons: map[string]int{"Insufficient nvidia.com/gpu": 2}}}, decision.Diagnosis)
	assert.True(t, decision.WakeOn.Room)
	assert.Equal(t, fixture.Now.Add(9*time.Minute+time.Second), decision.RetryAt, "it may reserve then")

	decision = c.Plan(c.Pod("greedy", with.GPUs(7), with.Queue("small")))
	assert.Equal(t, []diagnosis.Shortfall{{Queue: "small", Resource: with.GPU, Asked: 7000, Limit: 6000}}, decision.Diagnosis.Shortfalls)
	assert.Len(t, decision.WakeOn.Shortfalls, 1)
	assert.False(t, decision.WakeOn.Room, "no node would help")
}

func TestADryRunNamesItsVictimsAndHoldsNothing(t *testing.T) {
	c, resident := twoNodes(t, fixture.Options{Args: map[string]string{"GPUPreemption": `{"dryRun": true}`}})
	decision := c.Plan(gangOf(c, "train", 2, 2, with.GPUs(8), with.Priority(1)))
	require.NotNil(t, decision.Preemption)
	assert.Equal(t, []*ledger.Pod{resident}, decision.Preemption.Pods())
	assert.Equal(t, diagnosis.DryRun, decision.Diagnosis.Preemption)
}

func TestAPreemptorsLaterTurns(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(c *fixture.Cluster, victim *ledger.Pod, held *hold.Hold)
		action    planner.Action
		roomTaken bool
	}{
		"the victim is still leaving": {func(*fixture.Cluster, *ledger.Pod, *hold.Hold) {}, planner.KeepHold, false},
		"it has gone":                 {func(c *fixture.Cluster, victim *ledger.Pod, _ *hold.Hold) { c.Remove(victim) }, planner.Place, false},
		"it was spared": {func(c *fixture.Cluster, victim *ledger.Pod, _ *hold.Hold) {
			c.Ledger.SetEviction(victim, ledger.NotEvicted)
		}, planner.Preempt, false},
		"its deletion keeps failing": {func(c *fixture.Cluster, victim *ledger.Pod, _ *hold.Hold) {
			c.Ledger.SetEviction(victim, ledger.EvictionStuck)
		}, planner.Wait, false},
		"another scheduler took the room": {func(c *fixture.Cluster, victim *ledger.Pod, held *hold.Hold) {
			c.Remove(victim)
			c.Pod("intruder", with.GPUs(8), with.OnNode("n0"))
			held.Intruded = true
		}, planner.Wait, true},
	} {
		t.Run(name, func(t *testing.T) {
			c, victim := twoNodes(t, fixture.Options{})
			member := gangOf(c, "train", 2, 2, with.GPUs(8), with.Priority(1))
			held := c.Hold(c.Queued(member.Workload), hold.Preemption, c.Plan(member))
			c.Ledger.SetEviction(victim, ledger.Evicting)
			assert.True(t, c.Plan(c.Pod("small", with.GPUs(1))).Diagnosis.Nodes.Held, "others are kept out")

			test.meanwhile(c, victim, held)
			decision := c.Plan(member)
			assert.Equal(t, test.action, decision.Action)
			assert.Equal(t, test.roomTaken, decision.RoomTaken)
		})
	}
}

func TestNothingIsEvictedDuringABackoff(t *testing.T) {
	c, _ := twoNodes(t, fixture.Options{})
	turn := c.Turn(c.Queued(gangOf(c, "train", 2, 2, with.GPUs(8), with.Priority(1)).Workload))
	turn.Evictions.BackoffUntil = fixture.Now.Add(time.Second)
	decision := c.Planner.Plan(t.Context(), turn)
	assert.Equal(t, planner.Wait, decision.Action)
	assert.Equal(t, diagnosis.BackingOff, decision.Diagnosis.Preemption)
	assert.Equal(t, turn.Evictions.BackoffUntil, decision.RetryAt)

	turn.Now = turn.Evictions.BackoffUntil
	assert.Equal(t, planner.Preempt, c.Planner.Plan(t.Context(), turn).Action)
}

func TestWhoMayUseReservedRoom(t *testing.T) {
	for name, test := range map[string]struct {
		pod    options
		action planner.Action
	}{
		"an equal":              {nil, planner.Wait},
		"a higher priority":     {options{with.Priority(1), with.NeverPreempting()}, planner.Place},
		"a queue that is owed":  {options{with.Queue("owed")}, planner.Place},
		"a queue that borrows":  {options{with.Queue("borrower")}, planner.Wait},
		"a started gang's last": {options{with.Gang("started"), with.MinMember(2)}, planner.Place},
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := twoNodes(t, fixture.Options{})
			c.Queue("owed", with.Guaranteed(8))
			c.Queue("borrower")
			c.Pod("started-0", with.Gang("started"), with.MinMember(2), with.OnNode("n0"))
			member := gangOf(c, "big", 2, 2, with.GPUs(8), createdAgo(time.Hour))
			c.Hold(c.Queued(member.Workload), hold.Reservation, c.Plan(member))

			turn := c.Turn(c.Queued(c.Pod("small", append(test.pod, with.GPUs(1))...).Workload))
			assert.Equal(t, test.action, c.Planner.Plan(t.Context(), turn).Action)
		})
	}
}

func TestAReservationEndsIfItComesNoCloser(t *testing.T) {
	c, _ := twoNodes(t, fixture.Options{})
	w := c.Queued(gangOf(c, "big", 2, 2, with.GPUs(8), createdAgo(time.Hour)).Workload)
	turn := c.Turn(w)
	first := c.Planner.Plan(t.Context(), turn)
	require.Equal(t, fixture.Now.Add(10*time.Minute), first.Drain.Until)
	c.Hold(w, hold.Reservation, first)

	younger := c.Turn(c.Queued(gangOf(c, "younger", 2, 2, with.GPUs(8), createdAgo(30*time.Minute)).Workload))
	assert.True(t, c.Planner.Plan(t.Context(), younger).WakeOn.Plugins.Has(wake.HeldRoom))

	turn.Now = fixture.Now.Add(9 * time.Minute)
	assert.Equal(t, first.Drain.Until, c.Planner.Plan(t.Context(), turn).Drain.Until)
	turn.Now = first.Drain.Until
	last := c.Planner.Plan(t.Context(), turn)
	assert.Equal(t, planner.Wait, last.Action)
	assert.Equal(t, turn.Now.Add(10*time.Minute), last.ReserveNotBefore)
}

func TestAPlanThatRunsOutOfTimeFails(t *testing.T) {
	c, _ := twoNodes(t, fixture.Options{})
	c.Pod("mixed-small", with.Gang("mixed"), with.MinMember(2), with.GPUs(1))
	turn := c.Turn(c.Queued(c.Pod("mixed-big", with.Gang("mixed"), with.MinMember(2), with.GPUs(2)).Workload))
	turn.StartBudget = func() func() bool { return func() bool { return true } }
	decision := c.Planner.Plan(t.Context(), turn)
	assert.Equal(t, planner.Fail, decision.Action)
	assert.ErrorIs(t, decision.Err, placement.ErrTimeout)
}

// pinning is a PreFilter with no Filter, which keeps a pod to the node in its annotation.
type pinning struct{}

func (pinning) Name() string                                 { return "Pinning" }
func (pinning) PreFilterExtensions() fwk.PreFilterExtensions { return nil }
func (pinning) PreFilter(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	switch node := pod.Annotations["node"]; node {
	case "":
		return nil, fwk.NewStatus(fwk.Skip)
	case "error":
		return nil, fwk.AsStatus(errors.New("broken"))
	default:
		return &fwk.PreFilterResult{NodeNames: sets.New(node)}, nil
	}
}

func TestAPreFiltersNodesBindEveryMember(t *testing.T) {
	for name, test := range map[string]struct {
		pins     []string
		priority int32
		action   planner.Action
	}{
		"each its own":          {[]string{"n1", "n2", "n3"}, 0, planner.Place},
		"none for the first":    {[]string{"", "n3", "n2"}, 0, planner.Place},
		"the last one is full":  {[]string{"n1", "n2", "n0"}, 0, planner.Wait},
		"and can be cleared":    {[]string{"n1", "n2", "n0"}, 1, planner.Preempt},
		"the last one's errors": {[]string{"n1", "n2", "error"}, 0, planner.Fail},
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := twoNodes(t, fixture.Options{Plugins: []fwk.Plugin{pinning{}}})
			c.Node("n2", with.GPUs(8))
			c.Node("n3", with.GPUs(8))
			var member *ledger.Pod
			for i, node := range test.pins {
				member = c.Pod(fmt.Sprint("train-", i), with.Gang("train"), with.MinMember(3), with.GPUs(1), with.Priority(test.priority), with.Annotation("node", node))
			}
			decision := c.Plan(member)
			require.Equal(t, test.action, decision.Action)
			for _, place := range decision.Places {
				if node := place.Member.Pod().Annotations["node"]; node != "" {
					assert.Equal(t, node, place.Node.Name)
				}
			}
		})
	}
}

func TestOnlyADriverAsksForItsGroupsMinResources(t *testing.T) {
	for minMember, action := range map[int]planner.Action{0: planner.Place, 1: planner.Wait} {
		c, _ := twoNodes(t, fixture.Options{})
		c.Queue("team", with.Limit(8))
		c.Group("job", minMember, with.GPUs(8))
		c.Pod("other", with.GPUs(2), with.Queue("team"), with.OnNode("n1"))
		assert.Equal(t, action, c.Plan(c.Pod("job-0", with.Gang("job"), with.GPUs(2), with.Queue("team"))).Action, "minMember %d", minMember)
	}
}
