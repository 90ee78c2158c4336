// Package hooks is where muster's plugins meet its scheduler. The scheduler asks
// the plugins of a workload's profile for every rule about gangs, queues and
// evictions, and plugins ask their Host for what only it can do.
//
// Hooks run on the scheduling goroutine, and must be quick. They may change
// from one release to the next. Package apis/extension has those that do not.
package hooks

import (
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/policy/victim"
)

// Admitter keeps workloads out of the line.
type Admitter interface {
	// Admit returns nil, or why the workload may not be tried. It is asked again when a member, the group or the queue changes.
	Admit(*QueuedWorkload) *diagnosis.Diagnosis
}

// Sorter decides a workload's place in the line.
type Sorter interface {
	// Sort adds to a key that has the workload's priority and age.
	Sort(*QueuedWorkload, *order.SortKey)
}

// GangPolicy ties pods into gangs. A profile has at most one, and without it every pod is scheduled alone.
type GangPolicy interface {
	// Permit must make a pod wait if its cycle has a Barrier. The scheduler lets it go.
	fwk.PermitPlugin
	MembershipOf(*v1.Pod) gang.Membership
	// GroupPriorityClasses are those that count when a group object names them.
	GroupPriorityClasses() []string
	// Patience is how long after its last new member a gang that could go on waits for more.
	Patience(*QueuedWorkload) time.Duration
	// ReservesFrom is when a workload that does not fit may begin to keep nodes as they drain. It is false for never.
	ReservesFrom(*QueuedWorkload) (time.Time, bool)
	// MaxReservedPercent bounds the part of the cluster that the reservations after the first take together.
	MaxReservedPercent() int64
	// UndoAt is when the placed members of an incomplete start are to be evicted, and why. It is zero for never.
	UndoAt(*QueuedWorkload) (at time.Time, why string)
	// RestartAfter is how long the gang may stay broken before the rest of it is evicted. It is 0 for ever.
	RestartAfter(*QueuedWorkload) time.Duration
}

// QueuePolicy puts workloads into queues. A profile has at most one, and without it no limit binds its pods.
type QueuePolicy interface {
	// UseLedger is called once, before the ledger has any object.
	UseLedger(*ledger.Ledger) error
	// Assign finds the workload's queue.
	Assign(*ledger.Workload) ledger.Admission
	// Charge corrects the Charges of a workload in a queue, which start as its requests, and sets its MinCharge.
	// It may leave out some Candidates, but not all.
	Charge(*QueuedWorkload)
	// Owed reports whether the workload would run within a guarantee that counts against the work of a queue, or of none for nil.
	Owed(w *QueuedWorkload, against *quota.Queue) bool
	// NewReclaim starts the queues' rules for one search for victims.
	NewReclaim(preemptor *QueuedWorkload) Reclaim
}

// Reclaim applies the queues' rules to one preemptor. A plan reclaims at some
// levels of the preemptor's path, and stays within the guarantees there.
type Reclaim interface {
	// Possible is false if the preemptor can reclaim nothing.
	Possible() bool
	// Consider describes a victim by its charge. lacks lists what the preemptor is short of on the victim's node, or in quota.
	Consider(charge *quota.Charge, lacks []v1.ResourceName) ReclaimVictim
	// Headroom is how much more of a resource the preemptor may charge to an account, if its GPUs cover so much.
	Headroom(account *quota.Account, name v1.ResourceName, levels quota.Levels, covered int64) int64
}

// ReclaimVictim follows a plan as it grows, because each eviction changes what the next may take.
type ReclaimVictim interface {
	// Level is the one at which the victim can be reclaimed. It is empty if it cannot be.
	Level() quota.Levels
	// Reclaimable reports whether it can be reclaimed next.
	Reclaimable() bool
	// Move notes that the plan takes the victim (1), or puts it back (-1).
	Move(direction int64)
	// KeepsGuarantee reports whether its queue still has its guarantee, less all that the plan has taken.
	KeepsGuarantee() bool
}

// PreemptionPolicy says who may evict by priority, and what that costs. A profile has at most one, and without it nothing is preempted.
type PreemptionPolicy interface {
	// PostFilter must call SearchVictims, so that the search has its configured place among other PostFilter plugins.
	fwk.PostFilterPlugin
	// MayPreempt is false for a workload that evicts nothing, by priority or by reclaim.
	MayPreempt(*QueuedWorkload) bool
	// Outranks reports whether the workload may evict work of this priority. If so, it outranks all lower ones too.
	Outranks(preemptor *QueuedWorkload, priority int32) bool
	// Cost gives the Priority, GPUs and GPUSeconds that evicting a member of a workload destroys. GPUs are in thousandths.
	Cost(pod *ledger.Pod, of *ledger.Workload, now time.Time) victim.Cost
}
