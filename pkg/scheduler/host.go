package scheduler

import (
	"context"
	"sync"
	"time"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/scheduler/adapter"
)

// host is the scheduler as plugins see it, and what it runs for them.
type host struct {
	scheduler *Scheduler
	plugins   adapter.Plugins
	// stop ends the scheduler's context.
	stop context.CancelFunc

	leading      chan struct{}
	awaited      []func(context.Context)
	whileLeading []func(context.Context)
	services     map[string]hooks.Service

	mutex sync.Mutex
	// blockedByLoad has, for each workload that only load keeps waiting, the hot nodes and since when.
	blockedByLoad map[*ledger.Workload]map[string]time.Time
}

var _ hooks.Host = &host{}

func newHost(scheduler *Scheduler, stop context.CancelFunc) *host {
	return &host{scheduler: scheduler, plugins: adapter.Plugins{}, stop: stop, leading: make(chan struct{}),
		services: map[string]hooks.Service{}, blockedByLoad: map[*ledger.Workload]map[string]time.Time{}}
}

func (h *host) Changed(plugin string) {
	s := h.scheduler
	s.inbox.Post(func() {
		s.cluster.Forget()
		s.queue.WakeRefusedBy(plugin)
	})
}

func (h *host) Leading() <-chan struct{} { return h.leading }

func (h *host) AwaitAtStart(ready func(context.Context)) { h.awaited = append(h.awaited, ready) }

func (h *host) Held(node string) bool { return h.scheduler.holds.Nominated(node) }

func (h *host) Shared(key string, create func() (hooks.Service, error)) (hooks.Service, error) {
	if h.services[key] == nil {
		service, err := create()
		if err != nil {
			return nil, err
		}
		h.services[key] = service
	}
	return h.services[key], nil
}

func (h *host) BlockedByLoad() map[string]time.Time {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	earliest := map[string]time.Time{}
	for _, nodes := range h.blockedByLoad {
		for node, since := range nodes {
			if other, known := earliest[node]; !known || since.Before(other) {
				earliest[node] = since
			}
		}
	}
	return earliest
}

// setBlockedByLoad replaces the nodes whose load is all that keeps a workload waiting.
func (h *host) setBlockedByLoad(workload *ledger.Workload, nodes []string) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if len(nodes) == 0 {
		delete(h.blockedByLoad, workload)
		return
	}
	now, before, updated := time.Now(), h.blockedByLoad[workload], make(map[string]time.Time, len(nodes))
	for _, node := range nodes {
		since, known := before[node]
		if !known {
			since = now
		}
		updated[node] = since
	}
	h.blockedByLoad[workload] = updated
}

func (h *host) runServices(ctx context.Context) {
	for _, service := range h.services {
		go service.Run(ctx)
	}
}

func (h *host) awaitPlugins(ctx context.Context) {
	for _, ready := range h.awaited {
		ready(ctx)
	}
}

// lead starts all that writes.
func (h *host) lead(ctx context.Context) {
	close(h.leading)
	for _, run := range h.whileLeading {
		go run(ctx)
	}
}
