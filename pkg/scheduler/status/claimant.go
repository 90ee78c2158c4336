package status

import (
	"cmp"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/allowance"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/policy/quota"
)

type demand = allowance.Demand[*ledger.Workload]

// claimant is a workload that lacks nodes, in a queue with limits.
type claimant struct {
	*hooks.QueuedWorkload
	// diagnosis is the planner's, with its identity. It is nil from a change of the workload until its next turn.
	diagnosis *diagnosis.Diagnosis
	identity  string
	// parts has the minimum first. They were made for this standing.
	parts    []*part
	standing order.Standing
	// These say that it is in the Allowance's list of that name.
	unprepared, untold bool
}

// part is the members that get one answer.
type part struct {
	demand
	pods []*ledger.Pod
}

// waiter is a waiting member, and what it would be charged.
type waiter struct {
	pod *ledger.Pod
	allowance.Ask
	// share is the ask's dominantShare.
	share float64
}

// callsNoAutoscaler reports whether no new node could help any of the members. An autoscaler sees
// that for itself, so they keep their own diagnosis and take nothing from other work.
func callsNoAutoscaler(w *hooks.QueuedWorkload, d *diagnosis.Diagnosis) bool {
	return len(w.Waiting) == 1 && refusedEverywhere(d) || !slices.ContainsFunc(w.Waiting, func(pod *ledger.Pod) bool { return !allowance.Pinned(pod.Object) })
}

// refusedEverywhere reports whether a member was turned down before any node was looked at, as for a volume claim that is missing.
func refusedEverywhere(d *diagnosis.Diagnosis) bool {
	return d != nil && d.Nodes != nil && d.Nodes.Refusal != ""
}

// split makes one part of the minimum, and one of each member above it. The hold may be nil.
func (c *claimant) split(held *hold.Hold, flavors *allowance.Flavors, calls func(*v1.Pod) bool) (parts []*part) {
	c.standing = c.SortKey.Standing
	if !c.Queue.Limited() {
		return nil
	}
	inMinimum, extras := c.divide(held, flavors)
	key := c.SortKey
	if refusedEverywhere(c.diagnosis) {
		// The gang cannot start, but its other members would still be bought nodes. They get only what is left.
		key.Priority = math.MinInt32
	}
	var minimum *demand
	if len(inMinimum) > 0 {
		// Members with a choice of flavors leave room to those with none.
		slices.SortStableFunc(inMinimum, func(a, b waiter) int { return len(a.Nodes) - len(b.Nodes) })
		first := c.newPart(key, inMinimum, calls)
		first.Key.Ask.RaiseTo(c.MinCharge)
		parts, minimum = append(parts, first), &first.demand
	}
	for i, w := range extras {
		// It has a lone pod's place in line, but never one before its minimum.
		age := w.pod.Age()
		own := order.SortKey{Priority: key.Priority, First: key.First, Created: age.Created, Serial: age.Serial}
		if minimum == nil && !refusedEverywhere(c.diagnosis) {
			own.Priority = w.pod.Priority()
		} else if minimum != nil && own.Before(&key) {
			own = key
		}
		extra := c.newPart(own, extras[i:i+1], calls)
		extra.After = minimum
		parts = append(parts, extra)
	}
	return parts
}

// divide picks the cheapest members that meet the minimums of the gang and its roles, since any that fit may make those.
// Members that the hold is charged for fill their places first, and are in neither list.
func (c *claimant) divide(held *hold.Hold, flavors *allowance.Flavors) (minimum, extras []waiter) {
	openings, seen := c.Tally.Openings(), sets.New[*ledger.Pod]()
	if held != nil && held.Kind != hold.Reservation {
		for _, spot := range held.Spots {
			if spot.Pod.Stage == gang.Waiting {
				openings.Fill(spot.Pod.Path)
				seen.Insert(spot.Pod)
			}
		}
	}
	add := func(list []waiter, pod *ledger.Pod, charge amount.Amounts) []waiter {
		// The candidates are those of the last time that the workload was admitted.
		if pod.Stage != gang.Waiting || !c.Pods.Has(pod) || seen.Has(pod) {
			return list
		}
		seen.Insert(pod)
		ask := allowance.Ask{Amounts: charge, Nodes: flavors.Of(pod.Object, pod.Requests, c.Queue)}
		return append(list, waiter{pod: pod, Ask: ask, share: dominantShare(c.Queue, ask)})
	}
	var candidates []waiter
	for i, pod := range c.Candidates {
		candidates = add(candidates, pod, c.Charges[i])
	}
	if c.Tally.Need() > 0 {
		slices.SortStableFunc(candidates, func(a, b waiter) int { return cmp.Compare(a.share, b.share) })
	}
	for _, w := range candidates {
		if openings.Fill(w.pod.Path) {
			minimum = append(minimum, w)
		} else {
			extras = append(extras, w)
		}
	}
	for _, pod := range c.Waiting {
		extras = add(extras, pod, pod.Requests)
	}
	return minimum, extras
}

// dominantShare is the largest part of any limit that an ask takes, on the first of its nodes.
func dominantShare(queue *quota.Queue, ask allowance.Ask) (share float64) {
	var labels map[string]string
	if len(ask.Nodes) > 0 {
		labels = ask.Nodes[0]
	}
	for account := range queue.AccountsOn(labels) {
		for name, limit := range account.Limit {
			share = max(share, float64(ask.Amounts[name])/float64(max(1, limit)))
		}
	}
	return share
}

func (c *claimant) newPart(key order.SortKey, waiters []waiter, calls func(*v1.Pod) bool) *part {
	p := &part{demand: demand{Owner: c.Workload, Key: key, User: c.Queue.User}}
	p.Key.Lane, p.Key.Ask = c.Queue.Lane(), amount.Amounts{}
	for _, w := range waiters {
		p.pods, p.Asks, p.Granted = append(p.pods, w.pod), append(p.Asks, w.Ask), p.Granted || calls(w.pod.Object)
		p.Key.Ask.Add(w.Amounts, 1)
	}
	return p
}

func (c *claimant) setParts(book *allowance.Book[*ledger.Workload], parts []*part) {
	for _, old := range c.parts {
		book.Remove(&old.demand)
	}
	c.parts = parts
	for _, p := range parts {
		book.Add(&p.demand)
	}
}

// tell passes on the answers. Alike answers in a row are rendered once.
func (c *claimant) tell(pods *Pods, objects *Objects) {
	var waiting Waiting
	for i, p := range c.parts {
		if i == 0 || !slices.Equal(p.Shortfalls, c.parts[i-1].Shortfalls) {
			d := c.diagnosis
			if !p.Granted {
				d = c.Diagnosis(diagnosis.QueueLimit, "")
				d.Shortfalls = p.Shortfalls
			}
			waiting = NewWaiting(d)
		}
		if i == 0 && c.diagnosis.Cause != diagnosis.Preempting {
			objects.noteWaiting(c.Key, waiting)
		}
		for _, pod := range p.pods {
			pods.Set(pod.Object, waiting)
		}
	}
}

// saysUnschedulable goes by what the pod was last told, by this leader or an earlier one.
func (p *Pods) saysUnschedulable(pod *v1.Pod) bool {
	if entry, wanted, _ := p.read(pod.UID); entry != nil {
		return wanted.Reason == v1.PodReasonUnschedulable
	}
	_, condition := podutil.GetPodCondition(&pod.Status, v1.PodScheduled)
	return condition != nil && condition.Reason == v1.PodReasonUnschedulable
}
