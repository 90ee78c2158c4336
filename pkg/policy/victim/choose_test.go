package victim

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// ports is a filter that arithmetic cannot see: a member needs the node's one port.
type ports struct {
	problem *Problem
	wanted  bool
	holders []int
}

func (p *ports) Admits(_, node int, evicted []int, placed []Placement) bool {
	return !p.wanted || !slices.ContainsFunc(placed, func(at Placement) bool { return at.Node == node }) &&
		!slices.ContainsFunc(p.holders, func(pod int) bool { return p.problem.Pods[pod].Node == node && !slices.Contains(evicted, pod) })
}

type anyone struct{}

func (anyone) Allows([]int) bool { return true }
func (anyone) Moved(int, int64)  {}

// randomProblem has 2 to 5 nodes of 8 GPUs and 16 CPUs, up to 12 victims, and 1 to 4 alike members.
func randomProblem(random *rand.Rand, withQuota bool) *Problem {
	pick := func(values ...int64) int64 { return values[random.IntN(len(values))] }
	problem := &Problem{Rules: anyone{}, Budgets: []int{random.IntN(2), random.IntN(3)}}
	filter := &ports{problem: problem, wanted: random.IntN(5) == 0}
	problem.Filter = filter
	needs := Vector{pick(1, 2, 4, 8), pick(1, 4, 8)}
	shape := Shape{Count: 1 + random.IntN(4), Needs: needs, Charge: needs}
	var quotas []int
	if withQuota {
		problem.Quotas, quotas = []Vector{{pick(0, 2, 8), 1000}}, []int{0}
	}
	for node := range 2 + random.IntN(4) {
		problem.Nodes = append(problem.Nodes, Node{Free: Vector{8, 16}, Quotas: quotas})
		shape.Nodes = append(shape.Nodes, node)
	}
	problem.Shapes = []Shape{shape}
	priorities := make([]int32, 3)
	for i := range priorities {
		problem.Gangs = append(problem.Gangs, Gang{Surplus: int(pick(0, 0, 1, 2)), Protected: random.IntN(10) == 0})
		priorities[i] = int32(pick(0, 0, 1, 2))
	}
	for try := 0; try < 40 && len(problem.Pods) < 12; try++ {
		frees := Vector{pick(0, 1, 1, 2, 2, 4, 4, 8), pick(1, 2, 4, 8)}
		pod := Pod{Node: random.IntN(len(problem.Nodes)), Frees: frees, Refund: frees, Gang: NoGang,
			Priority: int32(pick(0, 0, 1, 2)), GPUs: frees[0], GPUSeconds: frees[0] * random.Int64N(1000)}
		if problem.Nodes[pod.Node].Free.holds(frees, 1) == 0 {
			continue
		}
		problem.Nodes[pod.Node].Free.add(frees, -1)
		if random.IntN(2) == 0 {
			pod.Gang = random.IntN(3)
			pod.Priority = priorities[pod.Gang]
		}
		if random.IntN(4) == 0 {
			pod.Budgets = []int{random.IntN(2)}
		}
		if random.IntN(2) == 0 {
			pod.Quotas = quotas
		}
		if random.IntN(5) == 0 {
			filter.holders = append(filter.holders, len(problem.Pods))
		}
		problem.Pods = append(problem.Pods, pod)
	}
	return problem
}

// addSpread makes the members keep apart, or even, over nodes or two zones. Some pods count too.
func addSpread(random *rand.Rand, problem *Problem) {
	spread, domains := Spread{Relative: random.IntN(3) > 0}, len(problem.Nodes)
	if random.IntN(2) == 0 {
		domains = 2
	}
	spread.Counts = make([]int64, domains)
	for node := range problem.Nodes {
		spread.DomainOf = append(spread.DomainOf, node%domains)
	}
	if spread.Relative {
		spread.Slack = random.Int64N(2)
		spread.Counts[0] = random.Int64N(2)
	}
	for i := range problem.Pods {
		if pod := &problem.Pods[i]; random.IntN(4) == 0 {
			pod.CountsIn = []int{0}
			spread.Counts[spread.DomainOf[pod.Node]]++
		}
	}
	problem.Spreads, problem.Shapes[0].Obeys, problem.Shapes[0].CountsIn = []Spread{spread}, []int{0}, []int{0}
}

// addRoles gives each gang two roles, and puts most of its members in one.
func addRoles(random *rand.Rand, problem *Problem) {
	for i := range problem.Gangs {
		problem.Gangs[i].Surplus++
		problem.Roles = append(problem.Roles, random.IntN(2), random.IntN(3))
	}
	for i := range problem.Pods {
		if pod, role := &problem.Pods[i], random.IntN(3); pod.Gang != NoGang && role < 2 {
			pod.Roles = []int{2*pod.Gang + role}
		}
	}
}

// withinSpread is how many members can be placed, given the slots of each node.
func withinSpread(problem *Problem, victims, slotsOn []int) (placed int) {
	if len(problem.Spreads) == 0 {
		for _, slots := range slotsOn {
			placed += slots
		}
		return placed
	}
	spread := problem.Spreads[0]
	counts := slices.Clone(spread.Counts)
	for _, index := range victims {
		counts[spread.DomainOf[problem.Pods[index].Node]] -= int64(len(problem.Pods[index].CountsIn))
	}
	for before := -1; before < placed; {
		before = placed
		for node, domain := range spread.DomainOf {
			var floor int64
			if spread.Relative {
				floor = slices.Min(counts)
			}
			if slotsOn[node] > 0 && counts[domain]-floor <= spread.Slack {
				slotsOn[node]--
				counts[domain]++
				placed++
			}
		}
	}
	return placed
}

// judge works out from scratch whether a set of victims is legal and enough, and its cost.
func judge(problem *Problem, victims []int) (Cost, bool) {
	cost := Cost{Priority: NoPriority}
	for index, gang := range problem.Gangs {
		size, lost, roles := 0, 0, slices.Clone(problem.Roles)
		for i, pod := range problem.Pods {
			if pod.Gang == index {
				size++
				if slices.Contains(victims, i) {
					lost++
					for _, role := range pod.Roles {
						roles[role]--
					}
				}
			}
		}
		split := slices.ContainsFunc(roles, func(left int) bool { return left < 0 })
		if (lost > gang.Surplus || split) && (lost < size || gang.Protected) {
			return cost, false
		}
	}
	shape, budgets, slotsOn := problem.Shapes[0], slices.Clone(problem.Budgets), []int{}
	for node := range problem.Nodes {
		free := slices.Clone(problem.Nodes[node].Free)
		for _, index := range victims {
			if problem.Pods[index].Node == node {
				free.add(problem.Pods[index].Frees, 1)
			}
		}
		var placed []Placement
		for range min(free[0]/shape.Needs[0], free[1]/shape.Needs[1]) {
			if problem.Filter.Admits(0, node, victims, placed) {
				placed = append(placed, Placement{Node: node})
			}
		}
		slotsOn = append(slotsOn, len(placed))
	}
	slots := withinSpread(problem, victims, slotsOn)
	var refunded int64
	for _, index := range victims {
		pod := problem.Pods[index]
		cost.Priority, cost.GPUs, cost.GPUSeconds, cost.Pods = max(cost.Priority, int64(pod.Priority)), cost.GPUs+pod.GPUs, cost.GPUSeconds+pod.GPUSeconds, cost.Pods+1
		refunded += int64(len(pod.Quotas)) * pod.Refund[0]
		for _, budget := range pod.Budgets {
			budgets[budget]--
			if budgets[budget] < 0 {
				cost.Violations++
			}
		}
	}
	return cost, slots >= shape.Count && (len(problem.Quotas) == 0 || problem.Quotas[0][0]+refunded >= int64(shape.Count)*shape.Charge[0])
}

func bruteForce(problem *Problem) (best Cost, exists bool) {
	for set := range 1 << len(problem.Pods) {
		var victims []int
		for pod := range problem.Pods {
			if set>>pod&1 == 1 {
				victims = append(victims, pod)
			}
		}
		if cost, ok := judge(problem, victims); ok && (!exists || cost.Compare(best) < 0) {
			best, exists = cost, true
		}
	}
	return best, exists
}

func requireNoneCanBeSpared(t *testing.T, problem *Problem, plan *Plan, seed uint64) {
	t.Helper()
	for _, spared := range plan.Victims {
		_, alone := judge(problem, slices.DeleteFunc(slices.Clone(plan.Victims), func(pod int) bool { return pod == spared }))
		_, withGang := judge(problem, slices.DeleteFunc(slices.Clone(plan.Victims), func(pod int) bool {
			return pod == spared || problem.Pods[pod].Gang != NoGang && problem.Pods[pod].Gang == problem.Pods[spared].Gang
		}))
		require.False(t, alone || withGang, "seed %d: victim %d can be spared", seed, spared)
	}
}

func TestChooseAgainstBruteForce(t *testing.T) {
	for name, with := range map[string]struct{ quota, spread, roles bool }{
		"nodes": {}, "nodes and quota": {quota: true}, "spread": {spread: true}, "spread and quota": {quota: true, spread: true},
		"roles": {roles: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			evicting, optimal, missed := 0, 0, 0
			for seed := range uint64(1500) {
				random := rand.New(rand.NewPCG(seed, 1))
				problem := randomProblem(random, with.quota)
				if with.spread {
					addSpread(random, problem)
				}
				if with.roles {
					addRoles(random, problem)
				}
				best, exists := bruteForce(problem)
				plan := Choose(problem)
				// With a floor that moves, more victims can mean less room, which a greedy search may not see.
				if exists && plan == nil && with.spread && problem.Spreads[0].Relative {
					missed++
					continue
				}
				require.Equal(t, exists, plan != nil, "seed %d: whether a plan exists", seed)
				if plan == nil {
					continue
				}
				cost, fits := judge(problem, plan.Victims)
				require.True(t, fits, "seed %d: the plan fits", seed)
				require.Equal(t, cost, plan.Cost, "seed %d", seed)
				require.Len(t, plan.Placements, problem.Shapes[0].Count, "seed %d", seed)
				requireNoneCanBeSpared(t, problem, plan, seed)
				if best.Pods > 0 {
					evicting++
					if cost == best {
						optimal++
					}
				}
			}
			t.Logf("optimal in %d of %d problems that need an eviction, and no plan for %d more", optimal, evicting, missed)
			assert.LessOrEqual(t, 100*missed, evicting)
			assert.GreaterOrEqual(t, 100*optimal, 95*evicting)
		})
	}
}

func TestNarrowFindsASufficientSetWheneverOneExists(t *testing.T) {
	for seed := range uint64(200) {
		problem := randomProblem(rand.New(rand.NewPCG(seed, 2)), seed%2 == 0)
		for i := range problem.Gangs {
			problem.Gangs[i] = Gang{}
		}
		_, exists := bruteForce(problem)
		plan := Narrow(problem, func(evicted []int) bool {
			_, fits := judge(problem, evicted)
			return fits
		})
		require.Equal(t, exists, plan != nil, "seed %d", seed)
		if plan != nil {
			_, fits := judge(problem, plan.Victims)
			require.True(t, fits, "seed %d", seed)
			requireNoneCanBeSpared(t, problem, plan, seed)
		}
	}
}

// fullCluster has nodes that each run four 2-GPU pods, and members of 8 GPUs.
func fullCluster(nodes, members int) *Problem {
	problem := &Problem{Rules: anyone{}, Filter: &ports{}, Shapes: []Shape{{Count: members, Needs: Vector{8}}}}
	for node := range nodes {
		problem.Nodes = append(problem.Nodes, Node{Free: Vector{0}})
		problem.Shapes[0].Nodes = append(problem.Shapes[0].Nodes, node)
		for range 4 {
			problem.Pods = append(problem.Pods, Pod{Node: node, Frees: Vector{2}, Gang: NoGang, GPUs: 2, GPUSeconds: int64(nodes - node)})
		}
	}
	return problem
}

func TestChooseClearsTheYoungestNodesOfALargeCluster(t *testing.T) {
	plan := Choose(fullCluster(1000, 128))
	require.NotNil(t, plan)
	assert.Len(t, plan.Victims, 512)
	for _, at := range plan.Placements {
		assert.GreaterOrEqual(t, at.Node, 1000-128)
	}
}

// inZones makes the members keep within one of each other over three zones.
func inZones(problem *Problem) *Problem {
	spread := Spread{Counts: make([]int64, 3), Relative: true}
	for node := range problem.Nodes {
		// The youngest pods are all in one zone.
		spread.DomainOf = append(spread.DomainOf, 3*node/len(problem.Nodes))
	}
	problem.Spreads, problem.Shapes[0].Obeys, problem.Shapes[0].CountsIn = []Spread{spread}, []int{0}, []int{0}
	return problem
}

func TestChooseSpreadsALargeGangOverZones(t *testing.T) {
	problem := inZones(fullCluster(300, 150))
	plan := Choose(problem)
	require.NotNil(t, plan)
	assert.Len(t, plan.Victims, 600)
	counts := make([]int, 3)
	for _, at := range plan.Placements {
		counts[problem.Spreads[0].DomainOf[at.Node]]++
		require.LessOrEqual(t, slices.Max(counts)-slices.Min(counts), 1)
	}
}

func TestASearchThatIsStoppedEndsAtOnceAndNeverEvictsTooMany(t *testing.T) {
	for polls := 0; polls < 400; polls += 7 {
		problem, asked := fullCluster(40, 16), 0
		problem.Stop = func() bool {
			asked++
			return asked > polls
		}
		if plan := Choose(problem); plan != nil {
			require.Len(t, plan.Victims, 64)
		}
		require.Less(t, asked, polls+10)
	}
}

func TestOfEqualVictimsTheYoungestGoes(t *testing.T) {
	problem := &Problem{Rules: anyone{}, Filter: &ports{}, Shapes: []Shape{{Count: 1, Needs: Vector{4}, Nodes: []int{0, 1, 2}}}}
	for node, seconds := range []int64{90, 10, 50} {
		problem.Nodes = append(problem.Nodes, Node{Free: Vector{0}})
		problem.Pods = append(problem.Pods, Pod{Node: node, Frees: Vector{4}, Gang: NoGang, Seconds: seconds})
	}
	assert.Equal(t, []int{1}, Choose(problem).Victims)
}

func BenchmarkChoose(b *testing.B) {
	for name, problem := range map[string]*Problem{"1000 nodes": fullCluster(1000, 128), "10000 nodes": fullCluster(10000, 1280),
		"300 nodes in zones": inZones(fullCluster(300, 150)), "3000 nodes in zones": inZones(fullCluster(3000, 1500))} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Choose(problem)
			}
		})
	}
}
