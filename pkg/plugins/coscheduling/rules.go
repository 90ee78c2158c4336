package coscheduling

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/order"
)

// timestampStep is added to an object's timestamp before time is counted from it, because it is cut down to a whole second.
const timestampStep = time.Second

// patience is long enough for a controller to make its next pod.
const patience = 3 * time.Second

// MembershipOf reads the gang labels of every dialect.
func (p *plugin) MembershipOf(pod *v1.Pod) gang.Membership { return gang.Of(pod) }

// GroupPriorityClasses are listed by the administrator, because no ResourceQuota can guard a group's class.
func (p *plugin) GroupPriorityClasses() []string { return *p.args.GroupPriorityClasses }

// Patience gives absent members, a lead or another role a moment to be made.
func (p *plugin) Patience(w *hooks.QueuedWorkload) time.Duration {
	if w.Tally.Expecting {
		return patience
	}
	return 0
}

// Admit keeps a gang out of the line until it is valid and its minimum exists.
func (p *plugin) Admit(w *hooks.QueuedWorkload) *diagnosis.Diagnosis {
	tally := &w.Tally
	if tally.Complete() {
		return nil
	}
	// A pod with a bad label is in no gang, and the message still speaks of one.
	d := &diagnosis.Diagnosis{Cause: diagnosis.InvalidGang, Gang: &diagnosis.Gang{Name: w.Key.String()}, Detail: tally.Problem}
	if tally.Problem != "" {
		return d
	}
	d.Cause = diagnosis.MembersMissing
	d.Gang.Minimum, d.Gang.Present, d.Gang.Gated = tally.Minimum, tally.Present(), tally.Gated
	if set, lacks := tally.Lacking(); set != nil && !set.Leads() {
		d.Gang.ShortRole, d.Gang.ShortIsSegment, d.Gang.RoleLacks = set.Name, set.SegmentSize > 0, lacks
	}
	return d
}

// Sort puts a started gang that is below its minimum first, because it holds GPUs and does no work.
func (p *plugin) Sort(w *hooks.QueuedWorkload, key *order.SortKey) {
	need := w.Tally.Need()
	key.Optional = need == 0
	if need > 0 && w.Tally.Placed > 0 {
		key.Standing = order.Started
	}
}

// ReservesFrom counts from the member that completed the gang, which a restart does not forget.
func (p *plugin) ReservesFrom(w *hooks.QueuedWorkload) (time.Time, bool) {
	need, after := w.Tally.Need(), p.args.ReserveAfter.Duration
	if need == 0 || after == 0 {
		return time.Time{}, false
	}
	return w.Waiting[need-1].Age().Created.Add(timestampStep + after), true
}

// MaxReservedPercent is the argument of that name.
func (p *plugin) MaxReservedPercent() int64 { return int64(*p.args.MaxReservedPercent) }

// UndoAt ends a start that was cut short, partialGangTimeout after its first bind.
func (p *plugin) UndoAt(w *hooks.QueuedWorkload) (time.Time, string) {
	timeout := p.args.PartialGangTimeout.Duration
	firstBind, cut := w.CutShort()
	if timeout == 0 || !cut {
		return time.Time{}, ""
	}
	return firstBind.Add(timestampStep + timeout),
		fmt.Sprintf("Gang %s has had only %d of its minimum of %d members for %s, so its start is undone.", w.Key, w.Tally.Size()-w.Tally.Lacks(), w.Tally.Size(), timeout)
}

// RestartAfter is the shorter of brokenGangTimeout and the gang's own, so that no tenant can opt out.
func (p *plugin) RestartAfter(w *hooks.QueuedWorkload) time.Duration {
	return w.Tally.RestartAfter.Or(gang.RestartAfter{Timeout: p.args.BrokenGangTimeout.Duration}).Timeout
}
