package engine

import (
	"context"
	"sync"
	"time"

	"muster.dev/muster/pkg/hooks"
)

var _ hooks.Host = &Engine{}

// hosting is what the engine keeps for plugins that run beside it.
type hosting struct {
	leading  chan struct{}
	awaited  []func(context.Context)
	services map[string]hooks.Service
	// leaders run from the moment that this process leads.
	leaders []func(context.Context)

	mutex sync.Mutex
	// blocked has, for each job that only load keeps waiting, the hot nodes and since when.
	blocked map[*job]map[string]time.Time
}

func (h *hosting) initHosting() {
	h.leading, h.services, h.blocked = make(chan struct{}), map[string]hooks.Service{}, map[*job]map[string]time.Time{}
}

func (h *hosting) runHosted(ctx context.Context) {
	for _, service := range h.services {
		go service.Run(ctx)
	}
}

func (h *hosting) setBlockedByLoad(j *job, nodes []string) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	before := h.blocked[j]
	if delete(h.blocked, j); len(nodes) == 0 {
		return
	}
	now := time.Now()
	h.blocked[j] = make(map[string]time.Time, len(nodes))
	for _, node := range nodes {
		since, known := before[node]
		if !known {
			since = now
		}
		h.blocked[j][node] = since
	}
}

// BlockedByLoad implements hooks.Host.
func (h *hosting) BlockedByLoad() map[string]time.Time {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	earliest := map[string]time.Time{}
	for _, nodes := range h.blocked {
		for node, since := range nodes {
			if other, known := earliest[node]; !known || since.Before(other) {
				earliest[node] = since
			}
		}
	}
	return earliest
}

// Leading implements hooks.Host.
func (h *hosting) Leading() <-chan struct{} { return h.leading }

// AwaitAtStart implements hooks.Host.
func (h *hosting) AwaitAtStart(ready func(context.Context)) { h.awaited = append(h.awaited, ready) }

// WhileLeading has work that writes run once this process leads, until it stops.
func (h *hosting) WhileLeading(run func(context.Context)) { h.leaders = append(h.leaders, run) }

// Shared implements hooks.Host.
func (h *hosting) Shared(key string, create func() (hooks.Service, error)) (hooks.Service, error) {
	if h.services[key] == nil {
		service, err := create()
		if err != nil {
			return nil, err
		}
		h.services[key] = service
	}
	return h.services[key], nil
}

// Changed implements hooks.Host.
func (e *Engine) Changed(plugin string) {
	e.inbox.post(func() {
		e.cluster.Forget()
		e.wake(e.sleep.index.RefusedBy(plugin)...)
	})
}

// Held implements hooks.Host.
func (e *Engine) Held(node string) bool { return e.holds.Nominated(node) }
