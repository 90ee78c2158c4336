// Package hold keeps nodes and quota for work that cannot bind yet.
package hold

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// Kind is why room is held.
type Kind int

const (
	// Preemption waits for victims to exit. Its pods are nominated.
	Preemption Kind = iota
	// Retry waits to bind again after an error.
	Retry
	// Reservation waits for nodes to drain by themselves.
	Reservation
)

// Hold is the room of one work.
type Hold struct {
	Work  *ledger.Work
	Kind  Kind
	Queue string
	Spots []Spot
	// Lineage passes to the pods when they bind. It may be nil.
	Lineage *ledger.Lineage
	// Intruded means that another scheduler has bound a pod that may break it.
	Intruded bool
}

// Spot is the room of one member.
type Spot struct {
	Pod    *ledger.Pod
	Member *placement.Member
	Node   string
	// Charge is set by Put. It is nil outside queues.
	Charge *quota.Charge
}

// Book has every hold. Only Nominated is safe for concurrent use.
type Book struct {
	cluster *placement.Cluster
	quotas  *quota.Tree
	holds   map[*ledger.Work]*Hold

	mutex     sync.Mutex
	nominated map[string]int
}

// NewBook returns a book that takes room from the cluster and the quotas.
func NewBook(cluster *placement.Cluster, quotas *quota.Tree) *Book {
	return &Book{cluster: cluster, quotas: quotas, holds: map[*ledger.Work]*Hold{}, nominated: map[string]int{}}
}

// Of returns the work's hold, or nil.
func (b *Book) Of(work *ledger.Work) *Hold { return b.holds[work] }

// All yields every hold, in no order.
func (b *Book) All() iter.Seq[*Hold] { return maps.Values(b.holds) }

// Len returns the number of holds.
func (b *Book) Len() int { return len(b.holds) }

// Put starts a hold in place of the work's last. Spots on nodes that are gone are dropped.
func (b *Book) Put(hold *Hold) {
	b.Drop(hold.Work)
	hold.Spots = slices.DeleteFunc(hold.Spots, func(spot Spot) bool { return !b.cluster.Hold(spot.Node, spot.Member.Info) })
	for i := range hold.Spots {
		if spot := &hold.Spots[i]; hold.Queue != "" {
			spot.Charge = &quota.Charge{Queue: hold.Queue, NodeLabels: b.cluster.Node(spot.Node).Labels(), Amounts: spot.Member.Charge, Held: true}
			b.quotas.Add(spot.Charge)
		}
	}
	b.holds[hold.Work] = hold
	b.count(hold, 1)
}

// Drop ends the work's hold, and returns it or nil.
func (b *Book) Drop(work *ledger.Work) *Hold {
	hold := b.holds[work]
	if hold == nil {
		return nil
	}
	for _, spot := range hold.Spots {
		b.cluster.Release(spot.Node, spot.Member.Info)
		b.quotas.Remove(spot.Charge)
	}
	delete(b.holds, work)
	b.count(hold, -1)
	return hold
}

// Lift sets a hold, which may be nil, aside until the cluster's trial is rolled back.
func (b *Book) Lift(ctx context.Context, hold *Hold) {
	if hold == nil {
		return
	}
	for _, spot := range hold.Spots {
		if node := b.cluster.Node(spot.Node); node != nil && node.Holds(spot.Member.Info) {
			b.cluster.Evict(ctx, node, spot.Member.Info)
		}
		b.cluster.Refund(spot.Charge)
	}
}

// Nominated reports whether a preemptor waits for the node.
func (b *Book) Nominated(node string) bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.nominated[node] > 0
}

func (b *Book) count(hold *Hold, change int) {
	if hold.Kind != Preemption {
		return
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, spot := range hold.Spots {
		if b.nominated[spot.Node] += change; b.nominated[spot.Node] == 0 {
			delete(b.nominated, spot.Node)
		}
	}
}

// On reports whether the hold has room on the node.
func (h *Hold) On(node string) bool {
	return slices.ContainsFunc(h.Spots, func(spot Spot) bool { return spot.Node == node })
}

// SameRoom reports whether two holds keep the same nodes and quota for the same members.
func (h *Hold) SameRoom(other *Hold) bool {
	return h.Queue == other.Queue && slices.EqualFunc(h.Spots, other.Spots, func(a, b Spot) bool { return a.Member == b.Member && a.Node == b.Node })
}
