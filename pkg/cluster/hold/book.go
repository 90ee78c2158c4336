package hold

import (
	"iter"
	"maps"
	"slices"
	"sync"

	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/quota"
)

// Nodes is the view of the nodes that plans are made on.
type Nodes interface {
	// Hold keeps room for a pod on a node. It is false if the node does not exist.
	Hold(node string, pod fwk.PodInfo, devices []*dra.Allocation) (held quota.Node, exists bool)
	Release(node string, pod fwk.PodInfo)
}

// Book has every hold. Only Nominated is safe for concurrent use.
type Book struct {
	nodes  Nodes
	quotas *quota.Tree
	holds  map[*ledger.Workload]*Hold
	// reservations are the holds of that kind.
	reservations []*Hold

	mutex sync.Mutex
	// nominated counts the spots of preemptors on each node.
	nominated map[string]int
}

// NewBook returns a book that takes room from the nodes and the quotas.
func NewBook(nodes Nodes, quotas *quota.Tree) *Book {
	return &Book{nodes: nodes, quotas: quotas, holds: map[*ledger.Workload]*Hold{}, nominated: map[string]int{}}
}

// Of returns the workload's hold, or nil.
func (b *Book) Of(workload *ledger.Workload) *Hold { return b.holds[workload] }

// Reservations returns the holds of that kind. Each keeps off the room of those before it. Do not change or keep the slice.
func (b *Book) Reservations() []*Hold { return b.reservations }

// All yields every hold, in no order.
func (b *Book) All() iter.Seq[*Hold] { return maps.Values(b.holds) }

// Len returns the number of holds.
func (b *Book) Len() int { return len(b.holds) }

// Put starts a hold in place of the workload's last. Spots on nodes that are gone are dropped.
func (b *Book) Put(hold *Hold) {
	b.Drop(hold.Workload)
	var kept []Spot
	for _, spot := range hold.Spots {
		node, exists := b.nodes.Hold(spot.Node, spot.Info, spot.Room.Devices)
		if !exists {
			continue
		}
		spot.Charge = nil
		if hold.Queue != "" {
			spot.Charge = &quota.Charge{Queue: hold.Queue, User: hold.User, NodeLabels: node.Labels, Amounts: spot.Room.Amounts, Cover: b.quotas.CoverOf(spot.Room.Amounts, node),
				Held: true, Reserved: hold.Kind == Reservation}
			b.quotas.Add(spot.Charge)
		}
		kept = append(kept, spot)
	}
	hold.Spots, b.holds[hold.Workload] = kept, hold
	if hold.Kind == Reservation {
		b.reservations = slices.Insert(b.reservations, min(hold.Position, len(b.reservations)), hold)
	}
	b.countNominations(hold, 1)
}

// Drop ends the workload's hold, and returns it or nil.
func (b *Book) Drop(workload *ledger.Workload) *Hold {
	hold := b.holds[workload]
	if hold == nil {
		return nil
	}
	for _, spot := range hold.Spots {
		b.nodes.Release(spot.Node, spot.Info)
		b.quotas.Remove(spot.Charge)
	}
	delete(b.holds, workload)
	b.reservations = slices.DeleteFunc(b.reservations, func(other *Hold) bool { return other == hold })
	b.countNominations(hold, -1)
	return hold
}

// Nominated reports whether a preemptor waits for the node.
func (b *Book) Nominated(node string) bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.nominated[node] > 0
}

func (b *Book) countNominations(hold *Hold, change int) {
	if hold.Kind != Preemption {
		return
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, spot := range hold.Spots {
		b.nominated[spot.Node] += change
		if b.nominated[spot.Node] == 0 {
			delete(b.nominated, spot.Node)
		}
	}
}
