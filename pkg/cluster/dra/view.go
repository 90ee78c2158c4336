package dra

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
)

// View is a few pools as Kubernetes' allocator takes them. That allocator gives out the first device that fits,
// and its cost grows with all that it is given, so a view decides both.
type View struct {
	Slices []*resourceapi.ResourceSlice
	State  structured.AllocatedState
}

// NoView has no devices. Do not change it.
var NoView = View{State: emptyState()}

// Show returns a view in which only the planned devices can be had. Holds are left out, since the plan has weighed them.
func (i *Inventory) Show(planned []*Allocation) View { return i.show(planned, false) }

func (i *Inventory) show(planned []*Allocation, withHeld bool) View {
	view, order := View{State: emptyState()}, map[*device]int{}
	var pools []*pool
	for _, allocation := range planned {
		for _, take := range allocation.Takes {
			if p := i.pools[take.pool]; p != nil && p.byName[take.device] != nil {
				order[p.byName[take.device]] = cmp.Or(order[p.byName[take.device]], len(order)+1)
				if !slices.Contains(pools, p) {
					pools = append(pools, p)
				}
			}
		}
	}
	for _, p := range pools {
		// The allocator learns what is left of a counter set from the partitions that are in use.
		view.add(p, withHeld, func(d *device) bool {
			return order[d] > 0 || len(d.cuts) > 0 && d.inUse() && (withHeld || p.reallyUses(d))
		},
			func(a, b *device) int { return cmp.Or(order[a], len(order)+1) - cmp.Or(order[b], len(order)+1) })
	}
	return view
}

func (p *pool) reallyUses(d *device) bool {
	for take := range p.takes {
		if take.device == d.Name && !take.of.Held && !take.admin {
			return true
		}
	}
	return false
}

// showAll has the fullest devices of each slice first.
func (i *Inventory) showAll(pools []*pool) View {
	view := View{State: emptyState()}
	for _, p := range pools {
		view.add(p, true, func(*device) bool { return true }, func(a, b *device) int { return cmp.Compare(a.board.free(), b.board.free()) })
	}
	return view
}

func (v *View) add(p *pool, withHeld bool, shown func(*device) bool, order func(a, b *device) int) {
	for _, slice := range p.slices {
		var devices []*device
		for at := range slice.Spec.Devices {
			if d := p.byName[slice.Spec.Devices[at].Name]; shown(d) {
				devices = append(devices, d)
			}
		}
		slices.SortStableFunc(devices, order)
		part := *slice
		part.Spec.Devices = make([]resourceapi.Device, len(devices))
		for at, d := range devices {
			part.Spec.Devices[at] = *d.Device
		}
		v.Slices = append(v.Slices, &part)
	}
	for take := range p.takes {
		if !take.admin && (withHeld || !take.of.Held) {
			v.addTake(take)
		}
	}
}

func (v *View) addTake(take *Take) {
	id := structured.MakeDeviceID(take.pool.driver, take.pool.name, take.device)
	if !take.shared {
		v.State.AllocatedDevices.Insert(id)
		return
	}
	// The allocator asks only whether a device has any share.
	v.State.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, new(types.UID("share"))))
	consumed := map[resourceapi.QualifiedName]resource.Quantity{}
	for name, value := range take.consumes {
		consumed[resourceapi.QualifiedName(name)] = *resource.NewMilliQuantity(value, resource.DecimalSI)
	}
	v.State.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, consumed))
}

func emptyState() structured.AllocatedState {
	return structured.AllocatedState{AllocatedDevices: sets.New[structured.DeviceID](),
		AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](), AggregatedCapacity: structured.NewConsumedCapacityCollection()}
}

// allocateIn has Kubernetes' allocator choose from a view.
func (i *Inventory) allocateIn(ctx context.Context, view View, node *v1.Node, specs []*Spec) ([]*Allocation, error) {
	results, err := i.allocate(ctx, view, i.objects, node, specs)
	if err != nil || len(results) != len(specs) {
		return nil, cmp.Or(err, ErrNoRoom)
	}
	allocations := make([]*Allocation, len(specs))
	for at, s := range specs {
		allocations[at] = Read(s, &results[at])
		allocations[at].Result = nil
		for _, take := range allocations[at].Takes {
			take.Share = i.pools[take.pool].byName[take.device].shareOf(take)
		}
	}
	return allocations, nil
}

func (i *Inventory) allocate(ctx context.Context, view View, classes classLister, node *v1.Node, specs []*Spec) ([]resourceapi.AllocationResult, error) {
	allocator, err := structured.NewAllocator(ctx, i.features, view.State, classes, view.Slices, i.selectors)
	if err != nil {
		return nil, err
	}
	claims := make([]*resourceapi.ResourceClaim, len(specs))
	for at, s := range specs {
		claims[at] = &resourceapi.ResourceClaim{Spec: resourceapi.ResourceClaimSpec{Devices: s.claim}}
	}
	return allocator.Allocate(ctx, node, claims)
}
