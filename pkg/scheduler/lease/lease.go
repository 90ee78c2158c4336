// Package lease keeps a leader that may have lost its lease from binding and evicting.
//
// client-go's elector notices a loss only after it has failed to renew for a while.
// A process that was frozen for longer than the lease would act on its old view until then.
package lease

import (
	"context"
	"errors"
	"net/http/httptrace"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

var errLapsed = errors.New("the leader's lease may have been lost")

// Fence is the elector's lock, and knows until when no other process can have taken it. A nil fence is always open.
type Fence struct {
	resourcelock.Interface
	validFor time.Duration

	mutex sync.Mutex
	until time.Time
	// renewed is closed, and replaced, at each renewal.
	renewed chan struct{}
}

// Watch puts a fence in place of the election's lock. It returns nil if there is no election.
func Watch(election *leaderelection.LeaderElectionConfig) *Fence {
	if election == nil {
		return nil
	}
	// Others wait for the whole duration. The rest of it is left for requests that are on their way.
	fence := &Fence{Interface: election.Lock, validFor: election.RenewDeadline, renewed: make(chan struct{})}
	election.Lock = fence
	return fence
}

// Create implements resourcelock.Interface.
func (f *Fence) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return f.write(ctx, record, f.Interface.Create)
}

// Update implements resourcelock.Interface.
func (f *Fence) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return f.write(ctx, record, f.Interface.Update)
}

// write counts a renewal from before it was sent, because its answer may come late.
func (f *Fence) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	sent := time.Now()
	if err := send(ctx, record); err != nil {
		return err
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.until = time.Time{}
	if record.HolderIdentity == f.Identity() {
		f.until = sent.Add(f.validFor)
	}
	close(f.renewed)
	f.renewed = make(chan struct{})
	return nil
}

func (f *Fence) state() (open bool, renewed <-chan struct{}) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	// The monotonic clock stands still while a machine is suspended, and the wall clock may be set back, so both must agree.
	now := time.Now()
	return now.Before(f.until) && now.Round(0).Before(f.until), f.renewed
}

// Pass waits until the lease is certain, and returns the context for requests. That context ends if the
// lease is in doubt again when a request leaves the client's rate limiter. Call done when they have ended.
func (f *Fence) Pass(ctx context.Context) (_ context.Context, done func(), err error) {
	if f == nil {
		return ctx, func() {}, nil
	}
	for open, renewed := f.state(); !open; open, renewed = f.state() {
		select {
		case <-renewed:
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: func(string) {
		if open, _ := f.state(); !open {
			cancel(errLapsed)
		}
	}}), func() { cancel(nil) }, nil
}
