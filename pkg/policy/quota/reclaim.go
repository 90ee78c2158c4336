package quota

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/policy/amount"
)

// ReclaimTracker applies the queue rules to the victims of one preemptor. It follows a
// plan as it grows, because each eviction changes what the next may take.
type ReclaimTracker struct {
	tree      *Tree
	preemptor *Queue
	taken     map[balance]int64
}

type balance struct {
	account  *Account
	resource v1.ResourceName
}

// VictimQuota is what the rules need to know of one possible victim.
type VictimQuota struct {
	// ReclaimLevels is how many levels of the preemptor's path must stay within
	// their guarantees for this victim to be reclaimed. It is 0 if it cannot be.
	ReclaimLevels int

	charge *Charge
	// protectedBy are the accounts whose guarantees protect the victim.
	protectedBy []*Account
	// grounds are the ways to reclaim it: all balances of one must be above their guarantee.
	grounds [][]balance
}

// NewReclaimTracker starts a contest for a preemptor in the named queue, or in none.
func (t *Tree) NewReclaimTracker(preemptor string) *ReclaimTracker {
	return &ReclaimTracker{tree: t, preemptor: t.queues[preemptor], taken: map[balance]int64{}}
}

// VictimQuota describes a victim with this charge, which may be nil. lacks lists what
// the preemptor is short of on the victim's node, or in quota.
func (c *ReclaimTracker) VictimQuota(charge *Charge, lacks []v1.ResourceName) VictimQuota {
	if charge == nil || c.preemptor == nil || c.tree.queues[charge.Queue] == nil {
		return VictimQuota{}
	}
	own, other := sides(c.preemptor, c.tree.queues[charge.Queue])
	victimQuota := VictimQuota{charge: charge}
	reclaimable := len(own) > 0
	var protecting []*Queue
	for i, level := range other {
		reclaimable = reclaimable && level.Reclaimable
		// A promise that its parent cannot keep must not block the parent's siblings.
		if i == len(other)-1 || other[i+1].Overcommitted == "" {
			protecting = append(protecting, level)
			victimQuota.protectedBy = append(victimQuota.protectedBy, level.Total)
			if flavor := level.flavorOn(charge.NodeLabels); flavor != nil {
				victimQuota.protectedBy = append(victimQuota.protectedBy, flavor)
			}
		}
	}
	if !reclaimable {
		return victimQuota
	}
	for _, name := range lacks {
		if slices.ContainsFunc(own, func(level *Queue) bool { return level.promising(charge.NodeLabels, name) == nil }) {
			continue
		}
		byFlavor := own[len(own)-1].promising(charge.NodeLabels, name).Flavor != ""
		var ground []balance
		for _, level := range protecting {
			account := level.promising(charge.NodeLabels, name)
			if account != nil && account.Flavor != "" {
				ground = append(ground, balance{account, name})
			}
			// A claim to one flavor is measured in that flavor alone, where the victim's queue has it too.
			if account == nil || account.Flavor == "" || !byFlavor {
				ground = append(ground, balance{level.Total, name})
			}
		}
		victimQuota.grounds, victimQuota.ReclaimLevels = append(victimQuota.grounds, ground), len(own)
	}
	return victimQuota
}

// promising returns the account that guarantees the resource on such a node, or nil.
func (q *Queue) promising(nodeLabels map[string]string, name v1.ResourceName) *Account {
	if flavor := q.flavorOn(nodeLabels); flavor != nil && flavor.Guaranteed[name] > 0 {
		return flavor
	}
	if q.Total.Guaranteed[name] > 0 {
		return q.Total
	}
	return nil
}

// Take records that the victim goes (times 1) or stays after all (times -1).
func (c *ReclaimTracker) Take(victimQuota *VictimQuota, times int64) {
	for _, account := range victimQuota.protectedBy {
		for name, value := range victimQuota.charge.Amounts {
			c.taken[balance{account, name}] += value * times
		}
	}
}

// spare is what the account runs beyond its guarantee. Held room may never
// run, so it counts only when the victim is such room itself.
func (c *ReclaimTracker) spare(at balance, victimQuota *VictimQuota) int64 {
	spare := at.account.Used[at.resource] - c.taken[at] - at.account.Guaranteed[at.resource]
	if !victimQuota.charge.Held {
		spare -= at.account.Held[at.resource]
	}
	return spare
}

// KeepsGuarantee reports whether the victim's side, less all that was taken,
// still has its guarantee in everything that the victim held.
func (c *ReclaimTracker) KeepsGuarantee(victimQuota *VictimQuota) bool {
	for _, account := range victimQuota.protectedBy {
		for name, guaranteed := range account.Guaranteed {
			if guaranteed > 0 && victimQuota.charge.Amounts[name] > 0 && c.spare(balance{account, name}, victimQuota) < 0 {
				return false
			}
		}
	}
	return true
}

// Reclaimable reports whether the victim's side is, at this moment, above its
// guarantee in something that the preemptor lacks and is guaranteed.
func (c *ReclaimTracker) Reclaimable(victimQuota *VictimQuota) bool {
	return slices.ContainsFunc(victimQuota.grounds, func(ground []balance) bool {
		return !slices.ContainsFunc(ground, func(at balance) bool { return c.spare(at, victimQuota) <= 0 })
	})
}

// Borrowing reports whether one of so many levels, from the charge's queue upwards, is past a guarantee that it names.
func (t *Tree) Borrowing(charge *Charge, levels int) bool {
	queue := t.queues[charge.Queue]
	for account := range queue.AccountsOn(charge.NodeLabels) {
		if slices.Index(queue.path, account.Queue) >= levels {
			break
		}
		for name, guaranteed := range account.Guaranteed {
			if charge.Amounts[name] > 0 && account.Used[name] > guaranteed {
				return true
			}
		}
	}
	return false
}

// Headroom is how much more of a resource the account may be charged. With
// withinGuarantee, a guarantee that it names binds like a limit.
func (a *Account) Headroom(name v1.ResourceName, withinGuarantee bool) int64 {
	bound, limited := a.Limit[name]
	if guaranteed, named := a.Guaranteed[name]; withinGuarantee && named && (!limited || guaranteed < bound) {
		bound, limited = guaranteed, true
	}
	if !limited {
		return amount.Ceiling
	}
	return bound - a.Used[name]
}
