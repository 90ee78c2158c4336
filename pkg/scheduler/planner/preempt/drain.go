package preempt

import (
	"context"
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

const (
	// unknownEnd is the cost of waiting for a pod with no end. Others cost the seconds until theirs.
	unknownEnd = math.MaxInt32
	// drainEffort divides the effort of a search. A reservation is planned again whenever a pod exits, and destroys nothing.
	drainEffort = 100
	// A gang moves only to nodes that will be free within one movePart of its wait. Limits are loose, so later ones
	// are seldom free sooner in fact, and each move gives up a node that has drained.
	movePart = 10
)

// Drain picks the nodes that will have room for the preemptor soonest or, where no time limit tells, that are nearest to
// having room. It needs an emptied cluster and queue to fit it. The plan's victims are to be waited for.
// own, which may be nil, is the preemptor's reservation. Its nodes stay unless others are much better.
func (f *Finder) Drain(ctx context.Context, preemptor Preemptor, own *hold.Hold) (Result, error) {
	s := &search{Finder: f, Preemptor: preemptor, ctx: ctx, draining: true}
	if own != nil {
		s.reserved = map[string]*placement.Node{}
		for _, spot := range own.Spots {
			if node := f.Cluster.Node(spot.Node); node != nil {
				s.reserved[node.Name] = node
			}
		}
		s.horizon = own.Start
	}
	err := s.run()
	if err == nil && s.result.Plan == nil && !s.result.TimedOut && !s.horizon.IsZero() {
		s.horizon, s.leaving = time.Time{}, nil
		err = s.run()
	}
	if plan := s.result.Plan; plan != nil && plan.Cost.Priority > 0 && plan.Cost.Priority < unknownEnd {
		plan.Start = time.Unix(s.Now.Unix()+plan.Cost.Priority, 0)
	}
	return s.result, err
}

// keepWholeNodes leaves a lone pod only the nodes of which it takes more than half. On others, any exit or two make its room.
func (s *search) keepWholeNodes(group shapeGroup) {
	group.check.Nodes = slices.DeleteFunc(group.check.Nodes, func(node *placement.Node) bool {
		for name, takes := range group.members[0].Takes {
			if name != v1.ResourcePods && node.Offers(name) && 2*takes > node.Allocatable(name) {
				return false
			}
		}
		return true
	})
}

// awaits reports whether a reservation may wait for a pod to end.
func (s *search) awaits(pod *ledger.Pod) bool {
	if pod.Stage != gang.Placed && (pod.Stage != gang.Leaving || pod.Object.DeletionTimestamp == nil || !pod.Object.DeletionTimestamp.After(s.Now)) {
		return false
	}
	if !s.horizon.IsZero() {
		horizon := s.horizon
		if s.Request.Need > 1 && s.reserved[pod.Node] == nil {
			horizon = s.Now.Add(horizon.Sub(s.Now) / movePart)
		}
		if end := s.endOf(pod); end.IsZero() || end.After(horizon) {
			return false
		}
	}
	return !pod.OfDaemonSet()
}

// endOf is when the preemptor can count on a pod's room, or zero. It may be in the past.
func (s *search) endOf(pod *ledger.Pod) time.Time {
	if deleted := pod.Object.DeletionTimestamp; deleted != nil {
		return deleted.Time
	}
	if pod.Overran() && !s.couldEvictOverrun([]*ledger.Pod{pod}, pod.Queue(), pod.Charges(), s.Now) {
		return time.Time{}
	}
	return pod.Ends()
}

// waitFor takes the place of a victim's priority, of which a plan's cost has the highest.
func (s *search) waitFor(pod *ledger.Pod) int32 {
	end := s.endOf(pod)
	if end.IsZero() {
		return unknownEnd
	}
	return int32(min(max(0, end.Unix()-s.Now.Unix()), unknownEnd))
}
