package simulation

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"muster.dev/muster/pkg/app"
)

// Options says how the scheduler runs.
type Options struct {
	// Args has plugins' arguments, each as one line of YAML such as "{reserveAfter: 0s}".
	Args map[string]string
	// Config, if not nil, is a whole KubeSchedulerConfiguration in place of Args.
	Config []byte
	// RetryAllAfter is when all waiting work gets a turn without an event. The
	// default is a day, so that a missed wake-up shows.
	RetryAllAfter time.Duration
	// Usage, if nil, turns LoadAware off.
	Usage Usage
}

// RunScheduler runs a scheduler on the clients until ctx ends.
func RunScheduler(ctx context.Context, client kubernetes.Interface, custom dynamic.Interface, options Options, log io.Writer) error {
	simulation := app.Simulation{Client: client, Dynamic: custom, RetryAllAfter: cmp.Or(options.RetryAllAfter, 24*time.Hour)}
	if simulation.WithoutLoad = options.Usage == nil; !simulation.WithoutLoad {
		simulation.Metrics = &rest.Config{Host: "metrics.invalid", Transport: options.Usage}
	}
	simulation.Config = []byte(`apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- pluginConfig:
`)
	for plugin, args := range options.Args {
		simulation.Config = fmt.Appendf(simulation.Config, "  - {name: %s, args: %s}\n", plugin, args)
	}
	if options.Config != nil {
		simulation.Config = options.Config
	}
	ctx = klog.NewContext(ctx, textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(log))))
	return app.Simulate(ctx, simulation)
}

// Start runs a scheduler in place of the last, whose memory is lost.
func (c *Cluster) Start(options Options) {
	c.Stop()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		assert.NoError(c.t, RunScheduler(ctx, c.Client, c.custom, options, &c.log))
	})
	c.stop = func() {
		cancel()
		running.Wait()
	}
}

// Stop ends the scheduler, if one runs.
func (c *Cluster) Stop() {
	if c.stop != nil {
		c.stop()
		c.stop = nil
	}
}

// Errors lists the errors that schedulers have logged.
func (c *Cluster) Errors() []string {
	c.log.mutex.Lock()
	defer c.log.mutex.Unlock()
	return slices.Clone(c.log.lines)
}

type errorLog struct {
	mutex sync.Mutex
	lines []string
}

func (l *errorLog) Write(entry []byte) (int, error) {
	if bytes.HasPrefix(entry, []byte("E")) {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		l.lines = append(l.lines, string(entry))
	}
	return len(entry), nil
}
