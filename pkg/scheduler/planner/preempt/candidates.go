package preempt

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/extension"
	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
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

	// exempt ones are never reclaimed.
	outranked, exempt bool
	// notAbove ones may go if their work has overrun, and overran ones have.
	notAbove, overran bool
	reclaim           hooks.ReclaimVictim
}

// gather lists the candidates in p.candidates, and builds the problem around them.
func (p *victimProblem) gather() {
	nodes := p.Cluster.Nodes()
	if p.holdsOnly {
		nodes = nil
	}
	for _, node := range nodes {
		lacks := p.lacksOn(node)
		for _, info := range node.Info.Pods {
			pod := p.Ledger.Pod(info.GetPod().UID)
			if pod != nil && pod.Workload != p.Workload && (p.draining && p.awaits(pod) || !p.draining && pod.Stage == gang.Placed) && !node.Holds(info) {
				p.consider(candidate{Resident: placement.Resident{Node: node, Pod: info}, pod: pod}, lacks)
			}
		}
	}
	for held := range p.Holds.All() {
		for _, spot := range held.Spots {
			// A reservation that yields to this work has been lifted already.
			if node := p.Cluster.Node(spot.Node); node != nil && node.Holds(spot.Info) && held.Kind != hold.Reservation {
				p.consider(candidate{Resident: placement.Resident{Node: node, Pod: spot.Info}, pod: spot.Pod, hold: held, charge: spot.Charge}, p.lacksOn(node))
			}
		}
	}
	// A member that gives no ground for reclaim itself, and has not overrun, may still fall with a sibling.
	exposed := sets.New[*ledger.Workload]()
	for _, c := range p.candidates {
		if c.reclaim.Level() > 0 || c.overran {
			exposed.Insert(c.workload())
		}
	}
	p.candidates = slices.DeleteFunc(p.candidates, func(c candidate) bool { return !c.outranked && !exposed.Has(c.workload()) })
	p.build()
}

func (c *candidate) workload() *ledger.Workload {
	if c.hold != nil {
		return c.hold.Workload
	}
	return c.pod.Workload
}

// consider adds a candidate, unless no rule could allow its eviction.
func (p *victimProblem) consider(c candidate, lacks []v1.ResourceName) {
	if p.draining {
		c.outranked = c.hold == nil
	} else {
		priority := c.workload().Tally.HighestPriority
		c.outranked, c.notAbove = p.outranks(priority), c.hold == nil && p.evictsOverrun(priority)
		c.overran = c.notAbove && c.pod.Overran()
	}
	// Without a rule of the queues, it can only go by priority or with work that has overrun.
	yields := c.outranked || c.notAbove && c.workload().Overran()
	queue, lineage := c.pod.Queue(), c.pod.Lineage
	if c.hold != nil {
		queue, lineage = c.hold.Queue, c.hold.Lineage
	}
	inOtherQueue := queue != "" && queue != p.Admission.Queue
	// Deleting a mirror pod does not stop it.
	_, mirror := c.pod.Object.Annotations[v1.MirrorPodAnnotationKey]
	if mirror || !yields && (!inOtherQueue || !p.mayReclaim()) {
		return
	}
	if c.hold != nil {
		c.parts = []*quota.Charge{c.charge}
	} else if queue != "" {
		c.parts, c.charge = c.pod.Charges(), c.pod.FullCharge()
	}
	if c.exempt = c.charge == nil || !c.pod.Reclaimable(c.charge); c.exempt {
		if !yields {
			return
		}
		lacks = nil
	}
	c.reclaim = outsideQueues{}
	if !p.draining {
		p.result.DependsOnQuota = p.result.DependsOnQuota || p.Queue != nil && queue != ""
		if p.closesCircle(&c, lineage) || c.hold == nil && p.protected(c.pod, queue) {
			return
		}
		if p.reclaim != nil && c.charge != nil {
			c.reclaim = p.reclaim.Consider(c.charge, lacks)
		}
	}
	p.candidates = append(p.candidates, c)
}

// closesCircle reports whether the victim reclaimed its room from work like the preemptor, and is still owed that room.
func (p *victimProblem) closesCircle(c *candidate, lineage *ledger.Lineage) bool {
	if !lineage.Bars(p.classes) {
		return false
	}
	return c.charge == nil || !p.Ledger.Quotas.Borrowing(c.charge, lineage.ReclaimLevels) || p.borrowsOnlyForLower(c, lineage.ReclaimLevels)
}

// borrowsOnlyForLower reports whether the victim's queue would not borrow without its lower priorities. The victim could evict those and reclaim again.
// The answer is kept, because it visits every pod.
func (p *victimProblem) borrowsOnlyForLower(c *candidate, levels quota.Levels) bool {
	if owed, known := p.owedButForLower[c.workload()]; known {
		return owed
	}
	checkpoint := p.Cluster.Checkpoint()
	for pod := range p.Ledger.Pods() {
		if pod.Queue() == c.charge.Queue && pod.Workload != nil && pod.Workload.Tally.HighestPriority < c.pod.Priority() {
			for _, charge := range pod.Charges() {
				p.Cluster.Refund(charge)
			}
		}
	}
	owed := !p.Ledger.Quotas.Borrowing(c.charge, levels)
	p.Cluster.Rollback(p.ctx, checkpoint)
	p.owedButForLower[c.workload()] = owed
	return owed
}

// protected reports whether the pod has a protection now.
func (s *search) protected(pod *ledger.Pod, queue string) bool {
	protection := s.protection(pod, queue)
	if !protection.Indefinite && !s.Now.Before(protection.Until) {
		return false
	}
	s.result.Protected = true
	if !protection.Indefinite {
		s.retryAt(protection.Until)
	}
	return true
}

// protection is the longest that a plugin gives the pod, or that it has because its eviction was refused a moment ago.
func (s *search) protection(pod *ledger.Pod, queue string) extension.Protection {
	started, known := pod.StartedAt()
	if !known {
		started = s.Now
	}
	group := pod.Workload.Group
	preemptor := extension.Preemptor{Namespace: s.Key.Namespace, Queue: s.Admission.Queue, Priority: s.SortKey.Priority, Now: s.Now}
	target := extension.Victim{Pod: pod.Object, Queue: queue, Started: started, Unpreemptable: pod.Membership.Unpreemptable || group != nil && group.Unpreemptable}
	until := pod.SpareUntil
	for _, filter := range s.Profile.EvictionFilters {
		protection := filter.Protect(preemptor, target)
		if protection.Indefinite {
			return protection
		}
		if protection.Until.After(until) {
			until = protection.Until
		}
	}
	return extension.Protection{Until: until}
}

// outsideQueues stands for a victim to which the queues' rules do not apply.
type outsideQueues struct{}

func (outsideQueues) Level() quota.Levels  { return 0 }
func (outsideQueues) Reclaimable() bool    { return false }
func (outsideQueues) Move(int64)           {}
func (outsideQueues) KeepsGuarantee() bool { return true }

// lacksOn lists what the preemptor is short of on a node, or under a limit there.
func (p *victimProblem) lacksOn(node *placement.Node) []v1.ResourceName {
	if !p.mayReclaim() {
		return nil
	}
	var lacks []v1.ResourceName
	for _, name := range p.resources {
		short := node.Offers(name) && node.Free(name) < min(p.takes[name], node.Allocatable(name)) || p.lacksDevices(node, name)
		for account := range p.Request.Queue.AccountsOn(node.Labels()) {
			short = short || account.Headroom(name) < min(amount.Ceiling, p.demand[name])
		}
		if short {
			lacks = append(lacks, name)
			if charged := p.chargedAs(name); charged != name {
				lacks = append(lacks, charged)
			}
		}
	}
	return lacks
}

// lacksDevices reports whether what is free of a class on a node is of no use to the preemptor, as when it is in parts.
func (p *victimProblem) lacksDevices(node *placement.Node, name v1.ResourceName) bool {
	class, implicit := dra.ClassOfImplicit(name)
	if !implicit {
		return false
	}
	supply := p.Ledger.Devices.SupplyOf(node.Name, class)
	return supply.Free < supply.Total && slices.ContainsFunc(p.groups, func(group shapeGroup) bool {
		takes := group.members[0].Takes[name]
		return takes > 0 && (group.check.LacksDevices(node) || takes%amount.Whole == 0 && int64(supply.Untouched)*amount.Whole < takes*int64(len(group.members)))
	})
}

// rules is victim.Rules for one degree of reclaim.
type rules struct {
	*victimProblem
	// levels are where the preemptor stays within its guarantees. With none it reclaims nothing.
	levels quota.Levels
}

func (r rules) Allows(unit []int) bool {
	first := &r.candidates[unit[0]]
	if r.levels.Has(first.reclaim.Level()) && first.reclaim.Reclaimable() &&
		!slices.ContainsFunc(unit, func(i int) bool {
			return r.candidates[i].exempt || r.candidates[i].charge.Queue != first.charge.Queue
		}) {
		return true
	}
	for _, i := range unit {
		r.Moved(i, 1)
	}
	allowed := !slices.ContainsFunc(unit, func(i int) bool { return !r.byPriority(i) && (!first.overran || !r.byOverrun(i)) })
	for _, i := range unit {
		r.Moved(i, -1)
	}
	return allowed
}

// byPriority reports whether priority allows an eviction that has been taken.
func (p *victimProblem) byPriority(index int) bool {
	return p.candidates[index].outranked && p.candidates[index].reclaim.KeepsGuarantee()
}

func (r rules) Moved(index int, direction int64) {
	r.candidates[index].reclaim.Move(direction)
}
