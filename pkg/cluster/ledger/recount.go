package ledger

import (
	"iter"
	"maps"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
)

// Pods yields every pod, in no order.
func (l *Ledger) Pods() iter.Seq[*Pod] { return maps.Values(l.pods) }

// Recount works out every charge again from the pods, and makes the tree hold
// those and the held ones and no other. It returns how much it had to repair.
// The ledger must be settled.
func (l *Ledger) Recount(held []*quota.Charge) (repairs int) {
	charges := held
	for _, pod := range l.pods {
		before := pod.charge
		if !pod.finished {
			pod.Requests = amount.OfPod(pod.Object)
		}
		l.recharge(pod)
		if pod.charge != before {
			repairs++
		}
		charges = append(charges, pod.charge)
	}
	for _, claim := range l.Devices.claims {
		charges = append(charges, claim.charge)
	}
	repairs += l.Quotas.Recount(charges)
	l.changes.Rules = l.changes.Rules || repairs > 0
	return repairs
}

// Sweep forgets what is no longer of use. Call it at even intervals.
func (l *Ledger) Sweep() {
	l.History.Sweep()
	l.Devices.Sweep()
	l.Quotas.Sweep()
}
