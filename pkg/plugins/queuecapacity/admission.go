package queuecapacity

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/order"
)

// Assign goes by the labels of the members, their group and their namespace.
func (p *plugin) Assign(w *ledger.Workload) ledger.Admission { return p.ledger.Admit(w) }

// Admit keeps work out of the line while its queue is missing, broken or closed to its namespace.
func (p *plugin) Admit(w *hooks.QueuedWorkload) *diagnosis.Diagnosis {
	if w.Admission.Refusal == "" {
		return nil
	}
	return w.Diagnosis(diagnosis.QueueRefuses, w.Admission.Refusal)
}

// Charge adds the members' DRA devices, each claim once, and a driver's minResources.
func (p *plugin) Charge(w *hooks.QueuedWorkload) {
	counted := sets.New[string]()
	for i, pod := range w.Candidates {
		w.Charges[i] = p.ledger.Devices.Ask(pod, counted)
	}
	w.MinCharge = w.Workload.MinCharge()
}

// Sort lets the work take turns with other queues, by the least that it would be charged.
func (p *plugin) Sort(w *hooks.QueuedWorkload, key *order.SortKey) {
	if w.Queue == nil {
		return
	}
	key.Queue, key.Strict, key.Ask = w.Queue.Name, w.Queue.Strict, w.LeastAsk(w.Candidates, w.Charges)
	key.Ask.RaiseTo(w.MinCharge)
}
