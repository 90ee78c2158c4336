package planner_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/pkg/scheduler/planner"
	"muster.dev/muster/test/fixture"
)

var networks = flag.Uint64("networks", 300, "how many small clusters to compare with brute force")

// network is up to nine nodes of two slots, in three levels whose names repeat. A node is named by its path and its number.
type network struct {
	*fixture.Cluster
	nodes []string
	free  []int
}

// A domain of each level is a prefix of a node's name.
const zoneLevel, blockLevel, rackLevel = 1, 2, 3

func newNetwork(t *testing.T, random *rand.Rand) *network {
	n := &network{Cluster: fixture.New(t, fixture.Options{})}
	for i := range 4 + random.IntN(6) {
		name := fmt.Sprint(oneOf(random, "x", "x", "y"), oneOf(random, "A", "B"), oneOf(random, "a", "b", "c"), i)
		n.Node(name, with.GPUs(8), with.Label("zone", name[:1]), with.Label("block", name[1:2]), with.Label("rack", name[2:3]))
		n.nodes, n.free = append(n.nodes, name), append(n.free, oneOf(random, 0, 1, 2, 2))
		for slot := n.free[i]; slot < 2; slot++ {
			n.Pod(fmt.Sprint("on-", name, "-", slot), with.GPUs(4), with.OnNode(name))
		}
	}
	return n
}

// eachSpread visits every way to put some members on the nodes, up to most of each.
func eachSpread(most []int, members int, counts []int, visit func(counts []int)) {
	if len(counts) == len(most) {
		if members == 0 {
			visit(counts)
		}
		return
	}
	for here := range min(most[len(counts)], members) + 1 {
		eachSpread(most, members-here, append(counts, here), visit)
	}
}

func (n *network) perDomain(counts []int, level int) map[string]int {
	sums := map[string]int{}
	for i, count := range counts {
		if count > 0 {
			sums[n.nodes[i][:level]] += count
		}
	}
	return sums
}

func (n *network) span(counts []int) []int {
	return []int{len(n.perDomain(counts, zoneLevel)), len(n.perDomain(counts, blockLevel)), len(n.perDomain(counts, rackLevel))}
}

// demand is a gang of alike members. Its required level may be 0, and its segments may have one member.
type demand struct{ size, segment, required int }

func drawDemand(random *rand.Rand) demand {
	segment := oneOf(random, 1, 1, 2, 2, 3)
	return demand{segment * (1 + random.IntN(8/segment)), segment, oneOf(random, 0, 0, 0, zoneLevel, blockLevel)}
}

func (d demand) options() options {
	pod := options{with.GPUs(4), requires([]string{"", "zone", "zone,block"}[d.required])}
	if d.segment > 1 {
		pod = append(pod, with.Segments(d.segment, "zone,block,rack"))
	}
	return pod
}

func (n *network) allows(d demand, counts []int) bool {
	for _, members := range n.perDomain(counts, rackLevel) {
		if members%d.segment != 0 {
			return false
		}
	}
	return len(n.perDomain(counts, d.required)) == 1
}

// check returns how many members a decision puts on each node, and its nodes by rank.
func (n *network) check(t *testing.T, d demand, decision planner.Decision, seed uint64) (counts []int, byRank []string) {
	counts, byRank = make([]int, len(n.nodes)), make([]string, d.size)
	require.Len(t, decision.Places, d.size, "seed %d", seed)
	for _, place := range decision.Places {
		counts[slices.Index(n.nodes, place.Node.Name)]++
		var rank int
		_, err := fmt.Sscanf(place.Member.Pod().Name, "job-%d", &rank)
		require.NoError(t, err)
		byRank[rank] = place.Node.Name
	}
	require.True(t, n.allows(d, counts), "seed %d", seed)
	for rank, node := range byRank {
		require.Equal(t, byRank[rank-rank%d.segment][:rackLevel], node[:rackLevel], "seed %d splits a segment", seed)
	}
	return counts, byRank
}

func TestPlacementAgainstBruteForce(t *testing.T) {
	var placeable int
	for seed := range *networks {
		random := rand.New(rand.NewPCG(seed, 0))
		n, d := newNetwork(t, random), drawDemand(random)
		var fewest []int
		eachSpread(n.free, d.size, nil, func(counts []int) {
			if n.allows(d, counts) && (fewest == nil || slices.Compare(n.span(counts), fewest) < 0) {
				fewest = n.span(counts)
			}
		})
		decision := n.Plan(ranks(n.Cluster, 0, d.size-1, d.size, append(d.options(), prefers("zone,block,rack"))...))
		if fewest == nil {
			require.Equal(t, planner.Wait, decision.Action, "seed %d", seed)
			continue
		}
		placeable++
		counts, byRank := n.check(t, d, decision, seed)
		assert.Equal(t, fewest, n.span(counts), "seed %d", seed)
		for level := zoneLevel; level <= rackLevel; level++ {
			runs := slices.CompactFunc(slices.Clone(byRank), func(a, b string) bool { return a[:level] == b[:level] })
			assert.Len(t, runs, len(n.perDomain(counts, level)), "seed %d: one run of ranks in each domain, not %v", seed, byRank)
		}
	}
	require.Positive(t, placeable)
	t.Logf("%d of %d gangs can be placed", placeable, *networks)
}

func TestRolesAgainstBruteForce(t *testing.T) {
	var placeable int
	for seed := range *networks {
		random := rand.New(rand.NewPCG(seed, 1))
		n, sizes, total := newNetwork(t, random), []int{1 + random.IntN(3), 1 + random.IntN(3), 1 + random.IntN(3)}, 0
		room := n.perDomain(n.free, blockLevel)
		var fits func(sizes []int) bool
		fits = func(sizes []int) (found bool) {
			for block := range room {
				if len(sizes) > 0 && room[block] >= sizes[0] {
					room[block] -= sizes[0]
					found = found || fits(sizes[1:])
					room[block] += sizes[0]
				}
			}
			return found || len(sizes) == 0
		}
		for role, size := range sizes {
			ranks(n.Cluster, total, total+size-1, sizes[0]+sizes[1]+sizes[2], with.GPUs(4),
				with.Label(v1alpha1.RoleLabel, fmt.Sprint(role)), with.Annotation(v1alpha1.RoleTopologyAnnotation, "zone,block"))
			total += size
		}
		decision, used := n.Plan(n.Ledger.Pod("job-00")), sets.New[string]()
		require.Equal(t, fits(sizes), decision.Action == planner.Place, "seed %d", seed)
		for _, place := range decision.Places {
			used.Insert(place.Member.Pod().Labels[v1alpha1.RoleLabel] + place.Node.Name[:blockLevel])
		}
		if decision.Action == planner.Place {
			placeable++
			assert.Len(t, used, len(sizes), "seed %d", seed)
		}
	}
	require.Positive(t, placeable)
	t.Logf("%d of %d gangs can be placed", placeable, *networks)
}

func TestVictimsForSegmentsAgainstBruteForce(t *testing.T) {
	var preempting, fewestFound int
	for seed := range *networks {
		random := rand.New(rand.NewPCG(seed, 2))
		n, d, fewest := newNetwork(t, random), drawDemand(random), -1
		eachSpread(slices.Repeat([]int{2}, len(n.nodes)), d.size, nil, func(counts []int) {
			var victims int
			for i, count := range counts {
				victims += max(0, count-n.free[i])
			}
			if (fewest < 0 || victims < fewest) && n.allows(d, counts) {
				fewest = victims
			}
		})
		decision := n.Plan(ranks(n.Cluster, 0, d.size-1, d.size, append(d.options(), with.Priority(10), prefers(oneOf(random, "", "zone,block,rack")))...))
		require.Equal(t, map[int]planner.Action{-1: planner.Wait, 0: planner.Place, 1: planner.Preempt}[min(1, fewest)], decision.Action, "seed %d", seed)
		if fewest > 0 {
			n.check(t, d, decision, seed)
			if preempting++; len(decision.Preemption.Victims) == fewest {
				fewestFound++
			}
		}
	}
	require.Positive(t, preempting)
	assert.GreaterOrEqual(t, 100*fewestFound, 99*preempting)
	t.Logf("%d of %d plans have the fewest victims", fewestFound, preempting)
}
