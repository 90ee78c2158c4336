package quotagate

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/kubernetes/pkg/quota/v1/evaluator/core"
	"k8s.io/utils/clock"

	"muster.dev/muster/pkg/scheduler/quotagate/admit"
)

// podEvaluator is the API server's own account of what a pod costs, and of which scopes cover it.
var podEvaluator = core.NewPodEvaluator(nil, clock.RealClock{})

// limits returns the part of a quota's hard limits that pods or claims count against, and the names of the latter.
func (g *Gate) limits(quota *v1.ResourceQuota) (hard v1.ResourceList, claimable []v1.ResourceName) {
	names := quotav1.ResourceNames(quota.Spec.Hard)
	if len(scopesOf(quota)) == 0 { // no scope covers a claim
		claimable = g.claims.matching(names)
	}
	return quotav1.Mask(quota.Spec.Hard, slices.Concat(podEvaluator.MatchingResources(names), claimable)), claimable
}

func scopesOf(quota *v1.ResourceQuota) []v1.ScopedResourceSelectorRequirement {
	var scopes []v1.ScopedResourceSelectorRequirement
	for _, name := range quota.Spec.Scopes {
		scopes = append(scopes, v1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: v1.ScopeSelectorOpExists})
	}
	if quota.Spec.ScopeSelector != nil {
		scopes = append(scopes, quota.Spec.ScopeSelector.MatchExpressions...)
	}
	return scopes
}

// covers is false for scopes that cannot be read, under which the API server creates no pod.
func covers(quota *v1.ResourceQuota, pod *v1.Pod) bool {
	scopes := scopesOf(quota)
	matching, err := podEvaluator.MatchingScopes(pod, scopes)
	return err == nil && len(matching) == len(scopes)
}

// count returns the inputs of a decision: the quotas and groups with what their pods and claims use.
func (g *Gate) count(namespace string, quotas []*v1.ResourceQuota, groups []group, pods []*v1.Pod, memory admit.Memory) ([]admit.Quota, []admit.Group, error) {
	claims, err := g.claims.usage(namespace)
	if err != nil {
		return nil, nil, err
	}
	countedQuotas := make([]admit.Quota, len(quotas))
	for i, quota := range quotas {
		counted := admit.Quota{Name: quota.Name, Scoped: len(scopesOf(quota)) > 0, Counted: v1.ResourceList{}, Reported: quota.Status.Used}
		counted.Hard, counted.Claimable = g.limits(quota)
		if !counted.Scoped {
			addTo(counted.Counted, claims.total)
		}
		countedQuotas[i] = counted
	}
	countedGroups := make([]admit.Group, len(groups))
	byName := make(map[string]*admit.Group, len(groups))
	for i, each := range groups {
		countedGroups[i] = each.Group
		countedGroups[i].UsedIn = map[string]v1.ResourceList{}
		if err := g.claims.spellOut(&countedGroups[i]); err != nil {
			return nil, nil, err
		}
		byName[each.Name] = &countedGroups[i]
	}
	for _, pod := range pods {
		usage, err := podEvaluator.Usage(pod)
		if err != nil {
			return nil, nil, fmt.Errorf("counting pod %s: %w", pod.Name, err)
		}
		owner := byName[groupOf(pod)]
		// A leaving pod keeps its room for an admitted group, but gets no group past the line.
		leaving := pod.DeletionTimestamp != nil
		if owner != nil && leaving && len(memory[owner.UID].Admissions) == 0 {
			owner = nil
		}
		withClaims := usage
		if owner != nil {
			claimed, complete := claims.take(pod, owner.UID)
			withClaims = addTo(claimed, usage)
			owner.Used, owner.Largest = addTo(owner.Used, withClaims), quotav1.Max(owner.Largest, withClaims)
			owner.Started = owner.Started || pod.Spec.NodeName != "" && !leaving
			if complete || leaving {
				owner.Members++
			} else {
				owner.Unclaimed = true
			}
		}
		for i, quota := range quotas {
			if !covers(quota, pod) {
				continue
			}
			addTo(countedQuotas[i].Counted, usage)
			switch {
			case owner == nil:
			case countedQuotas[i].Scoped:
				owner.UsedIn[quota.Name] = addTo(owner.UsedIn[quota.Name], usage)
			default:
				owner.UsedIn[quota.Name] = addTo(owner.UsedIn[quota.Name], withClaims)
			}
		}
	}
	if slices.ContainsFunc(countedGroups, func(each admit.Group) bool {
		return !each.Started && each.Outcome != admit.Finished && each.Members < each.Minimum
	}) {
		for i := range countedQuotas {
			countedQuotas[i].PerPod = g.largestNode(&countedQuotas[i])
		}
	}
	return countedQuotas, countedGroups, nil
}

// largestNode returns the most that any node has of a quota's resources. Claims are not bound by that.
func (g *Gate) largestNode(quota *admit.Quota) v1.ResourceList {
	nodes, _ := g.nodes.List(labels.Everything()) // an informer's store cannot fail
	largest := v1.ResourceList{}
	for name := range quota.Hard {
		if slices.Contains(quota.Claimable, name) {
			continue
		}
		plain, _ := admit.PlainName(name)
		for _, node := range nodes {
			if has := node.Status.Allocatable[plain]; has.Cmp(largest[name]) > 0 {
				largest[name] = has
			}
		}
	}
	return largest
}

// addTo adds in place, and makes the list if there is none.
func addTo(total, usage v1.ResourceList) v1.ResourceList {
	if total == nil {
		total = v1.ResourceList{}
	}
	for name, amount := range usage {
		sum := total[name]
		sum.Add(amount)
		total[name] = sum
	}
	return total
}

// Shortage names a ResourceQuota that has no room for one more pod with this
// request, or returns "". It knows no quota until Run has begun.
func (g *Gate) Shortage(namespace string, request v1.ResourceList) string {
	quotas := g.objects.quotasIn(namespace)
	if len(quotas) == 0 {
		return ""
	}
	need := admit.Need(1, request)
	possible := ""
	for _, quota := range quotas {
		names := podEvaluator.MatchingResources(quotav1.ResourceNames(quota.Status.Hard))
		slices.Sort(names)
		for _, name := range names {
			used, hard, total := quota.Status.Used[name], quota.Status.Hard[name], need[name].DeepCopy()
			if total.IsZero() {
				continue
			}
			total.Add(used)
			if total.Cmp(hard) <= 0 {
				continue
			}
			phrase := fmt.Sprintf("ResourceQuota %s has no room for another pod: %s of %s %s used", quota.Name, &used, &hard, name)
			if len(scopesOf(quota)) == 0 {
				return phrase
			}
			if possible == "" {
				possible = phrase + unsureSuffix
			}
		}
	}
	return possible
}
