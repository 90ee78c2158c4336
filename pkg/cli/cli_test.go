package cli

import (
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePluginDoesNotLinkKubernetes(t *testing.T) {
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "muster.dev/muster/cmd/kubectl-muster").Output()
	require.NoError(t, err)
	require.Contains(t, string(packages), "muster.dev/muster/pkg/cluster/ledger")
	for name := range strings.FieldsSeq(string(packages)) {
		assert.False(t, strings.HasPrefix(name, "k8s.io/kubernetes/"), name)
	}
}

func TestBadUsageNamesItsCause(t *testing.T) {
	for line, cause := range map[string]string{
		"why":                              "name a pod",
		"queues -o table":                  "must be one of json, yaml, wide",
		"gangs vision":                     `"vision"`,
		"pause":                            "name one queue",
		"pause vision -o csv":              "-o csv is only for",
		"ui --port 70000":                  "--port",
		"qeues":                            "Did you mean",
		"queues --kubeconfig=no-such-file": "no-such-file",
	} {
		command := New()
		command.SetArgs(strings.Fields(line))
		command.SetOut(io.Discard)
		assert.ErrorContains(t, command.ExecuteContext(t.Context()), cause, line)
	}
}
