package integration

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/pkg/sandbox/command"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

func runSandbox(ctx context.Context, out io.Writer, args ...string) error {
	cmd := command.New()
	cmd.SetArgs(append([]string{}, args...)) // for nil, cobra reads the process's arguments
	cmd.SetOut(out)
	return cmd.ExecuteContext(ctx)
}

// expectNoSandboxFiles sets TMPDIR, so the test cannot be parallel.
func expectNoSandboxFiles(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Cleanup(func() {
		left, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Empty(t, left)
	})
}

func TestSandboxCommandRunsAJobUntilItIsStopped(t *testing.T) {
	expectNoSandboxFiles(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	shown, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- runSandbox(ctx, out, "--nodes=2", "--gpus=4")
		assert.NoError(t, out.Close())
	}()
	var kubeconfig string
	for lines := bufio.NewScanner(shown); kubeconfig == "" && lines.Scan(); {
		_, kubeconfig, _ = strings.Cut(lines.Text(), "KUBECONFIG=")
	}
	if kubeconfig == "" {
		t.Fatal("no kubeconfig was printed:", <-ended)
	}
	go func() { _, _ = io.Copy(io.Discard, shown) }()

	client := sandboxClient(t, kubeconfig)
	jobs := client.BatchV1().Jobs(metav1.NamespaceDefault)
	_, err := jobs.Create(ctx, with.NewJob("train", 2, with.GPUs(4), with.MinMember(2), with.RunFor(0)), metav1.CreateOptions{})
	require.NoError(t, err)
	assert.Eventually(t, func() bool {
		job, err := jobs.Get(ctx, "train", metav1.GetOptions{})
		return err == nil && job.Status.Succeeded == 2
	}, harness.Patience, 100*time.Millisecond, "the Job completes")

	require.NoError(t, jobs.Delete(ctx, "train", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
	assert.Eventually(t, func() bool {
		pods, err := client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{})
		return err == nil && len(pods.Items) == 0
	}, harness.Patience, 100*time.Millisecond, "the Job's pods go with it")

	stop()
	require.NoError(t, <-ended)
	_, err = client.Discovery().ServerVersion()
	assert.Error(t, err, "the API server is gone")
}

func TestSandboxCommandLeavesNothingWhenInterrupted(t *testing.T) {
	expectNoSandboxFiles(t)
	for _, after := range []time.Duration{0, 300 * time.Millisecond, time.Second} {
		ctx, interrupt := context.WithCancel(t.Context())
		time.AfterFunc(after, interrupt)
		assert.ErrorIs(t, runSandbox(ctx, io.Discard, "play"), context.Canceled)
		interrupt()
	}
}

func TestSandboxCommandNamesBadInput(t *testing.T) {
	t.Parallel()
	for message, args := range map[string][]string{
		`no story "60"; the stories are preemption (1), quota (2)`: {"play", "1", "60"},
		`"-1" for "--nodes"`:      {"--nodes=-1"},
		`unknown command "pla"`:   {"pla"},
		"none.yaml: no such file": {"--config", filepath.Join(t.TempDir(), "none.yaml")},
	} {
		assert.ErrorContains(t, runSandbox(t.Context(), io.Discard, args...), message)
	}
}
