// Package victim chooses the cheapest pods to evict so that a set of members
// fits. It does the arithmetic itself and leaves every other filter, and the
// rules of who may evict whom, to its caller. It knows no client or clock.
package victim

import "cmp"

// Vector has one entry for each resource of the problem.
type Vector []int64

// Problem is a cluster and the members that must fit into it. Nodes, quotas,
// pods, gangs, roles, budgets and spreads refer to each other by index.
type Problem struct {
	Shapes []Shape
	// Layout, if not nil, has all the members, and says which must be near each other.
	Layout *Bundle
	Nodes  []Node
	// Quotas holds the headroom under each limit.
	Quotas []Vector
	Pods   []Pod
	Gangs  []Gang
	// Roles holds how many members each part of a gang may lose before the gang falls.
	Roles []int
	// Segments holds how many members each has that go together. If one of those is not among the pods, they stay.
	Segments []int
	// Budgets holds the disruptions that each disruption budget still allows.
	Budgets []int
	Spreads []Spread

	Filter Filter
	Rules  Rules
	// Siblings is how many problems like this one the caller solves. They share one effort.
	Siblings int
	// Stop, if not nil, is polled. Once true, the search returns the best plan that it has finished.
	Stop func() bool
}

// Shape is some members that are alike. List the hardest to place first.
type Shape struct {
	Count int
	// Needs is what one member takes of a node, and Charge of a quota.
	Needs, Charge Vector
	// Nodes are those that eviction might open, the preferred first.
	Nodes []int
	// Obeys has the spreads that limit a member, and CountsIn those that count it.
	Obeys, CountsIn []int
}

// Node is a node's free room, and the quotas that a member on it is charged to.
type Node struct {
	Free   Vector
	Quotas []int
}

// Pod is a possible victim.
type Pod struct {
	Node int
	// Frees goes back to the node, and Refund to each of Quotas.
	Frees, Refund Vector
	Quotas        []int
	Budgets       []int
	// CountsIn has the spreads that count it.
	CountsIn []int
	// Gang is NoGang, or the gang that falls when it loses more than its surplus.
	Gang int
	// Roles has the parts of its gang that it is in.
	Roles []int
	// Segment, if not 0, is one more than the index of its segment.
	Segment int
	// Device, if not 0, is the same for the pods of its node that have parts of one device.
	Device   int
	Priority int32
	GPUs     int64
	// GPUSeconds is the work that would be lost.
	GPUSeconds int64
	// Seconds is how long it has run.
	Seconds int64
	// Held marks room that is only held: taking it disturbs nothing.
	Held bool
}

// NoGang is the Gang of a lone pod.
const NoGang = -1

// Gang is pods that fall together.
type Gang struct {
	// Surplus is how many members may go singly.
	Surplus int
	// Protected means that a member which is not among the pods must stay, so the gang cannot fall.
	Protected bool
}

// Placement puts one member of a shape on a node.
type Placement struct{ Shape, Node int }

// Filter answers for all that arithmetic does not show: ports, volumes, affinity.
type Filter interface {
	// Admits reports whether one more member fits the node, after the evictions and placements.
	Admits(shape, node int, evicted []int, placed []Placement) bool
}

// Rules says who may be evicted. Sparing a victim must never forbid another.
type Rules interface {
	// Allows reports whether these pods may go together, after those evicted so far.
	// The first is the one whose room is wanted.
	Allows(unit []int) bool
	// Moved says that a pod was evicted (1) or put back (-1).
	Moved(pod int, direction int64)
}

// Plan is whom to evict, and where the members then go.
type Plan struct {
	Victims []int
	// WithGang says of each victim whether its whole gang goes.
	WithGang   []bool
	Placements []Placement
	Cost       Cost
}

// Cost is what a plan destroys. Its fields are in the order that they are compared.
type Cost struct {
	// Violations counts evictions beyond what disruption budgets allow.
	Violations int64
	// Priority is the highest evicted, or NoPriority.
	Priority   int64
	GPUs       int64
	GPUSeconds int64
	Pods       int64
	// Seconds is how long the victims have run together, so that of equals the youngest goes.
	Seconds int64
	// Holds counts held places taken from others.
	Holds int64
}

// NoPriority is below every pod's priority.
const NoPriority = -1 << 40

// Compare is negative if c is the cheaper.
func (c Cost) Compare(other Cost) int { return c.comparePer(1, other, 1) }

// comparePer compares c/gain with other/otherGain. Priority is not a sum, so it is not divided.
func (c Cost) comparePer(gain int, other Cost, otherGain int) int {
	per := func(a, b int64) int { return cmp.Compare(float64(a)*float64(otherGain), float64(b)*float64(gain)) }
	if order := cmp.Or(per(c.Violations, other.Violations), cmp.Compare(c.Priority, other.Priority), per(c.GPUs, other.GPUs)); order != 0 {
		return order
	}
	return cmp.Or(per(c.GPUSeconds, other.GPUSeconds), per(c.Pods, other.Pods), per(c.Seconds, other.Seconds), per(c.Holds, other.Holds))
}
