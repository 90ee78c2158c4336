package dialect

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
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
		"one of a task":        {"minMember: 5, minTaskMember: {ps: 1, worker: 2}, subGroupPolicy: [{name: p, subGroupSize: 2, minSubGroups: 2, " + ofTask + "}]", roles{"ps": 1, "worker": 4}, ""},
		"one across tasks":     {"minMember: 5, minTaskMember: {ps: 1}, subGroupPolicy: [{name: p, minSubGroups: 2}]", roles{"p": 2}, ""},
		"a soft topology":      {"subGroupPolicy: [{name: p, minSubGroups: 1, networkTopology: {mode: soft}}]", roles{"p": 1}, ""},
		"a hard topology":      {"subGroupPolicy: [{name: p, networkTopology: {mode: hard}}]", nil, "hard spec.subGroupPolicy[0].networkTopology"},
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
