package gang

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

// Evicted reports whether the pod was told to stop by the cluster, whoever did it.
// Its exit status then says nothing of its work.
func Evicted(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition v1.PodCondition) bool {
		return condition.Type == v1.DisruptionTarget && condition.Status == v1.ConditionTrue
	})
}

// EndedByEviction reports whether a pod's last phase is only how it took its eviction, so that its
// group has neither succeeded nor failed by it. A pod that the kubelet evicts is left behind, and has failed.
func EndedByEviction(pod *v1.Pod) bool {
	phase := pod.Status.Phase
	return (phase == v1.PodSucceeded || phase == v1.PodFailed && pod.DeletionTimestamp != nil) && Evicted(pod)
}
