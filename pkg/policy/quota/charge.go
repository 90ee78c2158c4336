package quota

import (
	"fmt"
	"iter"
	"maps"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/policy/amount"
)

// Charge is what one pod, claim or piece of held room costs a queue. Do not
// change it between Add and Remove.
type Charge struct {
	Queue string
	// NodeLabels decide the flavor.
	NodeLabels map[string]string
	Amounts    amount.Amounts
	// Held marks room that is kept for a plan and runs nothing yet.
	Held bool
}

// Account is one quota and its use: a queue's as a whole, or one flavor's.
type Account struct {
	Queue  *Queue
	Flavor string
	Quota
	// Used includes Held.
	Used, Held amount.Amounts
}

func newAccount(queue *Queue, flavor string, quota Quota) *Account {
	return &Account{Queue: queue, Flavor: flavor, Quota: quota, Used: amount.Amounts{}, Held: amount.Amounts{}}
}

func (a *Account) String() string { return AccountName(a.Queue.Name, a.Flavor) }

// AccountName names a queue's account as a whole, or that of one of its flavors.
func AccountName(queue, flavor string) string {
	if flavor == "" {
		return fmt.Sprintf("queue %q", queue)
	}
	return fmt.Sprintf("flavor %q of queue %q", flavor, queue)
}

// Add charges the queue and those above it.
func (t *Tree) Add(charge *Charge) {
	if _, known := t.charges[charge]; !known {
		t.charges[charge] = struct{}{}
		t.post(charge, 1)
	}
}

// Remove takes a charge back, and reports whether it had been added.
func (t *Tree) Remove(charge *Charge) bool {
	_, known := t.charges[charge]
	if known {
		delete(t.charges, charge)
		t.post(charge, -1)
	}
	return known
}

func (t *Tree) post(charge *Charge, times int64) {
	if queue := t.queues[charge.Queue]; queue != nil {
		t.moved[queue] = struct{}{}
	}
	for account := range t.queues[charge.Queue].AccountsOn(charge.NodeLabels) {
		account.Used.Add(charge.Amounts, times)
		if charge.Held {
			account.Held.Add(charge.Amounts, times)
		}
	}
}

// AccountsOn yields every account that a pod of this queue on such a node is
// charged to, from the queue upwards. A nil queue has none.
func (q *Queue) AccountsOn(nodeLabels map[string]string) iter.Seq[*Account] {
	return func(yield func(*Account) bool) {
		if q == nil {
			return
		}
		for _, level := range q.path {
			if flavor := level.flavorOn(nodeLabels); flavor != nil && !yield(flavor) {
				return
			}
			if !yield(level.Total) {
				return
			}
		}
	}
}

// Flavored reports whether the kind of node matters to this queue's quota.
func (q *Queue) Flavored() bool {
	for _, level := range q.path {
		if len(level.Flavors) > 0 {
			return true
		}
	}
	return false
}

func (q *Queue) flavorOn(nodeLabels map[string]string) *Account {
	for i := range q.Flavors {
		if q.Flavors[i].matches(nodeLabels) {
			return q.ByFlavor[i]
		}
	}
	return nil
}

func (q *Queue) accounts() []*Account {
	return append([]*Account{q.Total}, q.ByFlavor...)
}

// Shortfall is a limit that has no room for a request.
type Shortfall struct {
	Account  *Account
	Resource v1.ResourceName
	Asked    int64
}

// Short returns the first limit, whatever the node, that ask would pass, or nil.
func (q *Queue) Short(ask amount.Amounts) *Shortfall {
	if q == nil {
		return nil
	}
	for _, level := range q.path {
		if short := level.Total.short(ask); short != nil {
			return short
		}
	}
	return nil
}

// ShortOn returns the first limit that ask would pass on such a node, or nil.
func (q *Queue) ShortOn(nodeLabels map[string]string, ask amount.Amounts) *Shortfall {
	for account := range q.AccountsOn(nodeLabels) {
		if short := account.short(ask); short != nil {
			return short
		}
	}
	return nil
}

func (a *Account) short(ask amount.Amounts) *Shortfall {
	var first *Shortfall
	for name, limit := range a.Limit {
		if asked := ask[name]; asked > 0 && a.Used[name]+asked > limit && (first == nil || name < first.Resource) {
			first = &Shortfall{Account: a, Resource: name, Asked: asked}
		}
	}
	return first
}

// Resolved reports whether the limit now has room for what was asked, if held room yields.
func (s Shortfall) Resolved() bool {
	return s.Account.Used[s.Resource]-s.Account.Held[s.Resource]+s.Asked <= s.Account.Limit[s.Resource]
}

// Overdrawn returns an account that runs more than its limit of something in an added charge, or nil.
func (t *Tree) Overdrawn(charge *Charge) (*Account, v1.ResourceName) {
	for account := range t.queues[charge.Queue].AccountsOn(charge.NodeLabels) {
		for name, limit := range account.Limit {
			if charge.Amounts[name] > 0 && account.Used[name]-account.Held[name] > limit {
				return account, name
			}
		}
	}
	return nil, ""
}

// Recount makes charges, less any that are nil, the only ones, and sums the
// accounts afresh. It returns how many charges and accounts were wrong.
func (t *Tree) Recount(charges []*Charge) (repairs int) {
	before, used := t.charges, map[*Account]amount.Amounts{}
	for _, queue := range t.queues {
		for _, account := range queue.accounts() {
			used[account], account.Used, account.Held = account.Used, amount.Amounts{}, amount.Amounts{}
		}
	}
	t.charges = make(map[*Charge]struct{}, len(before))
	for _, charge := range charges {
		if charge == nil {
			continue
		}
		if _, known := before[charge]; !known {
			repairs++
		}
		delete(before, charge)
		t.Add(charge)
	}
	for account, was := range used {
		if !maps.Equal(was, account.Used) {
			repairs++
		}
	}
	return repairs + len(before)
}
