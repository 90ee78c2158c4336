// Package preference tells muster's heavy scores when to give way to a
// preference that a user wrote.
package preference

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
)

// Spreads reports whether the pod asks to be kept apart from other pods where possible.
func Spreads(pod *v1.Pod) bool {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil &&
		len(affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 {
		return true
	}
	return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(constraint v1.TopologySpreadConstraint) bool {
		return constraint.WhenUnsatisfiable == v1.ScheduleAnyway
	})
}

// Attracts reports whether the pod prefers certain nodes, or the company of certain pods.
func Attracts(pod *v1.Pod) bool {
	affinity := pod.Spec.Affinity
	return affinity != nil &&
		(affinity.NodeAffinity != nil && len(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
			affinity.PodAffinity != nil && len(affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0)
}

// Repels reports whether the node has a PreferNoSchedule taint that the pod does not tolerate.
func Repels(node *v1.Node, pod *v1.Pod) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool {
		return taint.Effect == v1.TaintEffectPreferNoSchedule &&
			!corev1helpers.TolerationsTolerateTaint(klog.Background(), pod.Spec.Tolerations, &taint, true)
	})
}
