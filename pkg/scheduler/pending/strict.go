package pending

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/policy/quota"
)

// strictOrder finds the Blocked entries whose turn has come.
type strictOrder struct {
	// blockedOptional are members above a minimum. They are never the first in line, but may be ahead of it.
	blockedOptional sets.Set[*Entry]
	// sleeping found no room in their turn. Once overtaken, they must stop calling for nodes.
	sleeping sets.Set[*Entry]
	// reordered has the strict queues whose first may have changed.
	reordered sets.Set[string]
}

func (s *strictOrder) noteChange(key *order.SortKey) {
	if key.Strict {
		s.reordered.Insert(key.Queue)
	}
}

// IsBehind reports whether the entry is in a strict queue, and other work is ahead of it there.
func (q *Queue) IsBehind(entry *Entry) bool {
	if !entry.SortKey.Strict {
		return false
	}
	first, ok := q.line.First(entry.SortKey.Queue)
	return ok && first.SortKey.Before(&entry.SortKey)
}

// Block makes an entry wait until it is no longer behind.
func (q *Queue) Block(entry *Entry) { q.move(entry, Blocked) }

// standAsideForOtherUsers keeps one user's limit from stopping a whole strict queue.
func (q *Queue) standAsideForOtherUsers(entry *Entry, limits []quota.Shortfall) {
	if entry.SortKey.Strict && slices.ContainsFunc(limits, func(short quota.Shortfall) bool { return short.Account.User != "" }) {
		q.line.StandAside(entry)
		q.strict.sleeping.Delete(entry)
		q.strict.noteChange(&entry.SortKey)
	}
}

func (q *Queue) unblock() {
	if q.strict.reordered.Len() == 0 {
		return
	}
	for entry := range q.strict.sleeping {
		if q.strict.reordered.Has(entry.SortKey.Queue) && q.IsBehind(entry) {
			q.move(entry, Woken)
		}
	}
	for queue := range q.strict.reordered {
		if first, ok := q.line.First(queue); ok && first.state == Blocked {
			q.Retry(first)
		}
		for entry := range q.strict.blockedOptional {
			if entry.SortKey.Queue == queue && !q.IsBehind(entry) {
				q.Retry(entry)
			}
		}
	}
	clear(q.strict.reordered)
}
