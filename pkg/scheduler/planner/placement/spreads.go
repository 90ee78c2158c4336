package placement

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/ptr"
)

// SpreadRule is a member's required anti-affinity for one topology key, or one of
// its hard spread constraints, as a count by domain. The search for victims
// does that arithmetic itself, and the real filters check its answer.
type SpreadRule struct {
	Key string
	// Covers is false for a node whose pods do not count. Counts says which pods do.
	Covers func(*Node) bool
	Counts func(fwk.PodInfo) bool
	// Slack is how many more counted pods than the floor a domain may have when the member joins it.
	Slack int64
	// Relative makes the floor the lowest count, if there are at least MinDomains. Otherwise it is 0.
	Relative   bool
	MinDomains int
}

func isHard(constraint v1.TopologySpreadConstraint) bool {
	return constraint.WhenUnsatisfiable == v1.DoNotSchedule
}

// spreadConstraints reads the pod's own constraints as PodTopologySpread does.
func (p *probe) spreadConstraints() (rules []SpreadRule) {
	if !p.profile.coupledFilters.Has(names.PodTopologySpread) {
		return nil
	}
	pod := p.member.Pod()
	hard := slices.DeleteFunc(slices.Clone(pod.Spec.TopologySpreadConstraints), func(c v1.TopologySpreadConstraint) bool { return !isHard(c) })
	for _, constraint := range hard {
		selector := selectorOf(constraint, pod)
		rule := SpreadRule{Key: constraint.TopologyKey, Slack: int64(constraint.MaxSkew), Relative: true, MinDomains: int(ptr.Deref(constraint.MinDomains, 1))}
		if selector.Matches(labels.Set(pod.Labels)) {
			rule.Slack--
		}
		included := includedBy(constraint, p.pod)
		rule.Counts = func(info fwk.PodInfo) bool { return spreadsWith(info.GetPod(), pod.Namespace, selector) }
		rule.Covers = func(node *Node) bool { return hasKeys(node, hard) && included(node) }
		rules = append(rules, rule)
	}
	return rules
}

// spreadsWith reports whether a constraint with this selector counts the pod.
func spreadsWith(pod *v1.Pod, namespace string, selector labels.Selector) bool {
	return pod.Namespace == namespace && pod.DeletionTimestamp == nil && !selector.Empty() && selector.Matches(labels.Set(pod.Labels))
}

func hasKeys(node *Node, constraints []v1.TopologySpreadConstraint) bool {
	return !slices.ContainsFunc(constraints, func(c v1.TopologySpreadConstraint) bool { return !labels.Set(node.Labels()).Has(c.TopologyKey) })
}

// includedBy returns whether the constraint's policies for affinity and taints let a node's pods count.
func includedBy(constraint v1.TopologySpreadConstraint, pod *v1.Pod) func(*Node) bool {
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	return func(node *Node) bool {
		if matches, _ := affinity.Match(node.Info.Node()); !matches && ptr.Deref(constraint.NodeAffinityPolicy, "") != v1.NodeInclusionPolicyIgnore {
			return false
		}
		if ptr.Deref(constraint.NodeTaintsPolicy, "") != v1.NodeInclusionPolicyHonor {
			return true
		}
		_, tainted := corev1helpers.FindMatchingUntoleratedTaint(klog.Background(), node.Info.Node().Spec.Taints, pod.Spec.Tolerations, helper.DoNotScheduleTaintsFilterFunc(), true)
		return !tainted
	}
}

func selectorOf(constraint v1.TopologySpreadConstraint, pod *v1.Pod) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(constraint.LabelSelector)
	if err != nil {
		return labels.Nothing() // PreFilter has refused the pod already
	}
	for _, key := range constraint.MatchLabelKeys {
		if value, labelled := pod.Labels[key]; labelled {
			if same, err := labels.NewRequirement(key, selection.Equals, []string{value}); err == nil {
				selector = selector.Add(*same)
			}
		}
	}
	return selector
}

// antiAffinities has a rule for each topology key by which the member and some pod, or one of its siblings, keep apart.
func (c *Cluster) antiAffinities(p *probe, siblings []*Member) (rules []SpreadRule) {
	if !p.profile.coupledFilters.Has(names.InterPodAffinity) {
		return nil
	}
	own, keys := p.member.Info, sets.New[string]()
	for _, term := range own.RequiredAntiAffinityTerms {
		keys.Insert(term.TopologyKey)
	}
	for term := range c.antiAffinityTerms(siblings) {
		if !keys.Has(term.TopologyKey) && p.profile.matches(term, own.Pod) {
			keys.Insert(term.TopologyKey)
		}
	}
	for _, key := range sets.List(keys) {
		repels := func(from, to fwk.PodInfo) bool {
			return slices.ContainsFunc(from.GetRequiredAntiAffinityTerms(), func(term fwk.AffinityTerm) bool {
				return term.TopologyKey == key && p.profile.matches(&term, to.GetPod())
			})
		}
		rules = append(rules, SpreadRule{Key: key, Covers: func(*Node) bool { return true },
			Counts: func(other fwk.PodInfo) bool { return repels(own, other) || repels(other, own) }})
	}
	return rules
}
