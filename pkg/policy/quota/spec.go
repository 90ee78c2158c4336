package quota

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
)

// Spec is a queue as its owner declared it, in whichever dialect.
type Spec struct {
	Name, Parent string
	// Origin is the object that declares it. Of several for one name, the least holds.
	Origin string
	Quota
	// Weight is raised to 1 as the spec enters a Tree.
	Weight      int64
	Reclaimable bool
	Strict      bool
	Flavors     []Flavor
	// Namespaces says who may use the queue. Nil means anyone.
	Namespaces labels.Selector
	// Uncountable has the resources that it starts no work for, each with the limit on it that cannot be counted.
	Uncountable map[v1.ResourceName]v1.ResourceName
	// Implies, if not empty, names a queue with no quota that exists beside this one unless it is declared. Implied marks that one.
	Implies string
	Implied bool
	// Invalid, if not empty, says why the queue can start nothing.
	Invalid string
}

// Quota is a guarantee and a limit. A resource left out of Limit has no limit.
type Quota struct {
	Guaranteed, Limit amount.Amounts
}

// Flavor is quota on the nodes that have all of NodeLabels.
type Flavor struct {
	Name       string
	NodeLabels map[string]string
	Quota
}

func (f *Flavor) matches(nodeLabels map[string]string) bool {
	for key, want := range f.NodeLabels {
		if value, ok := nodeLabels[key]; !ok || value != want {
			return false
		}
	}
	return true
}

// NamespaceQueue names the queue that an ElasticQuota makes of its namespace. No label can name it.
func NamespaceQueue(namespace string) string { return "elasticquota/" + namespace }

// DeviceClassPrefix starts the name under which a queue may limit the devices of one DRA class.
const DeviceClassPrefix = "deviceclass/"

// FromQueue reads muster's own Queue.
func FromQueue(queue *v1alpha1.Queue) Spec {
	quota := func(declared v1alpha1.Quota) Quota {
		return Quota{Guaranteed: amount.FromList(declared.Guaranteed), Limit: amount.FromList(declared.Limit)}
	}
	spec := Spec{
		Name:        queue.Name,
		Parent:      queue.Spec.Parent,
		Quota:       quota(queue.Spec.Quota),
		Weight:      int64(ptr.Deref(queue.Spec.Weight, 1)),
		Reclaimable: ptr.Deref(queue.Spec.Reclaimable, true),
		Strict:      queue.Spec.Policy == v1alpha1.StrictFIFO,
	}
	for _, flavor := range queue.Spec.Flavors {
		spec.Flavors = append(spec.Flavors, Flavor{Name: flavor.Name, NodeLabels: flavor.NodeLabels, Quota: quota(flavor.Quota)})
	}
	if selector := queue.Spec.NamespaceSelector; selector != nil {
		var err error
		if spec.Namespaces, err = metav1.LabelSelectorAsSelector(selector); err != nil {
			spec.Invalid = fmt.Sprintf("has an invalid namespaceSelector: %v", err)
		}
	}
	return spec
}
