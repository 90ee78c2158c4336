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

// Admit keeps work out of the line while its queue is missing, broken, closed to its namespace, or paused.
func (p *plugin) Admit(w *hooks.QueuedWorkload) *diagnosis.Diagnosis {
	if w.Admission.Refusal != "" {
		return w.Diagnosis(diagnosis.QueueRefuses, w.Admission.Refusal)
	}
	if pause := w.Queue.Pause(); pause != nil && p.ledger.History.Replacements(w.Workload, w.Startable(w.Waiting), w.Queue.Name) == nil {
		return w.Diagnosis(diagnosis.QueuePaused, pause.Message)
	}
	return nil
}

// Charge adds the members' DRA devices, each claim once, and a driver's minResources. In a paused queue it keeps only replacements.
func (p *plugin) Charge(w *hooks.QueuedWorkload) {
	if w.Queue.PausedBy() != nil {
		w.Candidates = p.ledger.History.Replacements(w.Workload, w.Candidates, w.Queue.Name)
		w.Charges = w.Charges[:len(w.Candidates)]
	}
	counted := sets.New[string]()
	for i, pod := range w.Candidates {
		w.Charges[i] = p.ledger.Devices.Ask(pod, counted)
	}
	w.MinCharge = w.Workload.MinCharge()
}

// Sort lets the work take turns with other queues and users, by the least that it would be charged.
func (p *plugin) Sort(w *hooks.QueuedWorkload, key *order.SortKey) {
	if w.Queue == nil {
		return
	}
	key.First = w.FirstIn(w.Queue, w.Candidates)
	key.Lane, key.Strict, key.Ask = w.Queue.Lane(), w.Queue.Strict, w.LeastAsk(w.Candidates, w.Charges)
	key.Ask.RaiseTo(w.MinCharge)
}
