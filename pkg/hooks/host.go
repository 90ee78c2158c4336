package hooks

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// Host is what a plugin may ask of the scheduler that runs it. It is safe for
// concurrent use. Outside muster-scheduler there is none.
type Host interface {
	// Changed says that the plugin's answers may differ though no node or pod
	// does. Remembered answers are dropped, and pods it refused are tried again.
	Changed(plugin string)
	// Leading is closed once this process is the one that may write.
	Leading() <-chan struct{}
	// AwaitAtStart makes the first decision wait until ready returns. Call it
	// from a constructor.
	AwaitAtStart(ready func(context.Context))
	// BlockedByLoad returns the nodes whose load is all that keeps some pod
	// Pending, each with the time since when.
	BlockedByLoad() map[string]time.Time
	// Held reports whether room on the node is held for a preemptor.
	Held(node string) bool
	// Shared returns the one value for key in this process, made on first use,
	// so that profiles can share a poller. Call it from a constructor.
	Shared(key string, create func() (Service, error)) (Service, error)
}

// Service is background work that profiles share. The host runs it, on standbys
// too, until the scheduler stops.
type Service interface {
	Run(ctx context.Context)
}

// LoadFilter is a filter that must never cause an eviction.
type LoadFilter interface {
	fwk.FilterPlugin
	// AdmitsWithout reports whether the node would pass once the leaving pods,
	// which are still among its pods, had gone and taken their share of its load.
	AdmitsWithout(pod *v1.Pod, node fwk.NodeInfo, leaving []fwk.PodInfo) bool
}

// IgnoresRequests marks an extension.NodeLocal plugin that reads none of the pod's requests and limits.
// Pods that differ only in those share its answers.
type IgnoresRequests interface {
	ReadsNoRequests()
}

// RoomOnly marks an extension.NodeLocal plugin that reads nothing of a node but its resources and devices, how its
// GPUs are sliced, its number of pods and its taints. Nodes that are alike in those share its answers. It must not be a filter.
type RoomOnly interface {
	ReadsOnlyRoom()
}

type contextKey struct{}

// NewContext returns a context that carries the host to plugins' constructors.
func NewContext(ctx context.Context, host Host) context.Context {
	return context.WithValue(ctx, contextKey{}, host)
}

// FromContext returns the host, if there is one.
func FromContext(ctx context.Context) (Host, bool) {
	host, ok := ctx.Value(contextKey{}).(Host)
	return host, ok
}

// RequireHost fails the constructor of a plugin that has no effect without muster's scheduler.
func RequireHost(ctx context.Context) error {
	if _, ok := FromContext(ctx); !ok {
		return errors.New("this plugin works only in a scheduler made by muster.dev/muster/pkg/app.NewCommand")
	}
	return nil
}
