package queuecapacity

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/quota"
)

// Owed reports whether the queue is guaranteed something that the work asks for, and stays within all its guarantees.
func (p *plugin) Owed(w *hooks.QueuedWorkload) bool { return w.Queue.Entitled(w.SortKey.Ask) }

// NewReclaim is cheap, because most searches end before they consider a victim.
func (p *plugin) NewReclaim(preemptor *hooks.QueuedWorkload) hooks.Reclaim {
	return &reclaim{ledger: p.ledger, queue: preemptor.Queue}
}

type reclaim struct {
	ledger *ledger.Ledger
	queue  *quota.Queue
	// tracker is nil until the first victim is considered.
	tracker *quota.ReclaimTracker
}

// Possible reports whether the preemptor's queue is guaranteed anything.
func (r *reclaim) Possible() bool {
	return len(r.queue.Guaranteed) > 0 ||
		slices.ContainsFunc(r.queue.Flavors, func(flavor quota.Flavor) bool { return len(flavor.Guaranteed) > 0 })
}

func (r *reclaim) Consider(charge *quota.Charge, lacks []v1.ResourceName) hooks.ReclaimVictim {
	if r.tracker == nil {
		r.startTracking()
	}
	return &reclaimVictim{tracker: r.tracker, quota: r.tracker.VictimQuota(charge, lacks)}
}

func (r *reclaim) startTracking() {
	r.tracker = r.ledger.Quotas.NewReclaimTracker(r.queue.Name)
	// A pod whose node is gone runs nothing, so it is no part of the guarantee that its queue keeps.
	for pod := range r.ledger.Stranded() {
		for _, charge := range pod.Charges() {
			r.Consider(charge, nil).Move(1)
		}
	}
}

// Headroom makes a guarantee bind like a limit, on the levels that reclaim.
func (r *reclaim) Headroom(account *quota.Account, name v1.ResourceName, levels int) int64 {
	return account.Headroom(name, slices.Contains(r.queue.Path()[:levels], account.Queue))
}

type reclaimVictim struct {
	tracker *quota.ReclaimTracker
	quota   quota.VictimQuota
}

func (v *reclaimVictim) Levels() int          { return v.quota.ReclaimLevels }
func (v *reclaimVictim) Reclaimable() bool    { return v.tracker.Reclaimable(&v.quota) }
func (v *reclaimVictim) Move(direction int64) { v.tracker.Take(&v.quota, direction) }
func (v *reclaimVictim) KeepsGuarantee() bool { return v.tracker.KeepsGuarantee(&v.quota) }
