package order

import (
	"cmp"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/sandbox/with"
)

// The item in "first" is the younger, so only its queue's claim can put it ahead.
func TestWhichQueueGoesFirst(t *testing.T) {
	type queues = map[string][]with.QueueOption
	for name, test := range map[string]struct {
		specs queues
		used  map[string]int64
	}{
		"under its guarantee":     {queues{"first": {with.Guaranteed(10)}, "second": nil}, map[string]int64{"first": 9}},
		"under a flavor's":        {queues{"first": {with.Flavor("h100", "model", with.Guaranteed(10))}, "second": nil}, map[string]int64{"first": 9}},
		"less borrowed":           {queues{"first": {with.Guaranteed(10)}, "second": nil}, map[string]int64{"first": 11, "second": 2}},
		"less for its weight":     {queues{"first": {with.Weight(3)}, "second": nil}, map[string]int64{"first": 5, "second": 2}},
		"a weight of 0 is 1":      {queues{"first": {with.Weight(0)}, "second": nil}, map[string]int64{"first": 1, "second": 2}},
		"its organisation's less": {queues{"first": {with.Parent("x")}, "second": {with.Parent("y")}, "x": nil, "y": nil}, map[string]int64{"first": 5, "y": 6}},
	} {
		tree := quota.NewTree()
		tree.AddCapacity(amount.Amounts{with.GPU: 100 * amount.Whole}, 1)
		for queue, options := range test.specs {
			tree.Set(quota.FromQueue(with.NewQueue(queue, options...)))
		}
		for queue, gpus := range test.used {
			tree.Add(&quota.Charge{Queue: queue, NodeLabels: map[string]string{"model": "h100"}, Amounts: amount.Amounts{with.GPU: gpus * amount.Whole}})
		}
		tree.Settle()
		line := New[string](tree)
		for serial, queue := range []string{"second", "first"} {
			line.Enter(queue, SortKey{Lane: quota.Lane{Queue: queue}, Serial: uint64(serial), Ask: amount.Amounts{with.GPU: 1}})
			line.Ready(queue)
		}
		next, _ := line.Next()
		assert.Equal(t, "first", next, name)
	}
}

func TestOrderOfTurns(t *testing.T) {
	gpu := amount.Amounts{"nvidia.com/gpu": 1}
	tree := quota.NewTree()
	tree.AddCapacity(gpu, 10)
	tree.Set(quota.Spec{Name: "owed", Quota: quota.Quota{Guaranteed: gpu}})
	tree.Set(quota.Spec{Name: "idle"})
	tree.Set(quota.Spec{Name: "busy"})
	tree.Add(&quota.Charge{Queue: "busy", Amounts: gpu})
	tree.Settle()
	// From first to last, and each is younger than the next.
	keys := []SortKey{
		{Lane: quota.Lane{Queue: "busy"}, Priority: 1}, {Lane: quota.Lane{Queue: "busy"}, Standing: Started}, {Standing: Holding},
		{Lane: quota.Lane{Queue: "owed"}}, {Lane: quota.Lane{Queue: "idle"}}, {Lane: quota.Lane{Queue: "busy"}},
	}
	l := New[int](tree)
	for i, key := range keys {
		key.Ask, key.Created = gpu, time.Unix(int64(-i), 0)
		l.Enter(i, key)
		l.Ready(i)
	}
	var turns []int
	for item, ok := l.Next(); ok; item, ok = l.Next() {
		turns = append(turns, item)
	}
	assert.Equal(t, []int{0, 1, 2, 3, 4, 5}, turns)
}

func TestLineAgreesWithASortedList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, keys, ready := New[int](quota.NewTree()), map[int]SortKey{}, map[int]bool{}
		item := rapid.IntRange(0, 7)
		expect := func(counts func(int) bool, got int, ok bool) {
			sorted := slices.SortedFunc(maps.Keys(keys), func(a, b int) int {
				return cmp.Or(cmp.Compare(keys[b].Priority, keys[a].Priority), a-b)
			})
			at := slices.IndexFunc(sorted, counts)
			require.Equal(t, at >= 0, ok)
			if ok {
				require.Equal(t, sorted[at], got)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"enter": func(t *rapid.T) {
				i := item.Draw(t, "item")
				keys[i], ready[i] = SortKey{Lane: quota.Lane{Queue: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "queue")},
					Priority: rapid.Int32Range(0, 2).Draw(t, "priority"), Serial: uint64(i), Optional: rapid.Bool().Draw(t, "optional")}, false
				l.Enter(i, keys[i])
			},
			"ready": func(t *rapid.T) {
				i := item.Draw(t, "item")
				ready[i] = true
				l.Ready(i)
			},
			"leave": func(t *rapid.T) {
				i := item.Draw(t, "item")
				delete(keys, i)
				l.Leave(i)
			},
			"next": func(*rapid.T) {
				got, ok := l.Next()
				expect(func(i int) bool { return ready[i] }, got, ok)
				if ok {
					ready[got] = false
				}
			},
			"": func(*rapid.T) {
				got, ok := l.First("a")
				expect(func(i int) bool { return keys[i].Queue == "a" && !keys[i].Optional }, got, ok)
			},
		})
	})
}
