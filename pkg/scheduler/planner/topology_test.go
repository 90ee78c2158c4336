package planner_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/pkg/scheduler/planner"
	"muster.dev/muster/test/fixture"
)

func prefers(levels string) with.PodOption {
	return with.Annotation(v1alpha1.PreferredTopologyAnnotation, levels)
}

func requires(levels string) with.PodOption {
	return with.Annotation(v1alpha1.RequiredTopologyAnnotation, levels)
}

// fabric reads like "Aa2 Ab1": the block, the rack and how many nodes that has. They are named like Aa0.
func fabric(t *testing.T, racks string) *fixture.Cluster {
	c := fixture.New(t, fixture.Options{})
	for rack := range strings.FieldsSeq(racks) {
		for i := range rack[2] - '0' {
			c.Node(fmt.Sprint(rack[:2], i), with.GPUs(8), with.Label("block", rack[:1]), with.Label("rack", rack[1:2]))
		}
	}
	return c
}

// ranks adds the members with these indexes, the highest first, and returns one. They fill a node unless extra has GPUs.
func ranks(c *fixture.Cluster, from, to, minimum int, extra ...with.PodOption) (member *ledger.Pod) {
	for i := to; i >= from; i-- {
		member = c.Pod(fmt.Sprintf("job-%02d", i), append(options{with.Gang("job"), with.MinMember(minimum), with.Index(i), with.GPUs(8)}, extra...)...)
	}
	return member
}

// racksByRank reads like "Aa Aa Bb".
func racksByRank(decision planner.Decision) string {
	racks := map[string]string{}
	for _, place := range decision.Places {
		racks[place.Member.Pod().Name] = place.Node.Name[:2]
	}
	var words []string
	for _, name := range slices.Sorted(maps.Keys(racks)) {
		words = append(words, racks[name])
	}
	return strings.Join(words, " ")
}

func victimsOf(decision planner.Decision) (names []string) {
	for _, pod := range decision.Preemption.Pods() {
		names = append(names, pod.Object.Name)
	}
	return names
}

func TestLevels(t *testing.T) {
	both, pairs, apart := prefers("block,rack"), with.Segments(2, "rack"), options{with.GPUs(1), with.App("job"), with.AwayFrom("job", v1.LabelHostname)}
	for name, test := range map[string]struct {
		racks         string
		size, minimum int
		pod           options
		want          string
	}{
		"a rack is known by its block":        {"Aa1 Ba1 Bb2", 2, 2, options{requires("block,rack")}, "Bb Bb"},
		"also where only a preference says":   {"Aa1 Ba1", 2, 2, options{both, pairs}, ""},
		"blocks count before racks":           {"Aa3 Ba3 Ca2 Cb2 Cc2", 6, 6, options{both}, "Ca Ca Cb Cb Cc Cc"},
		"big racks stay whole":                {"Aa8 Ab5 Ac5", 10, 10, options{both}, "Ab Ab Ab Ab Ab Ac Ac Ac Ac Ac"},
		"and so do blocks":                    {"Aa2 Ab2 Ba2", 2, 2, options{requires("block,rack")}, "Ba Ba"},
		"the required block with few racks":   {"Aa1 Ab1 Ac1 Ba3 Bb1", 3, 3, options{requires("block"), prefers("rack")}, "Ba Ba Ba"},
		"segments take the tightest racks":    {"Aa4 Ab2 Ac3", 4, 4, options{pairs}, "Ab Ab Ac Ac"},
		"unless few are preferred":            {"Aa4 Ab2 Ac3", 4, 4, options{pairs, both}, "Aa Aa Aa Aa"},
		"as many whole segments as fit":       {"Aa3 Ab2 Ac1", 8, 2, options{pairs}, "Ab Ab Aa Aa"},
		"a start leaves room to grow":         {"Aa2 Ba2 Bb2", 4, 2, options{pairs, requires("block")}, "Ba Ba Bb Bb"},
		"anti-affinity, which no sum shows":   {"Aa1 Ab2 Ac1 Ad3", 5, 5, append(options{both}, apart...), "Ad Ad Ad Ab Ab"},
		"anti-affinity inside each segment":   {"Aa1 Ab2 Ac1 Ad3", 4, 4, append(options{pairs}, apart...), "Ab Ab Ad Ad"},
		"a level that no node has is skipped": {"Aa1 Ab2 Ac1", 2, 2, options{prefers("zone,rack")}, "Ab Ab"},
	} {
		c := fabric(t, test.racks)
		assert.Equal(t, test.want, racksByRank(c.Plan(ranks(c, 0, test.size-1, test.minimum, test.pod...))), name)
	}
}

func TestNewMembersJoinTheirNeighboursInRank(t *testing.T) {
	for _, pod := range []options{{prefers("rack")}, {prefers("rack"), with.Segments(1, "rack")}} {
		c := fabric(t, "Aa3 Ab3 Ac3")
		for rank, node := range map[int]string{0: "Ab0", 2: "Ab1", 3: "Aa0"} {
			ranks(c, rank, rank, 3, append(pod, with.OnNode(node))...)
		}
		ranks(c, 4, 6, 3, pod...)
		assert.Equal(t, "Ab Aa Aa Ac", racksByRank(c.Plan(ranks(c, 1, 1, 3, pod...))))
	}
}

func TestRolesAndShapesInOneGang(t *testing.T) {
	role := func(name string, more ...with.PodOption) options {
		return append(more, with.Label(v1alpha1.RoleLabel, name), with.Annotation(v1alpha1.RoleTopologyAnnotation, "rack"))
	}
	c := fabric(t, "Aa3 Ab4")
	ranks(c, 0, 2, 5, role("any")...)
	picky := ranks(c, 3, 4, 5, role("picky", with.NodeSelector("rack", "a"))...)
	assert.Equal(t, "Ab Ab Ab Aa Aa", racksByRank(c.Plan(picky)), "the first role gives up its tightest rack")

	c = fabric(t, "Aa3 Ab3")
	ranks(c, 0, 3, 6, role("a")...)
	assert.Equal(t, "Aa Aa Aa Ab Ab Ab", racksByRank(c.Plan(ranks(c, 4, 7, 6, role("b")...))), "whichever members fit make the minimum")

	c = fabric(t, "Aa1 Ab2 Ac1")
	c.Node("Zz0", with.Label("pool", "cpu"))
	c.Pod("job-launcher", with.Gang("job"), with.MinMember(3), with.NodeSelector("pool", "cpu"))
	assert.Equal(t, "Ab Ab Zz", racksByRank(c.Plan(ranks(c, 0, 1, 3, prefers("rack")))), "a launcher elsewhere does not scatter the rest")
}

func TestAFailureNamesItsLevel(t *testing.T) {
	for racks, test := range map[string]struct {
		pod  options
		want diagnosis.Misfit
	}{
		"Aa3 Ab3 Ba1": {options{requires("block,rack")}, diagnosis.Misfit{Level: "rack", Closest: "A/a", Need: 4, Fit: 3}},
		"Aa2 Ab1 Ba1": {options{requires("block,rack")}, diagnosis.Misfit{Level: "block", Closest: "A/a", Need: 4, Fit: 2}},
		"Aa3 Ab2": {options{with.Segments(4, "rack")},
			diagnosis.Misfit{Set: "segment 0", IsSegment: true, Level: "rack", Closest: "a", Need: 4, Fit: 3, Segments: 1, SmallerSize: 2}},
		"Aa3 Ba3": {options{requires("block"), with.Segments(2, "block,rack")},
			diagnosis.Misfit{Set: "segment 1", IsSegment: true, Level: "rack", Closest: "A/a", Need: 2, Fit: 1, Segments: 2, SegmentsFit: 1}},
		"Aa4": {options{with.Role("decode", 1), with.Annotation(v1alpha1.RoleTopologyAnnotation, "row")}, diagnosis.Misfit{Set: "decode", Level: "row", Unknown: true, Need: 4}},
	} {
		c := fabric(t, racks)
		assert.Equal(t, &test.want, c.Plan(ranks(c, 0, 3, 4, test.pod...)).Diagnosis.Nodes.Misfit, racks)
	}
}

func TestVictimsAndTopology(t *testing.T) {
	pairs, urgent := with.Segments(2, "rack"), with.Priority(10)
	full := func(racks string, extra func(node string) options) *fixture.Cluster {
		c := fabric(t, racks)
		c.Sync()
		for _, node := range c.Cluster.Nodes() {
			c.Pod("on-"+node.Name, append(options{with.GPUs(8), with.OnNode(node.Name)}, extra(node.Name)...)...)
		}
		return c
	}
	// The first node of each rack has lost least.
	youngFirst := func(node string) options { return options{with.StartedAgo(time.Hour * time.Duration(1+node[2]-'0'))} }

	c := full("Aa2 Ab2 Ac2 Ad2", youngFirst)
	decision := c.Plan(ranks(c, 0, 3, 4, urgent, prefers("rack")))
	assert.Len(t, slices.Compact(strings.Fields(racksByRank(decision))), 2, "the fewest racks, in rank order, at no more GPUs")

	c = full("Aa2 Ab2 Ac1", func(string) options { return nil })
	for rank, node := range []string{"Ba0", "Ba1"} {
		c.Node(node, with.GPUs(8), with.Label("rack", "z"))
		ranks(c, rank, rank, 2, pairs, urgent, with.OnNode(node))
	}
	decision = c.Plan(ranks(c, 2, 7, 2, pairs, urgent))
	assert.ElementsMatch(t, []string{"on-Aa0", "on-Aa1", "on-Ab0", "on-Ab1"}, victimsOf(decision), "members above the minimum evict for whole segments")

	for node, want := range map[string][]string{"Ab0": {"job-02", "job-03"}, "Aa0": {"job-00", "job-01", "job-02", "job-03"}} {
		c = fabric(t, "Aa2 Ab2")
		for rank, on := range []string{"Aa0", "Aa1", "Ab0", "Ab1"} {
			ranks(c, rank, rank, 2, pairs, with.OnNode(on))
		}
		assert.ElementsMatch(t, want, victimsOf(c.Plan(c.Pod("urgent", with.GPUs(8), urgent, with.NodeSelector(v1.LabelHostname, node)))), node)
	}
}

func TestAReservationKeepsToSegments(t *testing.T) {
	c := fabric(t, "Aa2 Ab2 Ac2")
	for node, limit := range map[string]string{"Aa0": "1h", "Aa1": "9h", "Ab0": "2h", "Ab1": "3h", "Ac0": "4h", "Ac1": "1h"} {
		c.Pod("on-"+node, with.GPUs(8), with.OnNode(node), with.TimeLimit(limit))
	}
	w := c.Queued(ranks(c, 0, 3, 4, with.Segments(2, "rack"), createdAgo(time.Hour)).Workload)
	problem := c.Planner.Forecast(t.Context(), []*hooks.QueuedWorkload{w}, fixture.Now, func() bool { return false })
	problem.Solve(1e6)
	decision := c.Planner.Plan(t.Context(), c.Turn(w))
	require.Equal(t, planner.Reserve, decision.Action)
	assert.Equal(t, "Ab Ab Ac Ac", racksByRank(decision))
	assert.InDelta(t, 4*3600, problem.Jobs[0].Start, 120, "the estimate agrees")
	assert.WithinDuration(t, fixture.Now.Add(4*time.Hour), decision.Drain.Start, 2*time.Minute)
}
