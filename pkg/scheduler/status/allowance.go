package status

import (
	"iter"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/allowance"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/quota"
)

const (
	// A round follows a change by roundDelay, or by restFactor times what the last one took, up to longestRest.
	roundDelay  = 50 * time.Millisecond
	restFactor  = 20
	longestRest = 3 * time.Second
	// A round waits this long at most for turns that are due, whose outcome would change its answers.
	turnPatience = 3 * time.Second
	// sliceSize is how many workloads are prepared or told between two turns.
	sliceSize = 500
)

// AllowanceOptions are what an Allowance reads beside the ObjectOptions.
type AllowanceOptions struct {
	Holds *hold.Book
	Nodes iter.Seq[*v1.Node]
	// TurnsDue reports whether any workload is ready for a turn, or woken for one.
	TurnsDue func() bool
}

// Allowance lets only as many of a queue's pods say Unschedulable as its limits would admit. The others
// are told that they wait for quota. It answers in rounds, so a turn costs it the same however much waits.
// Use it on the scheduling goroutine only.
type Allowance struct {
	AllowanceOptions
	pods    *Pods
	objects *Objects

	book      allowance.Book[*ledger.Workload]
	claimants map[*ledger.Workload]*claimant
	// unprepared claimants need new demands before the next round, and untold ones have answers from the last.
	unprepared, untold []*claimant

	// changedAt is the first change since the last round, or zero.
	changedAt time.Time
	// spent is the time that has gone into the last round, from preparing it to telling its answers.
	spent time.Duration
	// A timer is set while a change waits, and makes the round due.
	timerSet, due bool
	// unheard workloads have had no turn under this leader yet. lastHeard is when another had its first.
	unheard   sets.Set[*ledger.Workload]
	lastHeard time.Time
}

// NewAllowance returns an allowance that tells nobody anything until Flush.
func NewAllowance(options AllowanceOptions, pods *Pods, objects *Objects) *Allowance {
	return &Allowance{AllowanceOptions: options, pods: pods, objects: objects, claimants: map[*ledger.Workload]*claimant{}}
}

// AwaitFirstTurns holds rounds back until the work in line has had its turns. A new leader
// would otherwise give the quota of the work that it has not tried yet to the work behind.
func (a *Allowance) AwaitFirstTurns() {
	a.unheard, a.lastHeard = sets.New[*ledger.Workload](), time.Now()
	for w := range a.objects.options.Waiting {
		if w.Queue.Limited() && len(w.Candidates) > 0 {
			a.unheard.Insert(w.Workload)
		}
	}
}

// NoteUse says that some queue's use may have changed.
func (a *Allowance) NoteUse() {
	if a.changedAt.IsZero() && len(a.claimants) > 0 {
		a.changedAt = time.Now()
	}
}

// claim takes over the telling of a diagnosis that would call for nodes against a limit, and reports whether it did.
func (a *Allowance) claim(w *hooks.QueuedWorkload, d *diagnosis.Diagnosis) bool {
	if d.Reason() != v1.PodReasonUnschedulable || !w.Queue.Limited() || callsNoAutoscaler(w, d) {
		a.withdraw(w.Workload)
		return false
	}
	a.hear(w.Workload)
	c := a.claimants[w.Workload]
	if c == nil {
		c = &claimant{QueuedWorkload: w}
		a.claimants[w.Workload] = c
	}
	a.NoteUse()
	identity := d.Identity()
	same := c.diagnosis != nil && c.identity == identity && c.standing == w.SortKey.Standing
	c.diagnosis, c.identity = d, identity
	// Other nodes may mean other flavors, and another plan other nominees.
	if !same || w.Queue.Flavored() || d.Cause == diagnosis.Preempting {
		a.prepareLater(c)
	}
	return true
}

// noteChange keeps a changed workload's share until its turn, so that the work behind does not get it meanwhile.
func (a *Allowance) noteChange(workload *ledger.Workload) {
	if c := a.claimants[workload]; c != nil {
		c.diagnosis = nil
		a.prepareLater(c)
	}
}

func (a *Allowance) prepareLater(c *claimant) {
	if !c.unprepared {
		c.unprepared, a.unprepared = true, append(a.unprepared, c)
	}
	a.NoteUse()
}

// withdraw drops a workload that no longer waits for nodes. Its hold may have changed a queue's use.
func (a *Allowance) withdraw(workload *ledger.Workload) {
	a.hear(workload)
	a.NoteUse()
	if c := a.claimants[workload]; c != nil {
		c.setParts(&a.book, nil)
		delete(a.claimants, workload)
	}
}

func (a *Allowance) hear(workload *ledger.Workload) {
	if a.unheard.Has(workload) {
		a.unheard.Delete(workload)
		a.lastHeard = time.Now()
	}
}

// Flush does a slice of the work that is due, and arranges to be called for the rest. The ledger must be settled.
func (a *Allowance) Flush() {
	inbox := a.objects.options.Inbox
	if len(a.untold) > 0 || a.due {
		began := time.Now()
		a.step()
		a.spent += time.Since(began)
	}
	switch {
	case len(a.untold) > 0 || a.due:
		inbox.Post(func() {})
	case !a.changedAt.IsZero() && !a.timerSet:
		rest := min(max(roundDelay, restFactor*a.spent), longestRest)
		a.timerSet, a.spent = true, 0
		inbox.After(rest, func() { a.timerSet, a.due = false, true })
	}
}

func (a *Allowance) step() {
	switch {
	case len(a.untold) > 0:
		a.tellSome()
	case a.awaitsTurns():
		a.due = false
	default:
		if a.prepareSome(); len(a.unprepared) == 0 {
			a.share()
			a.tellSome()
		}
	}
}

func (a *Allowance) awaitsTurns() bool {
	if a.unheard.Len() > 0 && time.Since(a.lastHeard) < turnPatience {
		return true
	}
	a.unheard = nil
	return a.TurnsDue() && time.Since(a.changedAt) < turnPatience
}

func (a *Allowance) prepareSome() {
	flavors, count := allowance.NewFlavors(a.Nodes), min(sliceSize, len(a.unprepared))
	for _, c := range a.unprepared[:count] {
		c.unprepared = false
		if a.claimants[c.Workload] == c {
			c.setParts(&a.book, c.split(a.Holds.Of(c.Workload), flavors, a.pods.saysUnschedulable))
		}
	}
	a.unprepared = dropFirst(a.unprepared, count)
}

// share is the one step that goes through all demands.
func (a *Allowance) share() {
	// A reservation yields to work ahead of it, so it counts at its place in line like any demand.
	// One that waits for quota makes no demand, and must not take the share of a reserver ahead of it.
	var lifted []*quota.Charge
	for _, held := range a.Holds.Reservations() {
		if lifted != nil || a.claimants[held.Workload] != nil {
			for _, spot := range held.Spots {
				lifted = append(lifted, spot.Charge)
			}
		}
	}
	for _, changed := range a.book.Share(a.objects.options.Ledger.Quotas, lifted) {
		if c := a.claimants[changed.Owner]; !c.untold {
			c.untold, a.untold = true, append(a.untold, c)
		}
	}
	a.changedAt, a.due = time.Time{}, false
}

func (a *Allowance) tellSome() {
	count := min(sliceSize, len(a.untold))
	for _, c := range a.untold[:count] {
		c.untold = false
		// A claimant that has changed since the round is told after the next.
		if c.diagnosis != nil && !c.unprepared {
			c.tell(a.pods, a.objects)
		}
	}
	a.untold = dropFirst(a.untold, count)
}

// dropFirst lets go of the array once it is used up.
func dropFirst(claimants []*claimant, count int) []*claimant {
	if count == len(claimants) {
		return nil
	}
	return claimants[count:]
}
