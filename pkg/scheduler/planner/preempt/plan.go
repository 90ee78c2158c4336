package preempt

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/policy/victim"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// loadRounds bounds how often a plan is made again without the nodes that stay too hot.
const loadRounds = 16

// planAcrossTopology returns the cheapest plan inside one required domain. A
// preferred domain wins only if it disturbs no more than the cheapest plan of all.
func (f *field) planAcrossTopology(levels int) *Plan {
	topology, scopes := f.Request.Topology, [][]*placement.Node{f.Cluster.Nodes()}
	if topology.Required != "" {
		scopes = f.split(scopes, topology.Required)
	}
	best := f.cheapestAmong(scopes, levels)
	if best != nil && topology.Preferred != "" {
		if compact := f.cheapestAmong(f.split(scopes, topology.Preferred), levels); compact != nil {
			disturbed := func(cost victim.Cost) victim.Cost {
				return victim.Cost{Violations: cost.Violations, Priority: cost.Priority, GPUs: cost.GPUs}
			}
			if disturbed(compact.Cost).Compare(disturbed(best.Cost)) <= 0 {
				return compact
			}
		}
	}
	if best == nil && (len(f.kinds) > 1 || f.kinds[0].survey.Coupled) && !f.late() {
		return f.narrow(levels)
	}
	return best
}

func (f *field) split(scopes [][]*placement.Node, key string) (domains [][]*placement.Node) {
	for _, scope := range scopes {
		for _, domain := range placement.Home(f.Cluster.Domains(scope, key, f.Request.Anchors)) {
			domains = append(domains, domain.Nodes)
		}
	}
	return domains
}

func (f *field) cheapestAmong(scopes [][]*placement.Node, levels int) (best *Plan) {
	for _, scope := range scopes {
		usable := sets.New(scope...)
		for range loadRounds {
			problem := f.pose(levels, usable.Has)
			problem.Siblings = len(scopes)
			chosen := victim.Choose(problem)
			if chosen == nil || best != nil && chosen.Cost.Compare(best.Cost) >= 0 {
				break
			}
			places, hot := f.verify(chosen.Victims, chosen.Placements, levels)
			if hot == nil {
				if places != nil {
					best = f.plan(chosen, places, levels)
				}
				break
			}
			usable.Delete(hot...)
		}
	}
	return best
}

// narrow falls back on full trials, which see what the search's view of one node at a time cannot.
func (f *field) narrow(levels int) *Plan {
	chosen := victim.Narrow(f.pose(levels, func(*placement.Node) bool { return false }), func(evicted []int) bool {
		places, _ := f.verify(evicted, nil, levels)
		return places != nil
	})
	if chosen == nil {
		return nil
	}
	places, hot := f.verify(chosen.Victims, nil, levels)
	if places == nil || hot != nil {
		return nil
	}
	return f.plan(chosen, places, levels)
}

// verify places the members for real with the victims gone: on the planned
// nodes, if there are any. It also returns those that would stay too hot.
func (f *field) verify(victims []int, planned []victim.Placement, levels int) (places []placement.Place, hot []*placement.Node) {
	checkpoint := f.Cluster.Checkpoint()
	gone := make([]placement.Resident, len(victims))
	for i, index := range victims {
		c := &f.candidates[index]
		gone[i] = c.Resident
		f.Cluster.Evict(f.ctx, c.Node, c.Pod)
		for _, charge := range c.parts {
			f.Cluster.Refund(charge)
		}
	}
	var members []*placement.Member
	for _, kind := range f.kinds {
		members = append(members, kind.members...)
	}
	var pins map[*placement.Member]string
	if planned != nil {
		// Placements come shape by shape, as members do.
		pins = make(map[*placement.Member]string, len(members))
		for i, at := range planned {
			pins[members[i]] = f.Cluster.Nodes()[at.Node].Name
		}
	}
	if places = f.place(members, pins); !f.staysWithinGuarantees(places, levels) {
		places = nil
	}
	f.Cluster.Rollback(f.ctx, checkpoint)
	return places, f.hotNodes(f.kinds, places, gone)
}

func (f *field) staysWithinGuarantees(places []placement.Place, levels int) bool {
	asked := map[*quota.Account]amount.Amounts{}
	for _, place := range places {
		for account := range f.Request.Queue.AccountsOn(place.Node.Labels()) {
			if asked[account] == nil {
				asked[account] = amount.Amounts{}
			}
			asked[account].Add(place.Member.Charge, 1)
		}
	}
	for account, ask := range asked {
		for name, value := range ask {
			if value > account.Headroom(name, f.withinGuarantee(account, levels)) {
				return false
			}
		}
	}
	return true
}

// plan names the victims, and the rule that lets each go.
func (f *field) plan(chosen *victim.Plan, places []placement.Place, levels int) *Plan {
	plan := &Plan{Places: places, Cost: chosen.Cost, Lineage: &ledger.Lineage{}}
	taker := rules{field: f}
	lost, lostVital := map[int]int{}, map[int]bool{}
	for _, index := range chosen.Victims {
		taker.Moved(index, 1)
		pod := f.problem.Pods[index]
		lost[pod.Gang]++
		lostVital[pod.Gang] = lostVital[pod.Gang] || pod.Vital
	}
	for _, index := range chosen.Victims {
		c, rule := &f.candidates[index], ByPriority
		if !f.byPriority(index) {
			rule, plan.Lineage.ReclaimLevels = ByReclaim, levels
		}
		if c.hold != nil {
			plan.Lineage.Inherit(ledger.ClassOf(c.pod, c.hold.Queue), c.hold.Lineage)
			if !slices.Contains(plan.Taken, c.hold) {
				plan.Taken = append(plan.Taken, c.hold)
			}
			continue
		}
		plan.Lineage.Inherit(ledger.ClassOf(c.pod, c.pod.Queue()), c.pod.Lineage)
		unit := f.problem.Pods[index].Gang
		plan.Victims = append(plan.Victims, Victim{Pod: c.pod, Rule: rule, WithGang: unit != victim.NoGang && (lostVital[unit] || lost[unit] > f.problem.Gangs[unit].Surplus)})
	}
	for _, index := range chosen.Victims {
		taker.Moved(index, -1)
	}
	plan.Victims = append(plan.Victims, f.strandedSiblings(plan.Victims)...)
	return plan
}

// strandedSiblings returns the members of whole victim gangs whose nodes are gone.
// They free no room, but would run on alone if their nodes came back.
func (f *field) strandedSiblings(victims []Victim) (stranded []Victim) {
	seen := sets.New[*ledger.Work]()
	for _, falling := range victims {
		if work := falling.Pod.Work; falling.WithGang && !seen.Has(work) {
			seen.Insert(work)
			for pod := range work.Pods {
				if pod.Stage == gang.Placed && f.Cluster.Node(pod.Node) == nil {
					stranded = append(stranded, Victim{Pod: pod, Rule: falling.Rule, WithGang: true})
				}
			}
		}
	}
	return stranded
}
