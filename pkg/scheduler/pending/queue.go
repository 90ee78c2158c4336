// Package pending keeps the workloads that wait: their order, their life cycle,
// and what wakes them. It knows nothing of nodes. Use it on the scheduling
// goroutine only.
package pending

import (
	"iter"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/scheduler/inbox"
	"muster.dev/muster/pkg/scheduler/wake"
)

// Entry is a workload from its first waiting member to its last.
type Entry struct {
	hooks.QueuedWorkload
	// Tried means that this leader has found that the workload cannot go on for now.
	Tried bool
	// Timeouts counts its plans that ran out of time.
	Timeouts int
	// ReserveNotBefore ends the pause after a reservation that led nowhere.
	ReserveNotBefore time.Time
	// BrokenSince is when a turn first found no room for a broken gang's replacements, or zero.
	BrokenSince time.Time
	// Spared is set for a turn that it takes before a borrower, and has the nodes that the borrower wants.
	Spared sets.Set[string]

	claim
	arrivals arrivals
	state    State
	gauge    gauge
	blame    blame
	// released means that its next turn follows a wake-up, and deferred that it has already stood back once for that turn.
	released, deferred bool
	alarm              *time.Timer
	alarmAt            time.Time
}

// State is where the workload stands.
func (e *Entry) State() State { return e.state }

// InLine reports whether the workload is admitted, and so has candidates and a sort key.
func (e *Entry) InLine() bool { return e.state.inLine() }

// Queue has an entry for each workload with waiting members.
type Queue struct {
	logger klog.Logger
	inbox  *inbox.Inbox
	ledger *ledger.Ledger
	pods   *Pods

	entries map[*ledger.Workload]*Entry
	line    *order.Line[*Entry]
	// sleeping has the entries that are Sleeping, Reserving or Holding, by what wakes them.
	sleeping  *wake.Index[*Entry]
	strict    strictOrder
	woken     woken
	claimants claimants
	// contenders counts the entries that want a turn soon.
	contenders int
}

// NewQueue returns an empty queue. Its alarms go through the inbox, and make the ledger report a workload as changed.
func NewQueue(logger klog.Logger, events *inbox.Inbox, state *ledger.Ledger, pods *Pods, hints wake.Hints) *Queue {
	return &Queue{logger: logger, inbox: events, ledger: state, pods: pods,
		entries: map[*ledger.Workload]*Entry{}, line: order.New[*Entry](state.Quotas), sleeping: wake.NewIndex[*Entry](hints),
		strict: strictOrder{blockedOptional: sets.New[*Entry](), sleeping: sets.New[*Entry](), reordered: sets.New[string]()}, woken: newWoken(),
		claimants: newClaimants()}
}

// Entry returns nil for a workload with no waiting member.
func (q *Queue) Entry(workload *ledger.Workload) *Entry { return q.entries[workload] }

// Entries yields every entry, in no order.
func (q *Queue) Entries() iter.Seq[*Entry] { return maps.Values(q.entries) }

// Workloads yields the workload of every entry, in no order.
func (q *Queue) Workloads() iter.Seq[*hooks.QueuedWorkload] {
	return func(yield func(*hooks.QueuedWorkload) bool) {
		for _, entry := range q.entries {
			if !yield(&entry.QueuedWorkload) {
				return
			}
		}
	}
}

// BeginReview takes a workload out of the line, with the members that now wait. It stays Inadmissible until Admit.
func (q *Queue) BeginReview(workload *ledger.Workload, waiting []*ledger.Pod) *Entry {
	entry := q.entries[workload]
	if entry == nil {
		entry = &Entry{QueuedWorkload: hooks.QueuedWorkload{Workload: workload}, state: Inadmissible}
		q.entries[workload] = entry
	}
	if entry.state == BackingOff {
		countIncoming(activeQueue, framework.BackoffComplete, len(waiting))
	}
	entry.Waiting = waiting
	q.move(entry, Inadmissible)
	return entry
}

// Admit puts a reviewed entry into the line, under its SortKey.
func (q *Queue) Admit(entry *Entry) {
	if q.woken.goesBefore(entry) {
		q.move(entry, Woken)
	} else {
		q.Retry(entry)
	}
}

// Retry gives an entry a turn, once its members are all back from the cycle and out of back-off.
func (q *Queue) Retry(entry *Entry) {
	switch notBefore, inCycle := q.pods.availability(entry.Waiting); {
	case inCycle:
		q.move(entry, Binding) // the member's return or bind has the workload reviewed
	case q.pods.anyRejected(entry.Waiting):
		q.move(entry, Rejected)
	case time.Now().Before(notBefore):
		q.move(entry, BackingOff)
		q.ReviewAt(entry, notBefore)
	default:
		q.move(entry, Ready)
	}
}

// Next returns the entry whose turn it is, or nil. The caller must move it on from Planning.
func (q *Queue) Next() *Entry {
	entry := q.nextOvertaker()
	if entry == nil {
		if entry, _ = q.line.Next(); entry == nil {
			return nil
		}
		entry.Spared = nil
	}
	q.claimants.turns++
	entry.lastTurn = q.claimants.turns
	q.move(entry, Planning)
	return entry
}

// Contended reports whether any entry but the one in Planning wants a turn soon.
func (q *Queue) Contended() bool { return q.contenders > 0 }

// Bind notes that members of the entry go to the cycle.
func (q *Queue) Bind(entry *Entry) {
	entry.lastTurn = 0
	q.move(entry, Binding)
}

// Sleep makes an entry Sleeping, Reserving or Holding until an event of interest.
func (q *Queue) Sleep(entry *Entry, state State, interest wake.Interest) {
	q.move(entry, state)
	q.sleeping.Sleep(entry, interest)
	entry.deferred = false
	q.standAsideForOtherUsers(entry, interest.Shortfalls)
	plugins := slices.DeleteFunc(interest.Plugins.UnsortedList(), func(name string) bool { return !wake.IsPlugin(name) })
	entry.blame.set(interest.Pods[0].Spec.SchedulerName, plugins, len(entry.Waiting))
	countIncoming(unschedulableQueue, framework.ScheduleAttemptFailure, len(entry.Waiting))
}

// SetHolding names an entry's hold, or nil. A hold puts it before others of its priority, but for a reservation:
// a long line always has some, which would then take all room that frees.
func (q *Queue) SetHolding(entry *Entry, held *hold.Hold) {
	standing := order.Ordinary
	if entry.holds = held != nil; entry.holds && held.Kind != hold.Reservation {
		standing = order.Holding
	}
	if key := &entry.SortKey; key.Standing == order.Started || key.Standing == standing {
		return
	}
	entry.SortKey.Standing = standing
	if entry.InLine() {
		q.enterLine(entry)
	}
	if entry.state == Ready {
		q.line.Ready(entry)
	}
}

// Remove ends an entry that has no more waiting members.
func (q *Queue) Remove(entry *Entry) {
	q.move(entry, Done)
	if entry.alarm != nil {
		entry.alarm.Stop()
	}
	delete(q.entries, entry.Workload)
}

// ReviewAt has the entry reviewed at a time, or earlier. It ignores the zero time.
func (q *Queue) ReviewAt(entry *Entry, at time.Time) {
	if at.IsZero() || entry.alarm != nil && !at.Before(entry.alarmAt) {
		return
	}
	if entry.alarm != nil {
		entry.alarm.Stop()
	}
	entry.alarmAt = at
	entry.alarm = q.inbox.After(time.Until(at), func() {
		if entry.state != Done && entry.alarmAt.Equal(at) {
			entry.alarm = nil
			q.ledger.Touch(entry.Workload)
		}
	})
}

// move is the one place where an entry changes its state. It keeps the line, the indexes and the gauge in step.
func (q *Queue) move(entry *Entry, to State) {
	from := entry.state
	if !from.leadsTo(to) {
		q.logger.Error(nil, "A workload changes its state in a way that its life cycle lacks", "workload", entry.Workload, "from", from, "to", to)
	}
	if logger := q.logger.V(5); logger.Enabled() && from != to {
		logger.Info("Workload changes state", "workload", entry.Workload, "from", from, "to", to)
	}
	entry.state = to
	if from.contends() {
		q.contenders--
	}
	if to.contends() {
		q.contenders++
	}

	switch from {
	case Sleeping, Reserving, Holding:
		q.sleeping.Remove(entry)
		q.strict.sleeping.Delete(entry)
		entry.blame.set("", nil, 0)
	case Blocked:
		q.strict.blockedOptional.Delete(entry)
	case Woken:
		q.woken.entries.Delete(entry)
	}
	switch {
	case !from.inLine() && to.inLine():
		q.enterLine(entry)
	case from.inLine() && !to.inLine():
		q.line.Leave(entry)
		q.strict.noteChange(&entry.SortKey)
	}
	switch {
	case to == Ready:
		q.line.Ready(entry)
	case to == Woken:
		q.woken.add(entry)
	case to == Blocked && entry.SortKey.Optional:
		q.strict.blockedOptional.Insert(entry)
	case to == Sleeping && entry.SortKey.Strict:
		q.strict.sleeping.Insert(entry)
	}
	q.claimants.noteState(entry)
	entry.gauge.set(seriesOf(to), len(entry.Waiting))
}

func (q *Queue) enterLine(entry *Entry) {
	q.line.Enter(entry, entry.SortKey)
	q.strict.noteChange(&entry.SortKey)
}
