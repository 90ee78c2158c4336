package pending

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/order"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/quota"
)

// claimants has the entries that are due a turn and have a guarantee, so that a borrower finds those that
// would reclaim from it without looking at the others. They are sorted only once a borrower asks.
type claimants struct {
	// below has, by the name of a queue or "" for the root, the entries that are within the guarantee of one of its children.
	below map[string]sets.Set[*Entry]
	// lapsed entries were outside some guarantee on their path when they were last looked at.
	unsorted, lapsed sets.Set[*Entry]
	// refunded means that they may be within it by now.
	refunded bool
	// overtaking go before the line, the last first.
	overtaking []overtaker
	// turns counts those of all entries.
	turns uint64
}

type overtaker struct {
	*Entry
	borrower *quota.Queue
	spared   sets.Set[string]
}

// claim is an entry's part in claimants.
type claim struct {
	// filedUnder are its keys in below.
	filedUnder []string
	// lastTurn numbers its last turn, unless that started it. passedOver is the turn at which it first stood back, or 0.
	lastTurn, passedOver uint64
	// holds means that room is held for it.
	holds bool
}

// unheld is what the entry asks beyond the room that its queue is charged for already.
func (e *Entry) unheld() amount.Amounts {
	if !e.holds || e.SortKey.Standing == order.Started {
		return e.SortKey.Ask
	}
	none := amount.Amounts{}
	for name := range e.SortKey.Ask {
		none[name] = 0
	}
	return none
}

func newClaimants() claimants {
	return claimants{below: map[string]sets.Set[*Entry]{}, unsorted: sets.New[*Entry](), lapsed: sets.New[*Entry]()}
}

func (c *claimants) noteState(entry *Entry) {
	c.remove(entry)
	if (entry.state == Ready || entry.state == Woken) && entry.Queue.Guarantees() {
		c.unsorted.Insert(entry)
	}
	if entry.state == Binding || entry.state.asleep() {
		entry.passedOver = 0
	}
}

func (c *claimants) remove(entry *Entry) {
	for _, parent := range entry.filedUnder {
		if c.below[parent].Delete(entry).Len() == 0 {
			delete(c.below, parent)
		}
	}
	entry.filedUnder = nil
	c.unsorted.Delete(entry)
	c.lapsed.Delete(entry)
}

func (c *claimants) sort() {
	if c.refunded {
		maps.Copy(c.unsorted, c.lapsed)
		c.refunded = false
	}
	if c.unsorted.Len() == 0 {
		return
	}
	for entry := range c.unsorted {
		c.file(entry)
	}
	c.unsorted = sets.New[*Entry]()
}

func (c *claimants) file(entry *Entry) {
	c.remove(entry)
	for _, level := range entry.Queue.Path() {
		if !level.Within(entry.unheld()) {
			c.lapsed.Insert(entry)
			continue
		}
		if c.below[level.Parent] == nil {
			c.below[level.Parent] = sets.New[*Entry]()
		}
		c.below[level.Parent].Insert(entry)
		entry.filedUnder = append(entry.filedUnder, level.Parent)
	}
}

// Claimants yields the work that is due a turn and has a guarantee that counts against a borrower's.
// It leaves out what has failed since the borrower was first passed over.
func (q *Queue) Claimants(borrower *Entry) iter.Seq[*hooks.QueuedWorkload] {
	if borrower.Queue == nil {
		return nil
	}
	return func(yield func(*hooks.QueuedWorkload) bool) {
		c := &q.claimants
		for _, ancestor := range borrower.Queue.Exposure(borrower.SortKey.Ask) {
			c.sort()
			for _, entry := range c.below[ancestor].UnsortedList() {
				if !entry.Queue.EntitledAgainst(borrower.Queue, entry.unheld()) {
					c.file(entry)
				} else if (borrower.passedOver == 0 || entry.lastTurn < borrower.passedOver) && !yield(&entry.QueuedWorkload) {
					return
				}
			}
		}
	}
}

// PassOver gives the reclaimers their turns, and then the borrower another. They keep off its nodes if they can.
func (q *Queue) PassOver(borrower *Entry, reclaimers []*hooks.QueuedWorkload, nodes sets.Set[string]) {
	c := &q.claimants
	borrower.passedOver = cmp.Or(borrower.passedOver, c.turns)
	slices.SortFunc(reclaimers, func(a, b *hooks.QueuedWorkload) int { return b.SortKey.Compare(&a.SortKey) })
	for _, w := range reclaimers {
		c.overtaking = append(c.overtaking, overtaker{q.entries[w.Workload], borrower.Queue, nodes})
	}
	q.move(borrower, Ready)
}

// nextOvertaker returns nil if none is left that is still due a turn, and still within its guarantee.
func (q *Queue) nextOvertaker() *Entry {
	for c := &q.claimants; len(c.overtaking) > 0; {
		last := len(c.overtaking) - 1
		next := c.overtaking[last]
		c.overtaking = slices.Delete(c.overtaking, last, last+1)
		next.lastTurn = c.turns // also if it gets none, or the borrower would wait for it again
		if !next.Queue.EntitledAgainst(next.borrower, next.unheld()) {
			continue
		}
		if next.state == Woken {
			next.released = true
			q.Retry(next.Entry)
		}
		if next.state == Ready {
			q.line.Take(next.Entry)
			next.Spared = next.spared
			return next.Entry
		}
	}
	return nil
}
