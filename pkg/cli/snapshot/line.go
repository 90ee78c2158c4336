package snapshot

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/policy/quota"
)

// Waiter is a work with members that wait for a node.
type Waiter struct {
	Work *ledger.Work
	ledger.Admission
	// Waiting has the oldest first. Starters are those of them that must be placed at once.
	Waiting, Starters []*ledger.Pod
	// Charges has what each of Starters would be charged.
	Charges []amount.Amounts
	Ticket  order.Ticket
	// Place counts from 1 in the queue's line. It is 0 for work that is kept out of it.
	Place int
}

// Nominated returns the nodes that are held for the work.
func (w *Waiter) Nominated() []string {
	nodes := sets.New[string]()
	for _, pod := range w.Waiting {
		nodes.Insert(pod.Object.Status.NominatedNodeName)
	}
	return sets.List(nodes.Delete(""))
}

// Waiter returns nil for a work with no waiting member.
func (s *Snapshot) Waiter(work *ledger.Work) *Waiter { return s.waiters[work] }

// Line returns, in order, the work in a queue's line. "" is the work in no queue.
func (s *Snapshot) Line(queue string) []*Waiter { return s.lines[queue] }

// Turns returns all the work in line, in the order that the scheduler would try it.
func (s *Snapshot) Turns() []*Waiter {
	all := order.New[*Waiter](s.Ledger.Quotas)
	for _, waiter := range s.waiters {
		if waiter.Place > 0 {
			all.Enter(waiter, waiter.Ticket)
			all.Ready(waiter)
		}
	}
	var turns []*Waiter
	for waiter, ok := all.Next(); ok; waiter, ok = all.Next() {
		turns = append(turns, waiter)
	}
	return turns
}

// Pending returns what waits in and below each queue.
func (s *Snapshot) Pending() map[*quota.Queue]amount.Amounts {
	pending := map[*quota.Queue]amount.Amounts{}
	for queue := range s.Ledger.Quotas.Queues() {
		if pending[queue] = (amount.Amounts{}); !s.Sees(OtherPods) {
			pending[queue] = amount.FromList(s.statuses[queue.Name].Pending)
		}
	}
	for _, waiter := range s.waiters {
		queue := s.Ledger.Quotas.Queue(waiter.Queue)
		if queue == nil || waiter.Refusal != "" && queue.Problem == nil || !s.Sees(OtherPods) {
			continue
		}
		for _, level := range queue.Path() {
			for _, pod := range waiter.Waiting {
				pending[level].Add(pod.Requests, 1)
			}
		}
	}
	return pending
}

func (s *Snapshot) formLines() {
	s.waiters, s.lines = map[*ledger.Work]*Waiter{}, map[string][]*Waiter{}
	for work := range s.Ledger.Works() {
		if work.Tally.Waiting == 0 {
			continue
		}
		waiter := s.newWaiter(work)
		if s.waiters[work] = waiter; work.Tally.Complete() && waiter.Refusal == "" {
			s.lines[waiter.Queue] = append(s.lines[waiter.Queue], waiter)
		}
	}
	for _, waiters := range s.lines {
		slices.SortFunc(waiters, func(a, b *Waiter) int {
			if a.Ticket.Before(&b.Ticket) {
				return -1
			}
			return 1
		})
		for i, waiter := range waiters {
			waiter.Place = i + 1
		}
	}
}

func (s *Snapshot) newWaiter(work *ledger.Work) *Waiter {
	tally := work.Tally
	w := &Waiter{Work: work, Admission: s.Ledger.Admit(work), Waiting: work.At(gang.Waiting)}
	w.Starters = w.Waiting[:min(len(w.Waiting), max(1, tally.Need()))]
	ask, counted := amount.Amounts{}, sets.New[string]()
	for _, pod := range w.Starters {
		charge := s.Ledger.Ask(pod, counted)
		w.Charges = append(w.Charges, charge)
		ask.Add(charge, 1)
	}
	// A driver needs room in its queue for the executors that it will make.
	if work.Group != nil && tally.Minimum == 1 && tally.Need() == 1 {
		for name, value := range work.Group.MinResources {
			ask[name] = max(ask[name], value)
		}
		maps.DeleteFunc(ask, func(_ v1.ResourceName, value int64) bool { return value == 0 })
		w.Charges[0] = ask
	}
	w.Ticket = order.Ticket{Queue: w.Queue, Priority: tally.LowestPriority, Created: tally.Created, Serial: work.Serial, Ask: ask, Optional: tally.Need() == 0}
	switch {
	case tally.Placed > 0 && tally.Need() > 0:
		w.Ticket.Standing = order.Started
	case len(w.Nominated()) > 0:
		w.Ticket.Standing = order.Holding
	}
	return w
}
