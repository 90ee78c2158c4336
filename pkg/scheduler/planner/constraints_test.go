package planner_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/pkg/scheduler/planner"
	"muster.dev/muster/test/fixture"
)

const zone = v1.LabelTopologyZone

// zonedCluster has nodes in three zones, each full with one pod whose priority is its zone's number.
func zonedCluster(t *testing.T, nodes int) *fixture.Cluster {
	c := fixture.New(t, fixture.Options{})
	for i := range nodes {
		c.Node(fmt.Sprint("n", i), with.GPUs(8), with.Label(zone, fmt.Sprint(i%3)))
		c.Pod(fmt.Sprint("low", i), with.OnNode(fmt.Sprint("n", i)), with.GPUs(8), with.Priority(int32(i%3)))
	}
	return c
}

// indexedGang returns the last member of a gang whose members differ in a label, as a Job's do.
func indexedGang(c *fixture.Cluster, size int, options ...with.PodOption) (last *ledger.Pod) {
	c.Group("job", size)
	for i := range size {
		last = c.Pod(fmt.Sprint("job", i), append(options, with.Gang("job"), with.App("job"), with.Label("index", fmt.Sprint(i)), with.Priority(10))...)
	}
	return last
}

func TestGangsWithRulesAboutOtherPodsEvictNoMoreThanTheyNeed(t *testing.T) {
	for name, test := range map[string]struct {
		members, victims, nodes int
		rule                    with.PodOption
	}{
		"a node each":       {256, 256, 256, with.AwayFrom("job", v1.LabelHostname)},
		"a zone each":       {3, 3, 3, with.AwayFrom("job", zone)},
		"spread over zones": {150, 75, 75, with.SpreadOver("job", zone, v1.DoNotSchedule)},
		"in one zone":       {40, 20, 20, with.NextTo("job", zone)},
	} {
		t.Run(name, func(t *testing.T) {
			c := zonedCluster(t, 300)
			decision := c.Plan(indexedGang(c, test.members, with.GPUs(4), test.rule))
			require.Equal(t, planner.Preempt, decision.Action)
			assert.Len(t, decision.Preemption.Victims, test.victims)
			assert.Len(t, distinctNodes(decision), test.nodes)
		})
	}
}

func distinctNodes(decision planner.Decision) sets.Set[string] {
	nodes := sets.New[string]()
	for _, place := range decision.Places {
		nodes.Insert(place.Node.Name)
	}
	return nodes
}

func TestALonePodEvictsJustWhatItsSpreadNeeds(t *testing.T) {
	c := fixture.New(t, fixture.Options{})
	c.Node("closed", with.Label(zone, "a"), with.Taint("closed", v1.TaintEffectNoSchedule))
	for i := range 4 {
		c.Node(fmt.Sprint("n", i), with.Label(zone, "b"))
	}
	for i := range 12 {
		c.Pod(fmt.Sprint("counted", i), with.OnNode(fmt.Sprint("n", i%4)), with.App("web"))
		c.Pod(fmt.Sprint("bystander", i), with.OnNode(fmt.Sprint("n", i%4)))
	}
	decision := c.Plan(c.Pod("web", with.App("web"), with.Priority(10), with.SpreadOver("web", zone, v1.DoNotSchedule)))
	require.Equal(t, planner.Preempt, decision.Action)
	assert.Len(t, decision.Preemption.Victims, 12)
}

func TestAMemberThatOnlyAnotherPodsRuleSelectsIsKeptAway(t *testing.T) {
	c := fixture.New(t, fixture.Options{})
	c.Node("empty", with.GPUs(8))
	for _, node := range []string{"a", "b", "c"} {
		c.Node(node, with.GPUs(8))
		c.Pod("shy-"+node, with.OnNode(node), with.GPUs(4), with.AwayFrom("loud", v1.LabelHostname))
	}
	c.Group("job", 3)
	apart := []with.PodOption{with.Gang("job"), with.GPUs(4), with.AwayFrom("job", v1.LabelHostname)}
	c.Pod("job0", append(apart, with.App("job"))...)
	c.Pod("job1", append(apart, with.App("job"))...)
	decision := c.Plan(c.Pod("job2", append(apart, with.App("loud"))...))
	require.Equal(t, 3, distinctNodes(decision).Len())
	assert.Equal(t, "empty", decision.Places[2].Node.Name)
}

func TestFailedAndContestedNodes(t *testing.T) {
	for name, test := range map[string]struct {
		failed, contested []string
		action            planner.Action
		node              string
	}{
		"neither":            {action: planner.Place, node: "a"},
		"the best failed":    {failed: []string{"a"}, action: planner.Place, node: "b"},
		"all failed":         {failed: []string{"a", "b"}, action: planner.Place, node: "a"},
		"the best contested": {contested: []string{"a"}, action: planner.Place, node: "b"},
		"all contested":      {contested: []string{"a", "b"}, action: planner.Defer},
	} {
		c := fixture.New(t, fixture.Options{})
		c.Node("a", with.GPUs(8))
		c.Node("b", with.GPUs(8))
		c.Pod("running", with.OnNode("a"), with.GPUs(4))
		turn := c.Turn(c.Queued(c.Pod("pod", with.GPUs(4)).Workload))
		turn.FailedNodes, turn.Contested = sets.New(test.failed...), sets.New(test.contested...)
		decision := c.Planner.Plan(t.Context(), turn)
		node, _ := distinctNodes(decision).PopAny()
		assert.Equal(t, test.action, decision.Action, name)
		assert.Equal(t, test.node, node, name)
	}
}

func TestAStartedGangStaysInItsDomainThoughItsNodesFailed(t *testing.T) {
	c := fixture.New(t, fixture.Options{})
	c.Node("home", with.Label(zone, "a"))
	c.Node("away", with.Label(zone, "b"))
	member := []with.PodOption{with.Owner("Job", "job"), with.MinMember(2), with.Annotation(v1alpha1.RequiredTopologyAnnotation, zone)}
	c.Pod("running", append(member, with.OnNode("home"))...)
	turn := c.Turn(c.Queued(c.Pod("waiting", member...).Workload))
	turn.FailedNodes = sets.New("home")
	assert.Equal(t, sets.New("home"), distinctNodes(c.Planner.Plan(t.Context(), turn)))
}

// One cluster meets all its nodes at once, and composes the answers. The other
// has a plan made after every few nodes, so it asks the plugins about each.
func TestComposedAnswersEqualThoseAskedNodeByNode(t *testing.T) {
	for seed := range uint64(12) {
		var decisions []planner.Decision
		for _, stepwise := range []bool{false, true} {
			random, c := rand.New(rand.NewPCG(seed, 0)), fixture.New(t, fixture.Options{})
			pod := c.Pod("pod", with.GPUs(random.IntN(4)), with.CPU(fmt.Sprint(1+random.IntN(100))), with.NodeSelector("pool", "1"))
			for i := range 100 {
				name := fmt.Sprint("n", i)
				taint := with.Taint("taint", []v1.TaintEffect{v1.TaintEffectNoSchedule, v1.TaintEffectPreferNoSchedule}[random.IntN(2)])
				options := []with.NodeOption{with.GPUs(8 * random.IntN(2)), with.Label("pool", fmt.Sprint(random.IntN(2))), taint}
				c.Node(name, options[:2+random.IntN(2)]...)
				c.Pod("on-"+name, with.OnNode(name), with.GPUs(random.IntN(3)), with.CPU(fmt.Sprint(8*random.IntN(3))))
				if c.Sync(); stepwise && i%20 == 19 {
					c.Plan(pod)
				}
			}
			decisions = append(decisions, c.Plan(pod))
		}
		assert.Equal(t, distinctNodes(decisions[1]), distinctNodes(decisions[0]), "seed %d", seed)
		assert.Equal(t, decisions[1].Diagnosis, decisions[0].Diagnosis, "seed %d", seed)
	}
}
