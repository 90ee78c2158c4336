package pending

import (
	"slices"
	"time"

	"muster.dev/muster/pkg/cluster/ledger"
)

// arrivals times the wait of a gang that could go on, for members that may still come.
type arrivals struct {
	// waiting is how many members waited at the last review.
	waiting int
	// until is zero unless the gang expects members.
	until time.Time
}

// AwaitMembers reports whether a gang is to wait a little longer, and has it reviewed then. Each new member
// starts the wait again, but once it is over it stays so. patience is 0 for a gang that expects nobody, or cannot go on.
func (q *Queue) AwaitMembers(entry *Entry, patience time.Duration) bool {
	a, now := &entry.arrivals, time.Now()
	before := a.waiting
	a.waiting = len(entry.Waiting)
	switch {
	case patience == 0:
		a.until = time.Time{}
	case before == 0:
		// A new leader finds gangs that have waited already, and they must not lose their turn.
		newest := slices.MaxFunc(entry.Waiting, func(a, b *ledger.Pod) int { return a.Object.CreationTimestamp.Compare(b.Object.CreationTimestamp.Time) })
		a.until = now.Add(min(patience, time.Until(newest.Object.CreationTimestamp.Add(time.Second+patience))))
	case a.until.IsZero(), a.waiting > before && now.Before(a.until):
		a.until = now.Add(patience)
	}
	if !now.Before(a.until) {
		return false
	}
	q.ReviewAt(entry, a.until)
	return true
}
