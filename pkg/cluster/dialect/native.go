package dialect

import (
	native "k8s.io/api/scheduling/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/topology"
)

type nativeStatus struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// NativePodGroups is Kubernetes' own PodGroup.
var NativePodGroups = &Kind{
	Resource: native.SchemeGroupVersion.WithResource("podgroups"), Kind: "PodGroup", Namespaced: true,
	Without: "Kubernetes' own PodGroups, which need the API server's GenericWorkload gate",
	Source:  gang.BySchedulingGroup,
	read:    reader(readNativeGroup), status: writer(nativeGroupStatus),
}

func readNativeGroup(object *Object, spec *native.PodGroupSpec, _ *nativeStatus) {
	group := object.Group
	if policy := spec.SchedulingPolicy.Gang; policy != nil {
		group.Minimum = max(0, int(policy.MinCount))
	}
	group.PriorityClass = spec.PriorityClassName
	group.NeverPreempts = ptr.Deref(spec.PreemptionPolicy, "") == native.PreemptNever
	group.Indivisible = spec.DisruptionMode != nil && spec.DisruptionMode.All != nil
	var keys []native.TopologyConstraint
	if spec.SchedulingConstraints != nil {
		keys = spec.SchedulingConstraints.Topology
	}
	if len(keys) > 0 || group.Indivisible {
		group.Minimum = max(1, group.Minimum) // the pods are tied together also under the basic policy
	}
	switch {
	case spec.ParentCompositePodGroupName != nil:
		group.Problem = "its PodGroup has spec.parentCompositePodGroupName, which muster does not implement"
	case len(spec.ResourceClaims) > 0:
		group.Problem = "its PodGroup has spec.resourceClaims, which muster does not implement; name the claim on the pods"
	case len(keys) > 1 || len(keys) == 1 && group.Topology.Required != "" && string(group.Topology.Required) != keys[0].Key:
		group.Problem = "its PodGroup requires more than one topology, which muster does not implement"
	case len(keys) == 1:
		group.Topology.Required = topology.Levels(keys[0].Key)
	}
}

// nativeGroupStatus keeps kube-scheduler's one condition, which stays true once the gang has started.
func nativeGroupStatus(status nativeStatus, view *View) nativeStatus {
	if meta.IsStatusConditionTrue(status.Conditions, native.PodGroupInitiallyScheduled) {
		return status
	}
	scheduled := 0
	for member := range view.Members {
		if member.Object.Spec.NodeName != "" || member.Stage == gang.Finished {
			scheduled++
		}
	}
	condition := metav1.Condition{Type: native.PodGroupInitiallyScheduled, Status: metav1.ConditionTrue, Reason: "Scheduled"}
	if scheduled < max(1, view.Group.Minimum) {
		if view.Waiting == "" {
			return status
		}
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, native.PodGroupReasonUnschedulable, view.Waiting
	}
	meta.SetStatusCondition(&status.Conditions, condition)
	return status
}
