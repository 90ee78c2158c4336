// Package status writes what muster has to say to the API server: why pods wait,
// the status of groups and queues, and events. It writes only what changed, with
// a bound on the writes in flight, and behind binds.
package status

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/gang"
)

const (
	// An incomplete gang says so once no member has come for quietFor, and at least every patience.
	quietFor = 2 * time.Second
	patience = 10 * time.Second
	// shortageCheck is how often it looks whether a ResourceQuota is what keeps its members away.
	shortageCheck = 15 * time.Second
)

// QuotaShortage describes a ResourceQuota that has no room for one more such pod, or returns "".
type QuotaShortage func(namespace string, request v1.ResourceList) string

// Explainer tells workloads' members and groups why they wait. Use it on the scheduling goroutine only.
type Explainer struct {
	pods    *Pods
	objects *Objects
	// allowance tells the members that lack nodes in a queue with limits.
	allowance *Allowance
	// shortage may be nil.
	shortage QuotaShortage
	// told has the identity of the diagnosis that all of a workload's waiting members have.
	told     map[*ledger.Workload]string
	arrivals map[*ledger.Workload]*arrivals
}

// arrivals times the message of a gang whose members are still coming.
type arrivals struct {
	present int
	// changed is when present last did, and untoldSince the first change that the members have not been told of.
	changed, untoldSince time.Time
}

// NewExplainer returns an explainer that has told nobody anything.
func NewExplainer(pods *Pods, objects *Objects, allowance *Allowance, shortage QuotaShortage) *Explainer {
	return &Explainer{pods: pods, objects: objects, allowance: allowance, shortage: shortage,
		told: map[*ledger.Workload]string{}, arrivals: map[*ledger.Workload]*arrivals{}}
}

// Explain tells a workload's waiting members why. Those that its hold, which may be nil, has evicted for are nominated.
func (e *Explainer) Explain(w *hooks.QueuedWorkload, d *diagnosis.Diagnosis, held *hold.Hold) {
	nominations, rationed := map[*ledger.Pod]string{}, e.allowance.claim(w, d)
	switch {
	case held != nil && held.Kind == hold.Preemption:
		delete(e.told, w.Workload)
		for _, spot := range held.Spots {
			nominations[spot.Pod] = spot.Node
		}
	case rationed:
		delete(e.told, w.Workload)
		return
	default:
		identity := d.Identity()
		if e.told[w.Workload] == identity {
			return
		}
		e.told[w.Workload] = identity
	}
	waiting := NewWaiting(d)
	e.objects.noteWaiting(w.Key, waiting)
	for _, pod := range w.Waiting {
		if pod.Stage == gang.Waiting && (!rationed || nominations[pod] != "") {
			waiting.Nominated = nominations[pod]
			e.pods.Set(pod.Object, waiting)
		}
	}
}

// ExplainRefusal explains why a workload is kept out of the line. It holds that
// back while a gang's members are still coming, and returns when to call again, or the zero time.
func (e *Explainer) ExplainRefusal(w *hooks.QueuedWorkload, d *diagnosis.Diagnosis) (again time.Time) {
	now := time.Now()
	e.allowance.withdraw(w.Workload)
	if !w.Tally.Complete() {
		if due := e.untilMembersPause(w, now); !due.IsZero() {
			return due
		}
	}
	if d.Cause == diagnosis.MembersMissing && d.Gang != nil && e.shortage != nil {
		d.Gang.ResourceQuota, again = e.shortage(w.Key.Namespace, w.Waiting[0].Requests.List()), now.Add(shortageCheck)
	}
	e.Explain(w, d, nil)
	return again
}

// untilMembersPause returns the zero time once an incomplete gang is to be told so.
func (e *Explainer) untilMembersPause(w *hooks.QueuedWorkload, now time.Time) time.Time {
	a := e.arrivals[w.Workload]
	if a == nil {
		a = &arrivals{}
		e.arrivals[w.Workload] = a
	}
	if present := w.Tally.Present(); present != a.present {
		a.present, a.changed = present, now
		if a.untoldSince.IsZero() {
			a.untoldSince = now
		}
	}
	if due := a.changed.Add(quietFor); !a.untoldSince.IsZero() && now.Before(due) && now.Sub(a.untoldSince) < patience {
		return due
	}
	a.untoldSince = time.Time{}
	return time.Time{}
}

// NoteChange says that a workload may have new members, which have been told nothing.
func (e *Explainer) NoteChange(workload *ledger.Workload) {
	delete(e.told, workload)
	e.allowance.noteChange(workload)
	if workload.Tally.Complete() {
		delete(e.arrivals, workload)
	}
}

// Forget drops a workload that no longer waits.
func (e *Explainer) Forget(workload *ledger.Workload) {
	e.allowance.withdraw(workload)
	delete(e.told, workload)
	delete(e.arrivals, workload)
}
