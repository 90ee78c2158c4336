package admit

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Decide admits groups, oldest first among those that fit what each quota has
// left beyond the groups already admitted. It changes none of its arguments.
func Decide(now time.Time, quotas []Quota, groups []Group, before Memory) Decision {
	books := make([]*book, len(quotas))
	for i, q := range quotas {
		books[i] = newBook(q)
	}
	entries := make([]*entry, len(groups))
	for i, group := range groups {
		entries[i] = newEntry(now, group, before[group.UID], books)
	}
	line := lineUp(entries)
	for _, b := range books {
		keepPromises(now, b, line)
	}
	othersWait := false
	for _, t := range line {
		switch {
		case t.next || t.settling():
		case t.standsAside(now, othersWait):
			if wanted := t.wanted(); len(wanted) > 0 {
				t.shortfall = &Shortfall{Quota: wanted[0].Name, QueueFull: t.QueueFull.Why}
			}
		case t.guess:
			guess(now, t.entry)
		default:
			wanted := t.wanted()
			t.next = len(wanted) > 0 && enter(now, t.entry, wanted...) == next
		}
		othersWait = othersWait || !t.queueFull() && t.shortfall != nil && !t.shortfall.Never
	}
	takeTurns(now, entries)
	return conclude(now, books, entries)
}

// spot is one of a group's two places in line.
type spot struct {
	*entry
	since time.Time
	guess bool
}

// lineUp puts the groups whose queues are full last.
func lineUp(entries []*entry) []spot {
	line := make([]spot, 0, 2*len(entries))
	for _, e := range entries {
		line = append(line,
			spot{entry: e, since: cmp.Or(e.Whole.Since, e.Created)},
			spot{entry: e, since: cmp.Or(e.Guess.Since, e.Created), guess: true})
	}
	slices.SortStableFunc(line, func(a, b spot) int {
		return cmp.Or(trueFirst(!a.queueFull(), !b.queueFull()), a.since.Compare(b.since), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
	})
	return line
}

// keepPromises books the room of admitted groups. One that has no pods yet and
// whose room is gone, to plain pods or a lowered quota, gets back in line.
func keepPromises(now time.Time, b *book, line []spot) {
	for _, t := range line {
		switch {
		case t.guess || !t.holds(b):
		case t.hasPodsIn(b):
			b.promise(t.entry)
		default:
			b.idle = append(b.idle, t.entry)
		}
	}
	var settling []*entry
	for _, e := range b.idle {
		// The quota's status may already show this group's first pods, so it is no ground for a withdrawal.
		if !e.Admissions[b.Name].withdrawn() && b.lacks(e, b.Counted, b.promised) != nil {
			e.withdraw(now, b)
		}
		if e.Admissions[b.Name].withdrawn() {
			settling = append(settling, e)
		} else {
			b.promise(e)
		}
	}
	for _, e := range settling {
		b.promise(e)
	}
}

// guess admits a group to all the quotas that surely cover it, or to none. Then
// it gets each other quota that has room, in case its pods fall under that one.
func guess(now time.Time, e *entry) {
	e.shortfall = nil
	var sure, unsure []*book
	for _, b := range e.books {
		switch {
		case e.holds(b):
		case b.surelyCovers(e):
			sure = append(sure, b)
		default:
			unsure = append(unsure, b)
		}
	}
	if len(sure) > 0 && enter(now, e, sure...) != entered {
		return
	}
	for _, b := range unsure {
		enter(now, e, b)
	}
}

type attempt int

const (
	refused attempt = iota
	// next has room set aside, which a withdrawn admission still keeps.
	next
	entered
)

// enter admits a group to all of the quotas, if they have room now. If only idle
// groups are in its way, they lose their turn and it gets in once that has settled.
func enter(now time.Time, e *entry, books ...*book) attempt {
	nobody := func(Admission) bool { return false }
	overdue := func(a Admission) bool {
		return a.withdrawn() || a.idleFor(now, IdleTimeout) || a.queueFull && !e.queueFull()
	}
	for _, b := range books {
		if shortfall := b.neverFits(e); shortfall != nil {
			e.blame(shortfall)
			return refused
		}
	}
	for _, b := range books {
		if shortfall := b.shortfall(e, overdue); shortfall != nil {
			e.blame(shortfall)
			return refused
		}
	}
	ready := true
	for _, b := range books {
		ready = ready && b.shortfall(e, nobody) == nil
		for _, idle := range slices.Backward(b.idle) {
			admission := idle.Admissions[b.Name]
			if overdue(admission) && !admission.withdrawn() && b.shortfall(e, Admission.withdrawn) != nil {
				idle.lapse(now, b)
			}
		}
		b.promise(e)
	}
	if !ready {
		return next
	}
	e.grant(now, books)
	return entered
}

func conclude(now time.Time, books []*book, entries []*entry) Decision {
	decision := Decision{
		Verdicts:   map[string]map[types.UID]Verdict{},
		Shortfalls: map[types.UID]Shortfall{},
		Barred:     map[string]map[types.UID][]v1.ResourceName{},
		Memory:     Memory{},
	}
	for _, b := range books {
		verdicts := make(map[types.UID]Verdict, len(entries))
		for _, e := range entries {
			verdicts[e.UID] = e.verdict(b)
		}
		decision.Verdicts[b.Name], decision.Barred[b.Name] = verdicts, map[types.UID][]v1.ResourceName{}
	}
	for _, e := range entries {
		if e.shortfall != nil {
			decision.Shortfalls[e.UID] = *e.shortfall
		}
		for _, barred := range e.barred {
			byGroup := decision.Barred[barred.quota]
			byGroup[e.UID] = append(byGroup[e.UID], barred.resource)
		}
		if len(e.Admissions) > 0 || e.Guess.Lapses > 0 || e.queueFull() {
			decision.Memory[e.UID] = e.Record
		}
		for _, deadline := range e.deadlines() {
			if deadline.After(now) && (decision.Next.IsZero() || deadline.Before(decision.Next)) {
				decision.Next = deadline
			}
		}
	}
	return decision
}
