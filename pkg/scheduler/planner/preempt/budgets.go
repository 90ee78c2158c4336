package preempt

import (
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// budgets indexes the disruption budgets for one search.
type budgets struct {
	allowed     []int
	byNamespace map[string][]budget
}

type budget struct {
	index    int
	selector labels.Selector
	object   *policyv1.PodDisruptionBudget
}

func (s *search) newBudgets() *budgets {
	b := &budgets{byNamespace: map[string][]budget{}}
	for _, object := range s.Budgets() {
		// A selector that does not parse selects nothing, as in the disruption controller.
		if selector, err := metav1.LabelSelectorAsSelector(object.Spec.Selector); err == nil {
			b.byNamespace[object.Namespace] = append(b.byNamespace[object.Namespace], budget{len(b.allowed), selector, object})
			b.allowed = append(b.allowed, int(object.Status.DisruptionsAllowed))
		}
	}
	// A budget's status cannot know of evictions that are decided but not yet made.
	for _, pod := range s.leaving {
		if pod.Object.DeletionTimestamp == nil {
			for _, index := range b.covering(pod.Object) {
				b.allowed[index] = max(0, b.allowed[index]-1)
			}
		}
	}
	return b
}

// covering returns the budgets that evicting the pod would spend.
func (b *budgets) covering(pod *v1.Pod) []int {
	var indexes []int
	for _, budget := range b.byNamespace[pod.Namespace] {
		if _, spent := budget.object.Status.DisruptedPods[pod.Name]; !spent && budget.selector.Matches(labels.Set(pod.Labels)) {
			indexes = append(indexes, budget.index)
		}
	}
	return indexes
}
