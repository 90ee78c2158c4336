package planner

import (
	"time"

	resourceapi "k8s.io/api/resource/v1"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
	"muster.dev/muster/pkg/scheduler/wake"
)

// Action is what to do with a workload.
type Action string

const (
	// Place binds members to the Places.
	Place Action = "Place"
	// Preempt holds the Places, and evicts the victims of the Preemption.
	Preempt Action = "Preempt"
	// KeepHold goes on waiting for the room that the workload holds. Its Places, if any, say which devices to wait for now.
	KeepHold Action = "KeepHold"
	// Reserve holds the Places while they drain.
	Reserve Action = "Reserve"
	// Wait ends the workload's hold, if it has one.
	Wait Action = "Wait"
	// Defer means that it fits only in room that work ahead of it must be offered first.
	Defer Action = "Defer"
	// PassOver means that it fits in the Places, but that the Reclaimers might take them from it at once.
	PassOver Action = "PassOver"
	// Fail means that planning met Err.
	Fail Action = "Fail"
)

// Decision is the planner's answer for one workload. Making it has changed nothing.
type Decision struct {
	Action Action
	Places []placement.Place
	// Preemption is the plan of Preempt. With Wait or Reserve, it is one that dryRun keeps from being carried out, or nil.
	Preemption *preempt.Plan
	// Drain is set for Reserve.
	Drain      hold.Drain
	Reclaimers []*hooks.QueuedWorkload
	Err        error

	// Abandoned are claims that a failed start has left allocated. They must be released before anything is evicted for the workload.
	Abandoned []*resourceapi.ResourceClaim
	// Diagnosis is what to tell the waiting members. It is nil if they are to be told nothing new.
	Diagnosis *diagnosis.Diagnosis
	// WakeOn and RetryAt say what may change the answer. RetryAt may be zero.
	WakeOn  wake.Interest
	RetryAt time.Time
	// HotNodes are the nodes that only their load keeps from the workload, if nothing else is in its way.
	HotNodes []string

	// RoomTaken means that another scheduler took the room that the workload had evicted for.
	RoomTaken bool
	// SearchTimedOut means that the search for victims, or for nodes to reserve, needs a larger budget.
	SearchTimedOut bool
	// ReserveNotBefore, if not zero, begins a pause after a reservation that led nowhere.
	ReserveNotBefore time.Time
}
