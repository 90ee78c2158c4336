package planner

import (
	"slices"

	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
)

// placeAtHome tries the flavors in which the workload is guaranteed, then the nodes that are not Spared, and then all.
func (a *attempt) placeAtHome(request *placement.Request) placement.Outcome {
	var scopes []func(*placement.Node) bool
	if queue := a.Workload.Queue; queue != nil {
		homeOn, homes := queue.Homes(a.Workload.SortKey.Ask)
		for _, least := range homes {
			scopes = append(scopes, func(node *placement.Node) bool { return homeOn(node.Labels()) >= least })
		}
	}
	if a.Spared.Len() > 0 {
		spared := func(node *placement.Node) bool { return !a.Spared.Has(node.Name) }
		if len(scopes) == 0 {
			scopes = append(scopes, spared)
		} else {
			home := scopes[0]
			scopes = slices.Insert(scopes, 0, func(node *placement.Node) bool { return spared(node) && home(node) })
		}
	}
	for _, scope := range scopes {
		narrowed := *request
		narrowed.Usable, narrowed.OutOfTime = scope, a.StartBudget()
		if outcome := a.snapshot.Cluster.Place(a.ctx, &narrowed); outcome.Places != nil {
			return outcome
		}
		request.OutOfTime = a.StartBudget()
	}
	return a.snapshot.Cluster.Place(a.ctx, request)
}

// reclaimersOf returns the claimants that could reclaim some of the places at once.
func (a *attempt) reclaimersOf(places []placement.Place) (reclaimers []*hooks.QueuedWorkload) {
	if a.Claimants == nil {
		return nil
	}
	var charges []*quota.Charge
	quotas := a.snapshot.Ledger.Quotas
	for claimant := range a.Claimants {
		if policy := claimant.Profile.Preemption; policy == nil || !policy.MayPreempt(claimant) || claimant.Profile.Evictions.DryRun {
			continue
		}
		reclaimers = append(reclaimers, claimant)
	}
	if reclaimers == nil {
		return nil
	}
	for _, place := range places {
		charge := a.Workload.Queue.Charge(a.snapshot.Ledger.Node(place.Node.Name), place.Charge)
		charges = append(charges, charge)
		quotas.Add(charge)
	}
	reclaimers = slices.DeleteFunc(reclaimers, func(claimant *hooks.QueuedWorkload) bool {
		return !a.finder.WouldReclaim(preempt.Preemptor{QueuedWorkload: claimant, Now: a.Now}, places, charges)
	})
	for _, charge := range charges {
		quotas.Remove(charge)
	}
	return reclaimers
}
