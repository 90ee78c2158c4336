package dialect

import (
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/pkg/policy/gang"
)

// GroupDelay is how long a new pod should wait for its group's name. Volcano's
// controller, which is there if its queues are, adds that only once the pod exists.
func GroupDelay(pod *v1.Pod, volcanoInstalled bool) time.Duration {
	if volcanoInstalled && pod.Spec.SchedulerName == volcanoScheduler && metav1.GetControllerOfNoCopy(pod) != nil && gang.Of(pod).Key.Source == gang.Lone {
		return 2 * time.Second
	}
	return 0
}
