package quota

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/sandbox/with"
)

type queues = map[string][]with.QueueOption

var h100 = map[string]string{"model": "h100"}

func gpus(count int64) amount.Amounts { return amount.Amounts{with.GPU: count * amount.Whole} }

// treeOf returns a tree of 100 GPUs whose queues use some on H100 nodes.
func treeOf(specs queues, used map[string]int64) *Tree {
	tree := NewTree()
	tree.AddCapacity(gpus(100), 1)
	for name, options := range specs {
		tree.Set(FromQueue(with.NewQueue(name, options...)))
	}
	for name, count := range used {
		tree.Add(&Charge{Queue: name, NodeLabels: h100, Amounts: gpus(count)})
	}
	tree.Settle()
	return tree
}

func TestLimits(t *testing.T) {
	tree := treeOf(queues{
		"org":    {with.Limit(10)},
		"a":      {with.Parent("org"), with.Flavor("h100", "model", with.Limit(4))},
		"b":      {with.Parent("org")},
		"closed": {with.Limit(0)},
	}, map[string]int64{"a": 3, "b": 4, "closed": 1})
	a := tree.Queue("a")
	assert.Nil(t, a.Short(gpus(3)))
	assert.Equal(t, &Shortfall{Account: tree.Queue("org").Total, Resource: with.GPU, Asked: 4000}, a.Short(gpus(4)))
	assert.Nil(t, a.ShortOn(nil, gpus(2)), "other nodes are in no flavor")
	assert.NotNil(t, tree.Queue("closed").Short(gpus(1)))
	assert.Nil(t, tree.Queue("closed").Short(amount.Amounts{v1.ResourceCPU: 1}), "a limit binds only those who ask for its resource")

	held := &Charge{Queue: "a", NodeLabels: h100, Amounts: gpus(1), Held: true}
	tree.Add(held)
	tree.Add(held)
	short := a.ShortOn(h100, gpus(1))
	require.NotNil(t, short)
	assert.Equal(t, `flavor "h100" of queue "a"`, short.Account.String())
	assert.Equal(t, []int64{1000, 4000, 1000}, []int64{short.Asked, short.Account.Used[with.GPU], short.Account.Held[with.GPU]})
	assert.True(t, short.Resolved(), "held room may yield")
	assert.True(t, tree.Remove(held))
	assert.False(t, tree.Remove(held))
	tree.Add(&Charge{Queue: "a", NodeLabels: h100, Amounts: gpus(1)})
	assert.False(t, short.Resolved())
}

func TestOnlyTheFirstMatchingFlavorIsCharged(t *testing.T) {
	anyNode := func(spec *v1alpha1.QueueSpec) { spec.Flavors = append(spec.Flavors, v1alpha1.Flavor{Name: "rest"}) }
	status := treeOf(queues{"a": {with.Flavor("t4", "model"), with.Flavor("h100", "model"), anyNode}}, map[string]int64{"a": 2}).Queue("a").Status(nil, nil, v1alpha1.QueueStatus{})
	assert.Equal(t, []v1.ResourceList{nil, gpus(2).List(), nil}, []v1.ResourceList{status.Flavors[0].Used, status.Flavors[1].Used, status.Flavors[2].Used})
}

func TestProblemsStayInTheirBranch(t *testing.T) {
	tree := treeOf(queues{
		"self": {with.Parent("self")}, "below-cycle": {with.Parent("self")},
		"orphan": {with.Parent("gone")}, "below-orphan": {with.Parent("orphan")},
		"invalid": {func(spec *v1alpha1.QueueSpec) {
			spec.NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "team", Operator: "Near"}}}
		}},
		"org": {with.Guaranteed(4)}, "a": {with.Parent("org"), with.Guaranteed(3)}, "b": {with.Parent("org"), with.Guaranteed(2)},
	}, nil)
	for name, reason := range map[string]string{
		"self": v1alpha1.ReasonCycle, "below-cycle": v1alpha1.ReasonCycle, "orphan": v1alpha1.ReasonMissingParent,
		"below-orphan": v1alpha1.ReasonMissingParent, "invalid": v1alpha1.ReasonInvalidSpec, "org": v1alpha1.ReasonValid, "a": v1alpha1.ReasonValid,
	} {
		assert.Equal(t, reason, tree.Queue(name).Status(nil, nil, v1alpha1.QueueStatus{}).Conditions[0].Reason, name)
	}
	assert.Contains(t, tree.Queue("org").Overcommitted, "guaranteed 5 nvidia.com/gpu, more than its own 4")
	tree.Set(FromQueue(with.NewQueue("org", with.Guaranteed(4))))
	assert.False(t, tree.Settle(), "the same spec is no change")
}

// "mine" lacks GPUs, and the victim holds 2 of those that "theirs" uses.
func TestWhatMayBeTaken(t *testing.T) {
	owed, firm := with.Guaranteed(8), func(spec *v1alpha1.QueueSpec) { spec.Reclaimable = new(false) }
	for name, test := range map[string]struct {
		specs                 queues
		used                  int64
		byPriority, byReclaim bool
	}{
		"well above its guarantee": {queues{"mine": {owed}, "theirs": {with.Guaranteed(4)}}, 6, true, true},
		"just above":               {queues{"mine": {owed}, "theirs": {with.Guaranteed(4)}}, 5, false, true},
		"at it":                    {queues{"mine": {owed}, "theirs": {with.Guaranteed(4)}}, 4, false, false},
		"nothing is owed":          {queues{"mine": {with.Guaranteed(0)}, "theirs": nil}, 2, true, false},
		"not reclaimable":          {queues{"mine": {owed}, "theirs": {firm}}, 2, true, false},
		"nor is its parent":        {queues{"mine": {owed}, "theirs": {with.Parent("y")}, "y": {firm}}, 2, true, false},
		"but the common one":       {queues{"mine": {owed, with.Parent("y")}, "theirs": {with.Parent("y")}, "y": {firm, owed}}, 2, true, true},
		"within its parent's":      {queues{"mine": {owed}, "theirs": {with.Parent("y")}, "y": {owed}}, 6, false, false},
		"my parent is not owed":    {queues{"mine": {owed, with.Parent("x")}, "x": nil, "theirs": nil}, 2, true, false},
		"owed in another flavor":   {queues{"mine": {with.Flavor("t4", "model", owed)}, "theirs": nil}, 2, true, false},
		"within its flavor's":      {queues{"mine": {owed}, "theirs": {with.Flavor("h100", "model", owed)}}, 6, false, false},
		"from no queue":            {queues{"theirs": {owed}}, 2, true, false},
	} {
		tracker := treeOf(test.specs, map[string]int64{"theirs": test.used}).NewReclaimTracker("mine")
		victimQuota := tracker.VictimQuota(&Charge{Queue: "theirs", NodeLabels: h100, Amounts: gpus(2)}, []v1.ResourceName{with.GPU})
		assert.Equal(t, test.byReclaim, tracker.Reclaimable(&victimQuota), name)
		tracker.Take(&victimQuota, 1)
		assert.Equal(t, test.byPriority, tracker.KeepsGuarantee(&victimQuota), name)
	}
}

func TestReclaimStopsAtTheGuaranteeAndIgnoresHeldRoom(t *testing.T) {
	tree := treeOf(queues{"mine": {with.Guaranteed(8)}, "theirs": {with.Guaranteed(4)}}, map[string]int64{"theirs": 6})
	tree.Add(&Charge{Queue: "theirs", Amounts: gpus(8), Held: true})
	tracker := tree.NewReclaimTracker("mine")
	victimQuota := tracker.VictimQuota(&Charge{Queue: "theirs", Amounts: gpus(2)}, []v1.ResourceName{with.GPU})
	tracker.Take(&victimQuota, 1)
	assert.False(t, tracker.Reclaimable(&victimQuota))
	tracker.Take(&victimQuota, -1)
	assert.True(t, tracker.Reclaimable(&victimQuota))

	forCPU := tracker.VictimQuota(&Charge{Queue: "theirs", Amounts: gpus(2)}, []v1.ResourceName{v1.ResourceCPU})
	assert.False(t, tracker.Reclaimable(&forCPU), "CPU is promised to nobody")
}
