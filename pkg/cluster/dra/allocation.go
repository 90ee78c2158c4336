package dra

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/policy/amount"
)

// Allocation is the devices of one claim.
type Allocation struct {
	Takes []*Take
	// Held means that it is only kept for a waiting pod. Set it before the allocation is added.
	Held bool
	// Waits means that a device must be attached before a pod can be bound.
	Waits bool
	// Result is Kubernetes' own form of it, or nil for one that is only planned.
	Result *resourceapi.AllocationResult

	// A node must be in all of reaches.
	reaches []*reach
}

// Take is a device, or a part of one, for one request.
type Take struct {
	// Class is the one that the request names.
	Class string
	// Share is its part of a physical device. It is a whole until the device has been seen, and 0 for admin access.
	Share int64

	pool          poolID
	device        string
	shared, admin bool
	consumes      levels
	of            *Allocation
	// cut means that its device was once seen as a partition.
	cut bool
}

// Read converts an allocation of a claim with this spec.
func Read(spec *Spec, result *resourceapi.AllocationResult) *Allocation {
	a := &Allocation{Result: result, reaches: []*reach{newReach("", result.NodeSelector)}}
	for _, given := range result.Devices.Results {
		take := readTake(given)
		take.Class = spec.classOf(given.Request)
		a.add(take)
		a.Waits = a.Waits || len(given.BindingConditions) > 0
	}
	return a
}

func readTake(given resourceapi.DeviceRequestAllocationResult) Take {
	take := Take{Share: amount.Whole, pool: poolID{given.Driver, given.Pool}, device: given.Device,
		shared: given.ShareID != nil, admin: ptr.Deref(given.AdminAccess, false)}
	if take.admin {
		take.Share = 0
	} else if take.shared {
		take.consumes = levels{}
		for name, consumed := range given.ConsumedCapacity {
			take.consumes[string(name)] = milli(consumed)
		}
	}
	return take
}

func (a *Allocation) add(take Take) *Take {
	take.of = a
	a.Takes = append(a.Takes, &take)
	return &take
}

// AsHeld returns a copy for a hold.
func (a *Allocation) AsHeld() *Allocation {
	held := &Allocation{Held: true}
	for _, take := range a.Takes {
		held.add(*take)
	}
	return held
}

// Reaches reports whether a pod on the node can use all the devices.
func (a *Allocation) Reaches(node *v1.Node) bool {
	return !slices.ContainsFunc(a.reaches, func(r *reach) bool { return !r.includes(node) })
}

// InParts reports whether a device's share may be less than a whole, now or once the device is seen again.
func (a *Allocation) InParts() bool {
	return slices.ContainsFunc(a.Takes, func(take *Take) bool { return take.shared || take.cut || take.Share != amount.Whole })
}

// SameDevices reports whether two allocations name the same devices, in the same order.
func SameDevices(a, b *Allocation) bool {
	return slices.EqualFunc(a.Takes, b.Takes, func(x, y *Take) bool { return x.pool == y.pool && x.device == y.device })
}

// Occupied returns what an allocation takes of its node's Supply, under the implicit name of each class that its devices are in.
func (i *Inventory) Occupied(a *Allocation) amount.Amounts {
	occupied := amount.Amounts{}
	for _, take := range a.Takes {
		if p := i.pools[take.pool]; p != nil && p.node != "" && p.byName[take.device] != nil {
			for _, class := range p.byName[take.device].classes {
				occupied[ImplicitName(class)] += take.Share
			}
		}
	}
	return occupied
}

// HostOf is the node that has some of the allocation's devices to itself, or "".
func (i *Inventory) HostOf(a *Allocation) string {
	for _, take := range a.Takes {
		if p := i.pools[take.pool]; p != nil && p.node != "" {
			return p.node
		}
	}
	return ""
}

// Awaited reports whether a hold counts on an allocation's end. The allocation must have been added.
func (i *Inventory) Awaited(a *Allocation) bool {
	return slices.ContainsFunc(a.Takes, func(take *Take) bool {
		d := i.pools[take.pool].byName[take.device]
		if d == nil || d.board.held == 0 {
			return false
		}
		d.use(take, -1)
		defer d.use(take, 1)
		return !d.hasRoom(take)
	})
}

// BoardOf numbers, from 1, the physical devices of a node. It is 0 for an allocation that has none of a node's own.
func (i *Inventory) BoardOf(a *Allocation) int {
	for _, take := range a.Takes {
		if p := i.pools[take.pool]; p != nil && p.node != "" && p.byName[take.device] != nil {
			number := slices.IndexFunc(p.devices, func(d *device) bool { return d.board == p.byName[take.device].board })
			return 1 + slices.Index(i.hosts[p.node].pools, p) + number*len(i.hosts[p.node].pools)
		}
	}
	return 0
}
