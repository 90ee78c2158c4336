package faults

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"muster.dev/muster/test/simulation"
)

const (
	partialGangTimeout = 30 * time.Second
	victimExitTimeout  = 10 * time.Second
	// longestExit is past the grace period and victimExitTimeout, so such a victim is planned around.
	longestExit = 50 * time.Second
)

// scheduler is one process, and its connection to the API server. The world's mutex guards it.
type scheduler struct {
	*world
	cancel context.CancelFunc
	// elected closes when it gets the lease.
	elected chan struct{}
	// dead means that none of its requests arrive any more.
	dead bool
	// writesLeft, if above 0, counts down to a crash.
	writesLeft int
	// refusing has the kinds of write that all fail for now.
	refusing map[string]bool
	relays   []*relay
	// blind has the outage of each watch that has not listed again yet.
	blind map[string]*span
}

// startScheduler starts a standby. It retries nothing without an event, so a missed wake-up shows.
func (w *world) startScheduler() *scheduler {
	s := &scheduler{world: w, elected: make(chan struct{}), refusing: map[string]bool{}, blind: map[string]*span{}}
	ctx, cancel := context.WithCancel(context.Background())
	s.cancel = cancel
	options := simulation.Options{Args: map[string]string{
		"Coscheduling":  fmt.Sprintf("{reserveAfter: %s, partialGangTimeout: %s}", w.reserveAfter, partialGangTimeout),
		"GPUPreemption": fmt.Sprintf("{minRuntime: %s, victimExitTimeout: %s}", w.minRuntime, victimExitTimeout),
	}}
	if w.measuresLoad {
		options.Usage, options.Args["LoadAware"] = w.usage, "{thresholds: {memory: 90}}"
	}
	go func() { w.must(simulation.RunScheduler(ctx, s.client(), s.customClient(), options, s)) }()
	return s
}

// kill cuts the connection first, so that the process cannot tidy up.
func (s *scheduler) kill() {
	if s == nil || s.dead {
		return
	}
	s.dead = true
	for _, outage := range s.blind {
		outage.to = s.now()
	}
	time.AfterFunc(time.Millisecond, s.cancel)
}

// elect gives the lease to the standby, or to a new process.
func (w *world) elect() {
	w.leader, w.standby = w.standby, nil
	if w.leader == nil {
		w.leader = w.startScheduler()
	}
	w.logf("a new scheduler leads")
	close(w.leader.elected)
}

// crash ends the leader. Its successor starts afresh, or has stood by since the last crash was planned.
func (w *world) crash() {
	if !w.leader.dead {
		w.logf("the scheduler ends")
		w.leader.kill()
		w.later(pick(w.luck, 2*time.Second, 2*time.Second, 15*time.Second, 40*time.Second), w.elect)
	}
}

func (w director) restart() {
	if w.faulting {
		w.crash()
	}
}

// planCrash has the leader end in the middle of whatever it does next.
func (w director) planCrash() {
	writes, warm := 1+w.random.IntN(6), w.oneIn(2)
	if !w.faulting {
		return
	}
	w.leader.writesLeft = writes
	if warm && w.standby == nil {
		w.logf("a standby starts")
		w.standby = w.startScheduler()
	}
}

// refuseWrites has every write of one kind fail for a while.
func (w director) refuseWrites() {
	kind, duration := pick(w.random, bindWrite, deleteWrite, statusWrite), pick(w.random, 5*time.Second, time.Minute)
	if s := w.leader; w.faulting {
		w.logf("every %s fails for %s", kind, duration)
		s.refusing[kind] = true
		w.later(duration, func() { delete(s.refusing, kind) })
	}
}

// expectedErrors are those that a fault, or a race with another writer, accounts for.
var expectedErrors = []string{injected, "not found", "is bound or being deleted", "context canceled",
	"in the meantime",        // the claim controller has changed a claim
	`assumedNode=""`,         // kube-scheduler's cache, when a relist finds a pod gone that it never saw bound
	"had negative ref count", // its cache again, which repairs itself, when a pod with a claim outlives its node
}

// Write takes the scheduler's log, and fails the test on an error with no cause outside the scheduler.
func (s *scheduler) Write(entry []byte) (int, error) {
	if line := strings.TrimSpace(string(entry)); bytes.HasPrefix(entry, []byte("E")) &&
		!slices.ContainsFunc(expectedErrors, func(text string) bool { return strings.Contains(line, text) }) {
		// The caller may hold a lock that a request needs.
		s.later(0, func() {
			if !s.dead {
				s.logf("  logged %s", line)
				s.t.Errorf("the scheduler logs an error: %s", line)
			}
		})
	}
	return len(entry), nil
}
