package snapshot

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
)

// addDevices counts each node's own DRA devices as a resource, under the name that a queue knows them by.
func (s *Snapshot) addDevices() {
	devices := s.Ledger.Devices
	for _, room := range s.Rooms {
		room.Used = ledger.WithoutClasses(room.Used)
		capacity := devices.CapacityOf(room.Name)
		for name, supply := range devices.Supplies(room.Name) {
			if room.Allocatable[name] > 0 {
				continue // a device plugin serves it
			}
			room.Allocatable[name], room.Used[name] = capacity[name], supply.Total-supply.Free
			room.Parts[name] = supply.Free - int64(supply.Untouched)*amount.Whole
			if amount.NamesSlices(name) {
				room.Used[name], room.Parts[name] = int64(supply.Devices-supply.Unused)*amount.Whole, 0
			}
		}
	}
}

// Needs is the least that a waiting pod takes of a node, in the names of Room. Do not change it.
func (s *Snapshot) Needs(pod *ledger.Pod) amount.Amounts {
	devices, needs := s.Ledger.Devices, maps.Clone(s.Ledger.Devices.PriceOfRequests(pod.Requests))
	// Devices that cannot be seen, or that belong to no one node, are left to the scheduler.
	maps.DeleteFunc(needs, func(name v1.ResourceName, _ int64) bool {
		class := devices.ClassServing(name)
		return class != "" && (!s.Sees(Devices) || devices.Demands(dra.SpecFor(class, 1))[0][0].Remote)
	})
	for _, spec := range s.OwnClaims(pod) {
		needs.Add(devices.NamedRoomOf(spec), 1)
	}
	return needs
}

// OwnClaims returns the claims that a waiting pod would allocate, and that no sibling names.
func (s *Snapshot) OwnClaims(pod *ledger.Pod) (specs []*dra.Spec) {
	if !s.Sees(Devices) {
		return nil
	}
	for _, name := range ledger.ClaimNames(pod.Object) {
		if claim := s.Ledger.Devices.Claim(pod.Object.Namespace, name); claim != nil && claim.Allocation() == nil && s.namedBy[claim] == 1 {
			specs = append(specs, claim.Spec)
		}
	}
	return specs
}

func (s *Snapshot) countClaimNames() {
	s.namedBy = map[*ledger.Claim]int{}
	for pod := range s.Ledger.Pods() {
		for _, name := range ledger.ClaimNames(pod.Object) {
			s.namedBy[s.Ledger.Devices.Claim(pod.Object.Namespace, name)]++
		}
	}
}

// Takes is what a pod has of its node, in the names of Room. Do not change it.
func (s *Snapshot) Takes(pod *ledger.Pod) amount.Amounts {
	if len(pod.Claims()) == 0 {
		return pod.Requests
	}
	takes := maps.Clone(pod.Footprint())
	for name, value := range s.Ledger.Devices.Occupied(pod) {
		if class, implicit := dra.ClassOfImplicit(name); implicit && s.Ledger.Devices.NameOf(class) == name {
			takes[name] = value
		}
	}
	return takes
}

// Sharers returns the pods of a room that have parts of the same DRA device as this one, itself included. It is nil for a pod with no such part.
func (s *Snapshot) Sharers(room *Room, pod *ledger.Pod) []*ledger.Pod {
	boardOf := func(pod *ledger.Pod) int {
		for _, claim := range pod.Claims() {
			if allocation := claim.Allocation(); allocation != nil && allocation.InParts() {
				return s.Ledger.Devices.BoardOf(allocation)
			}
		}
		return 0
	}
	board := boardOf(pod)
	if board == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(room.Pods), func(other *ledger.Pod) bool { return boardOf(other) != board })
}

// Vacate takes a pod off its room, before it leaves the ledger.
func (s *Snapshot) Vacate(room *Room, pod *ledger.Pod) {
	sharers, takes := len(s.Sharers(room, pod)), s.Takes(pod)
	room.Used.Add(takes, -1)
	for name := range room.Parts {
		if part := takes[name] % amount.Whole; part > 0 && sharers == 1 {
			room.Parts[name] = max(0, room.Parts[name]-(amount.Whole-part))
		} else {
			room.Parts[name] += part
		}
	}
}

// MissingClaim returns the first of a pod's claims that does not exist, or nil. The scheduler does not look at such a pod.
func (s *Snapshot) MissingClaim(pod *v1.Pod) *v1.PodResourceClaim {
	for i := range pod.Spec.ResourceClaims {
		name, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i])
		if err != nil || name != nil && s.Sees(Devices) && s.Ledger.Devices.Claim(pod.Namespace, *name) == nil {
			return &pod.Spec.ResourceClaims[i]
		}
	}
	return nil
}

// UsesDevices reports whether DRA serves any of what a pod asks.
func (s *Snapshot) UsesDevices(pod *ledger.Pod) bool {
	return len(pod.Object.Spec.ResourceClaims) > 0 ||
		slices.ContainsFunc(pod.Requests.Names(), func(name v1.ResourceName) bool { return s.Ledger.Devices.ClassServing(name) != "" })
}
