package preempt

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/policy/victim"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// replans bounds how often a plan is made again without the nodes that stay too hot, or that extenders refuse.
const replans = 16

// splitByDevices keeps members that share a claim within the reach of one set of devices.
func (p *victimProblem) splitByDevices(scopes [][]*placement.Node) (reaches [][]*placement.Node) {
	for _, scope := range scopes {
		reaches = append(reaches, p.Cluster.Reaches(p.Request.Members, scope)...)
	}
	return reaches
}

func (p *victimProblem) cheapestAmong(scopes [][]*placement.Node, levels quota.Levels) (best *Plan) {
	for _, scope := range scopes {
		usable := sets.New(scope...).Delete(p.RefusedByExtenders...)
		for range replans {
			if p.err != nil || p.OutOfTime() {
				return best
			}
			problem := p.pose(levels, usable.Has)
			if problem.Siblings = len(scopes); p.draining {
				problem.Siblings *= drainEffort
			}
			chosen := victim.Choose(problem)
			if chosen == nil || best != nil && chosen.Cost.Compare(best.Cost) >= 0 {
				break
			}
			places, hot := p.verify(chosen.Victims, chosen.Placements, levels)
			if places == nil {
				if lean := p.coverLess(levels, usable.Has); lean != nil {
					usable.Delete(lean...)
					continue
				}
				break
			}
			if hot != nil {
				usable.Delete(hot...)
				continue
			}
			agree, refused := p.askExtenders(places, chosen.Victims)
			if agree {
				best = p.plan(chosen, places, levels)
				break
			}
			usable.Delete(refused...)
		}
	}
	return best
}

// narrow falls back on full trials, which see what the search's view of one node at a time cannot.
func (p *victimProblem) narrow(levels quota.Levels) *Plan {
	chosen := victim.Narrow(p.pose(levels, func(*placement.Node) bool { return false }), func(evicted []int) bool {
		places, _ := p.verify(evicted, nil, levels)
		return places != nil
	})
	if chosen == nil {
		return nil
	}
	places, hot := p.verify(chosen.Victims, nil, levels)
	if places == nil || hot != nil {
		return nil
	}
	if agree, _ := p.askExtenders(places, chosen.Victims); !agree {
		return nil
	}
	return p.plan(chosen, places, levels)
}

// verify places the members for real with the victims gone: on the planned
// nodes, if there are any. It also returns those that would stay too hot.
func (p *victimProblem) verify(victims []int, planned []victim.Placement, levels quota.Levels) (places []placement.Place, hot []*placement.Node) {
	checkpoint := p.Cluster.Checkpoint()
	gone := make([]placement.Resident, len(victims))
	for i, index := range victims {
		c := &p.candidates[index]
		gone[i] = c.Resident
		p.Cluster.Evict(p.ctx, c.Node, c.Pod)
		for _, charge := range c.parts {
			p.Cluster.Refund(charge)
		}
	}
	var members []*placement.Member
	for _, group := range p.groups {
		members = append(members, group.members...)
	}
	if p.Tally.HasTopology {
		places = p.arrange(members, planned)
	}
	if places == nil && (planned != nil || !p.Tally.HasTopology) {
		places = p.place(members, p.pinsOf(planned))
	}
	if !p.staysWithinGuarantees(places, levels) {
		places = nil
	}
	p.Cluster.Rollback(p.ctx, checkpoint)
	return places, p.hotNodes(p.groups, places, gone)
}

// pinsOf gives each group's members its placements in turn. It is nil if there are none.
func (p *victimProblem) pinsOf(planned []victim.Placement) map[*placement.Member]string {
	if planned == nil {
		return nil
	}
	pins, next := make(map[*placement.Member]string, len(planned)), make([]int, len(p.groups))
	for _, at := range planned {
		pins[p.groups[at.Shape].members[next[at.Shape]]] = p.Cluster.Nodes()[at.Node].Name
		next[at.Shape]++
	}
	return pins
}

// plan names the victims, and the rule that lets each go.
func (p *victimProblem) plan(chosen *victim.Plan, places []placement.Place, levels quota.Levels) *Plan {
	plan := &Plan{Places: places, Priority: p.SortKey.Priority, Cost: chosen.Cost, Lineage: &ledger.Lineage{}}
	taker := rules{victimProblem: p}
	for _, index := range chosen.Victims {
		taker.Moved(index, 1)
	}
	for i, index := range chosen.Victims {
		c, rule := &p.candidates[index], ByPriority
		switch {
		case (c.overran || c.workload().Overran() && (chosen.WithGang[i] || !c.outranked)) && p.byOverrun(index):
			rule, plan.Lineage.FromOverrun = ByOverrun, plan.Lineage.FromOverrun || !c.outranked
		case !p.byPriority(index):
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
		plan.Victims = append(plan.Victims, Victim{Pod: c.pod, Rule: rule, WithGang: chosen.WithGang[i]})
	}
	for _, index := range chosen.Victims {
		taker.Moved(index, -1)
	}
	plan.Victims = append(plan.Victims, p.strandedSiblings(plan.Victims)...)
	return plan
}

// strandedSiblings returns the members of whole victim gangs whose nodes are gone.
// They free no room, but would run on alone if their nodes came back.
func (p *victimProblem) strandedSiblings(victims []Victim) (stranded []Victim) {
	seen := sets.New[*ledger.Workload]()
	for _, falling := range victims {
		if workload := falling.Pod.Workload; falling.WithGang && !seen.Has(workload) {
			seen.Insert(workload)
			for pod := range workload.Pods {
				if pod.Stage == gang.Placed && p.Cluster.Node(pod.Node) == nil {
					stranded = append(stranded, Victim{Pod: pod, Rule: falling.Rule, WithGang: true})
				}
			}
		}
	}
	return stranded
}
