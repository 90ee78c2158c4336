package integration

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/informers"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/plugins/loadaware/source"
	"muster.dev/muster/pkg/policy/load"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// serveOnLoopback runs a Prometheus program until the test ends, and returns its address.
func serveOnLoopback(t *testing.T, program string, flags ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		require.NotEqual(t, "1", os.Getenv("MUSTER_REQUIRE_TOOLS"), "%s is not installed", program)
		t.Skipf("%s is not installed: apt-get install prometheus prometheus-node-exporter", program)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().String()
	require.NoError(t, listener.Close())

	var output bytes.Buffer
	command := exec.CommandContext(t.Context(), program, append(flags, "--web.listen-address="+address)...)
	command.Stdout, command.Stderr = &output, &output
	require.NoError(t, command.Start())
	t.Cleanup(func() {
		if err := command.Wait(); t.Failed() {
			t.Logf("%s: %v\n%s", program, err, &output)
		}
	})
	return address
}

// scrapeThisMachine returns the URL of a Prometheus that scrapes a node-exporter at 127.0.0.1.
func scrapeThisMachine(t *testing.T) string {
	t.Helper()
	exporter := serveOnLoopback(t, "prometheus-node-exporter", "--collector.disable-defaults", "--collector.cpu", "--collector.meminfo")
	directory := t.TempDir()
	file := filepath.Join(directory, "prometheus.yml")
	scrape := fmt.Sprintf("scrape_configs: [{job_name: node, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", exporter)
	require.NoError(t, os.WriteFile(file, []byte(scrape), 0o600))
	return "http://" + serveOnLoopback(t, "prometheus", "--config.file="+file, "--storage.tsdb.path="+filepath.Join(directory, "data"))
}

func TestDefaultQueriesReadARealNodeExporter(t *testing.T) {
	t.Parallel()
	address := scrapeThisMachine(t)
	c := harness.New(t)
	node := c.Node("machine", with.Address("127.0.0.1"), with.CPU("4"), with.Memory("8Gi"))

	args := config.LoadAwareArgs{Prometheus: &config.PrometheusSource{Address: address}}
	args.Default()
	prometheus, err := source.NewPrometheus(*args.Prometheus)
	require.NoError(t, err)
	factory := informers.NewSharedInformerFactory(c.Client, 0)
	poller := source.NewPoller(source.Options{
		Source: prometheus, Nodes: factory.Core().V1().Nodes(), Interval: 300 * time.Millisecond, MaxAge: time.Minute, Profile: t.Name(), Changed: func() {},
	})
	factory.Start(t.Context().Done())
	var polling sync.WaitGroup
	polling.Go(func() { poller.Run(t.Context()) })
	t.Cleanup(polling.Wait)

	var readings load.NodeReadings
	c.Until("both queries give a reading", func() bool {
		readings = poller.Readings()[node.Name]
		return readings[load.CPU].Used > 0 && readings[load.Memory].Used > 0
	})
	for _, r := range load.Resources {
		assert.LessOrEqual(t, readings[r].Used, 1.01*r.Capacity(node), r.Name())
	}

	// No running machine has all of its memory free.
	c.Start(harness.Args(config.LoadAware, fmt.Sprintf("{source: Prometheus, prometheus: {address: %q}, minFree: {memory: 8Gi}}", address)))
	c.Pod("web")
	c.Says("web", "memory load")
	c.Patch(node, fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, v1alpha1.MemoryMinFreeAnnotation, v1alpha1.LimitOff))
	c.Binds("web", 1)
}
