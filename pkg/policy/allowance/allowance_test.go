package allowance

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/policy/quota"
)

const gpu = "nvidia.com/gpu"

type labels = map[string]string

var a100, h100 = labels{"model": "a100"}, labels{"model": "h100"}

func gpus(count int64) amount.Amounts { return amount.Amounts{gpu: count} }

func limit(count int64) quota.Quota { return quota.Quota{Limit: gpus(count)} }

func newTree() *quota.Tree {
	tree := quota.NewTree()
	tree.AddCapacity(gpus(64), 1)
	tree.Set(quota.Spec{Name: "team", Quota: limit(16)})
	tree.Set(quota.Spec{Name: "org", Quota: limit(16)})
	tree.Set(quota.Spec{Name: "left", Parent: "org"})
	tree.Set(quota.Spec{Name: "right", Parent: "org"})
	tree.Set(quota.Spec{Name: "mixed", Flavors: []quota.Flavor{{Name: "a100", NodeLabels: a100, Quota: limit(8)}, {Name: "h100", NodeLabels: h100, Quota: limit(8)}}})
	tree.Settle()
	return tree
}

// want is a demand of members with these GPUs. Demands are as old as their place in a list.
type want struct {
	queue    string
	members  []int64
	nodes    []labels
	priority int32
	// extra means that it cannot start without the demand before it.
	extra bool
}

func fill(book *Book[int], wants []want) (demands []*Demand[int]) {
	for i, w := range wants {
		d := &Demand[int]{Owner: i, Key: order.SortKey{Lane: quota.Lane{Queue: w.queue}, Priority: w.priority, Created: time.Unix(int64(i), 0), Serial: uint64(i + 1), Ask: amount.Amounts{}}}
		for _, count := range w.members {
			d.Asks = append(d.Asks, Ask{Amounts: gpus(count), Nodes: w.nodes})
			d.Key.Ask.Add(gpus(count), 1)
		}
		if w.extra {
			d.After = demands[i-1]
		}
		demands = append(demands, d)
		book.Add(d)
	}
	return demands
}

func granted(demands []*Demand[int]) (owners []int) {
	for _, d := range demands {
		if d.Granted {
			owners = append(owners, d.Owner)
		}
	}
	return owners
}

func TestShare(t *testing.T) {
	in := func(queue string, members ...int64) want { return want{queue: queue, members: members} }
	on := func(members []int64, nodes ...labels) want {
		return want{queue: "mixed", members: members, nodes: nodes}
	}
	eight := []int64{8}
	for name, test := range map[string]struct {
		wants   []want
		running *quota.Charge
		granted []int
		// last is why the last of the refused demands is.
		last []diagnosis.Shortfall
	}{
		"the oldest": {wants: []want{in("team", 8), in("team", 8), in("team", 8)}, granted: []int{0, 1},
			last: []diagnosis.Shortfall{{Queue: "team", Resource: gpu, Asked: 8, Earmarked: 16, Limit: 16}}},
		"beside what runs": {wants: []want{in("team", 8), in("team", 8)}, running: &quota.Charge{Queue: "team", Amounts: gpus(4)}, granted: []int{0},
			last: []diagnosis.Shortfall{{Queue: "team", Resource: gpu, Asked: 8, Used: 4, Earmarked: 8, Limit: 16}}},
		"none, once the queue is full": {wants: []want{in("team", 8)}, running: &quota.Charge{Queue: "team", Amounts: gpus(12)},
			last: []diagnosis.Shortfall{{Queue: "team", Resource: gpu, Asked: 8, Used: 12, Limit: 16}}},
		"priority before age":        {wants: []want{in("team", 16), {queue: "team", members: eight, priority: 1}}, granted: []int{1}},
		"a gang whole or not at all": {wants: []want{in("team", 8), in("team", 8, 8), in("team", 8)}, granted: []int{0, 2}},
		"no extra without its gang":  {wants: []want{in("team", 8), in("team", 8, 8), {queue: "team", members: eight, extra: true}}, granted: []int{0}},
		"an extra with its gang":     {wants: []want{in("team", 4, 4), {queue: "team", members: eight, extra: true}, in("team", 1)}, granted: []int{0, 1}},
		"siblings take turns": {wants: []want{in("left", 8), in("left", 8), in("right", 8), in("right", 8)}, granted: []int{0, 2},
			last: []diagnosis.Shortfall{{Queue: "org", Resource: gpu, Asked: 8, Earmarked: 16, Limit: 16}}},
		"the sibling that uses less": {wants: []want{in("left", 8), in("right", 8)}, running: &quota.Charge{Queue: "left", Amounts: gpus(8)}, granted: []int{1}},
		"each flavor's limit":        {wants: []want{on(eight, h100), on(eight, h100), on(eight, a100)}, granted: []int{0, 2}},
		"all flavors together": {wants: []want{on(eight, a100, h100), on(eight, a100, h100), on(eight, a100, h100)}, granted: []int{0, 1},
			last: []diagnosis.Shortfall{{Queue: "mixed", Flavor: "a100", Resource: gpu, Asked: 8, Earmarked: 8, Limit: 8},
				{Queue: "mixed", Flavor: "h100", Resource: gpu, Asked: 8, Earmarked: 8, Limit: 8}}},
		"a refused gang gives its flavor back": {wants: []want{on([]int64{4}, h100), on([]int64{4, 4}, h100), on([]int64{4}, h100)}, granted: []int{0, 2},
			last: []diagnosis.Shortfall{{Queue: "mixed", Flavor: "h100", Resource: gpu, Asked: 8, Earmarked: 8, Limit: 8}}},
		"nodes of no flavor": {wants: []want{on(eight, h100, nil), on(eight, h100, nil), on(eight, h100, nil)}, granted: []int{0, 1, 2}},
	} {
		tree, book := newTree(), &Book[int]{}
		if test.running != nil {
			tree.Add(test.running)
		}
		demands := fill(book, test.wants)
		assert.Len(t, book.Share(tree, nil), len(demands), name)
		assert.Equal(t, test.granted, granted(demands), name)
		var last []diagnosis.Shortfall
		for _, d := range demands {
			require.Equal(t, d.Granted, len(d.Shortfalls) == 0, name)
			if !d.Granted {
				last = d.Shortfalls
			}
		}
		if test.last != nil {
			assert.Equal(t, test.last, last, name)
		}
		assert.Empty(t, book.Share(tree, nil), "%s: a second round has no news", name)
	}
}

func TestOnlyTheNextInLineHearsOfFreedQuota(t *testing.T) {
	tree, book := newTree(), &Book[int]{}
	demands := fill(book, slices.Repeat([]want{{queue: "team", members: []int64{8}}}, 6))
	book.Share(tree, nil)
	book.Remove(demands[0])
	assert.Equal(t, demands[2:3], book.Share(tree, nil))

	started := &quota.Charge{Queue: "team", Amounts: gpus(8)}
	book.Remove(demands[1])
	tree.Add(started)
	assert.Empty(t, book.Share(tree, nil), "a start turns an earmark into use")
	assert.Equal(t, demands[3:4], book.Share(tree, []*quota.Charge{started}))
	assert.Equal(t, gpus(8), tree.Queue("team").Total.Used)
}

func TestWorkOfOneSecondKeepsItsAnswersInAnyOrder(t *testing.T) {
	book := &Book[int]{}
	demands := fill(book, slices.Repeat([]want{{queue: "team", members: []int64{8}}}, 5))
	for i, d := range demands {
		d.Key.Created, d.Granted = time.Unix(0, 0), i == 2 || i == 4
	}
	book.Share(newTree(), nil)
	assert.Equal(t, []int{2, 4}, granted(demands))
}

func newNode(labels labels, count string, taints ...v1.Taint) *v1.Node {
	return &v1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: v1.NodeSpec{Taints: taints},
		Status: v1.NodeStatus{Allocatable: v1.ResourceList{gpu: resource.MustParse(count)}}}
}

func requiring(terms ...v1.NodeSelectorTerm) v1.PodSpec {
	return v1.PodSpec{Affinity: &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{NodeSelectorTerms: terms}}}}
}

func oneOf(key string, values ...string) []v1.NodeSelectorRequirement {
	return []v1.NodeSelectorRequirement{{Key: key, Operator: v1.NodeSelectorOpIn, Values: values}}
}

func TestFlavorsOfANewNode(t *testing.T) {
	pool, spot := labels{"model": "h100", "pool": "fast"}, v1.Taint{Key: "spot", Effect: v1.TaintEffectNoSchedule}
	all := []*v1.Node{newNode(pool, "8"), newNode(h100, "8"), newNode(a100, "8"), newNode(labels{"model": "none"}, "0")}
	for name, test := range map[string]struct {
		nodes []*v1.Node
		spec  v1.PodSpec
		want  []labels
	}{
		"every flavor with GPUs": {all, v1.PodSpec{}, []labels{a100, pool}},
		"by another label":       {all, v1.PodSpec{NodeSelector: labels{"pool": "fast"}}, []labels{pool}},
		"not tainted or small":   {[]*v1.Node{newNode(a100, "8", spot), newNode(nil, "4"), newNode(h100, "8")}, v1.PodSpec{}, []labels{h100}},
		"tolerated":              {[]*v1.Node{newNode(a100, "8", spot)}, v1.PodSpec{Tolerations: []v1.Toleration{{Key: "spot"}}}, []labels{a100}},
		"from zero":              {nil, v1.PodSpec{}, []labels{nil}},
		"from zero, by selector": {nil, v1.PodSpec{NodeSelector: h100}, []labels{h100}},
		"from zero, by affinity": {nil, requiring(v1.NodeSelectorTerm{MatchExpressions: oneOf("model", "h100", "a100")}), []labels{h100, a100}},
	} {
		assert.Equal(t, test.want, NewFlavors(slices.Values(test.nodes)).Of(&v1.Pod{Spec: test.spec}, gpus(8*amount.Whole), newTree().Queue("mixed")), name)
	}

	var vast v1.NodeSelectorTerm
	for i := range 50 {
		vast.MatchExpressions = append(vast.MatchExpressions, oneOf(fmt.Sprint("key", i), "a", "b", "c")...)
	}
	assert.Len(t, demandedLabels(&v1.Pod{Spec: requiring(vast, vast)}), mostImagined)
}

func TestPinned(t *testing.T) {
	byName, byModel := v1.NodeSelectorTerm{MatchFields: oneOf(metav1.ObjectNameField, "n0")}, v1.NodeSelectorTerm{MatchExpressions: oneOf("model", "h100")}
	for name, test := range map[string]struct {
		spec v1.PodSpec
		want bool
	}{
		"free":             {v1.PodSpec{NodeSelector: h100}, false},
		"by selector":      {v1.PodSpec{NodeSelector: labels{v1.LabelHostname: "n0"}}, true},
		"by name":          {requiring(byName), true},
		"by hostname":      {requiring(v1.NodeSelectorTerm{MatchExpressions: oneOf(v1.LabelHostname, "n0", "n1")}), true},
		"with another way": {requiring(byName, byModel), false},
	} {
		assert.Equal(t, test.want, Pinned(&v1.Pod{Spec: test.spec}), name)
	}
}

// BenchmarkRound is one change among 100,000 waiting pods.
func BenchmarkRound(b *testing.B) {
	for name, w := range map[string]want{"refused": {queue: "team", members: []int64{8}}, "granted": {queue: "team", members: []int64{0}},
		"refused by flavors": {queue: "mixed", members: []int64{8}, nodes: []labels{a100, h100}}} {
		b.Run(name, func(b *testing.B) {
			tree, book := newTree(), &Book[int]{}
			fill(book, slices.Repeat([]want{w}, 100_000))
			book.Share(tree, nil)
			for b.Loop() {
				book.Share(tree, nil)
			}
		})
	}
}
