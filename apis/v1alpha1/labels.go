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
	// RequiredTopologyAnnotation names the node label that a gang stays inside one value of.
	RequiredTopologyAnnotation = "muster.dev/required-topology"
	// PreferredTopologyAnnotation names the node label that a gang spans few values of.
	PreferredTopologyAnnotation = "muster.dev/preferred-topology"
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
