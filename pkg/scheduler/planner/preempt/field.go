package preempt

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/policy/victim"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// field is the cluster in package victim's terms, with the way back.
type field struct {
	*search
	kinds []kind
	// resources are the dimensions of every vector, and demand the minimum's charge in them.
	resources []v1.ResourceName
	demand    amount.Amounts

	mayReclaim bool
	contest    *quota.Contest
	classes    []ledger.Class

	// candidates matches problem.Pods, and accounts problem.Quotas.
	candidates []candidate
	accounts   []*quota.Account
	problem    victim.Problem
	nodeIndex  map[*placement.Node]int
}

func (s *search) newField(kinds []kind) *field {
	f := &field{search: s, kinds: kinds, demand: amount.Amounts{}, mayReclaim: s.guaranteed() && !s.draining}
	queue := ""
	if s.Request.Queue != nil {
		queue = s.Request.Queue.Name
	}
	f.contest = s.Ledger.Quotas.NewContest(queue)
	// A pod whose node is gone runs nothing, so it is no part of the guarantee that its queue keeps.
	for pod := range s.Ledger.Stranded() {
		for _, charge := range pod.Charges() {
			stake := f.contest.Stake(charge, nil)
			f.contest.Take(&stake, 1)
		}
	}
	for _, kind := range kinds {
		f.classes = append(f.classes, ledger.ClassOf(s.Ledger.Pod(kind.members[0].Pod().UID), queue))
		for _, member := range kind.members {
			f.demand.Add(member.Charge, 1)
		}
	}
	f.resources = f.demand.Names()
	return f
}

func (f *field) vector(amounts amount.Amounts) victim.Vector {
	vector := make(victim.Vector, len(f.resources))
	for i, name := range f.resources {
		vector[i] = amounts[name]
	}
	return vector
}

// build fills in all of the problem but the shapes' nodes and the quotas' headroom.
func (f *field) build() error {
	if len(f.candidates) == 0 {
		return nil
	}
	f.problem = victim.Problem{Filter: f, Stop: f.late}
	f.nodeIndex = make(map[*placement.Node]int, len(f.Cluster.Nodes()))
	for i, node := range f.Cluster.Nodes() {
		f.nodeIndex[node] = i
		entry := victim.Node{Free: make(victim.Vector, len(f.resources))}
		for r, name := range f.resources {
			if entry.Free[r] = amount.Ceiling; node.Offers(name) {
				entry.Free[r] = node.Free(name)
			}
		}
		for account := range f.Request.Queue.AccountsOn(node.Labels()) {
			if !slices.Contains(f.accounts, account) {
				f.accounts = append(f.accounts, account)
			}
			entry.Quotas = append(entry.Quotas, slices.Index(f.accounts, account))
		}
		f.problem.Nodes = append(f.problem.Nodes, entry)
	}
	budgets, err := f.newBudgets()
	if err != nil {
		return err
	}
	for i := range f.candidates {
		pod := f.describe(&f.candidates[i])
		if !f.draining && !pod.Held {
			pod.Budgets = budgets.covering(f.candidates[i].pod.Object)
		}
		f.problem.Pods = append(f.problem.Pods, pod)
	}
	f.problem.Budgets = budgets.allowed
	if !f.draining {
		f.formGangs()
	}
	return nil
}

func (f *field) describe(c *candidate) victim.Pod {
	pod := victim.Pod{Node: f.nodeIndex[c.Node], Frees: f.vector(c.pod.Requests), Gang: victim.NoGang,
		GPUs: f.gpus(c.pod.Footprint()), Held: c.hold != nil}
	if !f.draining {
		pod.Priority = c.work().Tally.HighestPriority
		pod.GPUSeconds = pod.GPUs * max(0, int64(f.Now.Sub(f.startOf(c.pod)).Seconds()))
	}
	if c.charge != nil {
		pod.Refund = f.vector(c.charge.Amounts)
		for account := range f.Ledger.Quotas.Queue(c.charge.Queue).AccountsOn(c.charge.NodeLabels) {
			if at := slices.Index(f.accounts, account); at >= 0 {
				pod.Quotas = append(pod.Quotas, at)
			}
		}
	}
	return pod
}

// formGangs ties together the members of each gang, and the spots of each hold.
func (f *field) formGangs() {
	type unit struct {
		work *ledger.Work
		hold *hold.Hold
	}
	indexes, sizes := map[unit]int{}, map[unit]int{}
	vital := map[*ledger.Work]sets.Set[*ledger.Pod]{}
	for i, c := range f.candidates {
		if key := (unit{c.work(), c.hold}); key.work.IsGang() {
			if sizes[key]++; sizes[key] == 1 {
				indexes[key], vital[key.work] = len(indexes), key.work.Vital()
			}
			f.problem.Pods[i].Gang, f.problem.Pods[i].Vital = indexes[key], vital[key.work].Has(c.pod)
		}
	}
	f.problem.Gangs = make([]victim.Gang, len(indexes))
	for key, index := range indexes {
		if key.hold != nil {
			f.problem.Gangs[index].Protected = sizes[key] < len(key.hold.Spots)
			continue
		}
		tally, present := key.work.Tally, 0
		for pod := range key.work.Pods {
			// A member whose node is gone is lost already, and protects nothing.
			if pod.Stage == gang.Placed && f.Cluster.Node(pod.Node) != nil {
				present++
			}
		}
		f.problem.Gangs[index] = victim.Gang{Protected: sizes[key] < present}
		// Without its group, a gang's minimum is unknown, so it is kept together.
		if group := key.work.Group; tally.Minimum > 0 && (group == nil || !group.Indivisible) {
			f.problem.Gangs[index].Surplus = max(0, tally.Surplus()-(tally.Placed-present))
		}
	}
}

// reclaimLevels lists the degrees of reclaim that some candidate is open to. 0 is priority alone.
func (f *field) reclaimLevels() []int {
	var levels []int
	for _, c := range f.candidates {
		if c.outranked && !slices.Contains(levels, 0) {
			levels = append(levels, 0)
		}
		if c.stake.ReclaimLevels > 0 && !slices.Contains(levels, c.stake.ReclaimLevels) {
			levels = append(levels, c.stake.ReclaimLevels)
		}
	}
	slices.Sort(levels)
	return levels
}

// withinGuarantee reports whether an account's guarantee binds at this degree of reclaim.
func (f *field) withinGuarantee(account *quota.Account, levels int) bool {
	return slices.Contains(f.Request.Queue.Path()[:levels], account.Queue)
}

// pose returns the problem for one degree of reclaim, with members only on the usable nodes.
func (f *field) pose(levels int, usable func(*placement.Node) bool) *victim.Problem {
	problem := f.problem
	problem.Rules = rules{f, levels}
	for _, account := range f.accounts {
		headroom := make(victim.Vector, len(f.resources))
		for i, name := range f.resources {
			if headroom[i] = account.Headroom(name, f.withinGuarantee(account, levels)); account.Flavor == "" {
				headroom[i] -= max(0, f.Request.Reserve[name]-f.demand[name])
			}
		}
		problem.Quotas = append(problem.Quotas, headroom)
	}
	for _, kind := range f.kinds {
		shape := victim.Shape{Count: len(kind.members), Needs: f.vector(kind.members[0].Requests), Charge: f.vector(kind.members[0].Charge)}
		for _, node := range kind.survey.Nodes {
			// Where load is all that keeps a member out, nothing may be evicted for it.
			if usable(node) && (f.draining || !kind.survey.Open(node) || kind.survey.CoolEnough(node, nil)) {
				shape.Nodes = append(shape.Nodes, f.nodeIndex[node])
			}
		}
		// Among equals, fill the fullest nodes, as packing would.
		if gpu := slices.IndexFunc(f.resources, f.Args.GPUResources.Has); gpu >= 0 {
			slices.SortStableFunc(shape.Nodes, func(a, b int) int { return cmp.Compare(problem.Nodes[a].Free[gpu], problem.Nodes[b].Free[gpu]) })
		}
		problem.Shapes = append(problem.Shapes, shape)
	}
	return &problem
}

// Admits implements victim.Filter.
func (f *field) Admits(shape, nodeIndex int, evicted []int, placed []victim.Placement) bool {
	survey, nodes := f.kinds[shape].survey, f.Cluster.Nodes()
	var gone, arrived []placement.Resident
	for _, index := range evicted {
		if survey.Coupled || f.problem.Pods[index].Node == nodeIndex {
			gone = append(gone, f.candidates[index].Resident)
		}
	}
	for _, at := range placed {
		if survey.Coupled || at.Node == nodeIndex {
			arrived = append(arrived, placement.Resident{Node: nodes[at.Node], Pod: f.kinds[at.Shape].members[0].Info})
		}
	}
	return survey.Admits(f.ctx, nodes[nodeIndex], gone, arrived)
}
