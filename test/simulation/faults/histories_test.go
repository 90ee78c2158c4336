package faults

import (
	"flag"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/component-base/metrics/testutil"

	"muster.dev/muster/pkg/scheduler/metrics"
	"muster.dev/muster/test/simulation"
)

var (
	first     = flag.Uint64("first", 0, "the first seed")
	histories = flag.Uint64("histories", 60, "how many histories to play")
)

const (
	steps = 30
	// settling is longer than every timeout and back-off, and than the time between recounts.
	settling = 6 * time.Minute
	quiet    = 2 * time.Minute
	// stuckAfter is a hundred times what a history takes.
	stuckAfter = time.Minute
)

func TestMain(m *testing.M) {
	// The second handler sleeps by a clock that all bubbles would share.
	utilruntime.ErrorHandlers = utilruntime.ErrorHandlers[:1]
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

func TestHistories(t *testing.T) { playHistories(t, func(*settings) {}, func(*world) {}) }

func playHistories(t *testing.T, adjust func(*settings), played func(*world)) {
	for seed := *first; seed < *first+*histories; seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			var playing atomic.Pointer[world]
			// A scheduler that spins stops the simulated clock, so only the real one can tell.
			defer time.AfterFunc(stuckAfter, func() {
				w := playing.Load()
				w.locked(func() { panic("the simulated clock stands still:\n" + strings.Join(w.history, "\n")) })
			}).Stop()
			simulation.Run(t, func(t *testing.T, cluster *simulation.Cluster) {
				playing.Store(newWorld(t, cluster, seed, adjust))
				director{playing.Load()}.play()
				played(playing.Load())
			})
		})
	}
}

func (w director) play() {
	drift := ledgerDrift(w.t)
	defer w.locked(func() {
		w.leader.kill()
		w.standby.kill()
		if w.t.Failed() {
			w.printHistory()
		}
	})

	// 1. Things happen, and go wrong.
	w.locked(w.elect)
	simulation.Pass(time.Second)
	for range steps {
		w.locked(w.step)
		if w.calm {
			simulation.Pass(6 * time.Second)
		}
		simulation.Pass(pick(w.random, 0, 10*time.Millisecond, 300*time.Millisecond, time.Second, time.Second, 3*time.Second, 12*time.Second))
	}

	// 2. The faults stop, and the cluster comes to rest.
	w.locked(func() {
		w.logf("the faults stop")
		w.faulting = false
	})
	simulation.Pass(settling)
	w.awaitLastOverrun()
	var writes int
	var reserving bool
	w.locked(func() {
		w.logf("at rest")
		writes, reserving = w.writes, w.mayReserve()
	})
	simulation.Pass(quiet)
	w.locked(func() {
		// Work that waits gets an event each half hour.
		if !reserving && w.now() < 30*time.Minute {
			assert.Equal(w.t, writes, w.writes, "writes go on")
		}
		judge(w).judgeBinds()
		judge(w).judgeEvictions()
		judge(w).judgeJobs()
		judge(w).judgePromises()
		judge(w).judgeRest()
	})

	// 3. Everything is deleted, and leaves nothing behind.
	if !w.t.Failed() {
		w.empty()
	}
	assert.Equal(w.t, drift, ledgerDrift(w.t), "the ledger differed from a recount")
}

// judge checks the scheduler's promises against a world's record.
type judge struct{ *world }

// director makes things happen in a world.
type director struct{ *world }

func (w director) empty() {
	w.locked(func() {
		w.logf("every job is deleted")
		for _, j := range w.jobs {
			w.stopJob(j)
		}
	})
	simulation.Pass(longestExit + 5*time.Second)
	var probes []*job
	w.locked(func() {
		judge(w).judgeUse()
		probes = w.fillNodes()
	})
	simulation.Pass(loadLag)
	w.locked(func() {
		for _, probe := range probes {
			assert.True(w.t, probe.pods[0].runs(), "a node of an empty cluster is not free")
		}
	})
}

func ledgerDrift(t *testing.T) float64 {
	metrics.Register()
	drift, err := testutil.GetCounterMetricValue(metrics.Drift)
	require.NoError(t, err)
	return drift
}
