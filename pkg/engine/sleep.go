package engine

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/scheduler/pending/wake"
)

const (
	// cheapFailures is the time that failed attempts may take before they have to rest.
	cheapFailures = 10 * time.Millisecond
	longestRest   = 2 * time.Second
)

// heldRoom stands among the plugins that refused a job while any room was held.
const heldRoom = "muster.dev/held-room"

// sleep has the jobs that failed, by what may help them.
//
// There is no back-off, so freed room goes to the first in line. Instead, after
// failures have taken a while, woken jobs rest for as long again. So hopeless
// work takes at most about half of the scheduler's time, however busy the cluster.
type sleep struct {
	index *wake.Index[*job]
	// onQuota has the jobs that a queue's use matters to.
	onQuota map[*job]quotaInterest
	// behind has the jobs that wait for the first in a strict queue, and reordered the queues where that may have changed.
	behind, surplusBehind sets.Set[*job]
	reordered             sets.Set[string]

	woken sets.Set[*job]
	// highestWoken is the highest priority among them.
	highestWoken int32
	failing      time.Duration
	restUntil    time.Time
	resting      bool
}

type quotaInterest struct {
	shortfalls []quota.Shortfall
	// contested means that any change of use may allow an eviction.
	contested bool
}

func newSleep(hints wake.Hints) sleep {
	return sleep{index: wake.NewIndex[*job](hints), onQuota: map[*job]quotaInterest{},
		behind: sets.New[*job](), surplusBehind: sets.New[*job](), reordered: sets.New[string](), woken: sets.New[*job]()}
}

func (s *sleep) remove(j *job) {
	s.index.Remove(j)
	delete(s.onQuota, j)
	s.behind.Delete(j)
	s.surplusBehind.Delete(j)
	s.woken.Delete(j)
}

func (s *sleep) noteFailure(took time.Duration) {
	if s.failing += took; s.failing > cheapFailures {
		s.restUntil = time.Now().Add(min(s.failing, longestRest))
	}
}

// wake gives jobs another turn, soon.
func (e *Engine) wake(jobs ...*job) {
	for _, j := range jobs {
		if j != nil {
			if e.sleep.remove(j); e.sleep.woken.Len() == 0 || j.ticket.Priority > e.sleep.highestWoken {
				e.sleep.highestWoken = j.ticket.Priority
			}
			e.sleep.woken.Insert(j)
		}
	}
}

func (e *Engine) releaseWoken() {
	s := &e.sleep
	for queue := range s.reordered {
		first, _ := e.line.First(queue)
		if s.behind.Has(first) {
			s.remove(first)
			e.ready(first)
		}
		// Members above a minimum are never the first, but may be ahead of it.
		for j := range s.surplusBehind {
			if j.ticket.Queue == queue && (first == nil || j.ticket.Before(&first.ticket)) {
				s.remove(j)
				e.ready(j)
			}
		}
	}
	clear(s.reordered)
	if s.woken.Len() == 0 {
		return
	}
	if wait := time.Until(s.restUntil); wait > 0 {
		if !s.resting {
			s.resting = true
			e.after(wait, func() { s.resting = false })
		}
		return
	}
	for j := range s.woken {
		e.ready(j)
	}
	s.woken, s.failing = sets.New[*job](), 0
}

func (e *Engine) noteStrictOrder(name string) {
	if queue := e.ledger.Quotas.Queue(name); queue != nil && queue.Strict {
		e.sleep.reordered.Insert(name)
	}
}

func (e *Engine) onClusterEvent(event wake.Event) {
	if event.Resource == fwk.DeviceClass {
		e.cluster.Forget() // it decides which resources NodeResourcesFit leaves to DRA
	}
	for _, pod := range e.gated.On(e.logger, event) {
		e.checkGates(pod)
	}
	e.wake(e.sleep.index.On(e.logger, event)...)
}

func (e *Engine) wakeForQuota(charged, refunded bool) {
	if !charged && !refunded {
		return
	}
	for j, interest := range e.sleep.onQuota {
		if interest.contested || refunded && slices.ContainsFunc(interest.shortfalls, quota.Shortfall.Resolved) {
			e.wake(j)
		}
	}
}

// wakeForRoom wakes what a hold that has ended may have kept out.
func (e *Engine) wakeForRoom(ended *hold.Hold) {
	e.wake(e.sleep.index.RefusedBy(heldRoom)...)
	e.wakeForQuota(false, ended.Queue != "")
}

func (e *Engine) wakeHoldersOn(node string) {
	for held := range e.holds.All() {
		if held.On(node) {
			e.wake(e.jobs[held.Work])
		}
	}
}
