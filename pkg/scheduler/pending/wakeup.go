package pending

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/order"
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
// Other work goes on during the rest, but keeps out of the room that was freed.
type woken struct {
	entries sets.Set[*Entry]
	// first is the earliest key in line that an entry had when it was woken.
	first           order.SortKey
	highestPriority int32
	// freedNodes and refundedQueues have had room made since the first entry was woken.
	freedNodes, refundedQueues sets.Set[string]
	// failing is the time that failed attempts have taken since the last rest.
	failing   time.Duration
	restUntil time.Time
	// alarmSet means that a timer will end the rest.
	alarmSet bool
}

func newWoken() woken {
	return woken{entries: sets.New[*Entry](), freedNodes: sets.New[string](), refundedQueues: sets.New[string]()}
}

func (w *woken) add(entry *Entry) {
	if w.entries.Len() == 0 {
		w.first, w.highestPriority = entry.SortKey, entry.SortKey.Priority
	} else if entry.SortKey.Before(&w.first) {
		w.first = entry.SortKey
	}
	w.highestPriority = max(w.highestPriority, entry.SortKey.Priority)
	w.entries.Insert(entry)
}

func (w *woken) aheadOf(entry *Entry) bool {
	return w.entries.Len() > 0 && w.first.Before(&entry.SortKey)
}

// goesBefore reports whether a new entry must rest too: resting work would evict it, or is due its queue's quota first.
func (w *woken) goesBefore(entry *Entry) bool {
	return w.entries.Len() > 0 && entry.SortKey.Priority < w.highestPriority || w.aheadOf(entry) && w.refundedQueues.Has(entry.SortKey.Queue)
}

// Contested returns the nodes with freed room that resting work ahead of the entry has not been offered yet. Do not keep the set.
func (q *Queue) Contested(entry *Entry) sets.Set[string] {
	if entry.deferred || !q.woken.aheadOf(entry) {
		return nil
	}
	return q.woken.freedNodes
}

// Defer makes an entry that fits only on contested nodes rest with the woken ones.
// It stands back only once, or a node whose pods keep exiting would be closed to it for good.
func (q *Queue) Defer(entry *Entry) {
	entry.deferred = true
	q.move(entry, Woken)
}

// NoteFailure counts the time that an entry's turn took to find no room. Only turns after a
// wake-up count, or a stream of new work that cannot fit would make the rest endless.
func (q *Queue) NoteFailure(entry *Entry, took time.Duration) {
	if !entry.released {
		return
	}
	entry.released = false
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
func (q *Queue) WakeOn(event wake.Event) {
	if entries := q.sleeping.On(q.logger, event); len(entries) > 0 {
		q.wakeAll(entries, event.Label())
	}
	if node := event.FreedNode(); node != "" && q.woken.entries.Len() > 0 {
		q.woken.freedNodes.Insert(node)
	}
}

// WakeRefusedBy wakes the entries that a plugin, or one of package wake's own causes, refused.
func (q *Queue) WakeRefusedBy(plugin string) {
	q.wakeAll(q.sleeping.RefusedBy(plugin), framework.ForceActivate)
}

// WakeOnDevices wakes the entries that these plugins refused, because the nodes may have more devices free.
func (q *Queue) WakeOnDevices(nodes sets.Set[string], plugins ...string) {
	q.wakeAll(q.sleeping.RefusedBy(plugins...), fwk.ClusterEvent{Resource: fwk.ResourceClaim, ActionType: fwk.Update}.Label())
	if q.woken.entries.Len() > 0 {
		maps.Copy(q.woken.freedNodes, nodes)
	}
}

// WakeOnQuota wakes the entries that a change in some queue's use may help.
func (q *Queue) WakeOnQuota(refunded bool) {
	q.claimants.refunded = q.claimants.refunded || refunded
	entries := q.sleeping.OnQuota(refunded)
	q.wakeAll(entries, framework.ForceActivate)
	for _, entry := range entries {
		if refunded && entry.SortKey.Queue != "" {
			q.woken.refundedQueues.Insert(entry.SortKey.Queue)
		}
	}
}

// WakeFrom wakes the entries of at least a priority.
func (q *Queue) WakeFrom(priority int32) {
	var entries []*Entry
	for _, entry := range q.entries {
		if entry.state.asleep() && entry.state != Blocked && entry.SortKey.Priority >= priority {
			entries = append(entries, entry)
		}
	}
	q.wakeAll(entries, framework.ForceActivate)
}

// WakeAll wakes every entry that waits for an event.
func (q *Queue) WakeAll() { q.wakeAll(q.sleeping.All(), framework.UnschedulableTimeout) }

func (q *Queue) wakeAll(entries []*Entry, event string) {
	pods := 0
	for _, entry := range entries {
		q.move(entry, Woken)
		pods += len(entry.Waiting)
	}
	if pods > 0 {
		countIncoming(activeQueue, event, pods)
	}
}

// TurnsDue reports whether any entry is ready, or will be when the rest ends.
func (q *Queue) TurnsDue() bool { return q.line.HasReady() || q.woken.entries.Len() > 0 }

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
		entry.released = true
		q.Retry(entry)
	}
	alarmSet := w.alarmSet
	*w = newWoken()
	w.alarmSet = alarmSet
}
