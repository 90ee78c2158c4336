package amount

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"muster.dev/muster/apis/config"
)

func list(pairs ...string) v1.ResourceList {
	list := v1.ResourceList{}
	for i := 0; i < len(pairs); i += 2 {
		list[v1.ResourceName(pairs[i])] = resource.MustParse(pairs[i+1])
	}
	return list
}

func TestFromList(t *testing.T) {
	assert.Equal(t, Amounts{"cpu": 1500, "memory": 1024, "zero": 0, "fraction": 1, "negative": 0, "huge": Ceiling},
		FromList(list("cpu", "1.5", "memory", "1Ki", "zero", "0", "fraction", "100m", "negative", "-1", "huge", "1e30")))
	assert.Equal(t, Amounts{"cpu": Ceiling}, FromList(list("cpu", "1e17")), "millicores must not overflow")
}

func TestFromQuotaKeysKeepsRequests(t *testing.T) {
	assert.Equal(t, Amounts{"cpu": 2000, "nvidia.com/gpu": 8000},
		FromQuotaKeys(list("cpu", "2", "requests.nvidia.com/gpu", "8", "limits.memory", "1Gi", "count/pods", "3")))
}

func TestOfPod(t *testing.T) {
	container := func(cpu string) v1.Container {
		return v1.Container{Name: "main", Resources: v1.ResourceRequirements{Requests: list("cpu", cpu, "memory", "0")}}
	}
	sidecar := container("2")
	sidecar.RestartPolicy = new(v1.ContainerRestartPolicyAlways)
	for name, test := range map[string]struct {
		spec   v1.PodSpec
		status v1.PodStatus
		cpu    int64
	}{
		"one container":            {cpu: 1000},
		"a larger init container":  {spec: v1.PodSpec{InitContainers: []v1.Container{container("3")}}, cpu: 3000},
		"a sidecar":                {spec: v1.PodSpec{InitContainers: []v1.Container{sidecar}}, cpu: 3000},
		"overhead":                 {spec: v1.PodSpec{Overhead: list("cpu", "250m")}, cpu: 1250},
		"pod-level requests":       {spec: v1.PodSpec{Resources: &v1.ResourceRequirements{Requests: list("cpu", "4")}}, cpu: 4000},
		"a shrinking not yet done": {status: v1.PodStatus{ContainerStatuses: []v1.ContainerStatus{{Name: "main", Resources: new(container("5").Resources)}}}, cpu: 5000},
	} {
		test.spec.Containers = []v1.Container{container("1")}
		assert.Equal(t, Amounts{"cpu": test.cpu, "pods": 1}, OfPod(&v1.Pod{Spec: test.spec, Status: test.status}), name)
	}
}

func TestFormat(t *testing.T) {
	assert.Equal(t, []string{"1500m", "2Gi", "4Mi", "1024"},
		[]string{Format("cpu", 1500), Format("memory", 2<<30), Format("hugepages-2Mi", 4<<20), Format("nvidia.com/gpu", 1024*Whole)})
}

func TestAddAndListCanBeUndone(t *testing.T) {
	amounts := rapid.MapOf(rapid.SampledFrom([]v1.ResourceName{"cpu", "memory", "nvidia.com/gpu"}), rapid.Int64Range(1, 1<<50))
	rapid.Check(t, func(t *rapid.T) {
		start, other := Amounts(amounts.Draw(t, "start")), Amounts(amounts.Draw(t, "other"))
		require.Equal(t, start, FromList(start.List()))
		sum := maps.Clone(start)
		sum.Add(other, 3)
		sum.Add(other, -3)
		require.Equal(t, start, sum)
	})
}

func TestASliceCountsAsItsPartOfAGPU(t *testing.T) {
	for name, test := range map[string]struct {
		resource v1.ResourceName
		labels   map[string]string
		want     int64
	}{
		"whole":                   {"nvidia.com/gpu", nil, 28_000},
		"time slices":             {"nvidia.com/gpu", map[string]string{"nvidia.com/gpu.replicas": "4"}, 7000},
		"renamed time slices":     {"nvidia.com/gpu.shared", map[string]string{"nvidia.com/gpu.replicas": "4"}, 7000},
		"MIG, mixed":              {"nvidia.com/mig-2g.20gb", nil, 8000},
		"MIG, single":             {"nvidia.com/gpu", map[string]string{"nvidia.com/gpu.slices.gi": "1"}, 4000},
		"a label that is garbage": {"nvidia.com/gpu", map[string]string{"nvidia.com/gpu.replicas": "many"}, 28_000},
		"no GPU":                  {"example.com/nic", nil, 0},
	} {
		assert.InDelta(t, test.want, Amounts{test.resource: 28 * Whole}.GPUs(config.DefaultGPUResources(), test.labels), 1, name)
	}
}
