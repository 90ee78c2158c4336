package allowance

import (
	"encoding/json"
	"iter"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
)

// mostImagined bounds the nodes that are made up from one pod's affinity.
const mostImagined = 64

// Flavors finds the flavors that a new node for a pod could be of. It remembers the nodes as it first saw them.
type Flavors struct {
	nodes iter.Seq[*v1.Node]
	// byRules has the kinds of node that a queue's pods with the same selector, affinity and tolerations may use.
	byRules map[string][]nodeKind
}

// nodeKind is the nodes that are charged to the same accounts.
type nodeKind struct {
	labels map[string]string
	// largest is the most that any of them has of each resource.
	largest amount.Amounts
}

// NewFlavors returns a finder that has not looked at the nodes yet.
func NewFlavors(nodes iter.Seq[*v1.Node]) *Flavors {
	return &Flavors{nodes: nodes, byRules: map[string][]nodeKind{}}
}

// Of returns an Ask's Nodes. A new node is taken to be like one that would suit the pod if it were empty.
// If there is none, as in a pool of size zero, it has only the labels that the pod demands.
func (f *Flavors) Of(pod *v1.Pod, requests amount.Amounts, queue *quota.Queue) []map[string]string {
	if !queue.Flavored() {
		return nil
	}
	rules, _ := json.Marshal(struct { // these types cannot fail
		Queue       string
		Selector    map[string]string
		Terms       []v1.NodeSelectorTerm
		Tolerations []v1.Toleration
	}{queue.Name, pod.Spec.NodeSelector, requiredTerms(pod), pod.Spec.Tolerations})
	kinds, known := f.byRules[string(rules)]
	if !known {
		kinds = f.kindsFor(pod, queue)
		f.byRules[string(rules)] = kinds
	}
	var nodes []map[string]string
	for _, kind := range kinds {
		if kind.holds(requests) {
			nodes = append(nodes, kind.labels)
		}
	}
	if nodes == nil {
		return demandedLabels(pod)
	}
	return nodes
}

func (k nodeKind) holds(requests amount.Amounts) bool {
	for name, value := range requests {
		if value > k.largest[name] {
			return false
		}
	}
	return true
}

// kindsFor sorts by the flavors' names, so that the order of the nodes does not matter.
func (f *Flavors) kindsFor(pod *v1.Pod, queue *quota.Queue) (kinds []nodeKind) {
	affinity, byFlavors := nodeaffinity.GetRequiredNodeAffinity(pod), map[string]nodeKind{}
	for node := range f.nodes {
		if matches, _ := affinity.Match(node); !matches || !tolerates(pod, node) {
			continue
		}
		var flavors string
		for account := range queue.AccountsOn(node.Labels) {
			flavors += account.Flavor + "/"
		}
		if byFlavors[flavors].largest == nil {
			byFlavors[flavors] = nodeKind{labels: node.Labels, largest: amount.Amounts{}}
		}
		byFlavors[flavors].largest.RaiseTo(amount.FromList(node.Status.Allocatable))
	}
	for _, flavors := range slices.Sorted(maps.Keys(byFlavors)) {
		kinds = append(kinds, byFlavors[flavors])
	}
	return kinds
}

func tolerates(pod *v1.Pod, node *v1.Node) bool {
	bars := func(taint *v1.Taint) bool { return taint.Effect != v1.TaintEffectPreferNoSchedule }
	_, barred := corev1helpers.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, pod.Spec.Tolerations, bars, true)
	return !barred && !node.Spec.Unschedulable
}

// demandedLabels returns each way to meet the pod's selector and the In requirements of its affinity.
func demandedLabels(pod *v1.Pod) (nodes []map[string]string) {
	for _, term := range requiredTerms(pod) {
		ways := []map[string]string{pod.Spec.NodeSelector}
		for _, requirement := range term.MatchExpressions {
			if requirement.Operator == v1.NodeSelectorOpIn {
				ways = withOneOf(ways, requirement.Key, requirement.Values)
			}
		}
		nodes = append(nodes, ways[:min(len(ways), mostImagined-len(nodes))]...)
	}
	if len(nodes) == 0 {
		return []map[string]string{pod.Spec.NodeSelector}
	}
	return nodes
}

func withOneOf(ways []map[string]string, key string, values []string) (longer []map[string]string) {
	for _, labels := range ways {
		for _, value := range values {
			if fixed, has := labels[key]; has && fixed != value || len(longer) == mostImagined {
				continue
			}
			with := map[string]string{key: value}
			maps.Copy(with, labels)
			longer = append(longer, with)
		}
	}
	return longer
}

// Pinned reports whether the pod names the nodes that it may have, as a DaemonSet's does. No new node is among them.
func Pinned(pod *v1.Pod) bool {
	names := func(key string) func(v1.NodeSelectorRequirement) bool {
		return func(requirement v1.NodeSelectorRequirement) bool {
			return requirement.Key == key && requirement.Operator == v1.NodeSelectorOpIn
		}
	}
	open := func(term v1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchFields, names(metav1.ObjectNameField)) && !slices.ContainsFunc(term.MatchExpressions, names(v1.LabelHostname))
	}
	terms := requiredTerms(pod)
	return pod.Spec.NodeSelector[v1.LabelHostname] != "" || len(terms) > 0 && !slices.ContainsFunc(terms, open)
}

func requiredTerms(pod *v1.Pod) []v1.NodeSelectorTerm {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil && affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		return affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	return nil
}
