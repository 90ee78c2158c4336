package quota

import (
	"cmp"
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

// Levels is a set of levels of a queue's path. The lowest bit is the queue itself.
type Levels uint32

// Has reports whether other is not empty and all of it is in the set.
func (l Levels) Has(other Levels) bool { return other != 0 && l&other == other }

// Degrees lists the sets to try for victims that are open to these levels: each alone, and each run from either end.
func (l Levels) Degrees() (degrees []Levels) {
	for level := Levels(1); level != 0 && level <= l; level <<= 1 {
		if l.Has(level) {
			degrees = append(degrees, level, l&(level<<1-1), l&^(level-1))
		}
	}
	slices.Sort(degrees)
	return slices.Compact(degrees)
}

// Binds reports whether an account of the queue's is at one of the levels.
func (l Levels) Binds(queue *Queue, account *Account) bool {
	return l.Has(1 << (len(queue.path) - len(account.Queue.path)))
}

// VictimQuota is what the rules need to know of one possible victim.
type VictimQuota struct {
	// ReclaimLevel is where the preemptor must stay within its guarantees for this victim to
	// be reclaimed: just below their common ancestor. It is empty if the victim cannot be.
	ReclaimLevel Levels

	charge *Charge
	// protectedBy are the accounts whose guarantees protect the victim.
	protectedBy []*Account
	// grounds are the ways to reclaim it: it must be borrowing in all balances of one.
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
			if flavor := level.FlavorOn(charge.NodeLabels); flavor != nil {
				victimQuota.protectedBy = append(victimQuota.protectedBy, flavor)
			}
		}
	}
	if !reclaimable {
		return victimQuota
	}
	for _, name := range lacks {
		promise := own[len(own)-1].promising(charge.NodeLabels, name)
		if promise == nil {
			continue
		}
		var ground []balance
		for _, level := range protecting {
			account := level.promising(charge.NodeLabels, name)
			if account != nil && account.Flavor != "" {
				ground = append(ground, balance{account, name})
			}
			// A claim to one flavor is measured in that flavor alone, where the victim's queue has it too.
			if account == nil || account.Flavor == "" || promise.Flavor == "" {
				ground = append(ground, balance{level.Total, name})
			}
		}
		victimQuota.grounds, victimQuota.ReclaimLevel = append(victimQuota.grounds, ground), 1<<(len(own)-1)
	}
	return victimQuota
}

// promising returns the account that guarantees the resource on such a node, or nil.
func (q *Queue) promising(nodeLabels map[string]string, name v1.ResourceName) *Account {
	if flavor := q.FlavorOn(nodeLabels); flavor != nil && flavor.Guaranteed[name] > 0 {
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
		for name := range victimQuota.charge.Amounts {
			c.taken[balance{account, name}] += account.judges(victimQuota.charge, name) * times
		}
	}
}

// judges is the part of a charge that counts against the account's guarantee.
func (a *Account) judges(charge *Charge, name v1.ResourceName) int64 {
	return charge.Amounts[name] - a.Covered(charge, name)
}

// spare is what the account runs beyond its guarantee. Held room may never
// run, so it counts only when the victim is such room itself. A reservation never counts, since it yields to work that is owed room.
func (c *ReclaimTracker) spare(at balance, victimQuota *VictimQuota) int64 {
	spare := at.account.judged(at.resource) - c.taken[at] - at.account.Guaranteed[at.resource]
	if victimQuota.charge.Held {
		return spare - at.account.reserved[at.resource]
	}
	return spare - at.account.Held[at.resource] + at.account.coveredHeld[at.resource]
}

// KeepsGuarantee reports whether the victim's side, less all that was taken,
// still has its guarantee in everything that the victim is judged by.
func (c *ReclaimTracker) KeepsGuarantee(victimQuota *VictimQuota) bool {
	for _, account := range victimQuota.protectedBy {
		for name, guaranteed := range account.Guaranteed {
			if guaranteed > 0 && account.judges(victimQuota.charge, name) > 0 && c.spare(balance{account, name}, victimQuota) < 0 {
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
		return !slices.ContainsFunc(ground, func(at balance) bool { return !c.borrows(at, victimQuota) })
	})
}

// borrows goes by the victim's GPUs for what they cover.
func (c *ReclaimTracker) borrows(at balance, victimQuota *VictimQuota) bool {
	charge := victimQuota.charge
	covered := at.account.Covered(charge, at.resource)
	if covered == 0 {
		return c.spare(at, victimQuota) > 0
	}
	level := at.account.Queue
	gpus := balance{cmp.Or(level.promising(charge.NodeLabels, charge.Cover.GPU), level.Total), charge.Cover.GPU}
	return c.spare(gpus, victimQuota) > 0 || covered < charge.Amounts[at.resource] && c.spare(at, victimQuota) > 0
}

// Borrowing reports whether one of some levels of the charge's path is past a guarantee that it judges the charge by.
func (t *Tree) Borrowing(charge *Charge, levels Levels) bool {
	for account := range t.AccountsOf(charge) {
		if !levels.Binds(t.queues[charge.Queue], account) {
			continue
		}
		for name, guaranteed := range account.Guaranteed {
			if account.judges(charge, name) > 0 && account.judged(name) > guaranteed {
				return true
			}
		}
	}
	return false
}

// Headroom is how much more of a resource the account's limit allows.
func (a *Account) Headroom(name v1.ResourceName) int64 {
	if limit, limited := a.Limit[name]; limited {
		return limit - a.Used[name]
	}
	return amount.Ceiling
}

// HeadroomWithin is Headroom if a guarantee that the account names binds too, for work whose GPUs cover so much.
func (a *Account) HeadroomWithin(name v1.ResourceName, covered int64) int64 {
	guaranteed, named := a.Guaranteed[name]
	if !named {
		return a.Headroom(name)
	}
	left := guaranteed - a.judged(name)
	if covered > 0 {
		left = max(0, left) + covered
	}
	return min(left, a.Headroom(name))
}
