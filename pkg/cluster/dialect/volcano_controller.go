package dialect

import (
	"fmt"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/pkg/policy/gang"
)

const (
	// VolcanoMinMember is the annotation from which Volcano's controller takes the minimum of a group that it makes.
	VolcanoMinMember = "scheduling.volcano.sh/group-min-member"
	// VolcanoQueueGate is the scheduling gate that Volcano's webhook adds and its scheduler removes, and the annotation that asks for it.
	VolcanoQueueGate = "scheduling.volcano.sh/queue-allocation-gate"
)

// GroupDelay is how long a new pod should wait for its group's name. Volcano's
// controller, which is there if its queues are, adds that only once the pod exists.
func GroupDelay(pod *v1.Pod, volcanoInstalled bool) time.Duration {
	if volcanoInstalled && metav1.GetControllerOfNoCopy(pod) != nil && getsVolcanoGroup(pod) {
		return 2 * time.Second
	}
	return 0
}

// AwaitedGroup says why a pod must not run before Volcano's controller has put it into a group, or returns "".
// That controller reads the minimum from the pod's owners, which ofOwner does here. The pod's own is heeded too.
func AwaitedGroup(pod *v1.Pod, ofOwner func(metav1.OwnerReference) string) string {
	if !getsVolcanoGroup(pod) {
		return ""
	}
	carrier, text := "the pod", pod.Annotations[VolcanoMinMember]
	for _, owner := range pod.OwnerReferences {
		if value := ofOwner(owner); value != "" {
			carrier, text = "its "+owner.Kind, value
			break
		}
	}
	// Volcano takes anything else for 1.
	minimum, err := strconv.ParseInt(text, 10, 32)
	if err != nil || minimum <= 1 {
		return ""
	}
	return fmt.Sprintf("%s has %s: %d, and Volcano's controller has not yet put the pod into a PodGroup", carrier, VolcanoMinMember, minimum)
}

// getsVolcanoGroup assumes that Volcano's controller serves only its default scheduler name.
func getsVolcanoGroup(pod *v1.Pod) bool {
	return pod.Spec.SchedulerName == volcanoScheduler && gang.Of(pod).Key.Source == gang.Lone
}

// HasVolcanoQueueGate reports whether Volcano's scheduler would remove a gate from the pod.
func HasVolcanoQueueGate(pod *v1.Pod) bool {
	for _, gate := range pod.Spec.SchedulingGates {
		if gate.Name == VolcanoQueueGate {
			return pod.Annotations[VolcanoQueueGate] == "true"
		}
	}
	return false
}
