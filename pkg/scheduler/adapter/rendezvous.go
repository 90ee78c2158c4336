package adapter

import (
	"context"
	"sync"

	fwk "k8s.io/kube-scheduler/framework"
)

// Rendezvous keeps pods from being bound until all of them have passed PreBind. It is safe for concurrent use.
type Rendezvous struct {
	mutex   sync.Mutex
	missing int
	met     chan struct{}
	// failed ends if one of them leaves the cycle before that.
	failed context.Context
	fail   context.CancelFunc
}

// NewRendezvous is for so many pods.
func NewRendezvous(pods int) *Rendezvous {
	r := &Rendezvous{missing: pods, met: make(chan struct{})}
	r.failed, r.fail = context.WithCancel(context.Background())
	return r
}

// arrive waits for the others, and reports whether they came.
func (r *Rendezvous) arrive(ctx context.Context) bool {
	r.mutex.Lock()
	if r.failed.Err() == nil {
		if r.missing--; r.missing == 0 {
			close(r.met)
		}
	}
	r.mutex.Unlock()
	select {
	case <-r.met:
	case <-r.failed.Done():
	case <-ctx.Done():
	}
	return !r.leave()
}

// leave calls the rendezvous off and reports that, unless all have met. r may be nil.
func (r *Rendezvous) leave() (calledOff bool) {
	if r == nil {
		return false
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.missing > 0 {
		r.fail()
	}
	return r.missing > 0
}

func siblingFailedStatus() *fwk.Status {
	return fwk.NewStatus(fwk.Unschedulable, "another member of its gang could not be prepared")
}
