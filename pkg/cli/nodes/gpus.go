package nodes

import (
	"maps"
	"math"

	v1 "k8s.io/api/core/v1"

	"k8s.io/apimachinery/pkg/api/resource"

	"muster.dev/muster/pkg/cli/fit"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/packing"
)

// GPUs sorts each GPU into one state.
type GPUs struct {
	Used int64 `json:"used"`
	// Held GPUs run nothing, and are kept for a preemptor.
	Held int64 `json:"held"`
	// Reserved GPUs run nothing, and are kept for work that waits for nodes to drain.
	Reserved int64 `json:"reserved"`
	Free     int64 `json:"free"`
	// Stranded GPUs are idle, and have too little CPU or memory left beside them.
	Stranded int64 `json:"stranded"`
	// Unavailable GPUs are idle, on a node that is cordoned, not ready or overloaded.
	Unavailable int64 `json:"unavailable"`
	// Unknown GPUs are idle, or used by pods that the user may not see.
	Unknown int64 `json:"unknown,omitempty"`
	// FreeInParts is the GPUs' worth that is idle on those that are used, where GPUs are shared or sliced.
	FreeInParts float64 `json:"freeInParts,omitempty"`
}

func (g *GPUs) add(other GPUs) {
	*g = GPUs{g.Used + other.Used, g.Held + other.Held, g.Reserved + other.Reserved, g.Free + other.Free, g.Stranded + other.Stranded,
		g.Unavailable + other.Unavailable, g.Unknown + other.Unknown, math.Round((g.FreeInParts+other.FreeInParts)*amount.Whole) / amount.Whole}
}

// All counts the GPUs in any state.
func (g GPUs) All() int64 {
	return g.Used + g.Held + g.Reserved + g.Free + g.Stranded + g.Unavailable + g.Unknown
}

func count(s *snapshot.Snapshot, room *snapshot.Room) GPUs {
	total, gpus := countUsed(s, room)
	idle := max(0, total-gpus.Used)
	if len(closures(room.Node)) > 0 {
		return GPUs{Used: gpus.Used, Unavailable: idle}
	}
	var reserved float64
	for _, reserver := range room.Reservers {
		reserved += max(0, reserver.Estimate.ReservedNodes[room.Name])
	}
	gpus.Held = min(idle, fit.GPUs(room.Held, room.Labels)/amount.Whole)
	gpus.Reserved = int64(min(float64(idle-gpus.Held), math.Ceil(reserved)))
	idle -= gpus.Held + gpus.Reserved
	if !s.Sees(snapshot.OtherPods) {
		return GPUs{Used: gpus.Used, Held: gpus.Held, Reserved: gpus.Reserved, Unknown: idle}
	}
	size := packing.Size{GPUs: float64(total), MilliCPU: room.Allocatable[v1.ResourceCPU], Memory: room.Allocatable[v1.ResourceMemory]}
	gpus.Stranded = int64(packing.Stranded(size, packing.Size{GPUs: float64(idle), MilliCPU: room.Free(v1.ResourceCPU), Memory: room.Free(v1.ResourceMemory)}))
	gpus.Free = idle - gpus.Stranded
	return gpus
}

// countUsed takes a GPU as used if any part of it is. Slices from a device plugin fill one GPU's worth after another.
func countUsed(s *snapshot.Snapshot, room *snapshot.Room) (total int64, gpus GPUs) {
	fromPlugin := func(amounts amount.Amounts) float64 {
		own := maps.Clone(amounts)
		maps.DeleteFunc(own, func(name v1.ResourceName, _ int64) bool {
			return room.Status.Allocatable.Name(name, resource.DecimalSI).IsZero()
		})
		return math.Round(float64(fit.GPUs(own, room.Labels))/10) / 100
	}
	devices, all, used := s.Ledger.Devices.SupplyAmong(room.Name, fit.IsGPU), fromPlugin(room.Allocatable), fromPlugin(room.Used)
	return int64(math.Ceil(all)) + devices.Total/amount.Whole, GPUs{
		Used:        int64(math.Ceil(used)) + devices.Total/amount.Whole - int64(devices.Untouched),
		FreeInParts: math.Round(max(0, min(all, math.Ceil(used))-used)*amount.Whole+float64(devices.Free-int64(devices.Untouched)*amount.Whole)) / amount.Whole,
	}
}
