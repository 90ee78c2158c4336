package allowance

import (
	"slices"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/policy/quota"
)

// Ask is what one pod would be charged, and where.
type Ask struct {
	Amounts amount.Amounts
	// Nodes has the labels of one node of each flavor that the pod could get. It may be empty in a queue with no flavors.
	Nodes []map[string]string
}

// round is one call of Share.
type round[T comparable] struct {
	// before has the queues' real use, and trial the granted demands as well.
	before, trial *quota.Tree
}

// takeTurns grants what fits, in the order that the scheduler would start it. Each grant moves its queue's share.
func (r round[T]) takeTurns(lanes map[quota.Lane][]*Demand[T]) {
	line := order.New[*Demand[T]](r.trial)
	enterNext := func(queue quota.Lane) {
		lane := lanes[queue]
		// Room only shrinks, so what does not fit now needs no turn.
		for len(lane) > 0 && !r.fits(lane[0]) {
			lane = lane[1:]
		}
		if len(lane) > 0 {
			line.Enter(lane[0], lane[0].place)
			line.Ready(lane[0])
			lanes[queue] = lane[1:]
		}
	}
	for queue := range lanes {
		enterNext(queue)
	}
	for demand, ok := line.Next(); ok; demand, ok = line.Next() {
		demand.granting = r.charge(demand) == nil
		line.Leave(demand)
		enterNext(demand.Key.Lane)
	}
}

// fits leaves the flavors for charge to check.
func (r round[T]) fits(demand *Demand[T]) bool {
	return (demand.After == nil || demand.After.granting) && r.trial.Queue(demand.Key.Queue).For(demand.User).Short(demand.Key.Ask) == nil
}

// charge adds all of a demand to the trial, or none of it and returns the limits in the way.
func (r round[T]) charge(demand *Demand[T]) []quota.Shortfall {
	queue := r.trial.Queue(demand.Key.Queue).For(demand.User)
	if short := queue.Short(demand.Key.Ask); short != nil {
		return []quota.Shortfall{*short}
	}
	charges := make([]quota.Charge, len(demand.Asks))
	for i, ask := range demand.Asks {
		labels, full := openNode(queue, ask)
		if full == nil {
			charges[i] = quota.Charge{Queue: queue.Name, User: queue.User, NodeLabels: labels, Amounts: ask.Amounts}
			r.trial.Add(&charges[i])
			continue
		}
		// A limit is asked for what the earlier members took of it, and for all the members that are left.
		for j := range full {
			short := &full[j]
			short.Asked = short.Account.Used[short.Resource]
			for _, left := range demand.Asks[i:] {
				short.Asked += left.Amounts[short.Resource]
			}
		}
		for j := range i {
			r.trial.Remove(&charges[j])
		}
		for j := range full {
			full[j].Asked -= full[j].Account.Used[full[j].Resource]
		}
		return full
	}
	return nil
}

// openNode returns the first of an ask's nodes whose flavors have room, or else the limits that close them.
func openNode(queue *quota.Queue, ask Ask) (labels map[string]string, full []quota.Shortfall) {
	for _, labels := range ask.Nodes {
		short := queue.ShortOn(labels, ask.Amounts)
		if short == nil {
			return labels, nil
		}
		full = append(full, *short)
	}
	return nil, full
}

// answer records the outcome, and reports whether it is news. A refusal is judged
// against all that was granted, so that the limit that it names does not depend on the order.
func (r round[T]) answer(demand *Demand[T]) bool {
	var limits []quota.Shortfall
	var shortfalls []diagnosis.Shortfall
	switch {
	case demand.granting:
	case demand.After != nil && !demand.After.Granted:
		shortfalls = demand.After.Shortfalls
	default:
		// The planner names this limit when it next looks, and the pods are not to be written again then.
		if short := r.before.Queue(demand.Key.Queue).For(demand.User).Short(demand.Key.Ask); short != nil {
			limits = []quota.Shortfall{*short}
		} else {
			limits = r.charge(demand)
		}
		if len(limits) == 1 && len(demand.Shortfalls) == 1 && names(demand.Shortfalls[0], limits[0]) {
			return false
		}
		shortfalls = r.record(limits)
	}
	if demand.answered && slices.EqualFunc(shortfalls, demand.Shortfalls, sameLimit) {
		return false
	}
	demand.Granted, demand.Shortfalls, demand.answered = len(shortfalls) == 0, shortfalls, true
	return true
}

// record splits each limit's use into what is real and what is earmarked.
func (r round[T]) record(limits []quota.Shortfall) []diagnosis.Shortfall {
	shortfalls := diagnosis.ShortfallsOf(limits)
	for i := range shortfalls {
		short := &shortfalls[i]
		used := r.before.Account(short.Account()).Used[short.Resource]
		short.Used, short.Earmarked = used, short.Used-used
	}
	return shortfalls
}

func names(short diagnosis.Shortfall, limit quota.Shortfall) bool {
	return short.Account() == limit.Account.ID() && short.Resource == limit.Resource && short.Limit == limit.Account.Limit[limit.Resource]
}

func sameLimit(a, b diagnosis.Shortfall) bool {
	return a.Account() == b.Account() && a.Resource == b.Resource && a.Limit == b.Limit
}
