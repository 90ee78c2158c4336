package preempt

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// reclaimLevels lists the degrees of reclaim that some candidate is open to. The empty one is priority alone.
func (p *victimProblem) reclaimLevels() (degrees []quota.Levels) {
	var open quota.Levels
	for _, c := range p.candidates {
		if c.outranked || c.overran {
			degrees = []quota.Levels{0}
		}
		open |= c.reclaim.Level()
	}
	if p.holdsOnly {
		return degrees
	}
	return append(degrees, open.Degrees()...)
}

// headroom is how much more of a resource the preemptor may charge to an account at this degree of reclaim, if its GPUs cover so much.
func (p *victimProblem) headroom(account *quota.Account, name v1.ResourceName, levels quota.Levels, covered int64) int64 {
	if p.reclaim == nil {
		return account.Headroom(name)
	}
	return p.reclaim.Headroom(account, name, levels, covered)
}

func (p *victimProblem) staysWithinGuarantees(places []placement.Place, levels quota.Levels) bool {
	if p.Request.Queue == nil {
		return true
	}
	asked, covered := map[*quota.Account]amount.Amounts{}, map[*quota.Account]amount.Amounts{}
	for _, place := range places {
		charge := p.Request.Queue.Charge(p.Ledger.Node(place.Node.Name), place.Charge)
		for account := range p.Ledger.Quotas.AccountsOf(charge) {
			if asked[account] == nil {
				asked[account], covered[account] = amount.Amounts{}, amount.Amounts{}
			}
			asked[account].Add(place.Charge, 1)
			for name := range place.Charge {
				covered[account][name] += account.Covered(charge, name)
			}
		}
	}
	for account, ask := range asked {
		for name, value := range ask {
			if value > p.headroom(account, name, levels, covered[account][name]) {
				return false
			}
		}
	}
	return true
}

// cover is what a member's GPUs cover on one node, of a resource in which a guarantee binds it.
type cover struct {
	coverKey
	node   *placement.Node
	amount int64
}

type coverKey struct {
	group    *shapeGroup
	account  *quota.Account
	resource v1.ResourceName
}

// covers is empty where only GPUs are guaranteed.
func (p *victimProblem) covers(levels quota.Levels, usable func(*placement.Node) bool) (covers []cover, most map[coverKey]int64) {
	queue, gpus := p.Request.Queue, p.Ledger.Quotas.GPUs
	binding := slices.DeleteFunc(slices.Clone(p.accounts), func(account *quota.Account) bool {
		return !levels.Binds(queue, account) || !slices.ContainsFunc(account.Guaranteed.Names(), func(name v1.ResourceName) bool { return !gpus.Has(name) })
	})
	if len(binding) == 0 {
		return nil, nil
	}
	most = map[coverKey]int64{}
	for i := range p.groups {
		group := &p.groups[i]
		for _, node := range slices.DeleteFunc(slices.Clone(group.check.Nodes), func(node *placement.Node) bool { return !usable(node) }) {
			charge := queue.Charge(p.Ledger.Node(node.Name), group.members[len(group.members)-1].Charge)
			for _, account := range binding {
				for name := range account.Guaranteed {
					c := cover{coverKey{group, account, name}, node, account.Covered(charge, name)}
					covers, most[c.coverKey] = append(covers, c), max(most[c.coverKey], c.amount)
				}
			}
		}
	}
	return covers, most
}

// mostCovered is what the members' GPUs cover on the nodes that cover most. The final trial counts exactly.
func (p *victimProblem) mostCovered(levels quota.Levels, usable func(*placement.Node) bool) map[*quota.Account]amount.Amounts {
	covered := map[*quota.Account]amount.Amounts{}
	_, most := p.covers(levels, usable)
	for key, each := range most {
		if covered[key.account] == nil {
			covered[key.account] = amount.Amounts{}
		}
		covered[key.account][key.resource] += each * int64(len(key.group.members))
	}
	return covered
}

// coverLess returns the nodes on which mostCovered is too high.
func (p *victimProblem) coverLess(levels quota.Levels, usable func(*placement.Node) bool) (lean []*placement.Node) {
	covers, most := p.covers(levels, usable)
	for _, c := range covers {
		if c.amount < most[c.coverKey] {
			lean = append(lean, c.node)
		}
	}
	return lean
}

// WouldReclaim reports whether the rules let the preemptor take back some of a borrower's places as soon as they are filled.
// charges matches them, and must be in the tree.
func (f *Finder) WouldReclaim(preemptor Preemptor, places []placement.Place, charges []*quota.Charge) bool {
	s, reclaim := &search{Finder: f, Preemptor: preemptor}, preemptor.Profile.Queues.NewReclaim(preemptor.QueuedWorkload)
	for i, charge := range charges {
		wanted := slices.DeleteFunc(charge.Amounts.Names(), func(name v1.ResourceName) bool { return preemptor.SortKey.Ask[name] == 0 })
		pod := f.Ledger.Pod(places[i].Member.Pod().UID)
		if pod.Reclaimable(charge) && reclaim.Consider(charge, wanted).Reclaimable() && !s.protected(pod, charge.Queue) {
			return true
		}
	}
	return false
}
