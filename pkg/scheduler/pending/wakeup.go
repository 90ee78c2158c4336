package pending

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/scheduler/wake"
)

const (
	// cheapFailures is the time that failed attempts may take before woken entries have to rest.
	cheapFailures = 10 * time.Millisecond
	longestRest   = 2 * time.Second
)

// woken has the entries in that state.
//
// Work that does not fit has no back-off, so freed room goes to the first in line.
// Instead, after failures have taken a while, woken entries rest for as long again.
// So hopeless work takes at most about half of the scheduler's time, however busy the cluster.
type woken struct {
	entries         sets.Set[*Entry]
	highestPriority int32
	// failing is the time that failed attempts have taken since the last rest.
	failing   time.Duration
	restUntil time.Time
	// alarmSet means that a timer will end the rest.
	alarmSet bool
}

func (w *woken) add(entry *Entry) {
	if w.entries.Len() == 0 || entry.SortKey.Priority > w.highestPriority {
		w.highestPriority = entry.SortKey.Priority
	}
	w.entries.Insert(entry)
}

func (w *woken) outranks(entry *Entry) bool {
	return w.entries.Len() > 0 && entry.SortKey.Priority < w.highestPriority
}

// NoteFailure counts the time that an attempt took to find no room.
func (q *Queue) NoteFailure(took time.Duration) {
	w := &q.woken
	w.failing += took
	if w.failing > cheapFailures {
		w.restUntil = time.Now().Add(min(w.failing, longestRest))
	}
}

// Wake gives a workload another turn soon, if it is asleep.
func (q *Queue) Wake(workload *ledger.Workload) {
	if entry := q.entries[workload]; entry != nil && entry.state.asleep() {
		q.move(entry, Woken)
	}
}

// WakeOn wakes the entries that a cluster event may help.
func (q *Queue) WakeOn(event wake.Event) { q.wakeAll(q.sleeping.On(q.logger, event)) }

// WakeRefusedBy wakes the entries that a plugin, or one of package wake's own causes, refused.
func (q *Queue) WakeRefusedBy(plugin string) { q.wakeAll(q.sleeping.RefusedBy(plugin)) }

// WakeOnQuota wakes the entries that a change in some queue's use may help.
func (q *Queue) WakeOnQuota(refunded bool) { q.wakeAll(q.sleeping.OnQuota(refunded)) }

// WakeAll wakes every entry that waits for an event.
func (q *Queue) WakeAll() { q.wakeAll(q.sleeping.All()) }

func (q *Queue) wakeAll(entries []*Entry) {
	for _, entry := range entries {
		q.move(entry, Woken)
	}
}

// Release makes ready the entries whose wait has ended. Call it before Next, once the ledger is settled.
func (q *Queue) Release() {
	q.unblock()
	w := &q.woken
	if w.entries.Len() == 0 {
		return
	}
	if rest := time.Until(w.restUntil); rest > 0 {
		if !w.alarmSet {
			w.alarmSet = true
			q.inbox.After(rest, func() { w.alarmSet = false })
		}
		return
	}
	for entry := range w.entries {
		q.Retry(entry)
	}
	w.entries, w.failing = sets.New[*Entry](), 0
}
