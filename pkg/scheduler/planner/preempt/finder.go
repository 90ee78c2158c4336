// Package preempt turns the cluster into a problem for package victim, under
// the rules of who may evict whom, and checks the answer with the real filters.
// It plans only: it evicts nothing and holds nothing.
package preempt

import (
	"context"
	"slices"
	"time"

	policylisters "k8s.io/client-go/listers/policy/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/victim"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// Finder plans on top of the cluster's trial in progress, and leaves it as it was.
type Finder struct {
	Cluster *placement.Cluster
	Ledger  *ledger.Ledger
	Holds   *hold.Book
	Budgets policylisters.PodDisruptionBudgetLister
}

// Preemptor is work that does not fit.
type Preemptor struct {
	Work    *ledger.Work
	Request *placement.Request
	Args    *config.GPUPreemptionArgs
	Now     time.Time
	// ExitTimeout is how long after its grace period a terminating pod is still counted on to go.
	ExitTimeout time.Duration
	// Deadline is when the search settles for the best that it has.
	Deadline time.Time
}

// Rule is what allows an eviction.
type Rule string

// The rules.
const (
	ByPriority Rule = "priority"
	ByReclaim  Rule = "reclaim"
)

// Plan is what must go for the preemptor's minimum to fit, and where it then goes.
type Plan struct {
	Places  []placement.Place
	Victims []Victim
	// Taken are other works' holds that the plan ends.
	Taken   []*hold.Hold
	Lineage *ledger.Lineage
	Cost    victim.Cost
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
	// Contested means that a change in some queue's use may.
	Contested bool
	// Hot means that a new reading of some node's load may.
	Hot bool
	// TimedOut means that the search met its deadline with no plan.
	TimedOut bool
}

// search is one call of the finder.
type search struct {
	*Finder
	Preemptor
	ctx    context.Context
	result Result
	// draining plans a reservation: anything that ends by itself may be waited for.
	draining bool
	// leaving are the pods that the search takes as gone.
	leaving []*ledger.Pod
}

// Find plans the cheapest evictions that let the preemptor's minimum fit.
func (f *Finder) Find(ctx context.Context, preemptor Preemptor) (Result, error) {
	s := &search{Finder: f, Preemptor: preemptor, ctx: ctx}
	if s.result.Contested = s.guaranteed(); !s.result.Contested && f.Holds.Len() == 0 && !f.Ledger.AnyBelow(s.priority()) {
		return s.result, nil
	}
	err := s.run()
	return s.result, err
}

// Drain picks the nodes that are nearest to having room for the preemptor, if
// it would fit an emptied cluster and queue. The plan's victims are to be waited for.
func (f *Finder) Drain(ctx context.Context, preemptor Preemptor) (*Plan, error) {
	s := &search{Finder: f, Preemptor: preemptor, ctx: ctx, draining: true}
	err := s.run()
	return s.result.Plan, err
}

// Stands reports whether a pinned request fits once the pods that are leaving
// have left, and when one of them will next be given up on.
func (f *Finder) Stands(ctx context.Context, preemptor Preemptor) (stands bool, recheckAt time.Time) {
	s := &search{Finder: f, Preemptor: preemptor, ctx: ctx}
	defer f.Cluster.Rollback(ctx, f.Cluster.Checkpoint())
	s.removeLeaving()
	return f.Cluster.Place(ctx, preemptor.Request).Failure == nil, s.result.RetryAt
}

func (s *search) run() error {
	defer s.Cluster.Rollback(s.ctx, s.Cluster.Checkpoint())

	// 1. Pods that are leaving cost nothing, and may be all that it takes.
	s.removeLeaving()
	kinds, err := s.surveyMinimum()
	if err != nil || kinds == nil {
		return err
	}
	if len(s.leaving) > 0 {
		if places := s.place(s.Request.Members, nil); places != nil {
			if places = places[:s.Request.Need]; s.draining || s.deservesHold(places) && s.hotNodes(kinds, places, nil) == nil {
				s.result.Plan = &Plan{Places: places, Cost: victim.Cost{Priority: victim.NoPriority}}
			}
			return nil
		}
	}

	// 2. List who may go, and try each degree of reclaim that the queue rules offer.
	field := s.newField(kinds)
	if err := field.gather(); err != nil {
		return err
	}
	for _, levels := range field.reclaimLevels() {
		if plan := field.planAcrossTopology(levels); plan != nil && (s.result.Plan == nil || plan.Cost.Compare(s.result.Plan.Cost) < 0) {
			s.result.Plan = plan
		}
	}
	s.result.TimedOut = s.result.Plan == nil && s.late()
	return nil
}

func (s *search) late() bool { return time.Now().After(s.Deadline) }

func (s *search) priority() int32 { return s.Work.Tally.LowestPriority }

func (s *search) retryAt(at time.Time) {
	if s.result.RetryAt.IsZero() || at.Before(s.result.RetryAt) {
		s.result.RetryAt = at
	}
}

// guaranteed reports whether the preemptor's queue is promised anything, without which it cannot reclaim.
func (s *search) guaranteed() bool {
	queue := s.Request.Queue
	if queue == nil {
		return false
	}
	for _, flavor := range queue.Flavors {
		if len(flavor.Guaranteed) > 0 {
			return true
		}
	}
	return len(queue.Guaranteed) > 0
}

// removeLeaving takes terminating pods off their nodes and queues, but not those that have overstayed or cannot be deleted.
func (s *search) removeLeaving() {
	for pod := range s.Ledger.Leaving() {
		if ends := pod.Object.DeletionTimestamp; ends != nil {
			// The timestamp is the end of the grace period, cut down to a whole second.
			givenUp := ends.Add(time.Second + s.ExitTimeout)
			if !s.Now.Before(givenUp) {
				continue
			}
			s.retryAt(givenUp)
		} else if pod.Pursued {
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
		return counted && (s.outranks(pod.Priority()) || pod.Evicting() && queue.Entitled(s.Request.Ask()))
	})
}

// outranks is false for members above their gang's minimum, which take only the room that there is, or that their queue is owed.
func (s *search) outranks(priority int32) bool {
	return priority < s.priority() && s.Work.Tally.Need() > 0
}

// place tries members on the trial as it stands, whatever the load. It returns nil if too few fit.
func (s *search) place(members []*placement.Member, pins map[*placement.Member]string) []placement.Place {
	request := *s.Request
	request.Members, request.Pins, request.IgnoreLoad, request.Deadline = members, pins, true, s.Deadline
	return s.Cluster.Place(s.ctx, &request).Places
}
