package harness

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/sandbox"
)

const (
	// Patience is how long Until waits. It is long because tests share the machine.
	Patience = 45 * time.Second
	// Moment is how long Waits and Evicts watch for what must not happen.
	Moment = 2 * time.Second

	pollInterval = 50 * time.Millisecond
)

// Until waits for something to hold.
func (c *observer) Until(what string, holds func() bool) {
	c.t.Helper()
	c.Within(Patience, what, holds)
}

// Within is Until with a limit of its own.
func (c *observer) Within(limit time.Duration, what string, holds func() bool) {
	c.t.Helper()
	c.poll(pollInterval, limit, what, holds)
}

// await is Until for the harness's own writes, which show within milliseconds.
func (c *observer) await(what string, holds func() bool) {
	c.t.Helper()
	c.poll(2*time.Millisecond, Patience, what, holds)
}

func (c *observer) poll(interval, limit time.Duration, what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(interval) {
		c.checkScheduler()
		if time.Now().After(deadline) {
			c.t.Fatalf("expected within %s: %s", limit, what)
		}
	}
}

// Stays checks that something holds from now on, for that long.
func (c *observer) Stays(duration time.Duration, what string, holds func() bool) {
	c.t.Helper()
	for start := time.Now(); time.Since(start) < duration; time.Sleep(pollInterval) {
		c.checkScheduler()
		if !holds() {
			c.t.Fatalf("expected for %s, but only for %s: %s", duration, time.Since(start).Round(time.Millisecond), what)
		}
	}
}

func (c *observer) checkScheduler() {
	c.t.Helper()
	if c.scheduler != nil {
		require.NoError(c.t, c.scheduler.Err(), "the scheduler failed")
	}
}

// Binds waits until exactly that many pods of a prefix are placed.
func (c *observer) Binds(prefix string, count int) {
	c.t.Helper()
	c.Until(fmt.Sprintf("%d of %q are placed", count, prefix), func() bool { return len(c.Placed(prefix)) == count })
}

// Waits waits until the scheduler has turned down the pods of a prefix, and checks that none is placed for a Moment.
func (c *observer) Waits(prefix string) {
	c.t.Helper()
	c.Says(prefix, "")
	c.Stays(Moment, fmt.Sprintf("none of %q is placed", prefix), func() bool { return len(c.Placed(prefix)) == 0 })
}

// Evicts waits for that many evictions in all, and checks that no more follow for a Moment.
func (c *observer) Evicts(count int) {
	c.t.Helper()
	what := fmt.Sprintf("exactly %d evictions", count)
	c.Until(what, func() bool { return len(c.Evicted("")) >= count })
	c.Stays(Moment, what, func() bool { return len(c.Evicted("")) == count })
}

// Says waits until a prefix has unbound pods, and the reason and message of
// each one's PodScheduled condition have all the words between them, in any case.
// A gated pod's condition is the API server's, and counts only where the words ask for it.
func (c *observer) Says(prefix, word string, more ...string) {
	c.t.Helper()
	words := append([]string{word}, more...)
	c.Until(fmt.Sprintf("the waiting pods of %q say %q", prefix, words), func() bool {
		waiting := c.Sandbox.Waiting(prefix)
		return len(waiting) > 0 && !slices.ContainsFunc(waiting, func(pod *v1.Pod) bool {
			condition := sandbox.Condition(pod, v1.PodScheduled)
			gated := condition.Reason == v1.PodReasonSchedulingGated && !slices.Contains(words, v1.PodReasonSchedulingGated)
			return condition.Status != v1.ConditionFalse || gated || !hasAll(condition.Reason+" "+condition.Message, words)
		})
	})
}

// Reports waits for an event about an object of a prefix whose reason and
// message have all the words between them, in any case.
func (c *observer) Reports(prefix string, words ...string) {
	c.t.Helper()
	c.Until(fmt.Sprintf("an event about %q says %q", prefix, words), func() bool {
		return slices.ContainsFunc(c.Events(prefix), func(event v1.Event) bool { return hasAll(event.Reason+" "+event.Message, words) })
	})
}

// Quiet waits until the scheduler has made no API write for that long.
func (c *observer) Quiet(duration time.Duration) {
	c.t.Helper()
	quiet := c.Sandbox.QuietFor(duration)
	c.poll(duration/4, Patience+duration, fmt.Sprintf("the scheduler writes nothing for %s", duration), func() bool {
		holds, err := quiet()
		c.must(err)
		return holds
	})
}

func hasAll(text string, words []string) bool {
	text = strings.ToLower(text)
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, strings.ToLower(word)) })
}
