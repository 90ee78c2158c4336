package admit

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"
)

// entry is one group during a decision.
type entry struct {
	Group
	Record
	// missing is the part of the need that no member uses yet. Members outside a
	// quota's scopes lessen it too, so a wrong guess at the scopes corrects itself.
	missing v1.ResourceList
	// books are the quotas that it needs an admission to.
	books     []*book
	shortfall *Shortfall
	// next means that this decision has set room aside for it in all its quotas.
	next bool
	// wasAdmitted means that the last decision, or the last leader, admitted it.
	wasAdmitted bool
	turnEnds    time.Time
	barred      []pool
}

// newEntry carries over the admissions that have not ended by themselves.
func newEntry(now time.Time, group Group, before Record, books []*book) *entry {
	e := &entry{Group: group, Record: before, wasAdmitted: len(before.Admissions) > 0}
	if group.Started {
		e.Record = Record{}
	}
	e.Admissions, e.QueueFullSince = map[string]Admission{}, time.Time{}
	if group.Outcome == Finished || len(group.Need) == 0 {
		return e
	}
	// Pods that exist have their room already, and must be able to become a whole gang.
	if group.QueueFull != nil && len(group.Used) == 0 {
		e.QueueFullSince = cmp.Or(before.QueueFullSince, now)
	}
	e.missing = quota.SubtractWithNonNegativeResult(group.Need, group.Used)
	for _, b := range books {
		if !b.applies(e) {
			continue
		}
		e.books = append(e.books, b)
		admission, admitted := before.Admissions[b.Name]
		switch {
		// Refusing the replacements of a gang that runs would free nothing.
		case e.hasPodsIn(b) && (admitted || group.Started):
			e.Admissions[b.Name] = Admission{}
		case !admitted, admission.withdrawn() && now.Sub(admission.WithdrawnAt) >= SettleTime:
		default:
			admission.IdleSince, admission.queueFull = cmp.Or(admission.IdleSince, now), e.queueFull()
			e.Admissions[b.Name] = admission
		}
	}
	// Two groups that each held one quota and waited for the other would deadlock.
	if slices.ContainsFunc(e.books, func(b *book) bool { return b.surelyCovers(e) && !e.holds(b) }) {
		clear(e.Admissions)
	}
	if e.givenUp(now) {
		clear(e.Admissions)
		e.books = nil
	}
	return e
}

// givenUp says that a failed group has most likely ended. Nothing tells for
// sure, so it passes from now on, and gets in line again if pods appear.
func (e *entry) givenUp(now time.Time) bool {
	if e.Outcome != Failed || len(e.UsedIn) > 0 {
		return false
	}
	for _, admission := range e.Admissions {
		if !admission.idleFor(now, FailedTimeout) {
			return false
		}
	}
	return true
}

func (e *entry) queueFull() bool { return !e.QueueFullSince.IsZero() }

// standsAside says whether a group whose queue is full stays out of the line. Only its pods can show that
// they may run after all, so it gets room that nobody waits for if that is ample, or after a while if there is doubt.
func (e *entry) standsAside(now time.Time, othersWait bool) bool {
	if !e.queueFull() {
		return false
	}
	doubted := e.QueueFull.Unsure && now.Sub(e.QueueFullSince) >= DoubtTimeout
	return othersWait || !doubted && slices.ContainsFunc(e.wanted(), func(b *book) bool { return !b.ample(e) })
}

func (e *entry) hasPodsIn(b *book) bool {
	_, found := e.UsedIn[b.Name]
	return found
}

func (e *entry) holds(b *book) bool {
	_, found := e.Admissions[b.Name]
	return found
}

// wanted returns the quotas that the group has yet to enter, but for those that
// it could never fit and that may not cover it.
func (e *entry) wanted() []*book {
	return slices.DeleteFunc(slices.Clone(e.books), func(b *book) bool {
		return e.holds(b) || !b.surelyCovers(e) && b.neverFits(e) != nil
	})
}

func (e *entry) settling() bool {
	return slices.ContainsFunc(e.books, func(b *book) bool { return e.Admissions[b.Name].withdrawn() })
}

// grant starts the group's turn anew in every quota, since it could create no pod until now.
func (e *entry) grant(now time.Time, books []*book) {
	for _, b := range e.books {
		switch {
		case !e.holds(b) && !slices.Contains(books, b):
		case e.hasPodsIn(b):
			e.Admissions[b.Name] = Admission{}
		default:
			e.Admissions[b.Name] = Admission{IdleSince: now}
		}
	}
}

func (e *entry) withdraw(now time.Time, b *book) {
	admission := e.Admissions[b.Name]
	admission.WithdrawnAt = now
	e.Admissions[b.Name] = admission
}

// lapse withdraws an admission that the group did not use, and sends it down the line.
func (e *entry) lapse(now time.Time, b *book) {
	if !e.settling() && !e.queueFull() {
		e.Guess.setBack(now)
		if len(e.wanted()) == 0 {
			e.Whole.setBack(now)
		}
	}
	e.withdraw(now, b)
}

// blame keeps the first shortfall, unless a later one is of a quota that the
// group could fit and so is likelier to be its own.
func (e *entry) blame(shortfall *Shortfall) {
	if e.shortfall == nil || e.shortfall.Never && !shortfall.Never {
		e.shortfall = shortfall
	}
}

func (e *entry) verdict(b *book) Verdict {
	switch {
	case !slices.Contains(e.books, b):
		return Passes
	case !e.holds(b) || e.Admissions[b.Name].withdrawn():
		return Waits
	case e.Turn.Paused:
		return Paused
	default:
		return Admitted
	}
}

// deadlines are the times at which the group's admissions may end.
func (e *entry) deadlines() []time.Time {
	times := []time.Time{e.turnEnds, e.Turn.PausedAt.Add(SettleTime), e.QueueFullSince.Add(DoubtTimeout)}
	for _, admission := range e.Admissions {
		if admission.withdrawn() {
			times = append(times, admission.WithdrawnAt.Add(SettleTime))
		}
		if admission.IdleSince.IsZero() {
			continue
		}
		times = append(times, admission.IdleSince.Add(IdleTimeout))
		if e.Outcome == Failed {
			times = append(times, admission.IdleSince.Add(FailedTimeout))
		}
	}
	return times
}
