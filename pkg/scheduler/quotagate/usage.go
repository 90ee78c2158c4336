package quotagate

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/kubernetes/pkg/quota/v1/evaluator/core"
	"k8s.io/utils/clock"

	"muster.dev/muster/pkg/scheduler/quotagate/admit"
)

// podEvaluator is the API server's own account of what a pod costs, and of which scopes cover it.
var podEvaluator = core.NewPodEvaluator(nil, clock.RealClock{})

// podLimits returns the part of a quota's hard limits that pods count against.
func podLimits(hard v1.ResourceList) v1.ResourceList {
	return quotav1.Mask(hard, podEvaluator.MatchingResources(quotav1.ResourceNames(hard)))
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

// count returns the inputs of a decision: the quotas and groups with what their pods use.
func count(quotas []*v1.ResourceQuota, groups []group, pods []*v1.Pod, memory admit.Memory) ([]admit.Quota, []admit.Group, error) {
	countedQuotas := make([]admit.Quota, len(quotas))
	for i, quota := range quotas {
		countedQuotas[i] = admit.Quota{
			Name: quota.Name, Scoped: len(scopesOf(quota)) > 0,
			Hard: podLimits(quota.Spec.Hard), Counted: v1.ResourceList{}, Reported: quota.Status.Used,
		}
	}
	countedGroups := make([]admit.Group, len(groups))
	byName := make(map[string]*admit.Group, len(groups))
	for i, g := range groups {
		countedGroups[i] = g.Group
		countedGroups[i].UsedIn = map[string]v1.ResourceList{}
		byName[g.Name] = &countedGroups[i]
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
		if owner != nil {
			owner.Used = addTo(owner.Used, usage)
			owner.Started = owner.Started || pod.Spec.NodeName != "" && !leaving
		}
		for i, quota := range quotas {
			if !covers(quota, pod) {
				continue
			}
			addTo(countedQuotas[i].Counted, usage)
			if owner != nil {
				owner.UsedIn[quota.Name] = addTo(owner.UsedIn[quota.Name], usage)
			}
		}
	}
	return countedQuotas, countedGroups, nil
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
