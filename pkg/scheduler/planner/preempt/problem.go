package preempt

import (
	"cmp"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/policy/victim"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// victimProblem is the cluster in package victim's terms. It keeps what leads from that package's indexes back to pods and nodes.
type victimProblem struct {
	*search
	groups []shapeGroup
	// resources are the dimensions of every vector. In them, demand is the minimum's charge, and takes what it takes of nodes.
	resources     []v1.ResourceName
	demand, takes amount.Amounts
	// classes are the preemptor's, for the guard against circles of eviction.
	classes         []ledger.Class
	owedButForLower map[*ledger.Workload]bool

	// candidates matches problem.Pods, and accounts problem.Quotas.
	candidates []candidate
	accounts   []*quota.Account
	problem    victim.Problem
	nodeIndex  map[*placement.Node]int
	// layouts is nil until a topology needs it.
	layouts *ledger.Layouts
	// obeys and countsIn have each group's spreads.
	obeys, countsIn [][]int
	// demanded has, by node, the candidates that the extenders want gone.
	demanded map[int][]int
	// err is an extender's, and ends the search.
	err error
}

func (s *search) newVictimProblem(groups []shapeGroup) *victimProblem {
	p := &victimProblem{search: s, groups: groups, demand: amount.Amounts{}, takes: amount.Amounts{}, demanded: map[int][]int{},
		owedButForLower: map[*ledger.Workload]bool{}}
	for _, group := range groups {
		p.classes = append(p.classes, ledger.ClassOf(s.Ledger.Pod(group.members[0].Pod().UID), s.Admission.Queue))
		for _, member := range group.members {
			p.demand.Add(member.Charge, 1)
			p.takes.Add(member.Takes, 1)
		}
	}
	p.resources = slices.Compact(slices.Sorted(slices.Values(append(p.demand.Names(), p.takes.Names()...))))
	return p
}

func (p *victimProblem) vector(amounts amount.Amounts) victim.Vector {
	vector := make(victim.Vector, len(p.resources))
	for i, name := range p.resources {
		vector[i] = amounts[name]
	}
	return vector
}

// build fills in all of the problem but the shapes' nodes and the quotas' headroom.
func (p *victimProblem) build() {
	if len(p.candidates) == 0 {
		return
	}
	p.problem = victim.Problem{Filter: p, Stop: p.OutOfTime}
	p.nodeIndex = make(map[*placement.Node]int, len(p.Cluster.Nodes()))
	for i, node := range p.Cluster.Nodes() {
		p.nodeIndex[node] = i
		entry := victim.Node{Free: make(victim.Vector, len(p.resources))}
		for r, name := range p.resources {
			entry.Free[r] = p.freeOn(node, name)
		}
		for account := range p.Request.Queue.AccountsOn(node.Labels()) {
			if !slices.Contains(p.accounts, account) {
				p.accounts = append(p.accounts, account)
			}
			entry.Quotas = append(entry.Quotas, slices.Index(p.accounts, account))
		}
		p.problem.Nodes = append(p.problem.Nodes, entry)
	}
	budgets := p.newBudgets()
	for i := range p.candidates {
		pod := p.describe(&p.candidates[i])
		if !p.draining && !pod.Held {
			pod.Budgets = budgets.covering(p.candidates[i].pod.Object)
		}
		p.problem.Pods = append(p.problem.Pods, pod)
	}
	p.problem.Budgets = budgets.allowed
	p.addSpreads()
	if !p.draining {
		p.formGangs()
	}
}

func (p *victimProblem) freeOn(node *placement.Node, name v1.ResourceName) int64 {
	if !node.Offers(name) {
		return amount.Ceiling
	}
	free := node.Free(name)
	if _, implicit := dra.ClassOfImplicit(name); implicit {
		// Parts that use different capacities of a device may add up to more than the whole.
		for _, group := range p.groups {
			if !group.check.LacksDevices(node) {
				free = max(free, group.members[0].Takes[name])
			}
		}
	}
	return free
}

// chargedAs is the name that a queue knows one of the resources by.
func (p *victimProblem) chargedAs(name v1.ResourceName) v1.ResourceName {
	if class, implicit := dra.ClassOfImplicit(name); implicit {
		return p.Ledger.Devices.NameOf(class)
	}
	return name
}

func (p *victimProblem) describe(c *candidate) victim.Pod {
	pod := victim.Pod{Node: p.nodeIndex[c.Node], Frees: p.vector(p.Cluster.Occupied(c.Resident, c.pod)), Gang: victim.NoGang, Held: c.hold != nil}
	for _, claim := range c.pod.Claims() {
		if allocation := claim.Allocation(); allocation != nil && (allocation.InParts() || claim.Users() > 1) {
			pod.Device = cmp.Or(pod.Device, p.Ledger.Devices.BoardOf(allocation))
		}
	}
	if p.draining {
		pod.Priority, pod.GPUs = p.waitFor(c.pod), c.pod.GPUs(p.Profile.Evictions.GPUResources)
	} else if c.hold == nil {
		cost := p.Profile.Preemption.Cost(c.pod, c.workload(), p.Now)
		pod.Priority, pod.GPUs, pod.GPUSeconds, pod.Seconds = int32(cost.Priority), cost.GPUs, cost.GPUSeconds, cost.Seconds
		if c.overran || c.reclaim.Level() > 0 && p.Ledger.GrewPastLimit(c.pod) {
			pod.Priority = math.MinInt32
		}
	}
	if c.charge != nil {
		pod.Refund = p.vector(c.charge.Amounts)
		for account := range p.Ledger.Quotas.AccountsOf(c.charge) {
			if at := slices.Index(p.accounts, account); at >= 0 {
				pod.Quotas = append(pod.Quotas, at)
			}
		}
	}
	return pod
}

// formGangs ties together the members of each gang, and the spots of each hold.
func (p *victimProblem) formGangs() {
	gangs := ledger.VictimGangs{Problem: &p.problem, Preemptor: p.SortKey, Lost: func(pod *ledger.Pod) bool { return p.Cluster.Node(pod.Node) == nil }}
	spots := map[*hold.Hold][]int{}
	for i, c := range p.candidates {
		if c.hold == nil {
			gangs.Add(i, c.pod)
		} else if c.hold.Workload.IsGang() {
			spots[c.hold] = append(spots[c.hold], i)
		}
	}
	for held, indexes := range spots {
		for _, i := range indexes {
			p.problem.Pods[i].Gang = len(p.problem.Gangs)
		}
		p.problem.Gangs = append(p.problem.Gangs, victim.Gang{Protected: len(indexes) < len(held.Spots) || held.Workload.Tally.Need() > 0 && gangs.Unbreakable(held.Workload)})
	}
}

// pose returns the problem for one degree of reclaim, with members only on the usable nodes.
func (p *victimProblem) pose(levels quota.Levels, usable func(*placement.Node) bool) *victim.Problem {
	problem := p.problem
	problem.Rules = rules{p, levels}
	covered := p.mostCovered(levels, usable)
	for _, account := range p.accounts {
		headroom := make(victim.Vector, len(p.resources))
		for i, name := range p.resources {
			headroom[i] = p.headroom(account, name, levels, covered[account][name])
			if account.Flavor == "" {
				headroom[i] -= max(0, p.Request.MinCharge[name]-p.demand[name])
			}
		}
		problem.Quotas = append(problem.Quotas, headroom)
	}
	for i, group := range p.groups {
		// The first member may be charged for a claim that all share. The final trial counts that.
		shape := victim.Shape{Count: len(group.members), Needs: p.vector(group.members[0].Takes), Charge: p.vector(group.members[len(group.members)-1].Charge),
			Obeys: p.obeys[i], CountsIn: p.countsIn[i]}
		for _, node := range group.check.Nodes {
			// Where load is all that keeps a member out, nothing may be evicted for it.
			if usable(node) && (p.draining || !group.check.Open(node) || group.check.CoolEnough(node, nil)) {
				shape.Nodes = append(shape.Nodes, p.nodeIndex[node])
			}
		}
		// Among equals, fill the fullest nodes, as packing would.
		if gpu := p.gpuDimensions(); gpu != nil {
			free := func(node int) int64 {
				return min(problem.Nodes[node].Free[gpu[0]], problem.Nodes[node].Free[gpu[len(gpu)-1]])
			}
			slices.SortStableFunc(shape.Nodes, func(a, b int) int { return cmp.Compare(free(a), free(b)) })
		}
		problem.Shapes = append(problem.Shapes, shape)
	}
	return &problem
}

// gpuDimensions has two indexes if GPUs may come from a device plugin or from DRA.
func (p *victimProblem) gpuDimensions() (indexes []int) {
	for i, name := range p.resources {
		if p.Profile.Evictions.GPUResources.Has(p.chargedAs(name)) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// Admits implements victim.Filter.
func (p *victimProblem) Admits(shape, nodeIndex int, evicted []int, placed []victim.Placement) bool {
	check, nodes := p.groups[shape].check, p.Cluster.Nodes()
	var gone []placement.Resident
	var arrived []placement.Place
	for _, index := range evicted {
		if check.Coupled || p.problem.Pods[index].Node == nodeIndex {
			gone = append(gone, p.candidates[index].Resident)
		}
	}
	for _, at := range placed {
		if check.Coupled || at.Node == nodeIndex {
			arrived = append(arrived, placement.Place{Node: nodes[at.Node], Member: p.groups[at.Shape].members[0]})
		}
	}
	return p.meetsDemands(nodeIndex, evicted) && check.Admits(p.ctx, nodes[nodeIndex], gone, arrived)
}
