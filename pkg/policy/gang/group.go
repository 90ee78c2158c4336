package gang

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	sigs "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/timelimit"
	"muster.dev/muster/pkg/policy/topology"
)

// Group is an object that describes a gang, in whichever dialect.
type Group struct {
	Key     Key
	UID     types.UID
	Created time.Time
	// Minimum is 0 if the group makes no gang.
	Minimum      int
	MinResources amount.Amounts
	// RoleMinimums, if not nil, is how many of the minimum must be of each role.
	RoleMinimums map[string]int
	// SubGroups make roles of the pods that they select.
	SubGroups []SubGroupPolicy
	// PriorityClass is as the group names it. Priority is its value, or nil unless the administrator allows that class.
	PriorityClass string
	Priority      *int32
	RestartAfter  RestartAfter
	TimeLimit     timelimit.Limit
	// Queue is named by muster's label, and VolcanoQueue by Volcano's field. See QueueOf.
	Queue, VolcanoQueue string
	Topology            topology.Constraint
	Segmentation        Segmentation
	// PermitTimeout, if not 0, replaces the profile's.
	PermitTimeout time.Duration
	// Indivisible gangs lose no member singly, not even above their minimum.
	Indivisible, Unpreemptable, NeverPreempts bool
	// Problem, if not empty, is a hard constraint that muster cannot honour. The gang waits.
	Problem string
}

// NewGroup reads what every kind of group object may say in its metadata.
func NewGroup(source Source, object *metav1.ObjectMeta) *Group {
	group := &Group{
		Key:     Key{Source: source, Namespace: object.Namespace, Name: object.Name},
		UID:     object.UID,
		Created: object.CreationTimestamp.Time,
		Queue:   object.Labels[v1alpha1.QueueLabel],

		RestartAfter: restartAfterOf(object),
		TimeLimit:    timelimit.Of(object),
	}
	var a annotations
	group.Topology, group.Segmentation = a.ofGang(object), a.segments(object)
	group.Problem = a.problem
	return group
}

// FromPodGroup reads a scheduling.x-k8s.io PodGroup.
func FromPodGroup(object *sigs.PodGroup) *Group {
	group := NewGroup(ByPodGroup, &object.ObjectMeta)
	group.Minimum, group.MinResources = max(0, int(object.Spec.MinMember)), amount.FromQuotaKeys(object.Spec.MinResources)
	group.PermitTimeout = time.Duration(max(0, ptr.Deref(object.Spec.ScheduleTimeoutSeconds, 0))) * time.Second
	return group
}
