package gang

import (
	"fmt"
	"math/bits"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/sandbox/with"
)

func members(count int, stage Stage, more ...with.PodOption) (made []*Member) {
	for range count {
		made = append(made, member(stage, more...))
	}
	return made
}

// minimums names every set below the root.
func minimums(tally Tally) map[string]int {
	found := map[string]int{}
	for set := range tally.Below() {
		found[set.Name] = set.Minimum
	}
	return found
}

func TestRolesRaiseTheNeed(t *testing.T) {
	prefill, decode := with.Role("prefill", 2), with.Role("decode", 1)
	for name, test := range map[string]struct {
		group               Group
		members             []*Member
		need                int
		short               string
		complete, expecting bool
	}{
		"all are there":           {Group{Minimum: 3}, append(members(3, Waiting, prefill), member(Waiting, decode)), 3, "", true, false},
		"the roles need more":     {Group{Minimum: 1}, append(members(2, Waiting, prefill), member(Waiting, decode)), 3, "", true, false},
		"a role is short":         {Group{Minimum: 3}, append(members(3, Waiting, decode), member(Waiting, prefill)), 3, "prefill", false, false},
		"another role may come":   {Group{Minimum: 3}, members(3, Waiting, prefill), 3, "", true, true},
		"a role lost a member":    {Group{Minimum: 3}, append(members(3, Placed, decode), member(Placed, prefill), member(Waiting, prefill)), 1, "", true, false},
		"a role is all leaving":   {Group{Minimum: 2}, append(members(2, Waiting, prefill), member(Leaving, decode)), 3, "decode", false, false},
		"the group names a role":  {Group{Minimum: 2, RoleMinimums: map[string]int{"decode": 1}}, members(2, Waiting), 2, "decode", false, false},
		"the members' word holds": {Group{Minimum: 1, RoleMinimums: map[string]int{"decode": 5}}, members(1, Waiting, decode), 1, "", true, false},
	} {
		tally, short := count(&test.group, test.members...), ""
		if set := tally.ShortChild(); set != nil {
			short = set.Name
		}
		assert.Equal(t, []any{test.need, test.short, test.complete, test.expecting}, []any{tally.Need(), short, tally.Complete(), tally.Expecting}, name)
	}
}

func TestBadRolesAreNamed(t *testing.T) {
	minimum := func(value string) with.PodOption { return with.Label(v1alpha1.RoleMinMemberLabel, value) }
	for want, pod := range map[string]options{
		`is "two"`:                           {with.Gang("g"), with.Label(v1alpha1.RoleLabel, "decode"), minimum("two")},
		"has no label " + v1alpha1.RoleLabel: {with.Gang("g"), minimum("2")},
		"is in no gang":                      {with.Role("decode", 2)},
	} {
		assert.Contains(t, Of(with.NewPod("pod", pod...)).Problem, want)
	}
	assert.Empty(t, member(Waiting, with.Role("router", 0)).Membership.Problem)
}

func TestWhoLeads(t *testing.T) {
	owning := member(Waiting, with.PodFunc(func(pod *v1.Pod) { pod.UID = types.UID("uid-driver") }))
	for name, test := range map[string]struct {
		some, others []*Member
		leads        int
	}{
		"a higher priority":      {members(1, Waiting, with.Priority(1)), members(3, Waiting), 1},
		"an owner":               {[]*Member{owning}, members(3, Waiting, with.Owner("Pod", "driver")), 1},
		"Kubeflow's master":      {members(1, Waiting, with.Label(kubeflowRole, "master")), members(3, Waiting), 1},
		"an MPI launcher":        {members(1, Waiting, with.Label(kubeflowReplicaType, "launcher")), members(3, Waiting), 1},
		"Ray's head":             {members(1, Waiting, with.Label(rayNodeType, "head")), members(3, Waiting, with.Label(rayNodeType, "worker")), 1},
		"Spark's driver":         {members(1, Waiting, with.Label(sparkRole, "driver")), members(3, Waiting), 1},
		"as many as the minimum": {members(2, Waiting, with.Label(leaderWorkerIndex, "0")), members(2, Waiting, with.Label(leaderWorkerIndex, "1")), 2},
		"more than the minimum":  {members(3, Waiting, with.Priority(1)), members(1, Waiting), 0},
		"one that has failed":    {members(1, Finished, with.Priority(1)), members(3, Waiting), 0},
		"equals":                 {members(1, Waiting), members(3, Waiting), 0},
	} {
		tally := count(&Group{Minimum: 2}, slices.Concat(test.some, test.others)...)
		assert.Equal(t, test.leads, minimums(tally)[leadsName], name)
		assert.Equal(t, 2, tally.Need(), name)
		assert.Equal(t, test.leads > 0, len(test.some[0].Path) > 0, name)
		assert.Empty(t, test.others[0].Path, name)
	}
}

func TestWorkersExpectTheirLead(t *testing.T) {
	workers := members(2, Waiting, with.Label(rayNodeType, "worker"))
	assert.True(t, count(&Group{Minimum: 2}, workers...).Expecting)
	assert.False(t, count(&Group{Minimum: 2}, append(workers, member(Waiting, with.Label(rayNodeType, "head")))...).Expecting)
}

func TestTheMinimumIsTheSubGroupsNearestToRunning(t *testing.T) {
	group := &Group{Minimum: 1, RoleMinimums: map[string]int{"hosts": 4},
		SubGroups: []SubGroupPolicy{{Role: "hosts", Selector: labels.Everything(), Keys: []string{"replica"}, Size: 2, Count: 2}}}
	in := func(replica string, stages ...Stage) (made []*Member) {
		for _, stage := range stages {
			one := member(stage, with.Label("replica", replica))
			group.Assign(one.Object, &one.Membership)
			made = append(made, one)
		}
		return made
	}
	tally := count(group, slices.Concat(in("0", Waiting), in("1", Waiting, Waiting), in("2", Waiting, Waiting), in("3", Placed, Waiting))...)
	assert.Equal(t, map[string]int{"hosts": 4, "hosts/3": 2, "hosts/1": 2, "hosts/2": 0, "hosts/0": 0}, minimums(tally))
	assert.Equal(t, 3, tally.Need())
	assert.False(t, new(count(group, slices.Concat(in("0", Waiting), in("1", Waiting), in("2", Waiting), in("3", Waiting))...)).Complete(), "four halves are no two wholes")
}

// Need, Openings and LeastAsk agree with trying every choice of waiting members.
func TestTheMinimumAgainstBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		group := &Group{Minimum: rapid.IntRange(1, 5).Draw(t, "minimum"),
			RoleMinimums: map[string]int{"r0": rapid.IntRange(1, 2).Draw(t, "r0"), "r1": rapid.IntRange(0, 2).Draw(t, "r1")}}
		var all, waiting []*Member
		var charges []amount.Amounts
		for range rapid.IntRange(1, 8).Draw(t, "size") {
			one := member(rapid.SampledFrom([]Stage{Waiting, Waiting, Placed}).Draw(t, "stage"),
				with.Label(v1alpha1.RoleLabel, fmt.Sprint("r", rapid.IntRange(0, 2).Draw(t, "role"))), with.Priority(rapid.SampledFrom([]int32{0, 0, 0, 1}).Draw(t, "priority")))
			if all = append(all, one); one.Stage == Waiting {
				waiting, charges = append(waiting, one), append(charges, amount.Amounts{with.GPU: rapid.Int64Range(1, 8).Draw(t, "gpus")})
			}
		}
		tally := Count(all[0].Membership.Key, slices.Values(all), group, &Run{})
		enough := func(chosen uint) bool {
			have := setCounts{}
			for _, one := range all {
				if at := slices.Index(waiting, one); at < 0 || chosen>>at&1 == 1 {
					have.add(one.Path, 1)
				}
			}
			return have[nil] >= tally.Minimum && !slices.ContainsFunc(slices.Collect(tally.Below()), func(set *PodSet) bool { return have[set] < set.Minimum })
		}
		fewest, least := -1, int64(amount.Ceiling)
		for chosen := range uint(1) << len(waiting) {
			if !enough(chosen) {
				continue
			}
			var sum int64
			for i := range waiting {
				sum += int64(chosen>>i&1) * charges[i][with.GPU]
			}
			if least = min(least, sum); fewest < 0 || bits.OnesCount(chosen) < fewest {
				fewest = bits.OnesCount(chosen)
			}
		}
		require.Equal(t, fewest >= 0, tally.Complete())
		if fewest < 0 {
			return
		}
		require.Equal(t, fewest, tally.Need())
		var filled uint
		var paths [][]*PodSet
		openings := tally.Openings()
		for i, one := range waiting {
			if paths = append(paths, one.Path); openings.Fill(one.Path) {
				filled |= 1 << i
			}
		}
		require.True(t, enough(filled))
		require.Equal(t, fewest, bits.OnesCount(filled))
		require.Equal(t, least, tally.LeastAsk(charges, paths)[with.GPU])
	})
}
