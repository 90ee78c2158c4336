package ledger

import (
	"cmp"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
)

// Claim is the ledger's record of a DRA claim.
type Claim struct {
	// Object and Spec are nil while only pods name the claim.
	Object *resourceapi.ResourceClaim
	Spec   *dra.Spec

	key claimKey
	// planned is what the cycle has reserved for plannedFor. It counts until the API server shows it as stored.
	stored, planned *dra.Allocation
	plannedFor      types.UID
	// released means that muster is freeing what a failed start has left.
	released bool
	// orphaned is the version in which Orphans last found it, or empty.
	orphaned string
	// users have a node, and the first of them that is in a queue pays amounts.
	users   []*Pod
	amounts amount.Amounts
	charge  *quota.Charge
}

// claimKey has a name, or else the pod whose extended resources the claim stands for.
type claimKey struct {
	namespace, name string
	extendedFor     types.UID
}

func keyOf(object *resourceapi.ResourceClaim) claimKey {
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil && object.Annotations[resourceapi.ExtendedResourceClaimAnnotation] == "true" {
		return claimKey{namespace: object.Namespace, extendedFor: owner.UID}
	}
	return claimKey{namespace: object.Namespace, name: object.Name}
}

// ClaimNames lists the pod's claims that have been made so far, in the order of its spec.
func ClaimNames(pod *v1.Pod) (names []string) {
	for i := range pod.Spec.ResourceClaims {
		if name, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i]); err == nil && name != nil && !slices.Contains(names, *name) {
			names = append(names, *name)
		}
	}
	return names
}

// Allocation is nil for a claim that has no devices.
func (c *Claim) Allocation() *dra.Allocation { return cmp.Or(c.planned, c.stored) }

// Planned is the allocation that some pod is yet to store, or nil.
func (c *Claim) Planned() *resourceapi.AllocationResult {
	if c.planned == nil {
		return nil
	}
	return c.planned.Result
}

// Users counts the pods with a node that use the claim.
func (c *Claim) Users() int { return len(c.users) }

// Charge is nil unless a user is in a queue.
func (c *Claim) Charge() *quota.Charge { return c.charge }

func (c *Claim) reservations() []resourceapi.ResourceClaimConsumerReference {
	if c.Object == nil {
		return nil
	}
	return c.Object.Status.ReservedFor
}

// RoomFor is how many more pods the claim can be reserved for, counting this one.
func (c *Claim) RoomFor(pod *v1.Pod) int {
	if slices.ContainsFunc(c.reservations(), isGroup) || c.Object != nil && ptr.Deref(metav1.GetControllerOfNoCopy(c.Object), metav1.OwnerReference{}).Kind == "PodGroup" {
		return math.MaxInt32 // one reservation stands for all of the group's pods
	}
	reserved := len(c.reservations())
	if c.Object != nil && resourceclaim.IsReservedForPod(pod, c.Object, false) {
		reserved--
	}
	return resourceapi.ResourceClaimReservedForMaxSize - max(reserved, len(c.users))
}

func isGroup(user resourceapi.ResourceClaimConsumerReference) bool {
	return user.Resource == "podgroups"
}

// EndsWithItsPods reports whether the claim controller frees the devices once the last pod has gone.
func (c *Claim) EndsWithItsPods() bool {
	if c.planned != nil {
		return true
	}
	return c.stored != nil && (slices.Contains(c.Object.Finalizers, resourceapi.Finalizer) || metav1.GetControllerOfNoCopy(c.Object) != nil) &&
		!slices.ContainsFunc(c.reservations(), func(user resourceapi.ResourceClaimConsumerReference) bool {
			return user.APIGroup != "" || user.Resource != "pods"
		})
}

// Usable is false for a claim that must first be released: no pod uses it, and a device has not met its binding conditions.
func (c *Claim) Usable() bool {
	if c.released || c.stored == nil || !c.stored.Waits || len(c.users) > 0 || !slices.Contains(c.Object.Finalizers, resourceapi.Finalizer) {
		return !c.released
	}
	for _, given := range c.stored.Result.Devices.Results {
		at := slices.IndexFunc(c.Object.Status.Devices, func(status resourceapi.AllocatedDeviceStatus) bool {
			return status.Driver == given.Driver && status.Pool == given.Pool && status.Device == given.Device
		})
		holds := func(condition string) bool {
			return at >= 0 && meta.IsStatusConditionTrue(c.Object.Status.Devices[at].Conditions, condition)
		}
		if slices.ContainsFunc(given.BindingFailureConditions, holds) ||
			slices.ContainsFunc(given.BindingConditions, func(condition string) bool { return !holds(condition) }) {
			return false
		}
	}
	return true
}

// partOf is a user's even part of something of the claim's. The first user has what does not divide.
func (c *Claim) partOf(whole amount.Amounts, user *Pod) amount.Amounts {
	if len(c.users) <= 1 {
		return whole
	}
	part, users := amount.Amounts{}, int64(len(c.users))
	for name, value := range whole {
		if part[name] = value / users; user == c.users[0] {
			part[name] += value % users
		}
	}
	return part
}
