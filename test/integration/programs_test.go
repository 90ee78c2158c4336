package integration

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"muster.dev/muster/test/harness"
)

const checkout = "../.."

// buildSchedulers keeps its output, so that the next run need not link again.
var buildSchedulers = sync.OnceValues(func() (string, error) {
	dir, err := filepath.Abs(filepath.Join(checkout, "bin", "test"))
	if err != nil {
		return "", err
	}
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", dir+"/", "muster.dev/muster/cmd/muster-scheduler", "k8s.io/kubernetes/cmd/kube-scheduler", "muster.dev/muster/examples/quietperiod")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return dir, nil
})

// schedulerPrograms returns the paths of both programs. Call it before
// t.Parallel, so that the linker does not starve other tests.
func schedulerPrograms(t *testing.T) (muster, stock string) {
	t.Helper()
	dir, err := buildSchedulers()
	require.NoError(t, err)
	return filepath.Join(dir, "muster-scheduler"), filepath.Join(dir, "kube-scheduler")
}

// outputIn runs a command in a directory, and requires that it succeeds.
func outputIn(t *testing.T, dir string, command ...string) string {
	t.Helper()
	run := exec.CommandContext(t.Context(), command[0], command[1:]...)
	run.Dir = dir
	output, err := run.CombinedOutput()
	require.NoError(t, err, "%s: %s", strings.Join(command, " "), output)
	return string(output)
}

// runInOwnProcess is t.Run for a test that changes the API server's feature gates, which belong to the whole process.
func runInOwnProcess(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	const variable = "MUSTER_TEST_IN_OWN_PROCESS"
	t.Run(name, func(t *testing.T) {
		if os.Getenv(variable) == t.Name() {
			test(t)
			return
		}
		only := "-test.run=^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
		require.Contains(t, outputIn(t, ".", "env", variable+"="+t.Name(), os.Args[0], "-test.v", only), "--- PASS: "+t.Name())
	})
}

// schedulerProcess is a scheduler that runs as a program, and serves on loopback.
type schedulerProcess struct {
	t       *testing.T
	command *exec.Cmd
	port    int
	logFile string
	ended   chan struct{}
}

func startSchedulerProcess(t *testing.T, program string, args ...string) *schedulerProcess {
	t.Helper()
	p := &schedulerProcess{t: t, port: unusedPort(t), logFile: filepath.Join(t.TempDir(), "log"), ended: make(chan struct{})}
	log, err := os.Create(p.logFile)
	require.NoError(t, err)
	defer log.Close()
	p.command = exec.Command(program, append([]string{"--bind-address=127.0.0.1", fmt.Sprintf("--secure-port=%d", p.port)}, args...)...)
	p.command.Stdout, p.command.Stderr = log, log
	p.command.Env = []string{} // or a test in a pod would find that pod's cluster
	require.NoError(t, p.command.Start())
	go func() {
		defer close(p.ended)
		_ = p.command.Wait() // exitCode has the outcome
	}()
	t.Cleanup(func() {
		_ = p.command.Process.Kill() // it may have ended
		<-p.ended
		if log := p.log(); t.Failed() {
			t.Logf("the end of %s's log:\n%s", filepath.Base(program), log[max(0, len(log)-6000):])
		}
	})
	return p
}

func unusedPort(t *testing.T) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func (p *schedulerProcess) log() string {
	log, _ := os.ReadFile(p.logFile) // an empty log fails what is asserted of it
	return string(log)
}

func (p *schedulerProcess) logs(text string) {
	p.t.Helper()
	require.Eventually(p.t, func() bool { return strings.Contains(p.log(), text) }, harness.Patience, 50*time.Millisecond, "the log says %q", text)
}

func (p *schedulerProcess) exitCode() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(harness.Patience):
		p.t.Fatal("the scheduler does not end")
	}
	return p.command.ProcessState.ExitCode()
}

func (p *schedulerProcess) terminate() int {
	p.t.Helper()
	require.NoError(p.t, p.command.Process.Signal(syscall.SIGTERM))
	return p.exitCode()
}

// passesProbes asks as a kubelet does: with no credentials, and trusting any certificate.
func (p *schedulerProcess) passesProbes(container v1.Container) {
	p.t.Helper()
	client := &http.Client{Timeout: harness.Patience, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	for _, probe := range []*v1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		url := fmt.Sprintf("%s://127.0.0.1:%d%s", probe.HTTPGet.Scheme, p.port, probe.HTTPGet.Path)
		require.Eventually(p.t, func() bool {
			response, err := client.Get(url)
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		}, harness.Patience, 100*time.Millisecond, url)
	}
}

// configConnectingWith writes a copy of a scheduler's configuration that has this kubeconfig.
func configConnectingWith(t *testing.T, config []byte, kubeconfig string) string {
	t.Helper()
	document := map[string]any{}
	require.NoError(t, yaml.UnmarshalStrict(config, &document))
	require.NoError(t, unstructured.SetNestedField(document, kubeconfig, "clientConnection", "kubeconfig"))
	config, err := yaml.Marshal(document)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(path, config, 0o600))
	return path
}
