package hold

import (
	"testing"

	"github.com/stretchr/testify/assert"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
)

const gpu = "nvidia.com/gpu"

// nodes counts the pods that room is held for, on the nodes that exist.
type nodes map[string]int

func (n nodes) Hold(node string, _ fwk.PodInfo, _ []*dra.Allocation) (quota.Node, bool) {
	_, exists := n[node]
	if exists {
		n[node]++
	}
	return quota.Node{Labels: map[string]string{"model": node}}, exists
}

func (n nodes) Release(node string, _ fwk.PodInfo) { n[node]-- }

func on(names ...string) (spots []Spot) {
	for _, name := range names {
		spots = append(spots, Spot{Node: name, Room: Room{Amounts: amount.Amounts{gpu: 2}}})
	}
	return spots
}

func TestAHoldTakesRoomUntilItIsDropped(t *testing.T) {
	for name, test := range map[string]struct {
		holds               []Hold
		onNodes             nodes
		inQueue, inFlavor   int64
		nominated, reserves bool
	}{
		"a preemptor's":         {[]Hold{{Kind: Preemption, Queue: "q", Spots: on("a", "a", "b")}}, nodes{"a": 2, "b": 1}, 6, 4, true, false},
		"outside queues":        {[]Hold{{Kind: Retry, Spots: on("a")}}, nodes{"a": 1, "b": 0}, 0, 0, false, false},
		"a reservation":         {[]Hold{{Kind: Reservation, Queue: "q", Spots: on("a")}}, nodes{"a": 1, "b": 0}, 2, 2, false, true},
		"on a node that's gone": {[]Hold{{Kind: Preemption, Queue: "q", Spots: on("gone", "b")}}, nodes{"a": 0, "b": 1}, 2, 0, false, false},
		"in place of the last": {[]Hold{{Kind: Reservation, Queue: "q", Spots: on("a")}, {Kind: Preemption, Queue: "q", Spots: on("b")}},
			nodes{"a": 0, "b": 1}, 2, 0, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			tree, cluster, workload := quota.NewTree(), nodes{"a": 0, "b": 0}, &ledger.Workload{}
			tree.Set(quota.Spec{Name: "q", Flavors: []quota.Flavor{{Name: "a", NodeLabels: map[string]string{"model": "a"}}}})
			tree.Settle()
			book, queue := NewBook(cluster, tree), tree.Queue("q")
			for _, hold := range test.holds {
				hold.Workload = workload
				book.Put(&hold)
			}
			assert.Equal(t, 1, book.Len())
			assert.Equal(t, test.onNodes, cluster)
			assert.Equal(t, []int64{test.inQueue, test.inFlavor}, []int64{queue.Total.Held[gpu], queue.ByFlavor[0].Held[gpu]})
			assert.Equal(t, test.nominated, book.Nominated("a"))
			assert.Equal(t, test.reserves, len(book.Reservations()) > 0)

			assert.NotNil(t, book.Drop(workload))
			assert.Nil(t, book.Drop(workload))
			assert.Equal(t, nodes{"a": 0, "b": 0}, cluster)
			assert.Empty(t, queue.Total.Used)
			assert.False(t, book.Nominated("a") || book.Nominated("b"))
			assert.Empty(t, book.Reservations())
		})
	}
}

func TestSameRoom(t *testing.T) {
	held := &Hold{Queue: "q", Spots: on("a")}
	assert.True(t, held.SameRoom(&Hold{Queue: "q", Spots: on("a")}))
	for name, other := range map[string]*Hold{
		"queue":   {Spots: on("a")},
		"node":    {Queue: "q", Spots: on("b")},
		"members": {Queue: "q", Spots: on("a", "a")},
		"amounts": {Queue: "q", Spots: []Spot{{Node: "a"}}},
		"devices": {Queue: "q", Spots: []Spot{{Node: "a", Room: Room{Amounts: amount.Amounts{gpu: 2}, Devices: []*dra.Allocation{{}}}}}},
	} {
		assert.False(t, held.SameRoom(other), name)
	}
}
