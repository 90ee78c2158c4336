package operators

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// reportedLogLines is how much of each operator's log a failed test prints.
const reportedLogLines = 40

// operator is one project, as the manager runs it. Its manifests are read from its module.
type operator struct {
	name, module string
	crds         []string
	webhooks     string
	// gangScheduler is the value of its own setting for gang scheduling.
	gangScheduler string
}

var (
	volcano = operator{name: "volcano", module: "volcano.sh/volcano", webhooks: "installer/volcano-development.yaml", crds: []string{
		"config/crd/volcano/bases/scheduling.volcano.sh_podgroups.yaml", "config/crd/volcano/bases/scheduling.volcano.sh_queues.yaml",
		"config/crd/volcano/bases/batch.volcano.sh_jobs.yaml", "config/crd/volcano/bases/bus.volcano.sh_commands.yaml",
		"config/crd/volcano/bases/topology.volcano.sh_hypernodes.yaml",
	}}
	trainingOperator = operator{name: "training-operator", module: "github.com/kubeflow/training-operator",
		webhooks: "manifests/base/webhook/manifests.yaml", crds: []string{"manifests/base/crds/kubeflow.org_pytorchjobs.yaml"}}
	jobSet = operator{name: "jobset", module: "sigs.k8s.io/jobset",
		webhooks: "config/components/webhook/manifests.yaml", crds: []string{"config/components/crd/bases/jobset.x-k8s.io_jobsets.yaml"}}
	lws = operator{name: "lws", module: "sigs.k8s.io/lws",
		webhooks: "config/webhook/manifests.yaml", crds: []string{"config/crd/bases/leaderworkerset.x-k8s.io_leaderworkersets.yaml"}}
	// KubeRay's webhooks are off unless they are asked for.
	kubeRay = operator{name: "kuberay", module: "github.com/ray-project/kuberay/ray-operator", crds: []string{"config/crd/bases/ray.io_rayclusters.yaml"}}
)

func (o operator) with(gangScheduler string) operator {
	o.gangScheduler = gangScheduler
	return o
}

// source returns the directory of an operator's module, which building the manager has downloaded.
func (c *cluster) source(o operator) string {
	c.t.Helper()
	dir, err := exec.CommandContext(c.t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", o.module).Output()
	require.NoError(c.t, err)
	return strings.TrimSpace(string(dir))
}

func (c *cluster) installCRDs(o operator) {
	c.t.Helper()
	source := c.source(o)
	for _, crd := range o.crds {
		manifest, err := os.ReadFile(filepath.Join(source, crd))
		require.NoError(c.t, err)
		c.Apply(string(manifest))
	}
}

// run starts an operator in a process of its own, which ends with the test.
func (c *cluster) run(o operator) *os.Process {
	c.t.Helper()
	log, err := os.Create(filepath.Join(c.t.TempDir(), "log"))
	require.NoError(c.t, err)
	command := exec.CommandContext(c.t.Context(), managerPath,
		"-operator", o.name, "-gang-scheduler", o.gangScheduler, "-kubeconfig", c.Sandbox.AdminKubeconfig)
	if o.webhooks != "" {
		command.Args = append(command.Args, "-webhooks", filepath.Join(c.source(o), o.webhooks))
	}
	command.Stderr = log
	_, err = command.StdinPipe() // it closes if the test's process dies
	require.NoError(c.t, err)
	output, err := command.StdoutPipe()
	require.NoError(c.t, err)
	require.NoError(c.t, command.Start())
	c.t.Cleanup(func() {
		err := command.Wait()
		assert.False(c.t, command.ProcessState.Exited(), "%s ended by itself: %v", o.name, err)
		assert.NoError(c.t, log.Close())
		if text, err := os.ReadFile(log.Name()); c.t.Failed() && assert.NoError(c.t, err) {
			lines := slices.Collect(strings.Lines(string(text)))
			c.t.Logf("the end of %s's log:\n%s", o.name, strings.Join(lines[max(0, len(lines)-reportedLogLines):], ""))
		}
	})
	_, err = bufio.NewReader(output).ReadString('\n')
	require.NoError(c.t, err, "%s did not start", o.name)
	return command.Process
}
