package quota

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/policy/amount"
)

// Charge is what one pod, claim or piece of held room costs a queue. Do not
// change it between Add and Remove.
type Charge struct {
	Queue string
	User  User
	// NodeLabels decide the flavor.
	NodeLabels map[string]string
	Amounts    amount.Amounts
	Cover      Cover
	// Held marks room that is kept for a plan and runs nothing yet, and Reserved such room that is still draining.
	Held, Reserved bool
}

// Equal reports whether two charges have the same effect.
func (c *Charge) Equal(other *Charge) bool {
	return c.Queue == other.Queue && c.User == other.User && c.Held == other.Held && c.Reserved == other.Reserved && c.Cover.equal(other.Cover) &&
		maps.Equal(c.Amounts, other.Amounts) && maps.Equal(c.NodeLabels, other.NodeLabels)
}

// Node is what a charge needs to know of its node. Neither map is changed.
type Node struct {
	Labels   map[string]string
	Capacity amount.Amounts
}

// Charge returns the charge of a pod of the queue's User that costs so much on the node.
func (q *Queue) Charge(node Node, amounts amount.Amounts) *Charge {
	return &Charge{Queue: q.Name, User: q.User, NodeLabels: node.Labels, Amounts: amounts, Cover: q.tree.CoverOf(amounts, node)}
}

// AccountID names an account. With neither a flavor nor a user, it is the queue's as a whole.
type AccountID struct {
	Queue, Flavor string
	// User is NoUser for the pods that lack the label.
	User string
}

func (id AccountID) String() string {
	switch {
	case id.User == NoUser:
		return fmt.Sprintf("the unnamed user of queue %q", id.Queue)
	case id.User != "":
		return fmt.Sprintf("user %q of queue %q", id.User, id.Queue)
	case id.Flavor != "":
		return fmt.Sprintf("flavor %q of queue %q", id.Flavor, id.Queue)
	default:
		return fmt.Sprintf("queue %q", id.Queue)
	}
}

// Account is one quota and its use: a queue's as a whole, one flavor's, or one user's.
type Account struct {
	Queue        *Queue
	Flavor, User string
	Quota
	// Used includes Held.
	Used, Held amount.Amounts

	// covered and coveredHeld are the parts of those that come with guaranteed GPUs.
	covered, coveredHeld amount.Amounts
	// reserved is the part of Held that reservations have, less what their GPUs cover.
	reserved amount.Amounts
	// meter is nil for a flavor.
	meter *meter
}

func newAccount(queue *Queue, flavor string, quota Quota) *Account {
	account := &Account{Queue: queue, Flavor: flavor, Quota: quota}
	account.empty()
	return account
}

func (a *Account) empty() {
	a.Used, a.Held, a.covered, a.coveredHeld = amount.Amounts{}, amount.Amounts{}, amount.Amounts{}, amount.Amounts{}
	a.reserved = amount.Amounts{}
}

// ID outlasts the account.
func (a *Account) ID() AccountID {
	return AccountID{Queue: a.Queue.Name, Flavor: a.Flavor, User: a.User}
}

func (a *Account) String() string { return a.ID().String() }

// Account returns nil if the queue or the flavor does not exist, or the queue has no users.
func (t *Tree) Account(id AccountID) *Account {
	queue := t.queues[id.Queue]
	if queue == nil || id.User != "" && queue.PerUser == nil {
		return nil
	} else if id.User != "" {
		return queue.accountOf(id.User)
	}
	for _, account := range queue.accounts() {
		if account.Flavor == id.Flavor {
			return account
		}
	}
	return nil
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
	queue := t.queues[charge.Queue]
	if queue == nil {
		return
	}
	t.moved[Lane{queue.Name, queue.turnsOf(charge.User)}] = struct{}{}
	gpus := charge.Amounts.GPUs(t.GPUs, charge.NodeLabels)
	for account := range queue.accountsOf(charge.User, charge.NodeLabels) {
		account.Used.Add(charge.Amounts, times)
		covered := account.covers(queue, charge)
		if covered {
			charge.addCovered(account.covered, times)
		}
		if charge.Reserved {
			if account.reserved.Add(charge.Amounts, times); covered {
				charge.addCovered(account.reserved, -times)
			}
		}
		switch {
		case charge.Held && covered:
			charge.addCovered(account.coveredHeld, times)
			fallthrough
		case charge.Held:
			account.Held.Add(charge.Amounts, times)
		case gpus > 0 && account.meter != nil:
			account.meter.add(gpus * times)
		}
	}
}

// AccountsOn yields every account that a pod of this queue and its User on such a node
// is charged to, from the queue upwards. A nil queue has none.
func (q *Queue) AccountsOn(nodeLabels map[string]string) iter.Seq[*Account] {
	var user User
	if q != nil {
		user = q.User
	}
	return q.accountsOf(user, nodeLabels)
}

// AccountsOf yields every account that a charge counts in.
func (t *Tree) AccountsOf(charge *Charge) iter.Seq[*Account] {
	return t.queues[charge.Queue].accountsOf(charge.User, charge.NodeLabels)
}

func (q *Queue) accountsOf(user User, nodeLabels map[string]string) iter.Seq[*Account] {
	return func(yield func(*Account) bool) {
		if q == nil {
			return
		}
		for _, level := range q.path {
			if level.PerUser != nil && !yield(level.accountOf(level.nameOf(user))) {
				return
			}
			if flavor := level.FlavorOn(nodeLabels); flavor != nil && !yield(flavor) {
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

// FlavorOn returns the account of the first of its own flavors that such a node matches, or nil.
func (q *Queue) FlavorOn(nodeLabels map[string]string) *Account {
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
		if level.PerUser != nil {
			if short := level.accountOf(level.nameOf(q.User)).short(ask); short != nil {
				return short
			}
		}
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
	for account := range t.AccountsOf(charge) {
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
		for _, account := range slices.AppendSeq(queue.accounts(), maps.Values(queue.users)) {
			used[account] = account.Used
			account.empty()
		}
	}
	t.Meters.stop()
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
