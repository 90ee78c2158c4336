package planner

import (
	"cmp"
	"slices"
	"time"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
)

// Every exit gives each reserver a turn, and a busy cluster would spend all its time on choosing their nodes again.
const (
	// replanGap is the least time between two choices, for each node of the cluster.
	replanGap = time.Millisecond
	// replanAfter is the most, since unaffected does not look at everything.
	replanAfter = 5 * time.Minute
)

// recentDrain returns the workload's reservation if its nodes need not be chosen again now, and else nil.
// Room for one more member is claimed at once.
func (a *attempt) recentDrain(position, fit int) (*preempt.Plan, hold.Drain) {
	own := a.ownReservation()
	if own == nil || fit > own.Fit || position >= len(a.Reservers) || a.Reservers[position].Workload != own.Workload ||
		len(own.Spots) != a.request.Need || !a.Now.Before(cmp.Or(own.Start, own.Until)) {
		return nil, hold.Drain{}
	}
	if !a.settled {
		due := own.Planned.Add(replanGap * time.Duration(len(a.snapshot.Cluster.Nodes())))
		if !a.Now.Before(due) {
			return nil, hold.Drain{}
		}
		a.retryAt(due)
	}
	return a.reservedSoFar(), own.Drain
}

// unaffected reports whether no node has changed in a way that could move the start of the workload's reservation.
// It goes by GPUs alone. No trial may be in progress.
func (a *attempt) unaffected() bool {
	own := a.ownReservation()
	if own == nil || own.Start.IsZero() || a.Workload.Queue.Limited() || a.Now.Sub(own.Planned) >= replanAfter {
		return false
	}
	names, state := a.Workload.Profile.Evictions.GPUResources, a.snapshot.Ledger
	ahead := a.Reservers[:slices.Index(a.Reservers, a.Workload)]
	for node := range a.snapshot.Cluster.ChangedSince(own.Version) {
		free := state.Node(node.Name).Capacity.GPUs(names, node.Labels())
		for _, info := range node.Info.Pods {
			switch pod := state.Pod(info.GetPod().UID); {
			case pod == nil:
			case pod.Workload == own.Workload:
				return false
			case node.Holds(info):
				if slices.ContainsFunc(ahead, func(reserver *hooks.QueuedWorkload) bool { return reserver.Workload == pod.Workload }) {
					free -= pod.GPUs(names)
				}
			case pod.Stage == gang.Placed && (pod.Ends().IsZero() || pod.Ends().After(own.Start)):
				free -= pod.GPUs(names)
			}
		}
		if slices.ContainsFunc(own.Spots, func(spot hold.Spot) bool { return spot.Room.Amounts.GPUs(names, node.Labels()) <= max(0, free) }) {
			return false
		}
	}
	return true
}
