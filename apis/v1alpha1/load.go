package v1alpha1

// OverloadedTaint is the key of the NoSchedule taint that shows autoscalers a
// hot node. Cluster Autoscaler leaves its prefix out of node templates.
const OverloadedTaint = "status-taint.cluster-autoscaler.kubernetes.io/muster-overloaded"

// KeepAnnotation lists, with commas between them, the annotations that muster has put
// on a node so that autoscalers keep it while it has the OverloadedTaint.
const KeepAnnotation = "muster.dev/keep-annotations"

// Annotations that replace one of LoadAware's limits on one node.
const (
	// CPUThresholdAnnotation replaces thresholds.cpu, in percent.
	CPUThresholdAnnotation = "muster.dev/cpu-threshold"
	// MemoryThresholdAnnotation replaces thresholds.memory, in percent.
	MemoryThresholdAnnotation = "muster.dev/memory-threshold"
	// CPUMinFreeAnnotation replaces minFree.cpu, as a quantity.
	CPUMinFreeAnnotation = "muster.dev/cpu-min-free"
	// MemoryMinFreeAnnotation replaces minFree.memory, as a quantity.
	MemoryMinFreeAnnotation = "muster.dev/memory-min-free"

	// LimitOff is the value that lifts the limit.
	LimitOff = "off"
)
