package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/pkg/cli/nodes"
	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/test/harness"

	"github.com/stretchr/testify/require"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
)

// racks makes the racks a, b and so on, of that many 8-GPU nodes each.
func (c *scenes) racks(sizes ...int) {
	c.t.Helper()
	for i, size := range sizes {
		rack := string(rune('a' + i))
		c.Nodes(rack, size, with.GPUs(8), with.Label("rack", rack))
	}
}

func TestRequiredTopology(t *testing.T) {
	c := newScenes(t)
	oneRack := with.Annotation(v1alpha1.RequiredTopologyAnnotation, "rack")

	c.scene("takes the tightest rack that fits, by the group's word")
	c.racks(4, 1, 2, 3)
	c.Group("train", 2, oneRack)
	c.Pods("train", 2, with.GPUs(8), with.Gang("train"))
	c.Start()
	c.bindsOn("train", "c0", "c1")

	c.scene("waits although the cluster has room, and says that autoscalers cannot see why")
	c.racks(2, 2)
	loose := c.Node("loose", with.GPUs(8))
	c.Gang("train", 3, with.GPUs(8), oneRack)
	c.Start()
	c.refused("train", "Unschedulable", "rack", "autoscalers", "2 of the 3")
	c.Patch(loose, `{"metadata": {"labels": {"rack": "b"}}}`)
	c.bindsOn("train", "b0", "b1", "loose")

	c.scene("a replacement waits for its gang's rack")
	c.racks(2, 1)
	c.Gang("train", 2, with.GPUs(8), oneRack)
	c.Start()
	c.bindsOn("train", "a0", "a1")
	freed := c.Placed("train-1")[0]
	c.Remove("train-1")
	c.running("squatter", freed, 8)
	c.Restart()
	c.Pod("train-2", with.GPUs(8), oneRack, with.Gang("train"))
	c.refused("train-2", "Unschedulable", "rack")
	c.Finish("squatter")
	c.bindsOn("train-2", freed)

	c.scene("clears the cheapest rack")
	c.racks(2, 2)
	c.running("a-big", "a0", 8)
	c.running("b-small-0", "b0", 2)
	c.running("b-small-1", "b1", 2)
	c.Gang("train", 2, with.GPUs(8), oneRack, with.Priority(10))
	c.Start()
	c.bindsOn("train", "b0", "b1")
	c.evicted("b-small-0", "b-small-1")

	c.scene("evicts nothing where no rack can be cleared")
	c.racks(2, 2)
	c.running("low-0", "a0", 8)
	c.running("low-1", "b0", 8)
	c.running("high-0", "a1", 8, with.Priority(20))
	c.running("high-1", "b1", 8, with.Priority(20))
	c.Gang("train", 2, with.GPUs(8), oneRack, with.Priority(10))
	c.Start()
	c.refused("train", "Unschedulable", "rack")
	c.evictsOnly()
}

func TestPreferredTopology(t *testing.T) {
	c := newScenes(t)
	fewRacks := with.Annotation(v1alpha1.PreferredTopologyAnnotation, "rack")

	c.scene("one rack if there is one")
	c.racks(1, 2, 3, 1)
	c.Gang("train", 3, with.GPUs(8), fewRacks)
	c.Start()
	c.bindsOn("train", "c0", "c1", "c2")

	c.scene("else the fewest")
	c.racks(1, 2, 1, 3, 1)
	c.Gang("train", 5, with.GPUs(8), fewRacks)
	c.Start()
	c.bindsOn("train", "b0", "b1", "d0", "d1", "d2")

	c.scene("a late member joins its gang, against packing")
	c.racks(1, 3)
	c.running("other", "a0", 1)
	c.running("train-0", "b0", 8, fewRacks, with.Gang("train"), with.MinMember(2))
	c.Pod("train-1", with.GPUs(7), fewRacks, with.Gang("train"), with.MinMember(2))
	c.Start()
	c.Binds("train", 2)
	require.NotContains(t, c.Placed("train"), "a0")

	c.scene("nothing is evicted for a preference")
	c.racks(2, 1)
	c.running("low", "a0", 8)
	c.Gang("train", 2, with.GPUs(8), fewRacks, with.Priority(10))
	c.Start()
	c.bindsOn("train", "a1", "b0")
	c.evicted()
}

// runsOf has a node label's value for each run of the pods, in the order of their names, that shares one.
func runsOf(t *testing.T, c *harness.Cluster, prefix, label string) (values []string) {
	t.Helper()
	for _, pod := range c.Find(prefix) {
		node, err := c.Client.CoreV1().Nodes().Get(t.Context(), pod.Spec.NodeName, metav1.GetOptions{})
		require.NoError(t, err, pod.Name)
		values = append(values, node.Labels[label])
	}
	return slices.Compact(values)
}

// ranked makes the members with some indexes, of 8 GPUs each.
func (c *scenes) ranked(gang string, indexes []int, options ...with.PodOption) {
	c.t.Helper()
	for _, index := range indexes {
		c.Pod(fmt.Sprint(gang, "-", index), append([]with.PodOption{with.Gang(gang), with.GPUs(8), with.Index(index)}, options...)...)
	}
}

func TestSegments(t *testing.T) {
	c := newScenes(t, harness.Controllers(controlplane.Jobs))
	p, pairs := plugin{t, c.Sandbox.AdminKubeconfig}, with.Segments(2, "rack")

	c.scene("a Job grows and shrinks by whole segments, the highest ranks last")
	c.racks(3, 1, 1)
	job := with.NewJob("train", 6, with.MinMember(2), with.GPUs(8), pairs)
	job.Spec.CompletionMode = new(batchv1.IndexedCompletion)
	c.Create(job)
	c.Start()
	c.Binds("train", 2)
	c.Says("train-2", "Unschedulable", "no rack has room for segment 1", "takes 1 of its 2")
	assert.Equal(t, []string{"a", "a"}, []string{c.Placed("train-0")[0][:1], c.Placed("train-1")[0][:1]})
	c.Node("b1", with.GPUs(8), with.Label("rack", "b"))
	c.Binds("train", 4)
	assert.ElementsMatch(t, []string{"b0", "b1"}, slices.Concat(c.Placed("train-2"), c.Placed("train-3")))
	c.Restart()
	c.Pod("urgent", with.GPUs(8), with.Priority(10), with.NodeSelector("rack", "b"))
	c.Binds("urgent", 1)
	c.Evicts(2)
	c.Binds("train", 2)
	assert.Len(t, slices.Concat(c.Evicted("train-2"), c.Evicted("train-3")), 2)
	c.Delete(job)

	c.scene("the minimum waits for its lowest ranks, and why names the segment")
	c.racks(3, 3)
	c.Group("late", 6, pairs)
	c.ranked("late", []int{0, 1, 3, 4, 5, 6})
	c.Start()
	c.Says("late-0", "WaitingForGang", "segment 1 lacks 1")
	p.shows("why gang/late", "segment 1 has 1 of its 2")
	c.ranked("late", []int{2})
	c.Says("late-0", "Unschedulable", "2 of 3 segments fit")
	p.waitsFor("gang/late", why.Topology, "room for 1 more member in")

	c.scene("a replacement of an unranked member joins the segment that lost one, also after a restart")
	c.racks(2, 2, 1)
	c.Gang("serve", 4, with.GPUs(8), pairs)
	c.Start()
	c.Binds("serve", 4)
	freed := c.Placed("serve-0")[0]
	c.Stop()
	c.Remove("serve-0")
	c.running("squatter", freed, 8)
	c.Pod("serve-9", with.GPUs(8), pairs, with.Gang("serve"))
	c.Start()
	c.Says("serve-9", "Unschedulable", "segment 0 runs in the rack "+freed[:1])
	c.Finish("squatter")
	c.bindsOn("serve-9", freed)

	c.scene("bad values are named, and hold up nothing else")
	c.racks(4)
	c.Group("odd", 3, pairs)
	c.ranked("odd", []int{0, 1, 2})
	c.Gang("twice", 2, pairs, with.Label(v1alpha1.RankLabel, "1"))
	c.Gang("typo", 2, with.Segments(2, "rakc"))
	c.Gang("loose", 2, with.Annotation(v1alpha1.PreferredTopologyAnnotation, "row, rack"))
	c.Start()
	c.Says("odd", "WaitingForGang", "segment size of 2", "does not divide its minimum of 3")
	c.Says("twice", "WaitingForGang", "rank 1 is given twice")
	c.Says("typo", "Unschedulable", "no node has the label rakc")
	c.Binds("loose", 2)
	c.Reports("loose", "InvalidTopology", "no node has the label row")
}

func TestNodesDrawsSeveralLevels(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Create(sandbox.Nodes(8, 8)...)
	p, levels := plugin{t, c.Sandbox.AdminKubeconfig}, sandbox.BlockLabel+","+sandbox.RackLabel
	p.shows("nodes --topology "+levels, "BLOCK RACK NODE", "block-0 rack-0 node-0", "rack-1 node-2", "block-1 rack-2 node-4")
	c.Gang("train", 2, with.Annotation(v1alpha1.PreferredTopologyAnnotation, levels))
	report := pluginJSON[nodes.Report](p, "nodes")
	assert.Equal(t, levels, report.Topology)
	assert.Equal(t, "block-1/rack-3", report.Items[7].Domain)
}

var hyperNodeCRD = schemalessCRD(dialect.HyperNodes.Resource, "HyperNode", "Cluster", "{status: {}}")

func hyperNode(name string, tier int, members ...string) string {
	return fmt.Sprintf("---\n{apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: %s}, spec: {tier: %d, members: [%s]}}\n", name, tier, strings.Join(members, ", "))
}

func nodesLike(pattern string) string {
	return fmt.Sprintf("{type: Node, selector: {regexMatch: {pattern: %q}}}", pattern)
}

func below(name string) string {
	return fmt.Sprintf("{type: HyperNode, selector: {exactMatch: {name: %s}}}", name)
}

func TestHyperNodesMayComeLateAndInACycle(t *testing.T) {
	t.Parallel()
	c := newMigrated(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	c.Nodes("a", 2, with.GPUs(8))
	c.Nodes("b", 3, with.GPUs(8))
	c.start()
	c.volcanoGroup("hard", "minMember: 4, networkTopology: {highestTierAllowed: 2, mode: hard}")
	c.Pods("hard", 4, with.GPUs(8), inVolcanoGroup("hard", ""))
	c.volcanoGroup("soft", "minMember: 1, networkTopology: {mode: soft}")
	c.Pod("soft", inVolcanoGroup("soft", ""))
	c.Binds("soft", 1)
	c.Says("hard", "no node has a HyperNode of tier 2")

	c.Apply(hyperNodeCRD)
	// The cycle comes first. Without core, the others would be a valid tree.
	c.Apply(hyperNode("spine", 2, below("core"), below("a"), below("b")) + hyperNode("core", 3, below("spine")))
	c.Says("hard", "core > spine > core form a cycle")
	c.Apply(hyperNode("b", 1, nodesLike("^b")))
	c.Says("hard", "core > spine > core form a cycle", "the closest, b, takes 3 of its 4")
	c.Apply(hyperNode("a", 1, nodesLike("^a")))
	p.shows("why gang/hard", "form a cycle")

	c.Apply(hyperNode("spine", 2, below("a"), below("b")))
	c.Binds("hard", 4)
	assert.Subset(t, c.Placed("hard"), []string{"b0", "b1", "b2"})
	p.shows("nodes", "TIER 3 TIER 2 TIER 1 NODE")
}
