//go:build conformance

// Package suites is the one binary that has all of Kubernetes' scheduler tests.
// The conformance command lays them over this folder as it builds.
package suites

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	"go.uber.org/goleak"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/test/integration/framework"

	"muster.dev/muster/test/conformance/swap"
)

// Upstream's TestMain waits ten minutes for goroutines to end, and would use any etcd that listens on this host.
const leakPatience = time.Minute

func TestMain(m *testing.M) {
	unchanged := flag.Bool("kube-scheduler", false, "test kube-scheduler, not muster")
	flag.Parse()
	if !*unchanged {
		swap.Enable()
	}
	err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		// Tests that only fail end with 1.
		os.Exit(2)
	}
}

func run(m *testing.M) error {
	background := framework.IgnoreBackgroundGoroutines()
	url, stopEtcd, err := framework.RunCustomEtcd(klog.Background(), "etcd", []string{"--unsafe-no-fsync"})
	if err != nil {
		return err
	}
	err = os.Setenv("KUBE_INTEGRATION_ETCD_URL", url)
	if err != nil {
		return err
	}
	code := m.Run()
	stopEtcd()
	klog.StopFlushDaemon()
	if code != 0 {
		// A test that gives up may leave its own goroutines behind.
		return nil
	}
	return findLeaks(background)
}

func findLeaks(ignored []goleak.Option) error {
	deadline := time.Now().Add(leakPatience)
	for {
		// Some of client-go's goroutines end only when their transport is collected.
		runtime.GC()
		err := goleak.Find(ignored...)
		if err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
