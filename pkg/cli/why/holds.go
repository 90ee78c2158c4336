package why

import (
	"slices"
	"strings"

	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/cli/fit"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/gang"
)

func (e *Explainer) addOwnHold(a *Answer, waiter *snapshot.Waiter, nodes []string) {
	var exiting []string
	for _, node := range nodes {
		if room := e.Room(node); room != nil {
			for _, pod := range room.Pods {
				if pod.Stage == gang.Leaving {
					exiting = append(exiting, klog.KObj(pod.Object).String())
				}
			}
		}
	}
	a.block(Preempting, "Hold", "room on %s is held for it", term.List(nodes))
	for _, pod := range waiter.Waiting {
		if event := e.history.latest(pod.Object.UID, "Preempting"); event != nil {
			a.add(Note, "Preempt", "%s", event.Message)
			break
		}
	}
	if len(exiting) == 0 {
		exiting = []string{"the pods that it preempts"}
	}
	a.remedy("nothing; it starts after the exit of %s", term.List(exiting))
}

// keepersOf returns the other work that holds or reserves room on nodes that suit the waiter.
func (e *Explainer) keepersOf(waiter *snapshot.Waiter) (holders, reservers []*snapshot.Waiter) {
	shapes := e.Shapes(waiter)
	for _, other := range e.Keepers() {
		suits := func(node string) bool {
			return e.Room(node) == nil || slices.ContainsFunc(shapes, func(shape *fit.Shape) bool { return shape.Suits(node) })
		}
		switch {
		case other == waiter:
		case slices.ContainsFunc(other.Nominated, suits):
			holders = append(holders, other)
		case slices.ContainsFunc(other.Reserved, suits):
			reservers = append(reservers, other)
		}
	}
	return holders, reservers
}

func (e *Explainer) describeHolders(waiter *snapshot.Waiter) string {
	holders, reservers := e.keepersOf(waiter)
	var parts []string
	if len(holders) > 0 {
		parts = append(parts, "held for "+namesOf(holders))
	}
	if len(reservers) > 0 {
		parts = append(parts, "reserved for "+namesOf(reservers))
	}
	switch {
	case len(parts) > 0:
		return "the room that it would take is " + strings.Join(parts, ", and ")
	case e.Sees(snapshot.OtherPods):
		return "the room that it would take is held for other waiting work"
	default:
		return "the room that it would take is held for waiting work in another namespace"
	}
}

// addQuotaKeepers names the work whose holds and reservations count against a limit.
func (e *Explainer) addQuotaKeepers(a *Answer, waiter *snapshot.Waiter, said *diagnosis.Diagnosis) {
	keepers := slices.DeleteFunc(slices.Clone(e.Keepers()), func(other *snapshot.Waiter) bool {
		queue := e.Ledger.Quotas.Queue(other.Queue)
		return other == waiter || queue == nil || !slices.ContainsFunc(said.Shortfalls, func(short diagnosis.Shortfall) bool {
			return short.Held > 0 && slices.Contains(queue.Path(), e.Ledger.Quotas.Queue(short.Queue))
		})
	})
	if len(keepers) > 0 {
		a.add(Note, "Hold", "a part of that quota is kept for %s", namesOf(keepers))
	}
}

func namesOf(waiters []*snapshot.Waiter) string {
	names := make([]string, len(waiters))
	for i, waiter := range waiters {
		names[i] = waiter.Workload.String()
	}
	return term.List(names)
}
