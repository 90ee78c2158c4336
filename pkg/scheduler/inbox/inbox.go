// Package inbox carries events to the one goroutine that owns the scheduler's state.
package inbox

import (
	"context"
	"sync"
	"time"
)

// Inbox is safe for concurrent use. Its events run in the order that they were posted.
type Inbox struct {
	ctx     context.Context
	arrived chan struct{}

	mutex  sync.Mutex
	events []func()
}

// New returns an inbox whose timers post nothing once ctx has ended.
func New(ctx context.Context) *Inbox { return &Inbox{ctx: ctx, arrived: make(chan struct{}, 1)} }

// Post queues an event, and never blocks for long.
func (i *Inbox) Post(event func()) { i.PostWith(func() {}, event) }

// PostWith makes a change and queues its event as one step, which Drain sees whole or not at all.
func (i *Inbox) PostWith(change, event func()) {
	i.mutex.Lock()
	change()
	i.events = append(i.events, event)
	i.mutex.Unlock()
	select {
	case i.arrived <- struct{}{}:
	default:
	}
}

// After posts an event once a delay has passed.
func (i *Inbox) After(delay time.Duration, event func()) *time.Timer {
	return time.AfterFunc(delay, func() {
		if i.ctx.Err() == nil {
			i.Post(event)
		}
	})
}

// Arrived signals after an event is posted.
func (i *Inbox) Arrived() <-chan struct{} { return i.arrived }

// Drain runs the queued events, and reports whether there were any. First it
// calls observe, at a moment when exactly their changes have been made.
func (i *Inbox) Drain(observe func()) bool {
	i.mutex.Lock()
	observe()
	events := i.events
	i.events = nil
	i.mutex.Unlock()
	for _, event := range events {
		event()
	}
	return len(events) > 0
}
