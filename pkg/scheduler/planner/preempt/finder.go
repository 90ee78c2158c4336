// Package preempt turns the cluster into a problem for package victim, under
// the rules of who may evict whom, and checks the answer with the real filters.
// It plans only: it evicts nothing and holds nothing.
package preempt

import (
	"context"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/victim"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// Finder plans on top of the cluster's trial in progress, and leaves it as it was.
type Finder struct {
	Cluster *placement.Cluster
	Ledger  *ledger.Ledger
	Holds   *hold.Book
	// Budgets lists the disruption budgets as they were last seen.
	Budgets func() []*policyv1.PodDisruptionBudget
}

// Preemptor is work that does not fit.
type Preemptor struct {
	*hooks.QueuedWorkload
	Request *placement.Request
	Now     time.Time
	// ExitTimeout is how long after its grace period a terminating pod is still counted on to go.
	ExitTimeout time.Duration
	// RefusedByExtenders have room already, so evicting there is of no use.
	RefusedByExtenders []*placement.Node
	// OutOfTime is polled. Once it is true, the search settles for the best that it has.
	OutOfTime func() bool
}

// Rule is what allows an eviction.
type Rule string

// The rules.
const (
	ByPriority Rule = "priority"
	ByReclaim  Rule = "reclaim"
	ByOverrun  Rule = "overrun"
)

// Plan is what must go for the preemptor's minimum to fit, and where it then goes.
type Plan struct {
	Places  []placement.Place
	Victims []Victim
	// Priority is what the victims are outranked by.
	Priority int32
	// Taken are other workloads' holds that the plan ends.
	Taken   []*hold.Hold
	Lineage *ledger.Lineage
	Cost    victim.Cost
	// Start is when the last victim of a Drain is to end. It is zero unless that is known, and yet to come.
	Start time.Time
}

// Pods returns the victims' pods.
func (p *Plan) Pods() []*ledger.Pod {
	pods := make([]*ledger.Pod, len(p.Victims))
	for i, victim := range p.Victims {
		pods[i] = victim.Pod
	}
	return pods
}

// Victim is a pod to evict.
type Victim struct {
	Pod  *ledger.Pod
	Rule Rule
	// WithGang means that its whole gang goes.
	WithGang bool
}

// Result is a plan, or what would have to change for there to be one.
type Result struct {
	Plan *Plan
	// RetryAt, if not zero, is when time alone may change the answer.
	RetryAt time.Time
	// DependsOnQuota means that a change in some queue's use may.
	DependsOnQuota bool
	// Hot means that a new reading of some node's load may.
	Hot bool
	// Protected means that a change to a pod that a plugin protects may.
	Protected bool
	// TimedOut means that the search ran out of time with no plan.
	TimedOut bool
}

// Or returns another search's result, with all that might change either.
func (r Result) Or(other Result) Result {
	if other.RetryAt.IsZero() || !r.RetryAt.IsZero() && r.RetryAt.Before(other.RetryAt) {
		other.RetryAt = r.RetryAt
	}
	other.DependsOnQuota, other.Hot, other.Protected = r.DependsOnQuota || other.DependsOnQuota, r.Hot || other.Hot, r.Protected || other.Protected
	other.TimedOut = other.Plan == nil && (r.TimedOut || other.TimedOut)
	return other
}

// search is one call of the finder.
type search struct {
	*Finder
	Preemptor
	ctx    context.Context
	result Result
	// reclaim is nil for a preemptor in no queue, and while draining.
	reclaim hooks.Reclaim
	// draining plans a reservation: anything that ends by itself may be waited for.
	draining bool
	// reserved are the nodes that it has so far. No pod that ends after horizon, unless that is zero, could make a better plan.
	reserved map[string]*placement.Node
	horizon  time.Time
	// holdsOnly takes nothing but held room that is free already, and only by priority.
	holdsOnly bool
	// leaving are the pods that the search takes as gone.
	leaving []*ledger.Pod
	// releasing means that it takes some claim as freed whose pods have gone.
	releasing bool
}

// Find plans the cheapest evictions that let the preemptor's minimum fit.
func (f *Finder) Find(ctx context.Context, preemptor Preemptor) (Result, error) {
	s := &search{Finder: f, Preemptor: preemptor, ctx: ctx}
	if preemptor.Queue != nil {
		s.reclaim = preemptor.Profile.Queues.NewReclaim(preemptor.QueuedWorkload)
	}
	s.result.DependsOnQuota = s.mayReclaim()
	lowest, found := f.Ledger.LowestPriority()
	anyVictim := found && (s.outranks(lowest) || s.evictsOverrun(lowest) && f.Ledger.TimeLimits.AnyOverrun(s.SortKey.Priority))
	if !anyVictim && !s.mayReclaim() && f.Holds.Len() == len(f.Holds.Reservations()) {
		return s.result, nil
	}
	err := s.run()
	return s.result, err
}

// TakeHolds plans to take room that is held for lower priorities and is free already. It is for work that may evict nothing.
func (f *Finder) TakeHolds(ctx context.Context, preemptor Preemptor) (Result, error) {
	s := &search{Finder: f, Preemptor: preemptor, ctx: ctx, holdsOnly: true}
	for held := range f.Holds.All() {
		if held.Kind == hold.Reservation || !s.outranks(held.Workload.Tally.HighestPriority) {
			continue
		}
		if preemptor.Queue != nil {
			s.reclaim = preemptor.Profile.Queues.NewReclaim(preemptor.QueuedWorkload)
		}
		err := s.run()
		return s.result, err
	}
	return s.result, nil
}

// Stands places a pinned request as if the pods that are leaving had left, or returns
// nil. It also says when one of them will next be given up on.
func (f *Finder) Stands(ctx context.Context, preemptor Preemptor) (places []placement.Place, recheckAt time.Time) {
	s := &search{Finder: f, Preemptor: preemptor, ctx: ctx}
	defer f.Cluster.Rollback(ctx, f.Cluster.Checkpoint())
	s.removeLeaving()
	return f.Cluster.Place(ctx, preemptor.Request).Places, s.result.RetryAt
}

func (s *search) run() error {
	defer s.Cluster.Rollback(s.ctx, s.Cluster.Checkpoint())

	// 1. Pods that are leaving cost nothing, and may be all that it takes.
	if !s.holdsOnly {
		s.removeLeaving()
	}
	groups, err := s.chooseMinimum()
	if err != nil || groups == nil {
		return err
	}
	if s.draining && !s.IsGang() {
		if s.keepWholeNodes(groups[0]); len(groups[0].check.Nodes) == 0 {
			return nil
		}
	}
	if len(s.leaving) > 0 || s.releasing {
		if places := s.place(s.Request.Members, nil); places != nil {
			places = gang.FirstUnits(places, s.Request.Need)
			if s.draining || s.deservesHold(places) && s.hotNodes(groups, places, nil) == nil {
				s.result.Plan = &Plan{Places: places, Cost: victim.Cost{Priority: victim.NoPriority}}
			}
			return nil
		}
	}

	// 2. List who may go, and try each degree of reclaim that the queues' rules offer.
	problem := s.newVictimProblem(groups)
	problem.gather()
	if err := problem.screenByExtenders(); err != nil {
		return err
	}
	for _, levels := range problem.reclaimLevels() {
		if plan := problem.planAcrossTopology(levels); plan != nil && (s.result.Plan == nil || plan.Cost.Compare(s.result.Plan.Cost) < 0) {
			s.result.Plan = plan
		}
	}
	s.result.TimedOut = s.result.Plan == nil && s.OutOfTime()
	return problem.err
}

func (s *search) retryAt(at time.Time) {
	if s.result.RetryAt.IsZero() || at.Before(s.result.RetryAt) {
		s.result.RetryAt = at
	}
}

func (s *search) mayReclaim() bool { return s.reclaim != nil && !s.holdsOnly && s.reclaim.Possible() }

// removeLeaving takes terminating pods off their nodes and queues, but not those that have overstayed, have long to go, or cannot be deleted.
func (s *search) removeLeaving() {
	// The claim controller frees devices only after their pod has gone.
	for claim, since := range s.Ledger.Devices.Releasing(s.Now) {
		if givenUp := since.Add(s.ExitTimeout); s.Now.Before(givenUp) {
			s.releasing = true
			s.Cluster.Deallocate(s.ctx, claim)
			s.retryAt(givenUp)
		}
	}
	for pod := range s.Ledger.Leaving() {
		if ends := pod.Object.DeletionTimestamp; ends != nil {
			// The timestamp is the end of the grace period, cut down to a whole second.
			givenUp := ends.Add(time.Second + s.ExitTimeout)
			if !s.Now.Before(givenUp) {
				continue
			}
			// The grace period of a pod that someone else has deleted may be hours.
			if counted := ends.Add(-s.ExitTimeout); s.Now.Before(counted) && !pod.Preempted() {
				s.retryAt(counted)
				s.discount(pod)
				continue
			}
			s.retryAt(givenUp)
		} else if pod.Eviction() == ledger.EvictionStuck {
			continue
		}
		s.leaving = append(s.leaving, pod)
		if node := s.Cluster.Node(pod.Node); node != nil {
			if at := slices.IndexFunc(node.Info.Pods, func(info fwk.PodInfo) bool { return info.GetPod().UID == pod.Object.UID }); at >= 0 {
				s.Cluster.Evict(s.ctx, node, node.Info.Pods[at])
			}
		}
		for _, charge := range pod.Charges() {
			s.Cluster.Refund(charge)
		}
	}
}

// discount keeps a pod that is on its way out from making its queue look like a borrower, which would cost it work that stays.
func (s *search) discount(pod *ledger.Pod) {
	if charge := pod.FullCharge(); charge != nil && s.reclaim != nil {
		s.reclaim.Consider(charge, nil).Move(1)
	}
}

// deservesHold reports whether the preemptor could have evicted a pod whose exit
// it counts on. Other work just waits, because waiting work holds nothing.
func (s *search) deservesHold(places []placement.Place) bool {
	nodes := map[string]bool{}
	for _, place := range places {
		nodes[place.Node.Name] = true
	}
	queue := s.Request.Queue
	return slices.ContainsFunc(s.leaving, func(pod *ledger.Pod) bool {
		counted := nodes[pod.Node] || queue != nil && pod.Queue() == queue.Name
		evictable := s.outranks(pod.Priority()) || pod.Overran() && s.evictsOverrun(pod.Priority())
		return counted && (evictable || pod.Eviction() != ledger.NotEvicted && queue != nil && s.Profile.Queues.Owed(s.QueuedWorkload, nil))
	})
}

func (s *search) outranks(priority int32) bool {
	if s.Profile.Preemption == nil {
		return priority < s.SortKey.Priority
	}
	return s.Profile.Preemption.Outranks(s.QueuedWorkload, priority)
}

// place tries members on the trial as it stands, whatever the load. It returns nil if too few fit.
func (s *search) place(members []*placement.Member, pins map[*placement.Member]string) []placement.Place {
	request := *s.Request
	request.Members, request.Pins, request.IgnoreLoad, request.OutOfTime = members, pins, true, s.OutOfTime
	return s.Cluster.Place(s.ctx, &request).Places
}
