package queuecapacity

import (
	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/quota"
)

// Owed goes by the guarantee just below the two queues' common ancestor.
func (p *plugin) Owed(w *hooks.QueuedWorkload, against *quota.Queue) bool {
	return w.Queue.EntitledAgainst(against, w.SortKey.Ask)
}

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

// Possible reports whether the preemptor's queue, or one above it, is guaranteed anything.
func (r *reclaim) Possible() bool { return r.queue.Guarantees() }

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
func (r *reclaim) Headroom(account *quota.Account, name v1.ResourceName, levels quota.Levels, covered int64) int64 {
	if levels.Binds(r.queue, account) {
		return account.HeadroomWithin(name, covered)
	}
	return account.Headroom(name)
}

type reclaimVictim struct {
	tracker *quota.ReclaimTracker
	quota   quota.VictimQuota
}

func (v *reclaimVictim) Level() quota.Levels  { return v.quota.ReclaimLevel }
func (v *reclaimVictim) Reclaimable() bool    { return v.tracker.Reclaimable(&v.quota) }
func (v *reclaimVictim) Move(direction int64) { v.tracker.Take(&v.quota, direction) }
func (v *reclaimVictim) KeepsGuarantee() bool { return v.tracker.KeepsGuarantee(&v.quota) }
