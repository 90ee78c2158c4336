// Package planner decides what to do with one workload: place it, preempt for
// it, reserve for it, or let it wait. It has no client, goroutine or clock, and
// a plan leaves the cluster as it was. Use it on the scheduling goroutine only.
package planner

import (
	"context"
	"iter"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
)

// Snapshot is what plans are made on. The caller keeps all of it at one moment.
type Snapshot struct {
	Cluster *placement.Cluster
	Ledger  *ledger.Ledger
	Holds   *hold.Book
	// Budgets lists the disruption budgets as they were last seen.
	Budgets func() []*policyv1.PodDisruptionBudget
}

// Turn is one chance for one workload, with all that its past adds to the rules.
type Turn struct {
	Workload *hooks.QueuedWorkload
	// Reservers are the workloads that have reservations, in the order of the book.
	Reservers []*hooks.QueuedWorkload
	Now       time.Time
	// StartBudget begins the time for one search, and returns a function that is true once it is spent.
	StartBudget func() (outOfTime func() bool)

	Evictions        EvictionLimits
	ReserveNotBefore time.Time
	// FailedNodes could not prepare a member, as when a volume cannot be provisioned there. They are the last resort.
	FailedNodes sets.Set[string]
	// Contested nodes have room that work ahead in line has been woken for, and has not had its turn at.
	Contested sets.Set[string]
	// Contended means that other work wants a turn soon, so members above a minimum must take turns with it.
	Contended bool
	// Claimants, if not nil, yields the work that is due a turn and has a guarantee that counts against this workload.
	Claimants iter.Seq[*hooks.QueuedWorkload]
	// Spared nodes are wanted by a borrower that was passed over for this workload. They are the last resort.
	Spared sets.Set[string]
}

// EvictionLimits come from a workload's earlier evictions and its members' exits.
type EvictionLimits struct {
	// BackoffUntil follows a preemption that failed. Nothing is evicted before it.
	BackoffUntil time.Time
	// DoubtUntil follows a member's deletion, which may yet turn out to be a success. Nothing is evicted before it.
	DoubtUntil time.Time
	// ExitTimeout is how long after its grace period a terminating pod is still counted on to go.
	ExitTimeout time.Duration
}

// Planner remembers only what saves it work.
type Planner struct {
	snapshot Snapshot
	profiles map[string]*placement.Profile
	finder   *preempt.Finder
	members  map[*ledger.Pod]preparedMember
	// failures lets alike workloads share one failed search, until Invalidate.
	failures map[failureKey]*failure
}

// New returns a planner for the pods of these profiles, by name.
func New(snapshot Snapshot, profiles map[string]*placement.Profile) *Planner {
	return &Planner{snapshot: snapshot, profiles: profiles, members: map[*ledger.Pod]preparedMember{},
		finder: &preempt.Finder{Cluster: snapshot.Cluster, Ledger: snapshot.Ledger, Holds: snapshot.Holds, Budgets: snapshot.Budgets}}
}

// Invalidate must be called whenever the snapshot has changed.
func (p *Planner) Invalidate() { p.failures = nil }

// attempt is one call of Plan.
type attempt struct {
	*Planner
	Turn
	ctx     context.Context
	request *placement.Request
	// own is the workload's hold, or nil.
	own *hold.Hold
	// settled means that it is a reservation which nothing has affected since it was planned.
	settled  bool
	decision Decision
	// lifted are the reservations that the trial has set aside since unlifted.
	lifted   reservations
	unlifted placement.Checkpoint
}

// Plan decides on a workload that is in line.
func (p *Planner) Plan(ctx context.Context, turn Turn) Decision {
	cluster := p.snapshot.Cluster
	defer cluster.Rollback(ctx, cluster.Checkpoint())
	a := &attempt{Planner: p, Turn: turn, ctx: ctx, request: p.requestOf(turn.Workload, turn.Now), own: p.snapshot.Holds.Of(turn.Workload.Workload)}
	a.settled = a.unaffected()
	decision := a.decide()
	if decision.Action != Place {
		return decision
	}
	if w := turn.Workload; w.Queue.PausedBy() != nil && !w.SortKey.Optional {
		decision.Places = decision.Places[:a.request.Need] // the others replace nothing
	}
	if decision.Reclaimers = a.reclaimersOf(decision.Places); len(decision.Reclaimers) > 0 {
		decision.Action = PassOver
	}
	return decision
}

func (a *attempt) decide() Decision {
	p, ctx, cluster := a.Planner, a.ctx, a.snapshot.Cluster

	// 1. Set aside the held room that the workload may use: its own, and the reservations that yield to it.
	// The second is left until a search needs it, because most turns of a long line share another's failure.
	cluster.Lift(ctx, a.own)
	a.unlifted = cluster.Checkpoint()
	yielding := a.yielding()

	// 2. Take the nodes that it has a reason to prefer, such as those held for it, if they have room by now.
	pinned := a.pinnedToOwnHold()
	if places := a.placeAsPreferred(pinned, yielding); places != nil {
		return Decision{Action: Place, Places: places}
	}

	// 3. Look for room anywhere, and then in the reservations that lend it theirs.
	key, shareable := a.failureKey(yielding)
	failed, known := p.failures[key]
	if known = known && shareable; !known {
		a.liftOnly(yielding)
		outcome := a.placeAnywhere()
		if outcome.Places != nil {
			return a.unlessContested(outcome.Places)
		}
		failed = &failure{Failure: outcome.Failure, shortfalls: diagnosis.ShortfallsOf(outcome.Failure.Shortfalls)}
	}
	if places := a.placeInReserved(failed, yielding); places != nil {
		return a.unlessContested(places)
	}

	if !known {
		// 4. Go on waiting for its hold, if the pods that are leaving still make that room.
		a.liftOnly(yielding)
		if pinned != nil && a.holdStands(pinned) {
			return a.hold(KeepHold)
		}

		// 5. Look for victims, unless a failed start has tied the workload to some devices.
		if abandoned := p.snapshot.Ledger.Devices.Abandoned(a.Workload.Waiting); abandoned != nil && failed.Err == nil {
			return a.releaseFirst(abandoned, pinned != nil, failed)
		}
		a.examine(failed)
		if shareable {
			p.remember(key, failed)
		}
	}
	if failed.Err != nil {
		a.decision.Action, a.decision.Err = Fail, failed.Err
		return a.decision
	}
	a.retryAt(failed.victims.RetryAt)
	if plan := failed.victims.Plan; plan != nil && (!a.Workload.Profile.Evictions.DryRun || len(plan.Victims) == 0 && len(plan.Taken) > 0) {
		a.decision.Places, a.decision.Preemption = plan.Places, plan
		return a.hold(Preempt)
	}

	// 6. Wait, and keep nodes as they drain if it has waited long enough.
	return a.wait(failed)
}

// retryAt keeps the earliest time, and ignores the zero time.
func (a *attempt) retryAt(at time.Time) {
	if earliest := a.decision.RetryAt; !at.IsZero() && (earliest.IsZero() || at.Before(earliest)) {
		a.decision.RetryAt = at
	}
}

func (a *attempt) preemptor(request *placement.Request) preempt.Preemptor {
	return preempt.Preemptor{QueuedWorkload: a.Workload, Request: request, Now: a.Now, ExitTimeout: a.Evictions.ExitTimeout, OutOfTime: a.StartBudget()}
}
