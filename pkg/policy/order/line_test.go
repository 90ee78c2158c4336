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
)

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
	tickets := []Ticket{
		{Queue: "busy", Priority: 1}, {Queue: "busy", Standing: Started}, {Standing: Holding},
		{Queue: "owed"}, {Queue: "idle"}, {Queue: "busy"},
	}
	l := New[int](tree)
	for i, ticket := range tickets {
		ticket.Ask, ticket.Created = gpu, time.Unix(int64(-i), 0)
		l.Enter(i, ticket)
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
		l, tickets, ready := New[int](quota.NewTree()), map[int]Ticket{}, map[int]bool{}
		item := rapid.IntRange(0, 7)
		expect := func(counts func(int) bool, got int, ok bool) {
			sorted := slices.SortedFunc(maps.Keys(tickets), func(a, b int) int {
				return cmp.Or(cmp.Compare(tickets[b].Priority, tickets[a].Priority), a-b)
			})
			at := slices.IndexFunc(sorted, counts)
			if require.Equal(t, at >= 0, ok); ok {
				require.Equal(t, sorted[at], got)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"enter": func(t *rapid.T) {
				i := item.Draw(t, "item")
				tickets[i], ready[i] = Ticket{Queue: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "queue"),
					Priority: rapid.Int32Range(0, 2).Draw(t, "priority"), Serial: uint64(i), Optional: rapid.Bool().Draw(t, "optional")}, false
				l.Enter(i, tickets[i])
			},
			"ready": func(t *rapid.T) {
				i := item.Draw(t, "item")
				ready[i] = true
				l.Ready(i)
			},
			"leave": func(t *rapid.T) {
				i := item.Draw(t, "item")
				delete(tickets, i)
				l.Leave(i)
			},
			"next": func(*rapid.T) {
				got, ok := l.Next()
				if expect(func(i int) bool { return ready[i] }, got, ok); ok {
					ready[got] = false
				}
			},
			"": func(*rapid.T) {
				got, ok := l.First("a")
				expect(func(i int) bool { return tickets[i].Queue == "a" && !tickets[i].Optional }, got, ok)
			},
		})
	})
}
