// Package hold keeps nodes, quota and devices for workloads that cannot bind yet.
package hold

import (
	"maps"
	"slices"
	"time"

	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/policy/victim"
)

// Kind is why room is held.
type Kind string

const (
	// Preemption waits for victims to exit. Its pods are nominated.
	Preemption Kind = "preemption"
	// Retry waits to bind again after an error.
	Retry Kind = "retry"
	// Reservation waits for nodes to drain by themselves.
	Reservation Kind = "reservation"
)

// Hold is the room of one workload.
type Hold struct {
	Workload *ledger.Workload
	Kind     Kind
	Queue    string
	User     quota.User
	Spots    []Spot
	// Drain is set for a reservation.
	Drain
	// Lineage passes to the pods when they bind. It may be nil.
	Lineage *ledger.Lineage
	// Intruded means that another scheduler has bound a pod that may break the hold.
	Intruded bool
}

// Drain is how a reservation stands.
type Drain struct {
	// Position is how many reservations were ahead of it when it was put, and Fit how many members had room at its last turn.
	Position, Fit int
	// Since is when the workload began to reserve, on these nodes or others, and Planned when those were last chosen.
	Since, Planned time.Time
	// Version is that of the cluster's nodes then.
	Version uint64
	// Start is when time limits will have freed its room, or zero.
	Start time.Time
	// Without a Start, it is given up at Until unless it gets nearer than LeftToDrain, the least that it has had to wait for.
	Until       time.Time
	LeftToDrain victim.Cost
	Extent      Extent
}

// Extent is the most that some reservations can keep idle.
type Extent struct {
	// GPUs are in thousandths. WithoutGPUs counts those of the Nodes on which none is reserved.
	GPUs               int64
	Nodes, WithoutGPUs int
}

// Plus returns the sum.
func (e Extent) Plus(other Extent) Extent {
	return Extent{e.GPUs + other.GPUs, e.Nodes + other.Nodes, e.WithoutGPUs + other.WithoutGPUs}
}

// Spot is the room of one member.
type Spot struct {
	Pod *ledger.Pod
	// Info is the member as its node sees it.
	Info fwk.PodInfo
	Node string
	Room Room
	// Charge is set by Book.Put. It is nil outside queues.
	Charge *quota.Charge
}

// Room is what a member takes, whether its GPUs are extended resources or DRA devices.
type Room struct {
	// Amounts is what its queue is charged. Devices count under their resource's name.
	Amounts amount.Amounts
	// Devices are those that its claims are to get. They may still be in use.
	Devices []*dra.Allocation
}

// On reports whether the hold has room on the node.
func (h *Hold) On(node string) bool {
	return slices.ContainsFunc(h.Spots, func(spot Spot) bool { return spot.Node == node })
}

// SameRoom reports whether two holds keep the same nodes, quota and devices for the same members.
func (h *Hold) SameRoom(other *Hold) bool {
	return h.Queue == other.Queue && h.User == other.User && slices.EqualFunc(h.Spots, other.Spots, func(a, b Spot) bool {
		return a.Info == b.Info && a.Node == b.Node && maps.Equal(a.Room.Amounts, b.Room.Amounts) && slices.EqualFunc(a.Room.Devices, b.Room.Devices, dra.SameDevices)
	})
}
