package why

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/cli/fit"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/topology"
)

// addRoom goes through quota, line, nodes and holds, and always finds a cause.
func (e *Explainer) addRoom(a *Answer, waiter *snapshot.Waiter, said *diagnosis.Diagnosis) {
	if nodes := waiter.Nominated; len(nodes) > 0 {
		e.addOwnHold(a, waiter, nodes)
		return
	}
	outcome := e.Try(waiter, false)
	e.addQuota(a, waiter, outcome.Overdrafts, said)
	addMembersBeyondLimit(a, waiter, said)
	e.addLine(a, waiter, said)
	switch counted := e.Sees(snapshot.Nodes) && e.Sees(snapshot.OtherPods); {
	case !counted:
		e.addSaidRoom(a, waiter, said)
	case len(outcome.Gaps) == 0 && said.Cause == diagnosis.NoRoom && slices.ContainsFunc(waiter.Starters, e.UsesDevices):
		// Sums do not tell whether shared claims and parts of devices fit.
		e.addSaidRefusal(a, waiter, said, false)
	case len(outcome.Gaps) == 0:
		a.add(Passes, "Nodes", "room for %s, by requests", term.Count(len(outcome.Spots), "pod"))
		e.addSaidRefusal(a, waiter, said, true)
	case len(e.Try(waiter, true).Gaps) == 0:
		a.block(RoomHeld, "Hold", "%s", e.describeHolders(waiter))
		e.addNodeRemedies(a, waiter, outcome)
	default:
		e.addGaps(a, waiter, outcome)
		// The count takes reserved room for free, since some work may use it.
		if _, reservers := e.keepersOf(waiter); len(reservers) > 0 && ptr.Deref(said.Nodes, diagnosis.Nodes{}).Held {
			a.block(RoomHeld, "Hold", "%s", e.describeHolders(waiter))
			a.remedy("that work starts, or further nodes in place of those that it keeps")
		}
		if misfit := ptr.Deref(said.Nodes, diagnosis.Nodes{}).Misfit; misfit != nil && misfit.Set != "" {
			a.add(Note, "Topology", "%s", misfit)
		}
	}
	if warning := e.Ledger.Network.Warning(waiter.Workload); warning != "" && e.Sees(snapshot.Nodes) && e.Sees(snapshot.HyperNodes) {
		a.add(Note, "Topology", "%s", warning)
	}
	first := waiter.Waiting[0].Object
	if a.Cause == NodesFull || a.Cause == Topology || slices.ContainsFunc(outcome.Overdrafts, func(over fit.Overdraft) bool { return over.Account.Queue.Name != waiter.Queue }) {
		e.addNoPreemption(a, waiter)
	}
	if event := e.history.latest(first.UID, "WouldEvict"); event != nil && said.Preemption == diagnosis.DryRun {
		a.add(Note, "Preempt", "%s", event.Message)
	} else if event := e.history.latest(first.UID, "EvictionFailed"); event != nil {
		a.add(Note, "Preempt", "%s", event.Message)
	}
	addNoAnswer(a, first, said)
}

// addNoPreemption names what keeps work from taking the room that others have.
func (e *Explainer) addNoPreemption(a *Answer, waiter *snapshot.Waiter) {
	if ptr.Deref(waiter.Waiting[0].Object.Spec.PreemptionPolicy, "") == v1.PreemptNever {
		a.add(Note, "Preempt", "its preemptionPolicy is Never")
	} else if queue := e.Ledger.Quotas.Queue(waiter.Queue); queue.Guarantees() && !queue.Entitled(waiter.SortKey.Ask) {
		a.add(Note, "Preempt", "it is not within the guarantee of %s or of a queue above it, so it reclaims nothing and can evict only below priority %d", queue.Name, waiter.SortKey.Priority)
	}
}

func (e *Explainer) addGaps(a *Answer, waiter *snapshot.Waiter, outcome *fit.Outcome) {
	gap, key := outcome.Gaps[0], strings.Join(e.RuleOf(waiter).Needs, " and ")
	cause, text := NodesFull, "no node has room for "+describeAmounts(gap.Needs)
	if len(waiter.Starters) > 1 {
		text = fmt.Sprintf("room for %d of %d pods; the next needs %s", len(outcome.Spots), len(waiter.Starters), describeAmounts(gap.Needs))
	}
	switch {
	case len(gap.Suitable) == 0:
		cause, text = NoSuitableNode, "none would take "+describeAmounts(gap.Needs)+" even when empty"
	case key != "" && outcome.Domain == "":
		cause, text = Topology, fmt.Sprintf("it must stay inside one %s, and none of the nodes there takes %s", key, describeAmounts(gap.Needs))
	case key != "" && len(waiter.Starters) == 1:
		cause, text = Topology, fmt.Sprintf("it must stay inside one %s. In the closest, %s, %s", key, outcome.Domain, text)
	case key != "":
		cause, text = Topology, fmt.Sprintf("it must stay inside one %s. The closest, %s, has %s", key, outcome.Domain, text)
	}
	counts := []string{fmt.Sprintf("%d suitable", len(gap.Suitable))}
	for _, bar := range gap.Bars() {
		counts = append(counts, fmt.Sprint(gap.Barred[bar], " ", describeBar(bar)))
	}
	if len(gap.Barred) > 0 {
		text += fmt.Sprintf(". Of %s: %s", term.Count(len(e.Rooms), "node"), strings.Join(counts, ", "))
	}
	a.block(cause, "Nodes", "%s", text)
	e.addNodeRemedies(a, waiter, outcome)
}

func (e *Explainer) addNodeRemedies(a *Answer, waiter *snapshot.Waiter, outcome *fit.Outcome) {
	for _, gap := range outcome.Gaps {
		if gap.Like == nil && len(gap.Uncordon) > 0 {
			a.remedy("uncordon %s", term.List(gap.Uncordon))
			continue
		} else if gap.Like == nil {
			a.remedy("%s", liftBar(gap))
			continue
		}
		remedy := fmt.Sprintf("%s like %s", term.Count((gap.Members+gap.PerNode-1)/gap.PerNode, "more node"), gap.Like.Name)
		remedy += describeDomain(e.RuleOf(waiter), outcome.Domain)
		if gap.Members == 1 && len(gap.Lacks) > 0 {
			remedy += fmt.Sprintf(", or %s freed on %s", describeAmounts(gap.Lacks), gap.Nearest.Name)
		}
		if len(gap.Uncordon) > 0 {
			remedy = fmt.Sprintf("uncordon %s, or %s", term.List(gap.Uncordon), remedy)
		}
		a.remedy("%s", remedy)
	}
}

func describeBar(bar fit.Bar) string {
	switch bar.Kind {
	case fit.Unselected:
		return "not matching its node selector or affinity"
	case fit.Unlabelled:
		return "without " + topology.Describe(bar.Detail)
	case fit.TooSmall:
		return "with too little " + bar.Detail
	case fit.UnsuitedDevices:
		return "with too few devices that suit its claims"
	case fit.Tainted:
		return "with the taint " + bar.Detail
	default:
		return "cordoned"
	}
}

// liftBar names the change that would open the nodes which came closest.
func liftBar(gap fit.Gap) string {
	bars, fresh := gap.Bars(), "a node with "+describeAmounts(gap.Needs)
	if len(bars) == 0 || len(gap.Suitable) > 0 {
		return fresh
	}
	switch bar := bars[0]; bar.Kind {
	case fit.Unselected:
		return "a node that matches its node selector and affinity"
	case fit.Unlabelled:
		return topology.Describe(bar.Detail) + " on the nodes"
	case fit.TooSmall:
		return fresh + ", or a request for less " + bar.Detail
	case fit.UnsuitedDevices:
		return "a node with devices that match the selectors, capacity and tolerations of its claims"
	case fit.Tainted:
		return "a toleration for the taint " + bar.Detail
	default:
		return "uncordon a node"
	}
}

func describeAmounts(amounts amount.Amounts) string {
	var parts []string
	for _, name := range amounts.Names() {
		if name != v1.ResourcePods {
			parts = append(parts, amount.Format(name, amounts[name])+" "+string(name))
		}
	}
	if len(parts) == 0 {
		return "one pod's place"
	}
	return term.List(parts)
}
