package preflight

import (
	"maps"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/cli/fit"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/policy/topology"
	"muster.dev/muster/pkg/policy/victim"
)

// search poses one waiter's problem to the scheduler's victim choice, without the scheduler's filters.
type search struct {
	*fit.Calculator
	waiter  *snapshot.Waiter
	shapes  []*fit.Shape
	queue   *quota.Queue
	tracker *quota.ReclaimTracker
	// asked is the charge, and what the waiter needs of nodes though no queue counts it.
	asked     amount.Amounts
	resources []v1.ResourceName

	problem    victim.Problem
	accounts   []*quota.Account
	candidates []candidate
	// levels are where the queue stays within its guarantees. With none it reclaims nothing.
	levels quota.Levels
}

type candidate struct {
	pod         *ledger.Pod
	victimQuota quota.VictimQuota
	outranked   bool
	// notAbove ones may go if their work has overrun.
	notAbove bool
	// sharers must all go for the pod's device to be of use.
	sharers []*ledger.Pod
}

func newSearch(c *fit.Calculator, waiter *snapshot.Waiter, shapes []*fit.Shape) *search {
	s := &search{Calculator: c, waiter: waiter, shapes: shapes, queue: waiter.QueueOf(c.Ledger.Quotas),
		tracker: c.Ledger.Quotas.NewReclaimTracker(waiter.Queue), asked: maps.Clone(waiter.SortKey.Ask)}
	for _, shape := range shapes {
		s.asked.RaiseTo(shape.Needs)
	}
	s.resources = s.asked.Names()
	s.problem.Filter, s.problem.Rules = s, s
	for _, room := range c.Rooms {
		node := victim.Node{Free: s.vector(func(name v1.ResourceName) int64 { return room.FreeFor(name, shapes[0].Needs[name]) })}
		for account := range s.queue.AccountsOn(room.Labels) {
			if !slices.Contains(s.accounts, account) {
				s.accounts = append(s.accounts, account)
			}
			node.Quotas = append(node.Quotas, slices.Index(s.accounts, account))
		}
		s.problem.Nodes = append(s.problem.Nodes, node)
	}
	gangs := &ledger.VictimGangs{Problem: &s.problem, Preemptor: waiter.SortKey, Lost: func(pod *ledger.Pod) bool { return c.Room(pod.Node) == nil }}
	for index, room := range c.Rooms {
		lacks := slices.DeleteFunc(slices.Clone(s.resources), func(name v1.ResourceName) bool {
			asked := s.asked[name]
			return room.Free(name) >= min(asked, room.Allocatable[name]) && s.queue.ShortOn(room.Labels, amount.Amounts{name: asked}) == nil
		})
		for _, pod := range room.Pods {
			s.consider(pod, index, lacks, gangs)
		}
	}
	return s
}

func (s *search) vector(value func(v1.ResourceName) int64) victim.Vector {
	vector := make(victim.Vector, len(s.resources))
	for i, name := range s.resources {
		vector[i] = value(name)
	}
	return vector
}

func (s *search) vectorOf(amounts amount.Amounts) victim.Vector {
	return s.vector(func(name v1.ResourceName) int64 { return amounts[name] })
}

func (s *search) consider(pod *ledger.Pod, node int, lacks []v1.ResourceName, gangs *ledger.VictimGangs) {
	if _, mirror := pod.Object.Annotations[v1.MirrorPodAnnotationKey]; mirror || pod.Stage != gang.Placed || pod.Workload == s.waiter.Workload ||
		pod.Membership.Unpreemptable || pod.Workload.Group != nil && pod.Workload.Group.Unpreemptable {
		return
	}
	c := candidate{pod: pod, outranked: pod.Workload.Tally.HighestPriority < s.waiter.SortKey.Priority}
	c.notAbove = pod.Workload.Tally.HighestPriority <= s.waiter.SortKey.Priority
	labels, charge := s.Rooms[node].Labels, pod.FullCharge()
	exempt := charge == nil || !pod.Reclaimable(charge)
	if exempt {
		lacks = nil
	}
	c.victimQuota = s.tracker.VictimQuota(charge, lacks)
	if !c.outranked && (!c.notAbove || !pod.Workload.Overran()) && (s.queue == nil || exempt) {
		return
	}
	entry := victim.Pod{Node: node, Frees: s.vectorOf(s.Takes(pod)), Refund: s.vectorOf(pod.Footprint()), Gang: victim.NoGang,
		Priority: pod.Workload.Tally.HighestPriority, GPUs: fit.GPUs(pod.Footprint(), labels)}
	// Work that needs whole devices gains nothing from a part, until all the parts of a device have gone.
	for i, name := range s.resources {
		if _, ofDevices := s.Rooms[node].Parts[name]; ofDevices && entry.Frees[i]%amount.Whole > 0 && s.shapes[0].Needs[name]%amount.Whole == 0 {
			c.sharers = s.Sharers(s.Rooms[node], pod)
			entry.Frees[i], entry.Device = amount.Whole/int64(max(1, len(c.sharers)))+1, slices.Index(s.Rooms[node].Pods, append(c.sharers, pod)[0])+1
		}
	}
	if started := pod.Object.Status.StartTime; started != nil {
		entry.GPUSeconds = entry.GPUs * max(0, int64(s.Now.Sub(started.Time).Seconds()))
	}
	if c.notAbove && pod.Overran() || c.victimQuota.ReclaimLevel > 0 && s.Ledger.GrewPastLimit(pod) {
		entry.Priority = math.MinInt32
	}
	if charge != nil {
		for account := range s.Ledger.Quotas.AccountsOf(charge) {
			if at := slices.Index(s.accounts, account); at >= 0 {
				entry.Quotas = append(entry.Quotas, at)
			}
		}
	}
	s.candidates, s.problem.Pods = append(s.candidates, c), append(s.problem.Pods, entry)
	gangs.Add(len(s.problem.Pods)-1, pod)
}

// cheapest tries each domain with each degree of reclaim. It returns nil if there is no plan.
func (s *search) cheapest() *victim.Plan {
	indexes := make(map[*snapshot.Room]int, len(s.Rooms))
	for index, room := range s.Rooms {
		indexes[room] = index
	}
	var open quota.Levels
	for _, c := range s.candidates {
		open |= c.victimQuota.ReclaimLevel
	}
	domains, degrees := s.Domains(s.waiter, s.shapes), append([]quota.Levels{0}, open.Degrees()...)
	s.problem.Siblings = len(domains) * len(degrees)
	s.layOut()
	var best *victim.Plan
	for _, domain := range domains {
		s.problem.Shapes = nil
		for _, shape := range s.shapes {
			posed := victim.Shape{Count: len(shape.Charges), Needs: s.vectorOf(shape.Needs), Charge: s.vectorOf(shape.Charges[0])}
			for _, room := range domain.Rooms[shape] {
				posed.Nodes = append(posed.Nodes, indexes[room])
			}
			s.problem.Shapes = append(s.problem.Shapes, posed)
		}
		for _, s.levels = range degrees {
			s.problem.Quotas = nil
			for _, account := range s.accounts {
				s.problem.Quotas = append(s.problem.Quotas, s.vector(func(name v1.ResourceName) int64 { return s.headroom(account, name, domain) }))
			}
			if plan := victim.Choose(&s.problem); plan != nil && (best == nil || plan.Cost.Compare(best.Cost) < 0) {
				best = plan
			}
		}
	}
	return best
}

// layOut tells the problem of the domains of roles and segments.
func (s *search) layOut() {
	if !s.waiter.Workload.Tally.HasTopology {
		return
	}
	hosts, pods := make([]topology.Host, len(s.Rooms)), make([][]*ledger.Pod, len(s.shapes))
	for i, room := range s.Rooms {
		hosts[i] = room.Host()
	}
	for i, shape := range s.shapes {
		pods[i] = shape.Pods
	}
	s.problem.Layout = new(s.Ledger.Network.Layouts(hosts).Of(s.waiter.Workload, pods, topology.MostLevels))
}

// headroom takes the members' GPUs to cover what they would on the best of their nodes.
func (s *search) headroom(account *quota.Account, name v1.ResourceName, domain fit.Domain) int64 {
	if _, named := account.Guaranteed[name]; !named || !s.levels.Binds(s.queue, account) {
		return account.Headroom(name)
	}
	var covered int64
	for _, shape := range s.shapes {
		var most int64
		for _, room := range domain.Rooms[shape] {
			most = max(most, account.Covered(s.queue.Charge(s.Ledger.Node(room.Name), shape.Charges[0]), name))
		}
		covered += most * int64(len(shape.Charges))
	}
	return account.HeadroomWithin(name, covered)
}

// rulesOf names the rule for each of a plan's victims.
func (s *search) rulesOf(plan *victim.Plan) []string {
	rules := make([]string, len(plan.Victims))
	for i, index := range plan.Victims {
		s.Moved(index, 1)
		switch c := &s.candidates[index]; {
		case (c.pod.Overran() || c.pod.Workload.Overran() && !c.outranked) && s.byOverrun(index):
			rules[i] = "overrun"
		case s.byPriority(index):
			rules[i] = "priority"
		default:
			rules[i] = "reclaim"
		}
	}
	return rules
}

func (s *search) byPriority(index int) bool {
	return s.candidates[index].outranked && s.tracker.KeepsGuarantee(&s.candidates[index].victimQuota)
}

func (s *search) byOverrun(index int) bool {
	c := &s.candidates[index]
	return c.notAbove && (s.tracker.KeepsGuarantee(&c.victimQuota) || s.queue != nil && s.queue.EntitledAgainst(s.Ledger.Quotas.Queue(c.pod.Queue()), s.waiter.SortKey.Ask))
}

// Admits implements victim.Filter.
func (s *search) Admits(_, node int, evicted []int, _ []victim.Placement) bool {
	stays := func(pod *ledger.Pod) bool {
		return !slices.ContainsFunc(evicted, func(index int) bool { return s.candidates[index].pod == pod })
	}
	return !slices.ContainsFunc(evicted, func(index int) bool {
		return s.problem.Pods[index].Node == node && slices.ContainsFunc(s.candidates[index].sharers, stays)
	})
}

// Moved implements victim.Rules.
func (s *search) Moved(index int, direction int64) {
	s.tracker.Take(&s.candidates[index].victimQuota, direction)
}

// Allows implements victim.Rules.
func (s *search) Allows(unit []int) bool {
	if victimQuota := &s.candidates[unit[0]].victimQuota; s.levels.Has(victimQuota.ReclaimLevel) && s.tracker.Reclaimable(victimQuota) {
		return true
	}
	for _, index := range unit {
		s.Moved(index, 1)
		defer s.Moved(index, -1) //nolint:gocritic,revive // all of the unit must be out at once
	}
	overran := s.candidates[unit[0]].pod.Overran()
	return !slices.ContainsFunc(unit, func(index int) bool { return !s.byPriority(index) && (!overran || !s.byOverrun(index)) })
}
