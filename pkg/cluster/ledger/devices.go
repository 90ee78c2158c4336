package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
)

// Devices follows DRA claims, each of which is charged once however many pods use it.
type Devices struct {
	quotas  *quota.Tree
	changes *Changes

	configured, declared map[string]v1.ResourceName
	claims               map[types.NamespacedName]*claim
	// byClass has the classes that some queue limits by name. Their devices are charged under that name too.
	byClass sets.Set[string]
}

type claim struct {
	name   types.NamespacedName
	object *resourceapi.ResourceClaim
	// planned is the allocation that the scheduler last made for it, which may not be stored.
	planned *resourceapi.AllocationResult
	amounts amount.Amounts
	// users have a node, and the first of them that is in a queue pays.
	users  []*Pod
	charge *quota.Charge
}

func newDevices(quotas *quota.Tree, changes *Changes) *Devices {
	return &Devices{quotas: quotas, changes: changes,
		configured: map[string]v1.ResourceName{}, declared: map[string]v1.ResourceName{}, claims: map[types.NamespacedName]*claim{}}
}

// ChargeClassAs names the resource of a DRA class that declares none. Call it before the first claim is added.
func (d *Devices) ChargeClassAs(class string, resource v1.ResourceName) error {
	if other, named := d.configured[class]; named && other != resource {
		return fmt.Errorf("the profiles charge device class %q as both %s and %s, but they share one ledger", class, other, resource)
	}
	d.configured[class] = resource
	return nil
}

// SetClass notes a class's extended resource name, which is empty if it has none or is gone.
func (d *Devices) SetClass(class string, resource v1.ResourceName) {
	if d.declared[class] == resource {
		return
	}
	d.declared[class] = resource
	if resource == "" {
		delete(d.declared, class)
	}
	d.changes.Rules = true
	for _, claim := range d.claims {
		d.chargeClaim(claim)
	}
}

// followQueues finds the classes that the settled queues limit by name.
func (d *Devices) followQueues() {
	classes := sets.New[string]()
	for queue := range d.quotas.Queues() {
		for _, name := range slices.AppendSeq(queue.Limit.Names(), maps.Keys(queue.Uncountable)) {
			if class, found := strings.CutPrefix(string(name), quota.DeviceClassPrefix); found {
				classes.Insert(class)
			}
		}
	}
	if classes.Equal(d.byClass) {
		return
	}
	d.byClass = classes
	for _, claim := range d.claims {
		d.chargeClaim(claim)
	}
}

// SetClaim adds or updates a claim. planned, if not nil, is an allocation about to be stored.
func (d *Devices) SetClaim(object *resourceapi.ResourceClaim, planned *resourceapi.AllocationResult) {
	claim := d.claim(types.NamespacedName{Namespace: object.Namespace, Name: object.Name})
	if planned != nil || object.Status.Allocation != nil || claim.object != nil && claim.object.UID != object.UID {
		claim.planned = planned
	}
	claim.object = object
	d.chargeClaim(claim)
}

// DeleteClaim forgets a claim.
func (d *Devices) DeleteClaim(name types.NamespacedName) {
	claim := d.claim(name)
	claim.object, claim.planned = nil, nil
	d.chargeClaim(claim)
}

// Ask returns what a waiting pod would be charged. counted has the claims that
// its siblings pay for, and gets this pod's. Do not change the result.
func (d *Devices) Ask(pod *Pod, counted sets.Set[string]) amount.Amounts {
	names := ClaimNames(pod.Object)
	if len(names) == 0 {
		return pod.Requests
	}
	ask := maps.Clone(pod.Requests)
	for _, name := range names {
		if claim := d.claims[types.NamespacedName{Namespace: pod.Object.Namespace, Name: name}]; claim != nil && claim.charge == nil && !counted.Has(name) {
			counted.Insert(name)
			ask.Add(claim.amounts, 1)
		}
	}
	return ask
}

// ClaimNames lists the pod's claims that have been made so far.
func ClaimNames(pod *v1.Pod) []string {
	var names []string
	for i := range pod.Spec.ResourceClaims {
		if name, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i]); err == nil && name != nil {
			names = append(names, *name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Device is one DRA device.
type Device struct{ Driver, Pool, Name string }

// Allocated lists the devices that the pod's claims have been given so far.
func (d *Devices) Allocated(pod *Pod) (allocated []Device) {
	for _, name := range ClaimNames(pod.Object) {
		claim := d.claims[types.NamespacedName{Namespace: pod.Object.Namespace, Name: name}]
		if claim == nil || claim.object == nil || claim.object.Status.Allocation == nil {
			continue
		}
		for _, result := range claim.object.Status.Allocation.Devices.Results {
			allocated = append(allocated, Device{Driver: result.Driver, Pool: result.Pool, Name: result.Device})
		}
	}
	return allocated
}

func (d *Devices) claim(name types.NamespacedName) *claim {
	if d.claims[name] == nil {
		d.claims[name] = &claim{name: name}
	}
	return d.claims[name]
}

// chargeClaims makes the pod a user of its claims while it has a node.
func (d *Devices) chargeClaims(pod *Pod) {
	before := pod.claims
	pod.claims = nil
	if pod.Node != "" {
		for _, name := range ClaimNames(pod.Object) {
			claim := d.claim(types.NamespacedName{Namespace: pod.Object.Namespace, Name: name})
			pod.claims = append(pod.claims, claim)
			if !slices.Contains(claim.users, pod) {
				claim.users = append(claim.users, pod)
			}
			d.chargeClaim(claim)
		}
	}
	for _, claim := range before {
		if !slices.Contains(pod.claims, claim) {
			claim.users = slices.DeleteFunc(claim.users, func(user *Pod) bool { return user == pod })
			d.chargeClaim(claim)
		}
	}
}

func (d *Devices) chargeClaim(claim *claim) {
	claim.amounts = countDevices(claim, d.resourceOf)
	if d.byClass.Len() > 0 {
		maps.Copy(claim.amounts, countDevices(claim, d.classNameOf))
	}
	var charge *quota.Charge
	if payer := slices.IndexFunc(claim.users, func(user *Pod) bool { return user.charge != nil }); payer >= 0 && len(claim.amounts) > 0 {
		own := claim.users[payer].charge
		charge = &quota.Charge{Queue: own.Queue, NodeLabels: own.NodeLabels, Amounts: claim.amounts}
	}
	claim.charge = d.changes.replace(d.quotas, claim.charge, charge)
	if claim.object == nil && len(claim.users) == 0 {
		delete(d.claims, claim.name)
	}
}

// countDevices returns the devices that a claim was allocated or, before that, the fewest that it can be.
func countDevices(claim *claim, resourceOf func(class string) v1.ResourceName) amount.Amounts {
	if claim.object == nil {
		return nil
	}
	amounts, allocation := amount.Amounts{}, cmp.Or(claim.object.Status.Allocation, claim.planned)
	for _, request := range claim.object.Spec.Devices.Requests {
		// options maps the name that an allocation would give to each way of meeting the request.
		type option struct {
			resource v1.ResourceName
			count    int64
		}
		options := map[string]option{}
		if exact := request.Exactly; exact != nil && !ptr.Deref(exact.AdminAccess, false) {
			options[request.Name] = option{resourceOf(exact.DeviceClassName), max(1, exact.Count)}
		}
		for _, alternative := range request.FirstAvailable {
			options[request.Name+"/"+alternative.Name] = option{resourceOf(alternative.DeviceClassName), max(1, alternative.Count)}
		}
		if allocation != nil {
			for _, result := range allocation.Devices.Results {
				if met, ok := options[result.Request]; ok {
					amounts[met.resource]++
				}
			}
		} else if all := slices.Collect(maps.Values(options)); len(all) > 0 &&
			!slices.ContainsFunc(all, func(other option) bool { return other.resource != all[0].resource }) {
			amounts[all[0].resource] += min(amount.Ceiling, slices.MinFunc(all, func(a, b option) int { return cmp.Compare(a.count, b.count) }).count)
		}
	}
	delete(amounts, "")
	return amounts
}

func (d *Devices) resourceOf(class string) v1.ResourceName {
	return cmp.Or(d.declared[class], d.configured[class])
}

func (d *Devices) classNameOf(class string) v1.ResourceName {
	if !d.byClass.Has(class) {
		return ""
	}
	return v1.ResourceName(quota.DeviceClassPrefix + class)
}
