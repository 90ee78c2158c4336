package simulation

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// The scheduler's cache listens for a signal, and the runtime's first use of signals must be outside any bubble.
var prepareSignals = sync.OnceFunc(func() { signal.Notify(make(chan os.Signal, 1), syscall.SIGUSR2) })

// Run runs a test on a new cluster, in a bubble with a clock of its own.
func Run(t *testing.T, test func(*testing.T, *Cluster)) {
	t.Helper()
	prepareSignals()
	// A listener would keep its bubble in memory, with the timers and so the whole scheduler.
	defer signal.Reset(syscall.SIGUSR2)
	synctest.Test(t, func(t *testing.T) {
		c := New(t)
		defer func() {
			c.Stop()
			Pass(time.Minute) // for goroutines that sleep
		}()
		test(t, c)
	})
}

// Pass lets time pass inside Run, and returns when nothing is in progress.
func Pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}
