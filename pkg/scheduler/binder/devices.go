package binder

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/scheduler/adapter"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// noDevices is the plan of a pod that needs none.
var noDevices = &adapter.DevicePlan{View: dra.NoView}

// assignDevices gives the cycle the devices of a place, and has the ledger count what it allocates.
func (b *Binder) assignDevices(assignment *adapter.Assignment, pod *ledger.Pod, place placement.Place) {
	devices := b.options.Ledger.Devices
	assignment.Allocated = func(claim *resourceapi.ResourceClaim) { devices.Reserve(pod, claim) }
	if !place.Member.UsesDevices() {
		if place.Member.Profile.PlansDevices {
			assignment.Devices = noDevices
		}
		return
	}
	plan := &adapter.DevicePlan{View: devices.Show(place.Devices), Claims: map[string]*resourceapi.ResourceClaim{}}
	for _, name := range ledger.ClaimNames(pod.Object) {
		claim := devices.Claim(pod.Object.Namespace, name)
		object := *claim.Object
		if planned := claim.Planned(); planned != nil {
			object.Status.Allocation, plan.Awaited = planned, append(plan.Awaited, name)
		}
		plan.Claims[name] = &object
		if last := b.lastUser[object.UID]; last != nil {
			assignment.After = append(assignment.After, last)
		}
		b.lastUser[object.UID] = assignment
	}
	assignment.Devices = plan
}

// forgetClaims drops a pod that has left the cycle from the turns that pods take at writing a claim.
func (b *Binder) forgetClaims(assignment *adapter.Assignment) {
	if assignment == nil || assignment.Devices == nil {
		return
	}
	for _, claim := range assignment.Devices.Claims {
		if b.lastUser[claim.UID] == assignment {
			delete(b.lastUser, claim.UID)
		}
	}
}

// awaitsDevices reports whether a device must be attached before its pod can be bound, which may fail minutes later.
func awaitsDevices(place placement.Place) bool {
	return slices.ContainsFunc(place.Devices, func(allocation *dra.Allocation) bool { return allocation.Waits })
}
