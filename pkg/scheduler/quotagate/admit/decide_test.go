package admit

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
)

const gpu v1.ResourceName = "requests.nvidia.com/gpu"

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func gpus(count int) v1.ResourceList {
	return v1.ResourceList{gpu: *resource.NewQuantity(int64(count), resource.DecimalSI)}
}

func plain(name string, hard, used int) Quota {
	return Quota{Name: name, Hard: gpus(hard), Counted: gpus(used), Reported: gpus(used)}
}

func scoped(name string, hard, used int) Quota {
	q := plain(name, hard, used)
	q.Scoped = true
	return q
}

func (q Quota) reporting(used int) Quota { q.Reported = gpus(used); return q }

func gang(name string, need int) Group {
	return Group{UID: types.UID(name), Name: name, Created: epoch.Add(-time.Hour), Need: gpus(need)}
}

func (g Group) older() Group                { g.Created = g.Created.Add(-time.Minute); return g }
func (g Group) started() Group              { g.Started = true; return g }
func (g Group) ended(outcome Outcome) Group { g.Outcome = outcome; return g }

func (g Group) queueIsFull() Group { g.QueueFull = &QueueFull{Why: "full"}; return g }

func (g Group) using(count int, quotas ...string) Group {
	g.Used, g.UsedIn = gpus(count), map[string]v1.ResourceList{}
	for _, name := range quotas {
		g.UsedIn[name] = gpus(count)
	}
	return g
}

// admittedAgo remembers groups that have been without pods in quota q for that long.
func admittedAgo(idle time.Duration, names ...types.UID) Memory {
	memory := Memory{}
	for _, name := range names {
		memory[name] = Record{Admissions: map[string]Admission{"q": {IdleSince: epoch.Add(-idle)}}}
	}
	return memory
}

// summary writes +a for an admitted group, -a for one that waits, ~a for one that is paused, and a for one that passes.
func summary(decision Decision) string {
	var quotas []string
	for name, verdicts := range decision.Verdicts {
		var groups []string
		for uid, verdict := range verdicts {
			groups = append(groups, map[Verdict]string{Admitted: "+", Waits: "-", Paused: "~"}[verdict]+string(uid))
		}
		slices.SortFunc(groups, func(a, b string) int { return strings.Compare(strings.Trim(a, "+-~"), strings.Trim(b, "+-~")) })
		quotas = append(quotas, fmt.Sprintf("%s: %s", name, strings.Join(groups, " ")))
	}
	slices.Sort(quotas)
	return strings.Join(quotas, "; ")
}

func TestDecide(t *testing.T) {
	one := func(hard, used int) []Quota { return []Quota{plain("q", hard, used)} }
	a, b := gang("a", 4), gang("b", 4)
	for name, test := range map[string]struct {
		quotas []Quota
		groups []Group
		memory Memory
		want   string
		// settled is the answer once withdrawals have settled, if it differs.
		settled string
	}{
		"by name among equals":            {quotas: one(4, 0), groups: []Group{b, a}, want: "q: +a -b"},
		"oldest first":                    {quotas: one(7, 0), groups: []Group{a, b.older()}, want: "q: -a +b"},
		"all that fit":                    {quotas: one(9, 0), groups: []Group{a, b, gang("c", 2), gang("d", 1)}, want: "q: +a +b -c +d"},
		"too large blocks nobody":         {quotas: one(4, 0), groups: []Group{gang("a", 5), b}, want: "q: -a +b"},
		"plain pods count":                {quotas: one(4, 1), groups: []Group{a, gang("b", 3)}, want: "q: -a +b"},
		"the quota's status counts":       {quotas: []Quota{plain("q", 4, 0).reporting(1)}, groups: []Group{a}, want: "q: -a"},
		"pods count before the status":    {quotas: []Quota{plain("q", 4, 1).reporting(0)}, groups: []Group{a}, want: "q: -a"},
		"no need passes":                  {quotas: one(4, 4), groups: []Group{{UID: "a", Name: "a"}}, want: "q: a"},
		"no need of this quota passes":    {quotas: one(4, 4), groups: []Group{gang("a", 0)}, want: "q: a"},
		"own pods are not counted twice":  {quotas: one(8, 3), groups: []Group{a.using(3, "q"), b}, memory: admittedAgo(0, "a"), want: "q: +a +b"},
		"own pods leave the rest kept":    {quotas: one(7, 3), groups: []Group{a.using(3, "q"), b}, memory: admittedAgo(time.Hour, "a"), want: "q: +a -b"},
		"pods above the minimum count":    {quotas: one(8, 5), groups: []Group{a.using(5, "q"), b}, memory: admittedAgo(0, "a"), want: "q: +a -b"},
		"an admission outlasts age":       {quotas: one(4, 0), groups: []Group{a.older(), b}, memory: admittedAgo(0, "b"), want: "q: -a +b"},
		"a status ahead takes nothing":    {quotas: []Quota{plain("q", 4, 0).reporting(2)}, groups: []Group{a}, memory: admittedAgo(0, "a"), want: "q: +a"},
		"a group made again is new":       {quotas: one(4, 0), groups: []Group{a, b}, memory: admittedAgo(0, "the earlier b"), want: "q: +a -b"},
		"a running gang is let in":        {quotas: one(4, 4), groups: []Group{a.using(3, "q").started()}, want: "q: +a"},
		"a lowered quota frees its room":  {quotas: one(3, 1), groups: []Group{a.using(1, "q"), gang("b", 2)}, memory: admittedAgo(0, "a"), want: "q: +a +b"},
		"room that is gone is given up":   {quotas: one(8, 1), groups: []Group{a, b, gang("c", 3)}, memory: admittedAgo(0, "a", "b"), want: "q: +a -b -c", settled: "q: +a -b +c"},
		"finished passes and keeps none":  {quotas: one(4, 0), groups: []Group{a.ended(Finished), b}, memory: admittedAgo(0, "a"), want: "q: a +b"},
		"failed with pods keeps its room": {quotas: one(7, 3), groups: []Group{a.using(3, "q").ended(Failed), b}, memory: admittedAgo(time.Hour, "a"), want: "q: +a -b"},
		"failed keeps room for a retry":   {quotas: one(4, 0), groups: []Group{a.ended(Failed), b}, memory: admittedAgo(FailedTimeout/2, "a"), want: "q: +a -b"},
		"failed for good passes":          {quotas: one(4, 0), groups: []Group{a.ended(Failed), b}, memory: admittedAgo(FailedTimeout, "a"), want: "q: a +b"},
		"failed and back gets in line":    {quotas: one(4, 1), groups: []Group{a.using(1, "q").ended(Failed), gang("b", 1)}, want: "q: +a -b"},
		"idle for a minute stays":         {quotas: one(4, 0), groups: []Group{a, b}, memory: admittedAgo(time.Minute, "a"), want: "q: +a -b"},
		"idle for long gives way":         {quotas: one(4, 0), groups: []Group{a, b}, memory: admittedAgo(IdleTimeout, "a"), want: "q: -a -b", settled: "q: -a +b"},
		"only as many give way as needed": {quotas: one(8, 0), groups: []Group{gang("a", 2), gang("b", 6), gang("c", 4)}, memory: admittedAgo(IdleTimeout, "a", "b"), want: "q: +a -b -c", settled: "q: +a -b +c"},
		"idle alone stays":                {quotas: one(4, 0), groups: []Group{a}, memory: admittedAgo(time.Hour, "a"), want: "q: +a"},
		"idle stays if that helps nobody": {quotas: one(6, 2), groups: []Group{a, gang("b", 5)}, memory: admittedAgo(time.Hour, "a"), want: "q: +a -b"},
		"a full queue goes last":          {quotas: one(4, 0), groups: []Group{a.queueIsFull(), b}, want: "q: -a +b"},
		"a full queue leaves scarce room": {quotas: one(7, 0), groups: []Group{a.queueIsFull()}, want: "q: -a"},
		"a full queue gets ample room":    {quotas: one(12, 0), groups: []Group{a.queueIsFull(), gang("b", 2), gang("c", 1).queueIsFull()}, want: "q: +a +b -c"},
		"but none that another waits for": {quotas: one(12, 1), groups: []Group{a.queueIsFull(), gang("b", 12)}, want: "q: -a -b"},
		"a full queue gives way at once":  {quotas: one(4, 0), groups: []Group{a.queueIsFull(), b}, memory: admittedAgo(0, "a"), want: "q: -a -b", settled: "q: -a +b"},
		"its pods keep it in":             {quotas: one(4, 1), groups: []Group{a.queueIsFull().using(1, "q"), b}, memory: admittedAgo(0, "a"), want: "q: +a -b"},
		"several quotas, all or none": {
			quotas: []Quota{plain("q", 4, 0), plain("r", 5, 2)}, groups: []Group{a, gang("b", 3)}, want: "q: -a +b; r: -a +b"},
		"a new quota that is too small": {
			quotas: []Quota{plain("q", 4, 0), plain("r", 3, 0)}, groups: []Group{a, gang("b", 3)}, memory: admittedAgo(0, "a"), want: "q: -a +b; r: -a +b"},
		"a full scope closes only itself": {
			quotas: []Quota{scoped("high", 4, 0), scoped("low", 4, 4)}, groups: []Group{a, b}, want: "high: +a -b; low: -a -b"},
		"no scope before the namespace's quota": {
			quotas: []Quota{plain("q", 4, 4), scoped("high", 4, 0)}, groups: []Group{a}, want: "high: -a; q: -a"},
		"pods elsewhere free a scope": {
			quotas: []Quota{scoped("high", 4, 0), scoped("low", 4, 4)}, groups: []Group{a.using(4, "low"), b}, want: "high: +a +b; low: +a -b"},
		"a start elsewhere frees a scope": {
			quotas: []Quota{scoped("high", 4, 0), scoped("low", 4, 1)}, groups: []Group{a.using(1, "low").started(), b}, want: "high: a +b; low: +a -b"},
		"a launcher in a small scope of its own": {
			quotas: []Quota{scoped("high", 1, 0), scoped("low", 4, 3)}, groups: []Group{a.using(3, "low")}, want: "high: +a; low: +a"},
	} {
		t.Run(name, func(t *testing.T) {
			first := Decide(epoch, test.quotas, test.groups, test.memory)
			assert.Equal(t, test.want, summary(first))
			if test.settled == "" {
				test.settled = test.want
			} else {
				assert.Equal(t, epoch.Add(SettleTime), first.Next)
			}
			assert.Equal(t, test.settled, summary(Decide(epoch.Add(SettleTime), test.quotas, test.groups, first.Memory)))
		})
	}
}

func TestPodsOnTheirWayUndoAWithdrawal(t *testing.T) {
	a, b := gang("a", 4), gang("b", 4)
	first := Decide(epoch, []Quota{plain("q", 4, 0)}, []Group{a, b}, admittedAgo(IdleTimeout, "a"))
	require.Equal(t, "q: -a -b", summary(first))
	second := Decide(epoch.Add(SettleTime), []Quota{plain("q", 4, 1)}, []Group{a.using(1, "q"), b}, first.Memory)
	assert.Equal(t, "q: +a -b", summary(second))
}

func TestAWithdrawalThatWasNotWrittenStartsOver(t *testing.T) {
	quotas, groups := []Quota{plain("q", 4, 0)}, []Group{gang("a", 4), gang("b", 4)}
	memory := Decide(epoch, quotas, groups, admittedAgo(IdleTimeout, "a")).Memory
	memory.Reinstate("q")
	assert.Equal(t, "q: -a -b", summary(Decide(epoch.Add(time.Minute), quotas, groups, memory)))
}

func TestAGroupThatMayRunAfterAllStandsAsideOnlyForAWhile(t *testing.T) {
	quotas, a := []Quota{plain("q", 4, 0)}, gang("a", 4).queueIsFull()
	first := Decide(epoch, quotas, []Group{a}, nil)
	assert.Equal(t, Shortfall{Quota: "q", QueueFull: "full"}, first.Shortfalls["a"])
	assert.Equal(t, epoch.Add(DoubtTimeout), first.Next)
	assert.Equal(t, "q: -a", summary(Decide(first.Next, quotas, []Group{a}, first.Memory)))
	a.QueueFull.Unsure = true
	assert.Equal(t, "q: +a", summary(Decide(first.Next, quotas, []Group{a}, first.Memory)))
	assert.Equal(t, "q: -a +b", summary(Decide(first.Next, quotas, []Group{a, gang("b", 1)}, first.Memory)))
}

func TestShortfallsHaveTheNumbers(t *testing.T) {
	groups := []Group{gang("a", 4).using(1, "q"), gang("b", 5), gang("c", 9)}
	shortfalls := Decide(epoch, []Quota{plain("q", 8, 2)}, groups, nil).Shortfalls
	require.Len(t, shortfalls, 2)
	b := shortfalls["b"]
	assert.Equal(t, []int64{5, 2, 3, 8}, []int64{b.Asked.Value(), b.Used.Value(), b.Promised.Value(), b.Hard.Value()})
	assert.Equal(t, gpu, b.Resource)
	assert.False(t, b.Never)
	assert.True(t, shortfalls["c"].Never)
}

func TestNeed(t *testing.T) {
	for given, want := range map[string]string{
		"cpu=2":                               "cpu=2 limits.cpu=2 requests.cpu=2",
		"requests.memory=1Gi":                 "limits.memory=1Gi memory=1Gi requests.memory=1Gi",
		"limits.cpu=2":                        "limits.cpu=2",
		"cpu=1 limits.cpu=4":                  "cpu=1 limits.cpu=4 requests.cpu=1",
		"cpu=1 requests.cpu=2":                "cpu=2 limits.cpu=2 requests.cpu=2",
		"ephemeral-storage=1Gi":               "ephemeral-storage=1Gi requests.ephemeral-storage=1Gi",
		"hugepages-2Mi=4Mi":                   "hugepages-2Mi=4Mi requests.hugepages-2Mi=4Mi",
		"example.com/gpu=4":                   "example.com/gpu=4 requests.example.com/gpu=4",
		"limits.example.com/gpu=4":            "example.com/gpu=4 requests.example.com/gpu=4",
		"limits.cpu=1e999999999":              "limits.cpu=9223372036854775807",
		"cpu=0e999999999 memory=-1e999999999": "",
		"pods=3":                              "count/pods=3 pods=3",
		"cpu=-1 example.com/gpu=0 ":           "",
	} {
		amounts := v1.ResourceList{}
		for item := range strings.FieldsSeq(given) {
			name, amount, _ := strings.Cut(item, "=")
			amounts[v1.ResourceName(name)] = resource.MustParse(amount)
		}
		var got []string
		for name, amount := range Need(0, amounts) {
			got = append(got, fmt.Sprintf("%s=%s", name, &amount))
		}
		assert.ElementsMatch(t, strings.Fields(want), got, given)
	}
	need := Need(5, v1.ResourceList{v1.ResourcePods: resource.MustParse("3")})
	assert.EqualValues(t, 5, need.Pods().Value())
}
