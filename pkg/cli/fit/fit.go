// Package fit works out how far waiting work is from fitting, from requests,
// devices, node selectors, taints, topology and quota. Only the scheduler knows the rest:
// the domains of roles and segments, pod affinity, spread, ports, volumes, shared claims and load.
package fit

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/policy/topology"
)

// Calculator remembers which nodes suit which kind of pod.
type Calculator struct {
	*snapshot.Snapshot
	reaches map[string]*Reach
}

// New returns a calculator for one snapshot.
func New(s *snapshot.Snapshot) *Calculator {
	return &Calculator{Snapshot: s, reaches: map[string]*Reach{}}
}

// Outcome is what a waiter's starters lack.
type Outcome struct {
	// Spots has the members that found room on a node.
	Spots []Spot
	// Gaps has the others.
	Gaps []Gap
	// Overdrafts are the limits that all of them together would pass.
	Overdrafts []Overdraft
	// Domain is the path of the closest domain of a required topology.
	Domain string
}

// Spot is a member on a node.
type Spot struct {
	Room             *snapshot.Room
	Requests, Charge amount.Amounts
}

// Gap is members of one shape with no room.
type Gap struct {
	*Shape
	Members int
	// Like is the suitable node that holds most of them when empty, which is PerNode. It may be nil.
	Like    *snapshot.Room
	PerNode int
	// Nearest is the suitable node that is closest to taking one more, and Lacks what it is short of.
	Nearest *snapshot.Room
	Lacks   amount.Amounts
	// Uncordon has cordoned nodes that together have room for all of them, if there are such.
	Uncordon []string
}

// Overdraft is a limit, and by how much it would be passed.
type Overdraft struct {
	quota.Shortfall
	By int64
}

// Fits reports whether nothing is lacking.
func (o *Outcome) Fits() bool { return len(o.Gaps) == 0 && len(o.Overdrafts) == 0 }

// Domain is the nodes with one path. Without a required topology there is one, of all nodes.
type Domain struct {
	Value string
	// Rooms has the suitable nodes for each shape.
	Rooms map[*Shape][]*snapshot.Room
}

// RuleOf returns the topology of the waiter as a whole. It has none if that is in HyperNodes which the user may not see.
func (c *Calculator) RuleOf(waiter *snapshot.Waiter) *topology.Rule {
	constraint := waiter.Workload.Tally.Topology
	if constraint.Required.OfHyperNodes() && !c.Sees(snapshot.HyperNodes) {
		constraint = topology.Constraint{}
	}
	return c.Ledger.Network.Rule(constraint)
}

// Domains returns, by value, where the waiter may go as a whole. There is at least one.
func (c *Calculator) Domains(waiter *snapshot.Waiter, shapes []*Shape) []Domain {
	rule, byValue := c.RuleOf(waiter), map[string]Domain{}
	home, started := rule.Home(c.Ledger.Network.Anchors(waiter.Workload)[nil])
	for _, shape := range shapes {
		for _, room := range shape.Suitable {
			value, _ := rule.DomainOf(room.Host())
			if started && value != home {
				continue
			}
			if byValue[value].Rooms == nil {
				byValue[value] = Domain{Value: value, Rooms: map[*Shape][]*snapshot.Room{}}
			}
			byValue[value].Rooms[shape] = append(byValue[value].Rooms[shape], room)
		}
	}
	if len(byValue) == 0 {
		return []Domain{{}}
	}
	return slices.SortedFunc(maps.Values(byValue), func(a, b Domain) int { return cmp.Compare(a.Value, b.Value) })
}

// Try places the starters greedily and leaves the snapshot as it was. With ignoreHolds, held nodes count as free.
func (c *Calculator) Try(waiter *snapshot.Waiter, ignoreHolds bool) *Outcome {
	var best *Outcome
	shapes, own := c.Shapes(waiter), c.ownRoom(waiter)
	for _, domain := range c.Domains(waiter, shapes) {
		t := trial{tree: c.Ledger.Quotas, own: own, queue: waiter.QueueOf(c.Ledger.Quotas), ignoreHolds: ignoreHolds, taken: map[*snapshot.Room]amount.Amounts{}}
		t.Domain = domain.Value
		for _, shape := range shapes {
			t.place(shape, domain.Rooms[shape])
		}
		t.settle()
		if best == nil || cmp.Or(len(t.Spots)-len(best.Spots), len(best.Overdrafts)-len(t.Overdrafts)) > 0 {
			best = &t.Outcome
		}
	}
	for i := range best.Gaps {
		best.Gaps[i].Uncordon = c.toUncordon(waiter, best, best.Gaps[i])
	}
	return best
}

// Unsuitable has only the gaps that an empty cluster would have too. It needs no sight of other pods, and little time.
func (c *Calculator) Unsuitable(waiter *snapshot.Waiter) *Outcome {
	outcome := &Outcome{}
	for _, shape := range c.Shapes(waiter) {
		if len(shape.Suitable) == 0 {
			outcome.Gaps = append(outcome.Gaps, Gap{Shape: shape, Members: len(shape.Pods)})
		}
	}
	return outcome
}

// ownRoom is what a gang's running members take of each node.
func (c *Calculator) ownRoom(waiter *snapshot.Waiter) map[string]amount.Amounts {
	own := map[string]amount.Amounts{}
	for _, pod := range waiter.Workload.At(gang.Placed) {
		if own[pod.Node] == nil {
			own[pod.Node] = amount.Amounts{}
		}
		own[pod.Node].Add(c.Takes(pod), 1)
	}
	return own
}

func (c *Calculator) toUncordon(waiter *snapshot.Waiter, outcome *Outcome, gap Gap) (nodes []string) {
	rule, left := c.RuleOf(waiter), int64(gap.Members)
	domain := outcome.Domain
	if home, started := rule.Home(c.Ledger.Network.Anchors(waiter.Workload)[nil]); started {
		domain = home
	}
	for _, room := range gap.Cordoned {
		fit := left
		for name, value := range gap.Needs {
			fit = min(fit, room.FreeFor(name, value)/value)
		}
		if value, _ := rule.DomainOf(room.Host()); fit > 0 && value == domain {
			nodes, left = append(nodes, room.Name), left-fit
		}
	}
	if left > 0 {
		return nil
	}
	return nodes
}

type trial struct {
	Outcome
	tree        *quota.Tree
	queue       *quota.Queue
	own         map[string]amount.Amounts
	ignoreHolds bool
	taken       map[*snapshot.Room]amount.Amounts
	charges     []*quota.Charge
}

func (t *trial) free(room *snapshot.Room, name v1.ResourceName, need int64) int64 {
	free := room.FreeFor(name, need) - t.taken[room][name]
	if t.ignoreHolds {
		free += room.Held[name]
	}
	return free
}

func (t *trial) hasRoom(room *snapshot.Room, requests amount.Amounts) bool {
	for name, value := range requests {
		if t.free(room, name, value) < value {
			return false
		}
	}
	return true
}

func (t *trial) place(shape *Shape, rooms []*snapshot.Room) {
	left, requests := shape.Charges, shape.Needs
	// Nodes that the queue has quota for go first, so that an overdraft is as small as it can be.
	for _, pastLimits := range []bool{false, true} {
		for _, room := range rooms {
			for len(left) > 0 && t.hasRoom(room, requests) && (pastLimits || t.queue.ShortOn(room.Labels, left[0]) == nil) {
				if t.taken[room] == nil {
					t.taken[room] = amount.Amounts{}
				}
				t.taken[room].Add(requests, 1)
				t.Spots = append(t.Spots, Spot{room, requests, left[0]})
				t.charge(room.Labels, left[0])
				left = left[1:]
			}
		}
	}
	if len(left) == 0 {
		return
	}
	gap := t.measure(shape, rooms, left)
	t.Gaps = append(t.Gaps, gap)
	for _, charge := range left {
		if gap.Like != nil {
			t.charge(gap.Like.Labels, charge)
		} else {
			t.charge(shape.Pod.Object.Spec.NodeSelector, charge)
		}
	}
}

func (t *trial) measure(shape *Shape, rooms []*snapshot.Room, left []amount.Amounts) Gap {
	gap, requests := Gap{Shape: shape, Members: len(left)}, shape.Needs
	var likeOpen bool
	var leastLack float64
	for _, room := range rooms {
		perNode, lack, freeable := int64(amount.Ceiling), 0.0, true
		for name, value := range requests {
			perNode = min(perNode, room.Allocatable[name]/value)
			freeable = freeable && room.Allocatable[name]-t.own[room.Name][name] >= value
			lack += float64(max(0, value-t.free(room, name, value))) / float64(value)
		}
		if open := t.queue.ShortOn(room.Labels, left[0]) == nil; gap.Like == nil || open && !likeOpen || open == likeOpen && int(perNode) > gap.PerNode {
			gap.Like, gap.PerNode, likeOpen = room, int(perNode), open
		}
		// A node that the gang's own members fill cannot be freed for another.
		if freeable && t.taken[room] == nil && (gap.Nearest == nil || lack < leastLack) {
			gap.Nearest, leastLack = room, lack
		}
	}
	if gap.Nearest != nil {
		gap.Lacks = amount.Amounts{}
		for name, value := range requests {
			if short := value - t.free(gap.Nearest, name, value); short > 0 {
				gap.Lacks[name] = short
			}
		}
	}
	return gap
}

func (t *trial) charge(nodeLabels map[string]string, amounts amount.Amounts) {
	if t.queue != nil {
		charge := &quota.Charge{Queue: t.queue.Name, User: t.queue.User, NodeLabels: nodeLabels, Amounts: amounts}
		t.tree.Add(charge)
		t.charges = append(t.charges, charge)
	}
}

// settle takes the trial's charges back, and notes the limits that they passed.
func (t *trial) settle() {
	var accounts []*quota.Account
	asked := map[*quota.Account]amount.Amounts{}
	for _, charge := range t.charges {
		t.tree.Remove(charge)
		for account := range t.queue.AccountsOn(charge.NodeLabels) {
			if asked[account] == nil {
				asked[account], accounts = amount.Amounts{}, append(accounts, account)
			}
			asked[account].Add(charge.Amounts, 1)
		}
	}
	for _, account := range accounts {
		for _, name := range asked[account].Names() {
			if by := asked[account][name] - account.Headroom(name); by > 0 {
				t.Overdrafts = append(t.Overdrafts, Overdraft{quota.Shortfall{Account: account, Resource: name, Asked: asked[account][name]}, by})
			}
		}
	}
}
