// Package ledger is muster's one state: every pod by UID, the gang that it is
// in, and what it costs which queue. Every method is idempotent, so events may
// repeat. It knows no client or clock, and is not safe for concurrent use.
package ledger

import (
	"iter"
	"maps"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
)

// Ledger follows the cluster. Changes take full effect at Settle.
type Ledger struct {
	Quotas          *quota.Tree
	Devices         *Devices
	History         *History
	PriorityClasses *PriorityClasses
	GPUTime         *GPUTime
	Warnings        *Warnings
	TimeLimits      *TimeLimits
	Network         *Network
	// MembershipOf finds a pod's gang. Replace it only before the first pod is added.
	MembershipOf func(*v1.Pod) gang.Membership

	pods       map[types.UID]*Pod
	workloads  map[gang.Key]*Workload
	groups     groupIndex
	nodes      nodeIndex
	namespaces map[string]labels.Set
	// podsIn counts the pods of each namespace.
	podsIn map[string]int

	leaving sets.Set[*Pod]
	// priorities counts the pods that have a node.
	priorities map[int32]int
	lastSerial uint64

	unsettled sets.Set[*Pod]
	changes   Changes
}

// Changes is what happened between two calls of Settle.
type Changes struct {
	// Workloads have new tallies. Those with no pods left are gone.
	Workloads sets.Set[*Workload]
	// Groups may have a new status.
	Groups sets.Set[gang.Key]
	// Rules means that a queue or a namespace changed, so any workload may have another answer.
	Rules bool
	// Charged and Refunded mean that some queue's use rose or fell.
	Charged, Refunded bool
	// Nodes means that some node came, went, or changed its labels or its size.
	Nodes bool
	// Lost means that a paused queue has lost a pod, which may be replaced.
	Lost    bool
	Devices DeviceChanges
}

func newChanges() Changes {
	return Changes{Workloads: sets.New[*Workload](), Groups: sets.New[gang.Key]()}
}

// New returns an empty ledger.
func New() *Ledger {
	l := &Ledger{
		MembershipOf: gang.Of,
		Quotas:       quota.NewTree(),
		pods:         map[types.UID]*Pod{},
		workloads:    map[gang.Key]*Workload{},
		groups:       groupIndex{},
		nodes:        nodeIndex{},
		namespaces:   map[string]labels.Set{},
		podsIn:       map[string]int{},
		leaving:      sets.New[*Pod](),
		priorities:   map[int32]int{},
		unsettled:    sets.New[*Pod](),
		changes:      newChanges(),
	}
	l.Devices, l.Network = newDevices(l), &Network{ledger: l}
	l.History = newHistory(l)
	l.GPUTime, l.Warnings, l.TimeLimits = newGPUTime(l), newWarnings(l), newTimeLimits(l)
	l.PriorityClasses = &PriorityClasses{ledger: l, allowed: sets.New[string](), classes: map[string]priorityClass{}}
	return l
}

// Settle brings charges and tallies up to date, and returns what changed.
func (l *Ledger) Settle() Changes {
	l.changes.Rules = l.Quotas.Settle() || l.changes.Rules
	l.Devices.settle()
	if l.changes.Rules {
		for _, pod := range l.pods {
			if pod.Node != "" && (!pod.recorded || l.hasNewUsers(pod)) {
				l.unsettled.Insert(pod)
			}
		}
	}
	if l.unsettled.Len() > 0 {
		for pod := range l.unsettled {
			l.recharge(pod)
		}
		l.unsettled = sets.New[*Pod]()
	}
	for workload := range l.changes.Workloads {
		workload.count()
	}
	changes := l.changes
	l.changes = newChanges()
	return changes
}

// hasNewUsers reports whether the pod's queue now tells its users apart by something that the pod's charge lacks.
func (l *Ledger) hasNewUsers(pod *Pod) bool {
	return l.Quotas.Queue(pod.named).UserOf(pod.Object.Namespace, pod.Object.Labels, pod.user) != pod.user
}

// Settled reports whether Settle has nothing to apply or to return.
func (l *Ledger) Settled() bool {
	c := &l.changes
	return l.Quotas.Settled() && l.unsettled.Len() == 0 && c.Workloads.Len() == 0 && c.Groups.Len() == 0 && !c.Rules && !c.Charged && !c.Refunded && !c.Nodes && !c.Lost &&
		l.Devices.Settled() && !c.Devices.Freed && !c.Devices.CameOrWent
}

// Pod returns the pod, or nil.
func (l *Ledger) Pod(uid types.UID) *Pod { return l.pods[uid] }

// Workloads yields every gang and lone pod, in no order.
func (l *Ledger) Workloads() iter.Seq[*Workload] { return maps.Values(l.workloads) }

// Leaving yields the pods that still have a node but are on their way out.
func (l *Ledger) Leaving() iter.Seq[*Pod] { return maps.Keys(l.leaving) }

// LowestPriority is that of the pods that have a node. It is false if none has.
func (l *Ledger) LowestPriority() (lowest int32, found bool) {
	for priority := range l.priorities {
		if !found || priority < lowest {
			lowest, found = priority, true
		}
	}
	return lowest, found
}

// SetNamespace notes a namespace's labels.
func (l *Ledger) SetNamespace(namespace *v1.Namespace) {
	if old, known := l.namespaces[namespace.Name]; !known || !maps.Equal(old, namespace.Labels) {
		l.namespaces[namespace.Name] = namespace.Labels
		l.changes.Rules = l.changes.Rules || l.podsIn[namespace.Name] > 0
	}
}

// DeleteNamespace forgets a namespace.
func (l *Ledger) DeleteNamespace(name string) { delete(l.namespaces, name) }
