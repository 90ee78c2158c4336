package quota

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/timelimit"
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
	Paused  bool
	// TimeLimit is 0 for none.
	TimeLimit time.Duration
	// First has the place, from 1, of each namespace/name that goes before others of its priority.
	First map[string]int
	// PerUser is nil unless users take turns.
	PerUser *PerUser
	// Shadowed lists the keys of its quotas that count for nothing, because another names their resource.
	Shadowed []v1.ResourceName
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
	spec := Spec{
		Name:        queue.Name,
		Parent:      queue.Spec.Parent,
		Weight:      int64(ptr.Deref(queue.Spec.Weight, 1)),
		Reclaimable: ptr.Deref(queue.Spec.Reclaimable, true),
		Strict:      queue.Spec.Policy == v1alpha1.StrictFIFO,
		Paused:      queue.Spec.Paused,
		First:       map[string]int{},
	}
	quota := func(declared v1alpha1.Quota) Quota {
		return Quota{Guaranteed: spec.read(declared.Guaranteed), Limit: spec.read(declared.Limit)}
	}
	spec.Quota = quota(queue.Spec.Quota)
	for _, flavor := range queue.Spec.Flavors {
		spec.Flavors = append(spec.Flavors, Flavor{Name: flavor.Name, NodeLabels: flavor.NodeLabels, Quota: quota(flavor.Quota)})
	}
	for i, name := range slices.Backward(queue.Spec.First) {
		spec.First[name] = i + 1
	}
	if text := queue.Spec.TimeLimit; text != "" {
		var ok bool
		if spec.TimeLimit, ok = timelimit.Parse(text); !ok {
			spec.Invalid = fmt.Sprintf("has the timeLimit %.64q, which is no time such as 90m, 2d or 4:00:00", text)
		}
	}
	if perUser := queue.Spec.PerUser; perUser != nil {
		spec.PerUser = &PerUser{Label: perUser.Label, Limit: spec.read(perUser.Limit)}
	}
	if selector := queue.Spec.NamespaceSelector; selector != nil {
		var err error
		if spec.Namespaces, err = metav1.LabelSelectorAsSelector(selector); err != nil {
			spec.Invalid = fmt.Sprintf("has an invalid namespaceSelector: %v", err)
		}
	}
	return spec
}

// read takes the keys of a ResourceQuota too. Of those for one resource, X comes before requests.X, and that before limits.X.
func (s *Spec) read(declared v1.ResourceList) amount.Amounts {
	plain := v1.ResourceList{}
	// In reverse, "requests." sorts before "limits.".
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(declared))) {
		bare, prefixed := strings.CutPrefix(string(key), "requests.")
		if !prefixed {
			bare = strings.TrimPrefix(bare, "limits.")
		}
		name := v1.ResourceName(bare)
		_, asItIs := declared[name]
		if _, taken := plain[name]; name != key && (asItIs || taken) {
			s.Shadowed = append(s.Shadowed, key)
		} else {
			plain[name] = declared[key]
		}
	}
	return amount.FromList(plain)
}
