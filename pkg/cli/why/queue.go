package why

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/fit"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/quota"
)

// addQueue reports whether the work may use its queue.
func (e *Explainer) addQueue(a *Answer, waiter *snapshot.Waiter, said *diagnosis.Diagnosis) bool {
	queue := e.Ledger.Quotas.Queue(waiter.Queue)
	if !e.Sees(snapshot.Queues) || !e.Sees(snapshot.Namespaces) && (waiter.Refusal != "" || queue == nil) {
		return addHiddenQueue(a, waiter, said)
	}
	e.addWarnings(a, waiter.Waiting[0], queue)
	if waiter.Refusal == "" && waiter.Pause != "" {
		addPause(a, waiter.Pause)
		return false
	} else if waiter.Refusal == "" {
		return true
	}
	a.block(QueueRefuses, "Queue", "%s", waiter.Refusal)
	switch {
	case waiter.Split:
		a.remedy("the same label %s on all members, and the same user", v1alpha1.QueueLabel)
	case waiter.Uncountable:
		a.remedy("an administrator takes that resource out of the queue's capability, or the label %s names another queue", v1alpha1.QueueLabel)
	case queue == nil:
		a.remedy("create queue %s, or name another in the label %s", waiter.Queue, v1alpha1.QueueLabel)
	case queue.Problem != nil:
		a.remedy("an administrator mends that queue, or the label %s names another", v1alpha1.QueueLabel)
	default:
		a.remedy("labels on namespace %s that match %q, or another queue", waiter.Workload.Key.Namespace, queue.Namespaces)
	}
	return false
}

// addHiddenQueue has only the scheduler's diagnosis to go by.
func addHiddenQueue(a *Answer, waiter *snapshot.Waiter, said *diagnosis.Diagnosis) bool {
	switch {
	case said.Reason() != v1alpha1.ReasonWaitingForQueue:
		if waiter.Queue != "" {
			a.add(Note, "Queue", "%s, whose numbers are hidden", waiter.Queue)
		}
		return true
	case said.Cause == diagnosis.QueueLimit:
		addSaidLimit(a, said)
	case said.Cause == diagnosis.QueuePaused:
		addPause(a, said.Detail)
	case said.Cause == diagnosis.StrictOrder:
		a.block(StrictOrder, "Line", "the queue is StrictFIFO, and other work is first")
		a.remedy("the work ahead starts or is deleted, or this gets a higher priority")
	default:
		a.block(QueueRefuses, "Queue", "%s", said.Detail)
		a.remedy("an administrator mends that queue, or the label %s names another", v1alpha1.QueueLabel)
	}
	return false
}

func (e *Explainer) addWarnings(a *Answer, pod *ledger.Pod, queue *quota.Queue) {
	for _, warning := range e.Ledger.Warnings.OfPod(pod, queue) {
		a.add(Note, "Queue", "%s", warning.Message)
	}
}

func addPause(a *Answer, message string) {
	a.block(QueuePaused, "Queue", "%s, so only replacements of what runs there start", message)
	a.remedy("an administrator clears spec.paused with `kubectl muster resume`, or the label %s names another queue", v1alpha1.QueueLabel)
}

func addSaidLimit(a *Answer, said *diagnosis.Diagnosis) {
	a.block(QueueLimit, "Queue", "was at a limit when the scheduler last looked")
	shortfalls := slices.DeleteFunc(slices.Clone(said.Shortfalls), func(short diagnosis.Shortfall) bool { return short.Missing() <= 0 })
	for _, short := range shortfalls {
		a.remedy("%s more %s of quota in %s", amount.Format(short.Resource, short.Missing()), short.Resource, strings.ReplaceAll(short.Account().String(), `"`, ""))
	}
	if len(shortfalls) == 0 {
		a.remedy("more quota in the queue that the scheduler names")
	}
}

func (e *Explainer) addQuota(a *Answer, waiter *snapshot.Waiter, overdrafts []fit.Overdraft, said *diagnosis.Diagnosis) {
	queue := e.Ledger.Quotas.Queue(waiter.Queue)
	switch {
	case queue == nil:
	case len(overdrafts) > 0:
		for _, over := range overdrafts {
			a.block(QueueLimit, "Queue", "%s", describeUse(over.Account, over.Resource, over.Asked))
			format := func(value int64) string { return amount.Format(over.Resource, value) }
			limit := over.Account.Limit[over.Resource]
			remedy := fmt.Sprintf("%s more %s of quota in %s (a limit of %s)", format(over.By), over.Resource, nameOf(over.Account), format(limit+over.By))
			if over.Asked <= limit {
				remedy += ", or as much freed there"
			}
			a.remedy("%s", remedy)
		}
	case said.Cause == diagnosis.QueueLimit:
		// A reservation, or a flavor of nodes that are hidden, shows only in the scheduler's numbers.
		if !e.addEarmarks(a, said) {
			addSaidLimit(a, said)
		}
		e.addQuotaKeepers(a, waiter, said)
	default:
		var uses []string
		for _, name := range waiter.SortKey.Ask.Names() {
			_, limited := queue.Limit[name]
			if _, promised := queue.Guaranteed[name]; limited || promised {
				uses = append(uses, describeUse(queue.Total, name, waiter.SortKey.Ask[name]))
			}
		}
		if len(uses) == 0 {
			uses = []string{queue.Name + " has room for it"}
		}
		a.add(Passes, "Queue", "%s", strings.Join(uses, ". "))
	}
}

func nameOf(account *quota.Account) string {
	if account.User != "" {
		return fmt.Sprintf("user %s of %s", account.User, account.Queue.Name)
	} else if account.Flavor != "" {
		return fmt.Sprintf("flavor %s of %s", account.Flavor, account.Queue.Name)
	}
	return account.Queue.Name
}

func describeUse(account *quota.Account, name v1.ResourceName, asked int64) string {
	var bounds []string
	if held := account.Held[name]; held > 0 {
		bounds = append(bounds, amount.Format(name, held)+" of it held")
	}
	if guaranteed, ok := account.Guaranteed[name]; ok {
		bounds = append(bounds, "guaranteed "+amount.Format(name, guaranteed))
	}
	if limit, ok := account.Limit[name]; ok {
		bounds = append(bounds, "limit "+amount.Format(name, limit))
	}
	return fmt.Sprintf("%s uses %s %s (%s), and this asks for %s", nameOf(account),
		amount.Format(name, account.Used[name]), name, strings.Join(bounds, ", "), amount.Format(name, asked))
}

func (e *Explainer) addLine(a *Answer, waiter *snapshot.Waiter, said *diagnosis.Diagnosis) {
	queue, line := e.Ledger.Quotas.Queue(waiter.Queue), e.Line(waiter.Queue)
	if queue == nil || waiter.Place == 0 {
		return
	}
	place := fmt.Sprintf("place %d of %d in %s, at priority %d", waiter.Place, len(line), queue.Name, waiter.SortKey.Priority)
	if waiter.SortKey.First > 0 {
		place += ", put first by the queue"
	} else if user := waiter.SortKey.User; user != "" {
		place += ", where user " + user + " takes turns with the others"
	}
	if !e.Sees(snapshot.OtherPods) {
		place += ", counting this namespace only"
	}
	var first *snapshot.Waiter
	for _, ahead := range line[:waiter.Place-1] {
		if !ahead.SortKey.Optional && !e.atUserLimit(ahead) {
			first = ahead
			break
		}
	}
	switch {
	// Work that the scheduler has found no room for has had its turn, whatever seems to be ahead of it.
	case queue.Strict && first != nil && said.Cause != diagnosis.NoRoom:
		a.block(StrictOrder, "Line", "%s. The queue is StrictFIFO, and %s is first", place, first.Workload.String())
		a.remedy("the work ahead starts or is deleted, or this gets a priority above %d", first.SortKey.Priority)
	case said.Cause == diagnosis.StrictOrder && !e.Sees(snapshot.OtherPods):
		a.block(StrictOrder, "Line", "%s. The queue is StrictFIFO, and work in another namespace is first", place)
		a.remedy("the work ahead starts or is deleted, or this gets a higher priority")
	case first != nil && !queue.Strict:
		a.add(Passes, "Line", "%s; it may pass work that does not fit", place)
	default:
		a.add(Passes, "Line", "%s", place)
	}
}

// atUserLimit reports whether work waits for its own user's limit, and so blocks nobody.
func (e *Explainer) atUserLimit(waiter *snapshot.Waiter) bool {
	short := waiter.QueueOf(e.Ledger.Quotas).Short(waiter.SortKey.Ask)
	return short != nil && short.Account.User != ""
}
