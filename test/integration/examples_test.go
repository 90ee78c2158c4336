package integration

import (
	"io/fs"
	"path"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"muster.dev/muster/manifests"
	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/test/harness"
)

func TestExamplesRun(t *testing.T) {
	t.Parallel()
	// What an example's comments promise beyond running. The nodes are the sandbox's.
	promises := map[string]func(*testing.T, *harness.Cluster){
		"gpu-models.yaml": func(t *testing.T, c *harness.Cluster) {
			assert.Equal(t, []string{"NVIDIA-A100-SXM4-80GB"}, runsOf(t, c, "evaluate", sandbox.ModelLabel))
			assert.Equal(t, []string{"NVIDIA-H100-80GB-HBM3"}, runsOf(t, c, "pretrain", sandbox.ModelLabel))
		},
		"time-limits.yaml": func(t *testing.T, c *harness.Cluster) {
			assert.Equal(t, []time.Duration{36 * time.Hour, 20 * time.Minute}, []time.Duration{timeLeft(t, c, "pretrain"), timeLeft(t, c, "evaluate")})
		},
		"topology.yaml": func(t *testing.T, c *harness.Cluster) {
			assert.Len(t, runsOf(t, c, "allreduce", sandbox.RackLabel), 1)
		},
		"segments.yaml": func(t *testing.T, c *harness.Cluster) {
			assert.Len(t, runsOf(t, c, "megatron", sandbox.RackLabel), 3)
			assert.Len(t, runsOf(t, c, "megatron", sandbox.BlockLabel), 2)
		},
		"role-topology.yaml": func(t *testing.T, c *harness.Cluster) {
			assert.Len(t, runsOf(t, c, "prefill", sandbox.RackLabel), 1)
			assert.Len(t, runsOf(t, c, "decode", sandbox.RackLabel), 1)
		},
	}
	files, err := fs.Glob(manifests.FS, "examples/*.yaml")
	require.NoError(t, err)
	for name := range promises {
		require.Contains(t, files, "examples/"+name)
	}
	for _, file := range files {
		t.Run(path.Base(file), func(t *testing.T) {
			t.Parallel()
			c := harness.New(t, harness.Controllers(controlplane.Jobs, controlplane.ResourceQuotas))
			c.Create(sandbox.Nodes(8, 8)...)
			c.Quota("default", "gpus", quotaGPUs(64))
			c.Start()
			c.Install(file)
			for job, size := range exampleJobs(t, file) {
				c.Binds(job, size)
			}
			if check := promises[path.Base(file)]; check != nil {
				check(t, c)
			}
		})
	}
}

// exampleJobs returns the number of pods of each Job in an example.
func exampleJobs(t *testing.T, file string) map[string]int {
	text, err := manifests.FS.ReadFile(file)
	require.NoError(t, err)
	objects, err := controlplane.Decode(text)
	require.NoError(t, err)
	jobs := map[string]int{}
	for _, object := range objects {
		if object.GetKind() == "Job" {
			size, _, err := unstructured.NestedInt64(object.Object, "spec", "parallelism")
			require.NoError(t, err)
			require.Positive(t, size)
			jobs[object.GetName()] = int(size)
		}
	}
	require.NotEmpty(t, jobs, "an example shows a Job that runs")
	return jobs
}
