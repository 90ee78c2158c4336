package integration

import (
	"fmt"
	"io/fs"
	"path"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"muster.dev/muster/manifests"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

func TestExamplesRun(t *testing.T) {
	t.Parallel()
	// What an example's comments promise beyond running. Nodes are named <model>-<rack>.
	promises := map[string]func(*testing.T, *harness.Cluster){
		"gpu-models.yaml": func(t *testing.T, c *harness.Cluster) {
			assert.Equal(t, []string{"a100-east", "a100-west"}, c.Placed("evaluate"))
			assert.Subset(t, []string{"h100-east", "h100-west"}, c.Placed("pretrain"))
		},
		"time-limits.yaml": func(t *testing.T, c *harness.Cluster) {
			assert.Equal(t, []time.Duration{36 * time.Hour, 20 * time.Minute}, []time.Duration{timeLeft(t, c, "pretrain"), timeLeft(t, c, "evaluate")})
		},
		"topology.yaml": func(t *testing.T, c *harness.Cluster) {
			assert.Contains(t, [][]string{{"a100-east", "h100-east"}, {"a100-west", "h100-west"}}, c.Placed("allreduce"))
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
			for model, product := range map[string]string{"h100": "NVIDIA-H100-80GB-HBM3", "a100": "NVIDIA-A100-SXM4-80GB"} {
				for _, rack := range []string{"east", "west"} {
					c.Node(fmt.Sprintf("%s-%s", model, rack), with.GPUs(8),
						with.Label("nvidia.com/gpu.product", product), with.Label("example.com/rack", rack))
				}
			}
			c.Quota("default", "gpus", quotaGPUs(32))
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
