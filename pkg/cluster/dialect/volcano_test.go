package dialect

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"muster.dev/muster/pkg/policy/topology"
)

func TestSubGroupPoliciesAreRoles(t *testing.T) {
	type roles = map[string]int
	const ofTask = "labelSelector: {matchLabels: {volcano.sh/task-spec: worker}}"
	for name, test := range map[string]struct {
		spec    string
		roles   roles
		problem string
	}{
		"sizes multiply":       {"subGroupPolicy: [{name: hosts, subGroupSize: 4, minSubGroups: 2}, {name: head, minSubGroups: 1}]", roles{"hosts": 8, "head": 1}, ""},
		"none is needed":       {"subGroupPolicy: [{name: hosts, subGroupSize: 4}]", nil, ""},
		"whole ones are":       {"subGroupPolicy: [{name: hosts, subGroupSize: 4, matchLabelKeys: [part]}]", roles{"hosts": 0}, ""},
		"one of a task":        {"minMember: 5, minTaskMember: {ps: 1, worker: 2}, subGroupPolicy: [{name: p, subGroupSize: 2, minSubGroups: 2, " + ofTask + "}]", roles{"ps": 1, "worker": 4}, ""},
		"one across tasks":     {"minMember: 5, minTaskMember: {ps: 1}, subGroupPolicy: [{name: p, minSubGroups: 2}]", roles{"p": 2}, ""},
		"a soft topology":      {"subGroupPolicy: [{name: p, minSubGroups: 1, networkTopology: {mode: soft}}]", roles{"p": 1}, ""},
		"a hard topology":      {"subGroupPolicy: [{name: p, networkTopology: {mode: hard}}]", roles{"p": 0}, ""},
		"a bad selector":       {"subGroupPolicy: [{name: p, labelSelector: {matchExpressions: [{key: a, operator: Near}]}}]", nil, "bad spec.subGroupPolicy[0].labelSelector"},
		"one name twice":       {"subGroupPolicy: [{name: p, minSubGroups: 1}, {name: p, minSubGroups: 1}]", roles{"p": 1}, `two entries of spec.subGroupPolicy for "p"`},
		"more than can be had": {"subGroupPolicy: [{name: p, subGroupSize: 2000000000, minSubGroups: 2000000000}]", nil, "may need at most 100000"},
	} {
		content := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte("{kind: PodGroup, metadata: {name: g}, spec: {"+test.spec+"}}"), content), name)
		group := VolcanoPodGroups.Read(content).Group
		assert.Equal(t, test.roles, group.RoleMinimums, name)
		assert.Contains(t, group.Problem, test.problem, name)
		assert.Equal(t, test.problem == "", group.Problem == "", name)
	}
}

func TestNetworkTopology(t *testing.T) {
	all := topology.AllTiers
	for manifest, want := range map[string]topology.Constraint{
		"spec: {networkTopology: {mode: hard, highestTierAllowed: 2}}":                                                     {Required: topology.Tier(2), Preferred: all},
		"spec: {networkTopology: {highestTierAllowed: 0}}":                                                                 {Required: topology.Tier(0), Preferred: all},
		"spec: {networkTopology: {highestTierName: leaf}}":                                                                 {Required: topology.NamedTier("leaf"), Preferred: all},
		"spec: {networkTopology: {mode: soft, highestTierAllowed: 1}}":                                                     {Preferred: all},
		"spec: {networkTopology: {mode: hard}}":                                                                            {Preferred: all},
		"metadata: {annotations: {muster.dev/required-topology: rack}}, spec: {networkTopology: {highestTierAllowed: 1}}":  {Required: "rack"},
		"metadata: {annotations: {muster.dev/preferred-topology: rack}}, spec: {networkTopology: {highestTierAllowed: 1}}": {Required: topology.Tier(1), Preferred: "rack"},
	} {
		content := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte("{kind: PodGroup, "+manifest+"}"), content))
		assert.Equal(t, want, VolcanoPodGroups.Read(content).Group.Topology, manifest)
	}
}

func TestHyperNodes(t *testing.T) {
	var fabric topology.Fabric
	for name, spec := range map[string]string{
		"named":    "tier: 1, tierName: leaf, members: [{type: Node, selector: {exactMatch: {name: a}}}, {type: Node, selector: {labelMatch: {}}}]",
		"matched":  "tier: 1, members: [{type: Node, selector: {regexMatch: {pattern: '('}}}, {type: Node, selector: {regexMatch: {pattern: b}}}]",
		"labelled": "tier: 1, members: [{type: Node, selector: {labelMatch: {matchLabels: {rack: c}}}}]",
		"spine":    "tier: 3, members: [{type: HyperNode, selector: {exactMatch: {name: named}}}, {type: Node, selector: {exactMatch: {name: d}}}]",
	} {
		content := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte("{kind: HyperNode, metadata: {name: "+name+"}, spec: {"+spec+"}}"), content))
		assert.True(t, fabric.Set(ReadHyperNode(content)))
		assert.False(t, fabric.Set(ReadHyperNode(content)), "a change of its status changes nothing")
	}
	domains := func(levels topology.Levels) (names []string) {
		for _, node := range []string{"a", "abc", "c", "d"} {
			name, _ := fabric.Value(topology.Host{Name: node, Labels: map[string]string{"rack": node}}, fabric.Keys(levels)[0])
			names = append(names, name)
		}
		return names
	}
	for _, levels := range []topology.Levels{topology.Tier(1), topology.Tier(2), topology.NamedTier("leaf")} {
		assert.Equal(t, []string{"named", "matched", "labelled", ""}, domains(levels), levels)
	}
	assert.Equal(t, []string{"spine", "matched", "labelled", "spine"}, domains(topology.Tier(3)))
	assert.Equal(t, []string{"", "", "", ""}, domains(topology.NamedTier("core")))
	assert.Contains(t, fabric.Problem(), "HyperNode matched has a bad spec.members[0]")
	fabric.Delete("matched")
	assert.Empty(t, fabric.Keys(topology.Tier(4)), "above the highest tier is the whole cluster")
}
