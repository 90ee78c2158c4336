package ledger

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
)

// Pricing says what devices cost a queue. However one is asked for, it is charged under its class's resource.
type Pricing struct {
	inventory *dra.Inventory
	// limited has the names of single classes that some queue limits. Devices are charged under those too.
	limited sets.Set[string]
}

// followQueues reads the settled queues, and reports whether prices have changed.
func (p *Pricing) followQueues(quotas *quota.Tree) bool {
	limited := sets.New[string]()
	for queue := range quotas.Queues() {
		for _, name := range slices.AppendSeq(queue.LimitedNames(), maps.Keys(queue.Uncountable)) {
			if _, implicit := dra.ClassOfImplicit(name); implicit || strings.HasPrefix(string(name), quota.DeviceClassPrefix) {
				limited.Insert(string(name))
			}
		}
	}
	changed := !limited.Equal(p.limited)
	p.limited = limited
	return changed
}

// add charges count devices of a class, of which it has share each.
func (p *Pricing) add(amounts amount.Amounts, class string, count, share int64) {
	if resource := p.inventory.ResourceOf(class); resource != "" && amount.NamesSlices(resource) {
		amounts[resource] += count * amount.Whole
	} else if resource != "" {
		amounts[resource] += count * share
	}
	if p.limited.Len() == 0 {
		return
	}
	for _, name := range []v1.ResourceName{dra.ImplicitName(class), v1.ResourceName(quota.DeviceClassPrefix + class)} {
		if p.limited.Has(string(name)) {
			amounts[name] += count * share
		}
	}
}

// PriceOf is what an allocation costs.
func (p *Pricing) PriceOf(allocation *dra.Allocation) amount.Amounts {
	amounts := amount.Amounts{}
	for _, take := range allocation.Takes {
		if take.Share > 0 {
			p.add(amounts, take.Class, 1, take.Share)
		}
	}
	return amounts
}

// leastPriceOf is what a claim costs at least, in each resource, whichever devices it gets.
func (p *Pricing) leastPriceOf(spec *dra.Spec) amount.Amounts {
	return p.leastOf(spec, func(amounts amount.Amounts, demand dra.Demand) {
		p.add(amounts, demand.Class, demand.Count, demand.Share)
	})
}

// RoomOf is the least that a claim takes of its node's own devices, under the implicit names of their classes.
func (p *Pricing) RoomOf(spec *dra.Spec) amount.Amounts {
	return p.leastOf(spec, func(amounts amount.Amounts, demand dra.Demand) {
		if !demand.Remote {
			amounts[dra.ImplicitName(demand.Class)] += demand.Count * demand.Share
		}
	})
}

// NamedRoomOf is RoomOf in the names and units of CapacityOf.
func (p *Pricing) NamedRoomOf(spec *dra.Spec) amount.Amounts {
	return p.leastOf(spec, func(amounts amount.Amounts, demand dra.Demand) {
		if name := p.inventory.NameOf(demand.Class); !demand.Remote && amount.NamesSlices(name) {
			amounts[name] += demand.Count * amount.Whole
		} else if !demand.Remote {
			amounts[name] += demand.Count * demand.Share
		}
	})
}

func (p *Pricing) leastOf(spec *dra.Spec, add func(amount.Amounts, dra.Demand)) amount.Amounts {
	least := amount.Amounts{}
	for _, alternatives := range p.inventory.Demands(spec) {
		each := make([]amount.Amounts, len(alternatives))
		for i, demand := range alternatives {
			each[i] = amount.Amounts{}
			add(each[i], demand)
		}
		least.Add(amount.LeastOf(each, 1), 1)
	}
	return least
}

// amountsOf is nil for the claim of an extended resource, which is charged as its pod's request.
func (p *Pricing) amountsOf(claim *Claim) amount.Amounts {
	switch {
	case claim.key.extendedFor != "":
		return nil
	case claim.Allocation() != nil:
		return p.PriceOf(claim.Allocation())
	case claim.Object != nil && len(claim.users) > 0:
		return p.leastPriceOf(claim.Spec)
	default:
		return nil
	}
}

func chargeOf(claim *Claim) *quota.Charge {
	payer := slices.IndexFunc(claim.users, func(user *Pod) bool { return user.charge != nil })
	if payer < 0 || len(claim.amounts) == 0 {
		return nil
	}
	own := claim.users[payer].charge
	return &quota.Charge{Queue: own.Queue, User: own.User, NodeLabels: own.NodeLabels, Amounts: claim.amounts}
}

// PriceOfRequests is the requests, with those for a class by its implicit name under the class's resource. Do not change the result.
func (p *Pricing) PriceOfRequests(requests amount.Amounts) amount.Amounts {
	var priced amount.Amounts
	for name, value := range requests {
		if class, implicit := dra.ClassOfImplicit(name); implicit && p.inventory.ResourceOf(class) != "" {
			if priced == nil {
				priced = maps.Clone(requests)
			}
			delete(priced, name)
			p.add(priced, class, value/amount.Whole, amount.Whole)
		}
	}
	if priced == nil {
		return requests
	}
	return priced
}

// Ask returns the least that a waiting pod would be charged. counted has the claims that
// its siblings pay for, and gets this pod's. Do not change the result.
func (d *Devices) Ask(pod *Pod, counted sets.Set[string]) amount.Amounts {
	ask, names := d.PriceOfRequests(pod.Requests), ClaimNames(pod.Object)
	if len(names) == 0 {
		return ask
	}
	ask = maps.Clone(ask)
	for _, name := range names {
		claim := d.Claim(pod.Object.Namespace, name)
		if claim == nil || claim.charge != nil || counted.Has(string(claim.Object.UID)+name) {
			continue
		}
		counted.Insert(string(claim.Object.UID) + name)
		if claim.Allocation() != nil {
			ask.Add(claim.amounts, 1)
		} else {
			ask.Add(d.leastPriceOf(claim.Spec), 1)
		}
	}
	return ask
}

// Occupied is what a pod with a node takes of it: its requests, and its part of its claims' devices
// under the implicit names of their classes. Do not change the result.
func (d *Devices) Occupied(pod *Pod) amount.Amounts {
	if len(pod.claims) == 0 {
		return pod.Requests
	}
	occupied := WithoutClasses(pod.Requests)
	for _, claim := range pod.claims {
		if claim.EndsWithItsPods() {
			occupied.Add(claim.partOf(d.Inventory.Occupied(claim.Allocation()), pod), 1)
		}
	}
	return occupied
}

// WithoutClasses returns a copy of the requests, less those that name a device class.
func WithoutClasses(requests amount.Amounts) amount.Amounts {
	others := maps.Clone(requests)
	maps.DeleteFunc(others, func(name v1.ResourceName, _ int64) bool {
		_, implicit := dra.ClassOfImplicit(name)
		return implicit
	})
	return others
}

// CapacityOf is what a node's own devices would be charged in all.
func (p *Pricing) CapacityOf(node string) amount.Amounts {
	capacity := amount.Amounts{}
	for name, supply := range p.inventory.Supplies(node) {
		if capacity[name] = supply.Total; amount.NamesSlices(name) {
			capacity[name] = int64(supply.Devices) * amount.Whole
		}
	}
	return capacity
}
