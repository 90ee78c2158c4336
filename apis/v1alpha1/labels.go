package v1alpha1

// Labels and annotations that users set.
const (
	// QueueLabel names a queue, on a pod, its group or its namespace.
	QueueLabel = "muster.dev/queue"
	// MinMemberLabel gives a gang's minimum on its pods.
	MinMemberLabel = "muster.dev/min-member"
	// RoleLabel names a member's role in its gang, and RoleMinMemberLabel gives that role's minimum.
	RoleLabel          = "muster.dev/role"
	RoleMinMemberLabel = "muster.dev/role-min-member"
	// RestartAfterAnnotation is how long a started gang may stay below its minimum before the rest is evicted.
	RestartAfterAnnotation = "muster.dev/restart-after"
	// TimeLimitAnnotation is how long a pod, or each pod of a group or a Job, runs at most after it is bound.
	TimeLimitAnnotation = "muster.dev/time-limit"
	// GangByAnnotation lists, with commas, the label keys whose values tell one
	// gang from another.
	GangByAnnotation = "muster.dev/gang-by"
	// RequiredTopologyAnnotation lists node labels, the widest first, that a gang stays inside one value of.
	RequiredTopologyAnnotation = "muster.dev/required-topology"
	// PreferredTopologyAnnotation lists those that a gang spans few values of.
	PreferredTopologyAnnotation = "muster.dev/preferred-topology"
	// RoleTopologyAnnotation lists those that the members of a pod's role stay inside one value of.
	RoleTopologyAnnotation = "muster.dev/role-topology"
	// SegmentSizeAnnotation is how many members, in rank order, come and go together.
	// SegmentTopologyAnnotation lists the node labels that each such segment stays inside one value of.
	SegmentSizeAnnotation     = "muster.dev/segment-size"
	SegmentTopologyAnnotation = "muster.dev/segment-topology"
	// RankLabel is a member's place in its gang's order, where no controller gives it an index.
	RankLabel = "muster.dev/rank"
)

// Annotations that muster writes.
const (
	// ChargedQueueAnnotation records "<queue>/<pod UID>" when a pod is bound, so
	// that relabelling frees no quota. The UID voids a copy on another pod.
	ChargedQueueAnnotation = "muster.dev/charged-queue"
	// ChargedUserAnnotation records "<label>=<value>,.../<pod UID>" in the same way, for the labels that name its user.
	ChargedUserAnnotation = "muster.dev/charged-user"
	// EndsAnnotation records "<RFC 3339 time>/<pod UID>" in the same way, for the end of its time limit.
	EndsAnnotation = "muster.dev/ends"
	// StartMinimumAnnotation records the gang's minimum when a member is bound,
	// so that a raised minimum is not taken for a start that was cut short.
	StartMinimumAnnotation = "muster.dev/start-minimum"
	// PositionAnnotation records a member's place, from 1, among those that form
	// segments with it, so that it stays in its segment while siblings come and go.
	PositionAnnotation = "muster.dev/position"
	// RequeuedAnnotation has the UID of a victim whose Job's finalizer was taken
	// off, so that any leader can put that back if the pod is spared.
	RequeuedAnnotation = "muster.dev/requeued"
	// DiagnosisAnnotation says, as JSON, why a pod waits. It is emptied when the pod is bound.
	DiagnosisAnnotation = "muster.dev/diagnosis"
	// AdmittedGroupsAnnotation lists, on a ResourceQuota, the PodGroups that may create pods.
	AdmittedGroupsAnnotation = "muster.dev/admitted-groups"
	// BarredRequestsAnnotation lists, on a ResourceQuota, what the new pods of PodGroups may not ask for.
	BarredRequestsAnnotation = "muster.dev/barred-requests"
)

// Reasons of a waiting pod's PodScheduled condition, beside Kubernetes' own
// Unschedulable. Autoscalers add no node for these.
const (
	ReasonWaitingForGang  = "WaitingForGang"
	ReasonWaitingForQueue = "WaitingForQueue"
)
