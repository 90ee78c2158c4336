package preempt

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/apis/scheduling"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// candidate is a pod, or the room held for one, that might be taken.
type candidate struct {
	placement.Resident
	pod *ledger.Pod
	// hold is nil for a pod that has its node.
	hold *hold.Hold
	// charge is all that it costs its queue, and parts are the charges that make that up.
	charge *quota.Charge
	parts  []*quota.Charge

	outranked bool
	stake     quota.Stake
}

// gather lists the candidates in f.candidates, and builds the problem around them.
func (f *field) gather() error {
	for _, node := range f.Cluster.Nodes() {
		lacks := f.lacksOn(node)
		for _, info := range node.Info.Pods {
			pod := f.Ledger.Pod(info.GetPod().UID)
			if pod != nil && pod.Stage == gang.Placed && pod.Work != f.Work && !node.Holds(info) {
				f.consider(candidate{Resident: placement.Resident{Node: node, Pod: info}, pod: pod}, lacks)
			}
		}
	}
	for held := range f.Holds.All() {
		for _, spot := range held.Spots {
			// A reservation that yields to this work has been lifted already.
			if node := f.Cluster.Node(spot.Node); node != nil && node.Holds(spot.Member.Info) && held.Kind != hold.Reservation {
				f.consider(candidate{Resident: placement.Resident{Node: node, Pod: spot.Member.Info}, pod: spot.Pod, hold: held, charge: spot.Charge}, f.lacksOn(node))
			}
		}
	}
	// A member that gives no ground for reclaim itself may still fall with a sibling that does.
	reclaimable := map[*ledger.Work]bool{}
	for _, c := range f.candidates {
		reclaimable[c.work()] = reclaimable[c.work()] || c.stake.ReclaimLevels > 0
	}
	f.candidates = slices.DeleteFunc(f.candidates, func(c candidate) bool { return !c.outranked && !reclaimable[c.work()] })
	return f.build()
}

func (c *candidate) work() *ledger.Work {
	if c.hold != nil {
		return c.hold.Work
	}
	return c.pod.Work
}

func (f *field) consider(c candidate, lacks []v1.ResourceName) {
	if c.outranked = f.outranks(c.work().Tally.HighestPriority); f.draining {
		c.outranked = c.hold == nil && !ownedByDaemonSet(c.pod.Object)
	}
	queue, lineage := c.pod.Queue(), c.pod.Lineage
	if c.hold != nil {
		queue, lineage = c.hold.Queue, c.hold.Lineage
	}
	if !c.outranked && (f.draining || queue == "" || !f.mayReclaim || queue == f.Request.Queue.Name) {
		return
	}
	// Deleting a mirror pod does not stop it.
	if _, mirror := c.pod.Object.Annotations[v1.MirrorPodAnnotationKey]; mirror {
		return
	}
	if c.hold != nil {
		c.parts = []*quota.Charge{c.charge}
	} else if c.parts = c.pod.Charges(); c.parts != nil {
		c.charge = &quota.Charge{Queue: queue, NodeLabels: c.parts[0].NodeLabels, Amounts: c.pod.Footprint()}
	}
	if !f.draining {
		f.result.Contested = f.result.Contested || f.Request.Queue != nil && queue != ""
		if lineage.Bars(f.classes) && (c.charge == nil || !f.Ledger.Quotas.Borrowing(c.charge, lineage.ReclaimLevels)) || c.hold == nil && f.spared(c.pod) {
			return
		}
		c.stake = f.contest.Stake(c.charge, lacks)
	}
	f.candidates = append(f.candidates, c)
}

// spared reports whether the pod may not be evicted yet.
func (f *field) spared(pod *ledger.Pod) bool {
	critical := f.priority() >= scheduling.SystemCriticalPriority
	if group := pod.Work.Group; !critical && (pod.Membership.Unpreemptable || group != nil && group.Unpreemptable) {
		return true
	}
	until := pod.SpareUntil
	if minimum := f.Args.MinRuntime.Duration; minimum > 0 && !critical {
		// Start times are cut down to a whole second.
		if grown := f.startOf(pod).Add(minimum + time.Second); grown.After(until) {
			until = grown
		}
	}
	if f.Now.Before(until) {
		f.retryAt(until)
		return true
	}
	return false
}

func (s *search) startOf(pod *ledger.Pod) time.Time {
	if started := pod.Object.Status.StartTime; started != nil {
		return started.Time
	}
	if bound, confirmed := gang.BoundAt(pod.Object); confirmed {
		return bound
	}
	return s.Now
}

func ownedByDaemonSet(pod *v1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

// lacksOn lists what the preemptor is short of on a node, or under a limit there.
func (f *field) lacksOn(node *placement.Node) []v1.ResourceName {
	if !f.mayReclaim {
		return nil
	}
	var lacks []v1.ResourceName
	for _, name := range f.resources {
		short := node.Offers(name) && node.Free(name) < min(f.demand[name], node.Allocatable(name))
		for account := range f.Request.Queue.AccountsOn(node.Labels()) {
			short = short || account.Headroom(name, false) < min(amount.Ceiling, f.demand[name])
		}
		if short {
			lacks = append(lacks, name)
		}
	}
	return lacks
}

// rules is victim.Rules for one degree of reclaim.
type rules struct {
	*field
	// levels is how much of the preemptor's path stays within its guarantees. 0 reclaims nothing.
	levels int
}

func (r rules) Allows(unit []int) bool {
	first := &r.candidates[unit[0]]
	if levels := first.stake.ReclaimLevels; levels > 0 && levels <= r.levels && r.contest.Reclaimable(&first.stake) &&
		!slices.ContainsFunc(unit, func(i int) bool {
			return r.candidates[i].charge == nil || r.candidates[i].charge.Queue != first.charge.Queue
		}) {
		return true
	}
	for _, i := range unit {
		r.Moved(i, 1)
	}
	allowed := !slices.ContainsFunc(unit, func(i int) bool { return !r.byPriority(i) })
	for _, i := range unit {
		r.Moved(i, -1)
	}
	return allowed
}

// byPriority reports whether priority allows an eviction that has been taken.
func (f *field) byPriority(index int) bool {
	return f.candidates[index].outranked && f.contest.KeepsGuarantee(&f.candidates[index].stake)
}

func (r rules) Moved(index int, direction int64) {
	r.contest.Take(&r.candidates[index].stake, direction)
}
