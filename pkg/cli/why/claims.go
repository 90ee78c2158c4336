package why

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cluster/ledger"
)

// addMissingClaim explains a pod that is kept out of the line for a claim.
func (e *Explainer) addMissingClaim(a *Answer, pod *v1.Pod, claim *v1.PodResourceClaim) {
	if name := claim.ResourceClaimName; name != nil {
		a.block(UnusableClaim, "Claim", "pod %s names the ResourceClaim %s, which does not exist, so the scheduler does not look at it", pod.Name, *name)
		a.remedy("create the ResourceClaim %s in namespace %s", *name, pod.Namespace)
		return
	}
	template := ptr.Deref(claim.ResourceClaimTemplateName, "")
	a.block(UnusableClaim, "Claim", "pod %s has no ResourceClaim from the template %s yet, so the scheduler does not look at it", pod.Name, template)
	if event := e.history.latest(pod.UID, "FailedResourceClaimCreation"); event != nil {
		a.add(Note, "Claim", "%s", event.Message)
	}
	a.remedy("a ResourceClaimTemplate %s in namespace %s, from which Kubernetes then makes the claim", template, pod.Namespace)
}

// addClaims reports whether some node could meet the claims of the members that would start.
func (e *Explainer) addClaims(a *Answer, waiter *snapshot.Waiter) bool {
	if !e.Sees(snapshot.Devices) {
		return true
	}
	for _, pod := range waiter.Starters {
		for _, name := range ledger.ClaimNames(pod.Object) {
			claim := e.Ledger.Devices.Claim(pod.Object.Namespace, name)
			if claim == nil || claim.Allocation() != nil {
				continue
			}
			if problem := e.Ledger.Devices.Problem(claim.Spec); problem != "" {
				a.block(UnusableClaim, "Claim", "%s: %s", name, problem)
				a.remedy("a claim without that fault, or the DeviceClass that it needs")
				return false
			}
		}
	}
	return true
}
