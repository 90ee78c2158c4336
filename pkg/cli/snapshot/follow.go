package snapshot

import (
	"context"
	"time"

	"k8s.io/client-go/discovery/cached/memory"
)

const (
	// A snapshot follows the last by shortestGap, or by restFactor times what that took, and by longestGap at most.
	shortestGap, longestGap = time.Second, 30 * time.Second
	restFactor              = 3
	// rediscoverEvery is how soon a new CRD is noticed.
	rediscoverEvery = time.Minute
)

// Follow passes show a snapshot whenever the cluster has changed, or the error that kept it from
// making one. It lists each kind once and then watches it. It ends with ctx, or with an error from show.
func Follow(ctx context.Context, clients Clients, namespace string, show func(*Snapshot, error) error) error {
	ctx, stop := context.WithCancel(ctx)
	m := &mirror{ctx: ctx, changed: make(chan struct{}, 1)}
	defer m.watches.Wait()
	defer stop()
	served, discovered := memory.NewMemCacheClient(clients.Kube.Discovery()), time.Now()
	for {
		if time.Since(discovered) > rediscoverEvery {
			served.Invalidate()
			discovered = time.Now()
		}
		s, err := (&loader{Clients: clients, discovery: served, namespace: namespace, mirror: m}).load(ctx)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // being stopped is how it ends
		}
		if err := show(s, err); err != nil {
			return err
		}
		if err != nil {
			pause(ctx, shortestGap, nil)
			continue
		}
		rest := max(shortestGap, restFactor*time.Since(s.Now))
		pause(ctx, rest, nil)
		pause(ctx, longestGap-rest, m.changed)
	}
}

func pause(ctx context.Context, longest time.Duration, end <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-time.After(longest):
	case <-end:
	}
}
