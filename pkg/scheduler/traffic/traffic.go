// Package traffic shares the API server among muster's writes. It bounds the binds in flight, and lets other writes wait for them.
package traffic

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// bindsInFlight keeps a burst of binds inside the API server's fair share for a scheduler.
	bindsInFlight = 32
	// bindBacklog is how many more may queue before deciding pauses. Each holds a goroutine
	// and a cycle's state, and an urgent pod that comes later would wait behind them all.
	bindBacklog = 256
	// longestYield bounds how long a write waits for a backlog of binds.
	longestYield = 15 * time.Second
	yieldPoll    = 20 * time.Millisecond
	// evictionLull is the pause that ends a run of evictions and exits.
	evictionLull = 300 * time.Millisecond
)

// Traffic bounds the binds in flight, and lets other writes wait while binds queue.
type Traffic struct {
	slots  chan struct{}
	queued atomic.Int64
	eased  chan struct{}
	// evicted is when an eviction last made progress, in Unix nanoseconds.
	evicted atomic.Int64
}

// New returns traffic with no binds.
func New() *Traffic {
	return &Traffic{slots: make(chan struct{}, bindsInFlight), eased: make(chan struct{}, 1)}
}

// Congested reports whether so many binds queue that deciding on more gains nothing. Eased signals after that.
func (t *Traffic) Congested() bool { return t.queued.Load() >= bindBacklog }

// Eased signals when half the backlog of binds has gone.
func (t *Traffic) Eased() <-chan struct{} { return t.eased }

func (t *Traffic) dequeue() {
	if t.queued.Add(-1) == bindBacklog/2 {
		select {
		case t.eased <- struct{}{}:
		default:
		}
	}
}

// Bind waits for a slot. Call release when the request has ended.
func (t *Traffic) Bind(ctx context.Context) (release func(), err error) {
	t.queued.Add(1)
	defer t.dequeue()
	select {
	case t.slots <- struct{}{}:
		return func() { <-t.slots }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// NoteEviction says that a request about a victim was sent, or that one has gone.
func (t *Traffic) NoteEviction() { t.evicted.Store(time.Now().UnixNano()) }

func (t *Traffic) binding() bool { return t.queued.Load() > 0 }

func (t *Traffic) bindingOrEvicting() bool {
	return t.binding() || time.Since(time.Unix(0, t.evicted.Load())) < evictionLull
}

// YieldToBinds waits while binds queue.
func (t *Traffic) YieldToBinds(ctx context.Context, asked time.Time) { yield(ctx, asked, t.binding) }

// YieldToBindsAndEvictions waits while binds queue, or victims are being evicted.
func (t *Traffic) YieldToBindsAndEvictions(ctx context.Context, asked time.Time) {
	yield(ctx, asked, t.bindingOrEvicting)
}

// yield waits while more urgent writes are busy, but not for long after this one was asked for.
func yield(ctx context.Context, asked time.Time, busy func() bool) {
	for busy() && time.Since(asked) < longestYield && ctx.Err() == nil {
		time.Sleep(yieldPoll)
	}
}
