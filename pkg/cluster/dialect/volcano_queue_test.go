package dialect

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
)

func volcanoQueueWith(t *testing.T, name, spec string) *quota.Spec {
	t.Helper()
	content := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("{metadata: {name: "+name+"}, spec: {"+spec+"}}"), &content.Object))
	return VolcanoQueues.Read(content).Queue
}

func TestVolcanoCapability(t *testing.T) {
	type names = map[v1.ResourceName]v1.ResourceName
	for capability, want := range map[string]struct {
		limit       amount.Amounts
		uncountable names
	}{
		"cpu: 0, memory: 0, nvidia.com/gpu: 0":                    {limit: amount.Amounts{"nvidia.com/gpu": 0}},
		"cpu: 2, deviceclass/gpu: 3, deviceclass/nic: 0":          {limit: amount.Amounts{"cpu": 2000, "deviceclass/gpu": 3000}},
		"deviceclass/gpu: 3, memory.deviceclass/gpu: 1Gi":         {amount.Amounts{"deviceclass/gpu": 3000}, names{"deviceclass/gpu": "memory.deviceclass/gpu"}},
		"volcano.sh/vgpu-number: 2, volcano.sh/vgpu-memory: 4000": {amount.Amounts{volcanoVGPUs: 2000}, names{volcanoVGPUs: "volcano.sh/vgpu-memory"}},
	} {
		queue := volcanoQueueWith(t, "q", "capability: {"+capability+"}")
		assert.Equal(t, want.limit, queue.Limit, capability)
		assert.Equal(t, want.uncountable, queue.Uncountable, capability)
	}
	assert.Equal(t, amount.Amounts{"cpu": 1000}, volcanoQueueWith(t, "q", "deserved: {cpu: 1, deviceclass/gpu: 1}").Guaranteed)
}

func TestVolcanosDefaultQueueExistsBesideAnyOther(t *testing.T) {
	tree := quota.NewTree()
	tree.Set(*volcanoQueueWith(t, "team", ""))
	tree.Settle()
	assert.True(t, tree.Queue("default").Implied)
	tree.Set(*volcanoQueueWith(t, "default", "weight: 3"))
	tree.Settle()
	assert.False(t, tree.Queue("default").Implied)
	assert.EqualValues(t, 3, tree.Queue("default").Weight)
}
