package hooks

import (
	"slices"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/policy/quota"
)

// QueuedWorkload is a gang or a lone pod with members that wait, and what its
// profile's plugins have said of it. Whenever it changes, the scheduler calls
// Assign, Refusal and, if there is none, Prepare.
type QueuedWorkload struct {
	*ledger.Workload
	// Waiting has the oldest first.
	Waiting []*ledger.Pod

	Profile *Profile
	// Admission is QueuePolicy.Assign's answer, and Queue the queue that it names as its user sees it, or nil.
	Admission ledger.Admission
	Queue     *quota.Queue

	// Candidates are the members to plan for, and Charges what each would cost its queue.
	Candidates []*ledger.Pod
	Charges    []amount.Amounts
	// MinCharge is room that the queue must have, if that is more than the members ask.
	MinCharge amount.Amounts
	SortKey   order.SortKey
	// AfterOverrun means that it is so for some waiting member.
	AfterOverrun bool
}

// Assign gives the workload its profile, and finds its queue.
func (w *QueuedWorkload) Assign(profile *Profile, quotas *quota.Tree) {
	w.Profile, w.Admission = profile, ledger.Admission{}
	if profile.Queues != nil {
		w.Admission = profile.Queues.Assign(w.Workload)
	}
	w.Queue = w.Admission.QueueOf(quotas)
}

// Refusal is that of the first Admitter that has one, or nil.
func (w *QueuedWorkload) Refusal() *diagnosis.Diagnosis {
	for _, admitter := range w.Profile.Admitters {
		if refusal := admitter.Admit(w); refusal != nil {
			return refusal
		}
	}
	return nil
}

// Prepare picks the candidates, and works out their charges and the sort key.
func (w *QueuedWorkload) Prepare() {
	w.Candidates, w.AfterOverrun = w.Startable(w.Waiting), slices.ContainsFunc(w.Waiting, (*ledger.Pod).AfterOverrun)
	w.Charges, w.MinCharge = make([]amount.Amounts, len(w.Candidates)), nil
	for i, pod := range w.Candidates {
		w.Charges[i] = pod.Requests
	}
	if w.Queue != nil {
		w.Profile.Queues.Charge(w)
	}
	w.SortKey = w.SortKeyOf(w.Candidates)
	for _, sorter := range w.Profile.Sorters {
		sorter.Sort(w, &w.SortKey)
	}
}

// Need is how many of the candidates must fit at once.
func (w *QueuedWorkload) Need() int { return max(1, w.Tally.Step()) }

// Diagnosis starts a diagnosis of this workload.
func (w *QueuedWorkload) Diagnosis(cause diagnosis.Cause, detail string) *diagnosis.Diagnosis {
	d := &diagnosis.Diagnosis{Cause: cause, Queue: w.Admission.Queue, Detail: detail}
	if w.IsGang() {
		d.Gang = &diagnosis.Gang{Name: w.Key.String()}
	}
	return d
}
