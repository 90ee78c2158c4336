package why

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/quota"
)

// addEarmarks explains the limits that have room for the work alone, but not beside
// the work that autoscalers are called for. It reports whether there are any.
func (e *Explainer) addEarmarks(a *Answer, said *diagnosis.Diagnosis) (found bool) {
	for _, short := range said.Shortfalls {
		account := e.Ledger.Quotas.Account(short.Account())
		if account == nil {
			continue
		}
		// The pod's numbers are as old as its cause, so they serve only where there are no better.
		short.Used, short.Limit = account.Used[short.Resource], account.Limit[short.Resource]
		others := "other work that waits for nodes"
		if e.Sees(snapshot.OtherPods) && short.User == "" {
			asked, callers := e.callingForNodes(account.Queue, short.Resource)
			if short.Flavor == "" || short.Earmarked == 0 {
				short.Earmarked = min(asked, short.Limit-short.Used)
			}
			if short.Flavor == "" {
				others = fmt.Sprintf("work that waits for nodes (%s)", term.List(callers))
			}
		}
		if short.Earmarked <= 0 || short.Missing() <= 0 {
			continue
		}
		found = true
		a.block(QueueLimit, "Queue", "%s. %s is earmarked for %s, so no autoscaler is called for this",
			describeUse(account, short.Resource, short.Asked), amount.Format(short.Resource, short.Earmarked), others)
		a.remedy("%s more %s of quota in %s, or the end of that other work", amount.Format(short.Resource, short.Missing()), short.Resource, nameOf(account))
	}
	return found
}

// callingForNodes adds up what the pods in and below a queue that lack only nodes ask of a resource, and names their workloads.
func (e *Explainer) callingForNodes(queue *quota.Queue, resource v1.ResourceName) (sum int64, callers []string) {
	names, counted := sets.New[string](), sets.New[string]()
	for below := range e.Ledger.Quotas.Queues() {
		if !slices.Contains(below.Path(), queue) {
			continue
		}
		for _, waiter := range e.Line(below.Name) {
			for _, pod := range waiter.Waiting {
				if !callsForNode(pod) {
					continue
				}
				if asked := e.Ledger.Devices.Ask(pod, counted)[resource]; asked > 0 {
					sum += asked
					names.Insert(waiter.Workload.String())
				}
			}
		}
	}
	return sum, sets.List(names)
}

func callsForNode(pod *ledger.Pod) bool {
	return snapshot.Condition(pod.Object, v1.PodScheduled).Reason == v1.PodReasonUnschedulable && pod.Object.Status.NominatedNodeName == ""
}

// representative is the member whose diagnosis stands for the workload's. The oldest may be above the minimum, and beyond a limit.
func representative(waiter *snapshot.Waiter) *v1.Pod {
	first := waiter.Waiting[0].Object
	if at := slices.IndexFunc(waiter.Waiting, callsForNode); at > 0 && diagnosis.Of(first).Cause == diagnosis.QueueLimit {
		return waiter.Waiting[at].Object
	}
	return first
}

// addMembersBeyondLimit speaks for the members of a gang that are told something else than its representative.
func addMembersBeyondLimit(a *Answer, waiter *snapshot.Waiter, said *diagnosis.Diagnosis) {
	if said.Cause == diagnosis.QueueLimit {
		return
	}
	beyond := 0
	for _, pod := range waiter.Waiting {
		if diagnosis.Of(pod.Object).Cause == diagnosis.QueueLimit {
			beyond++
		}
	}
	if beyond > 0 {
		a.add(Note, "Queue", "its limits leave no room for %s above the minimum, so no autoscaler is called for those", term.Count(beyond, "member"))
	}
}
