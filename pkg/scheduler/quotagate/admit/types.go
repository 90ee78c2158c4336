// Package admit decides which of a namespace's groups may create pods under its
// ResourceQuotas. It knows no client, no clock and no kind of group object.
package admit

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// IdleTimeout is how long an admitted group may stay without pods while others
	// wait. The Job controller retries a refused pod at least once a minute.
	IdleTimeout = 3 * time.Minute
	// FailedTimeout is how long a failed group without pods keeps its room. A Job
	// waits 10 s before its first retry, and 20 s before its second.
	FailedTimeout = 30 * time.Second
	// SettleTime is how long a withdrawn admission still keeps its room, for pods
	// that were on their way.
	SettleTime = 2 * time.Second
	// FirstTurn is how long a group whose need is unknown has to create a pod, before others get a try.
	FirstTurn = 5 * time.Second
	// DoubtTimeout is how long a group stands aside for a full queue, if its pods may be able to run after all.
	DoubtTimeout = 30 * time.Second

	// A group that wastes its turn takes the place in line of one made this much
	// later. That doubles each time, so abandoned groups cost less and less.
	firstSetback = 10 * time.Minute
	maxDoublings = 7
)

// Quota is a ResourceQuota. Every list in this package uses a quota's resource names.
type Quota struct {
	Name string
	// Scoped means that it covers only some pods, so it may or may not apply to
	// a group that has none of them yet.
	Scoped bool
	Hard   v1.ResourceList
	// Counted is the use of the pods that it covers, taken at the same moment as
	// the groups' own. Reported is its status, which may be ahead or behind.
	Counted, Reported v1.ResourceList
	// PerPod is the most that one pod can use, where that is known.
	PerPod v1.ResourceList
	// Claimable are the resources that DRA claims count against.
	Claimable []v1.ResourceName
}

// Outcome is what a group's status says of its end.
type Outcome int

const (
	// Undecided is a group that has not ended.
	Undecided Outcome = iota
	// Failed is a group that has lost a member, which its controller may replace.
	Failed
	// Finished is a group whose minimum has succeeded. Its further pods are no gang.
	Finished
)

// Group is a group object and its pods.
type Group struct {
	UID     types.UID
	Name    string
	Created time.Time
	Outcome Outcome
	// Need is what its minimum uses. A group with none is not held back.
	Need v1.ResourceList
	// Stated are the resources that Need is right for, even if it has none of them.
	Stated sets.Set[v1.ResourceName]
	// Members of the Minimum exist, with all their claims. Unclaimed means that other pods lack a claim.
	Minimum, Members int
	Unclaimed        bool
	// Largest is the most that any one member uses.
	Largest v1.ResourceList
	// QueueFull is nil if its queue may start it.
	QueueFull *QueueFull
	// Started means that a member is on a node.
	Started bool
	// Used is what all its members use.
	Used v1.ResourceList
	// UsedIn is the part of Used under each quota that covers a member, by name.
	UsedIn map[string]v1.ResourceList
}

// QueueFull says that a group's queue would not start it now.
type QueueFull struct {
	// Why has no number that moves as pods come and go.
	Why string
	// Unsure means that its pods may name another queue, or have the priority to preempt.
	Unsure bool
}

// Memory is what one decision hands to the next, by group.
type Memory map[types.UID]Record

// Reinstate takes back a quota's withdrawals, which could not be made known, so
// that their room goes to nobody else. The next decision makes them again.
func (m Memory) Reinstate(quota string) {
	for uid, record := range m {
		record.Turn.Unwritten = !record.Turn.PausedAt.IsZero()
		m[uid] = record
		if admission := record.Admissions[quota]; admission.withdrawn() {
			record.Admissions[quota] = Admission{IdleSince: admission.IdleSince}
		}
	}
}

// Record is what is remembered of a group.
type Record struct {
	// Admissions are keyed by the quota's name.
	Admissions map[string]Admission
	// A group stands in line twice: for all its quotas at once, and for those that
	// have room, as a guess at which scopes cover its pods. A wrong guess costs it
	// only the second place.
	Whole, Guess Place
	Turn         Turn
	// QueueFullSince is zero unless the group has no pods and its queue is full.
	QueueFullSince time.Time
}

// Place is where a group stands in line. The zero value goes by the group's age.
type Place struct {
	// Lapses counts the turns that it wasted.
	Lapses int
	Since  time.Time
}

func (p *Place) setBack(now time.Time) {
	p.Since = now.Add(firstSetback << min(p.Lapses, maxDoublings))
	p.Lapses++
}

// Admission is room that a quota keeps for a group.
type Admission struct {
	// IdleSince is zero while the quota covers a member.
	IdleSince time.Time
	// WithdrawnAt, if set, is when the group stopped being let in.
	WithdrawnAt time.Time
	// queueFull means that the room goes at once to a group that can run.
	queueFull bool
}

func (a Admission) withdrawn() bool { return !a.WithdrawnAt.IsZero() }

func (a Admission) idleFor(now time.Time, timeout time.Duration) bool {
	return !a.IdleSince.IsZero() && now.Sub(a.IdleSince) >= timeout
}

// Verdict is a quota's answer to a group.
type Verdict int

const (
	// Passes lets the group create pods, and keeps no room for it.
	Passes Verdict = iota
	// Admitted lets the group create pods, and keeps room for its minimum.
	Admitted
	// Waits refuses the group's pods.
	Waits
	// Paused keeps the group's room, and refuses its pods that ask for what it is barred from.
	// To an operator, and to a policy that knows no bars, it is the same as Waits.
	Paused
)

// LetsIn says whether the group is told to create its pods.
func (v Verdict) LetsIn() bool { return v == Passes || v == Admitted }

// Shortfall says why a group waits.
type Shortfall struct {
	Quota    string
	Resource v1.ResourceName
	// Asked is what the group still lacks, and Promised what admitted groups still lack.
	Asked, Used, Promised, Hard resource.Quantity
	// Never means that the group would not fit even if it were alone.
	Never bool
	// Unsure means that the quota's scopes may not cover the group's pods.
	Unsure bool
	// Turns means that another group may be taking the resource. There are no amounts then.
	Turns bool
	// QueueFull, if not empty, is why the group leaves the quota to others. There is no resource then.
	QueueFull string
}

// Decision is the state of a namespace's gate.
type Decision struct {
	// Verdicts are keyed by the quota's name, then by group.
	Verdicts map[string]map[types.UID]Verdict
	// Shortfalls has the groups that wait for more than a withdrawal to settle.
	Shortfalls map[types.UID]Shortfall
	// Barred has, by quota and then by group, the resources that a group's new pods may not ask for.
	Barred map[string]map[types.UID][]v1.ResourceName
	Memory Memory
	// Next, if set, is when time alone may change the decision.
	Next time.Time
}
