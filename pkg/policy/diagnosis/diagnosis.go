// Package diagnosis is why a pod waits, as data. The scheduler renders the
// pod's message from it and stores it beside that message, and kubectl muster
// reads it back.
package diagnosis

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/quota"
)

// Cause is the first thing in a pod's way. A reader must expect causes that it does not know.
type Cause string

const (
	// MembersMissing means that the gang has too few pods.
	MembersMissing Cause = "MembersMissing"
	// InvalidGang means that a label or the group object is wrong, as Detail says.
	InvalidGang Cause = "InvalidGang"
	// GroupPending means that a controller has yet to put the pod into its group, as Detail says.
	GroupPending Cause = "GroupPending"
	// QueueRefuses means that the work may not use its queue, as Detail says.
	QueueRefuses Cause = "QueueRefuses"
	// QueuePaused means that the work's queue, or one above it, starts nothing new, as Detail says.
	QueuePaused Cause = "QueuePaused"
	// QueueLimit means that more nodes would not help, because of the Shortfalls.
	QueueLimit Cause = "QueueLimit"
	// StrictOrder means that other work is first in a StrictFIFO queue.
	StrictOrder Cause = "StrictOrder"
	// NoRoom means that too few nodes take the members, as Nodes says.
	NoRoom Cause = "NoRoom"
	// Preempting means that room is held for the work while its victims exit.
	Preempting Cause = "Preempting"
	// PlanningTimedOut means that a plan took longer than the time in Detail.
	PlanningTimedOut Cause = "PlanningTimedOut"
	// Rejected means that a plugin refused the planned node, as Detail says.
	Rejected Cause = "Rejected"
	// SchedulerError means that planning or binding failed, as Detail says.
	SchedulerError Cause = "SchedulerError"
)

// Diagnosis names no pod, so it shows a tenant nothing of another namespace.
type Diagnosis struct {
	Cause Cause `json:"cause"`
	// Gang is nil for a lone pod.
	Gang  *Gang  `json:"gang,omitempty"`
	Queue string `json:"queue,omitempty"`
	// Shortfalls are the limits that stop the work, or that close some nodes to it.
	Shortfalls []Shortfall `json:"shortfalls,omitempty"`
	Nodes      *Nodes      `json:"nodes,omitempty"`
	Preemption Preemption  `json:"preemption,omitempty"`
	// Estimate is no part of the message or of the Identity.
	Estimate
	// Detail is text for people. No code reads it.
	Detail string `json:"detail,omitempty"`
}

// Gang has the counts that matter to the cause.
type Gang struct {
	// Name has the namespace too.
	Name string `json:"name"`
	// Present of the Minimum exist, and Gated more may not be scheduled yet.
	Minimum int `json:"minimum,omitempty"`
	Present int `json:"present,omitempty"`
	Gated   int `json:"gated,omitempty"`
	// ShortRole, which may be a segment, lacks RoleLacks members.
	ShortRole      string `json:"shortRole,omitempty"`
	ShortIsSegment bool   `json:"shortIsSegment,omitempty"`
	RoleLacks      int    `json:"roleLacks,omitempty"`
	// ResourceQuota describes one that has no room for the missing members.
	ResourceQuota string `json:"resourceQuota,omitempty"`
	// Fit of the Need members that must start together found a node. Need is 0 once the gang has its minimum.
	Need int `json:"need,omitempty"`
	Fit  int `json:"fit,omitempty"`
}

// Shortfall is a limit that has no room for the work, in the units of package amount.
type Shortfall shortfallIn[int64]

type shortfallIn[Number int64 | float64] struct {
	Queue    string          `json:"queue"`
	Flavor   string          `json:"flavor,omitempty"`
	User     string          `json:"user,omitempty"`
	Resource v1.ResourceName `json:"resource"`
	Asked    Number          `json:"asked"`
	// Used includes Held.
	Used Number `json:"used"`
	Held Number `json:"held,omitempty"`
	// Earmarked is what other work that lacks only nodes will use once they come. It keeps nothing from starting.
	Earmarked Number `json:"earmarked,omitempty"`
	Limit     Number `json:"limit"`
}

// Nodes says why the first member without a node found none.
type Nodes struct {
	Total int `json:"total"`
	// Hopeless of them would refuse it whatever were evicted.
	Hopeless int `json:"hopeless,omitempty"`
	// Refusal is a plugin's for all nodes at once. Otherwise Reasons counts the nodes by why they refused.
	Refusal string         `json:"refusal,omitempty"`
	Reasons map[string]int `json:"reasons,omitempty"`
	// Topology lists the labels that the gang must stay inside one value of. The counts are for the closest domain.
	Topology string `json:"topology,omitempty"`
	// Misfit is nil unless some members found no domain.
	Misfit *Misfit `json:"misfit,omitempty"`
	// Full, Held and Hot mean that some node refused for its requests, for room held for other work, or for its load.
	Full bool `json:"full,omitempty"`
	Held bool `json:"held,omitempty"`
	Hot  bool `json:"hot,omitempty"`
	// OnlyLoad means that the work would fit but for the nodes' load.
	OnlyLoad bool `json:"onlyLoad,omitempty"`
}

// Preemption says why nothing is evicted for the work.
type Preemption string

const (
	// DryRun means that there is a plan, which dryRun keeps from being carried out.
	DryRun Preemption = "DryRun"
	// BackingOff means that the last preemption failed, or lost its room to another scheduler.
	BackingOff Preemption = "BackingOff"
	// Never means that the work's preemptionPolicy forbids it.
	Never Preemption = "Never"
	// NoVictims means that the pods which it may evict would not make room.
	NoVictims Preemption = "NoVictims"
	// TimedOut means that the search for victims is tried again with more time.
	TimedOut Preemption = "TimedOut"
)

// Reason is that of the pod's PodScheduled condition. Only a lack of nodes is Unschedulable, because autoscalers act on that.
func (d *Diagnosis) Reason() string {
	switch d.Cause {
	case "":
		return ""
	case MembersMissing, InvalidGang, GroupPending, PlanningTimedOut:
		return v1alpha1.ReasonWaitingForGang
	case QueueRefuses, QueuePaused, QueueLimit, StrictOrder:
		return v1alpha1.ReasonWaitingForQueue
	case SchedulerError:
		return v1.PodReasonSchedulerError
	default:
		return v1.PodReasonUnschedulable
	}
}

// ShortfallsOf records limits with their present numbers: each limit once, in order.
func ShortfallsOf(limits []quota.Shortfall) []Shortfall {
	var shortfalls []Shortfall
	for _, short := range slices.Backward(limits) {
		account, name := short.Account, short.Resource
		shortfalls = append(shortfalls, Shortfall{Queue: account.Queue.Name, Flavor: account.Flavor, User: account.User, Resource: name,
			Asked: short.Asked, Used: account.Used[name], Held: account.Held[name], Limit: account.Limit[name]})
	}
	order := func(a, b Shortfall) int {
		return cmp.Or(cmp.Compare(a.Account().String(), b.Account().String()), cmp.Compare(a.Resource, b.Resource))
	}
	slices.SortStableFunc(shortfalls, order)
	return slices.CompactFunc(shortfalls, func(a, b Shortfall) bool { return order(a, b) == 0 })
}

// Missing is how much more quota the work needs.
func (s Shortfall) Missing() int64 { return s.Asked + s.Used + s.Earmarked - s.Limit }
