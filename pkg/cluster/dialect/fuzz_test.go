package dialect

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	apijson "k8s.io/apimachinery/pkg/util/json"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
)

// Other projects' CRDs may let anything through, so every kind reads every document.
func FuzzObjects(f *testing.F) {
	f.Add(`{"spec":{"minMember":2,"minResources":{"requests.cpu":"1","limits.nvidia.com/gpu":8},"scheduleTimeoutSeconds":-1},"status":{"phase":"Running"}}`)
	f.Add(`{"spec":{"minMember":3,"minTaskMember":{"ps":1,"worker":-2},"queue":"q","networkTopology":{"mode":"hard"}}}`)
	f.Add(`{"spec":{"min":{"cpu":"-1"},"max":{"cpu":"1e999999999","memory":"9Ei"}},"status":{"used":{"cpu":"1"}}}`)
	f.Add(`{"spec":{"weight":-1,"capability":{"cpu":"1e999"},"guarantee":{"resource":{"cpu":2}},"parent":"root"},"status":{"state":"Closed"}}`)
	f.Add(`{"spec":{"weight":2,"guaranteed":{"cpu":"1"},"flavors":[{"name":"a","nodeLabels":{"k":"v"},"limit":{"pods":3}}],"namespaceSelector":{"matchExpressions":[{"key":"k","operator":"In"}]}}}`)
	f.Add(`{"spec":{"schedulingPolicy":{"gang":{"minCount":4}},"disruptionMode":{"all":{}}},"status":{"conditions":[{}]}}`)
	f.Add(`{"spec":[],"status":7,"metadata":{"labels":1}}`)
	f.Fuzz(func(t *testing.T, document string) {
		content := &unstructured.Unstructured{}
		if apijson.Unmarshal([]byte(document), &content.Object) != nil {
			t.Skip()
		}
		for _, kind := range Kinds {
			object := kind.Read(content)
			require.True(t, json.Valid(object.Status))
			var amounts []amount.Amounts
			if kind.IsGroup() {
				assert.GreaterOrEqual(t, object.Group.Minimum, 0)
				_, err := kind.Status(object.Status, &View{Group: object.Group, Members: slices.Values([]*gang.Member{})})
				assert.NoError(t, err, "the status of a %s", kind.Resource)
				amounts = append(amounts, object.Group.MinResources)
			} else {
				tree := quota.NewTree()
				tree.Set(*object.Queue)
				tree.Settle()
				assert.Positive(t, tree.Queue(object.Queue.Name).Weight)
				amounts = append(amounts, object.Queue.Guaranteed, object.Queue.Limit)
			}
			for _, list := range amounts {
				for name, value := range list {
					assert.True(t, value >= 0 && value <= amount.Ceiling, "%s reads %s as %d", kind.Resource, name, value)
				}
			}
		}
	})
}
