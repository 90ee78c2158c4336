package placement

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/policy/topology"
)

// Request is a pod, or the waiting members of a gang.
type Request struct {
	Members []*Member
	// Need is how many must fit at once, at least 1. The rest are placed as room allows.
	Need int
	// Sets, if not nil, has roles, segments or leads that the Need must include. Those are the first places.
	Sets *gang.PodSet
	// Queue may be nil. MinCharge is room that it must have, if that is more than the members ask.
	Queue     *quota.Queue
	MinCharge amount.Amounts

	// Now, if not zero, lets members with GPUs prefer nodes whose pods end as they do. TimeLimit is theirs, or 0 for none.
	Now       time.Time
	TimeLimit time.Duration

	// Topology is the whole gang's. Those of roles and segments are on the members' paths.
	Topology topology.Constraint
	Anchors  ledger.Anchors
	// Pins, if not nil, gives every member the one node that it may have. Load is ignored there.
	Pins       map[*Member]string
	IgnoreLoad bool
	// Usable, if not nil, says which nodes the members may have.
	Usable func(*Node) bool
	// OutOfTime, if not nil, is polled. Once it is true, planning gives up with ErrTimeout. A pinned request ignores it.
	OutOfTime func() bool
}

// ErrTimeout is the Err of a plan that ran out of time.
var ErrTimeout = errors.New("planning ran out of time")

func (r *Request) late() bool { return r.OutOfTime != nil && r.OutOfTime() }

// Place is a node for a member.
type Place struct {
	Member *Member
	Node   *Node
	// Devices are for the claims that it allocates, and Charge is what it costs its queue with them.
	Devices []*dra.Allocation
	Charge  amount.Amounts
}

// Outcome has at least Need places, in the order to reserve them, or a Failure.
type Outcome struct {
	Places  []Place
	Failure *Failure
}

// fit is how many members found a node.
func (o Outcome) fit() int {
	if o.Failure != nil {
		return o.Failure.Fit
	}
	return len(o.Places)
}

// Ask is the least that any Need of the members are charged, in each resource.
func (r *Request) Ask() amount.Amounts {
	charges, paths := make([]amount.Amounts, len(r.Members)), make([][]*gang.PodSet, len(r.Members))
	for i, member := range r.Members {
		charges[i], paths[i] = member.Charge, member.Path
	}
	var ask amount.Amounts
	if r.Sets == nil {
		ask = amount.LeastOf(charges, r.Need)
	} else {
		ask = r.Sets.LeastAsk(charges, paths)
	}
	ask.RaiseTo(r.MinCharge)
	return ask
}

// Openings returns the places that the Need is made of.
func (r *Request) Openings() gang.Openings {
	if r.Sets == nil {
		return gang.Openings{nil: r.Need}
	}
	return r.Sets.Openings()
}

// Place plans a request on top of the trial in progress, and changes nothing.
func (c *Cluster) Place(ctx context.Context, request *Request) Outcome {
	if request.Queue != nil {
		if short := cmp.Or(request.Queue.Short(request.Ask()), c.shortInFlavors(ctx, request)); short != nil {
			return Outcome{Failure: &Failure{OnlyQuota: true, BeyondQueue: true, Shortfalls: []quota.Shortfall{*short}, Local: true}}
		}
	}
	p := c.newSearch(ctx, request)
	outcome := p.plan()
	if outcome.Failure == nil && !p.coupled && p.labelsCouple(outcome.Places) {
		p.coupled = true
		return p.plan()
	}
	return outcome
}

// shortInFlavors checks the MinCharge against all the flavors together whose nodes have the resource.
func (c *Cluster) shortInFlavors(ctx context.Context, request *Request) *quota.Shortfall {
	if len(request.MinCharge) == 0 || !request.Queue.Flavored() {
		return nil
	}
	for _, name := range request.MinCharge.Names() {
		checkpoint, missing := c.Checkpoint(), request.MinCharge[name]
		var full *quota.Account
		for _, node := range c.nodes {
			if missing == 0 || !node.Offers(name) && c.devices.Supplies(node.Name)[name].Total == 0 {
				continue
			}
			room := missing
			for account := range request.Queue.AccountsOn(node.Labels()) {
				if headroom := account.Headroom(name); headroom < room {
					room, full = max(0, headroom), account
				}
			}
			missing -= room
			if room > 0 {
				c.charge(request.Queue, node, amount.Amounts{name: room})
			}
		}
		c.Rollback(ctx, checkpoint)
		if missing > 0 && full != nil {
			return &quota.Shortfall{Account: full, Resource: name, Asked: max(0, full.Headroom(name)) + missing}
		}
	}
	return nil
}

// labelsCouple checks what shapes leave out: a member's labels may draw the
// attention of a running pod's affinity, though its first sibling's did not.
func (p *search) labelsCouple(places []Place) bool {
	firsts := map[Shape]*Member{}
	for _, group := range p.groups {
		firsts[group[0].Shape] = group[0]
	}
	return slices.ContainsFunc(places, func(place Place) bool {
		if p.sameLabels(place.Member, firsts[place.Member.Shape]) {
			return false
		}
		probe := p.probe(p.ctx, place.Member, p.IgnoreLoad, false)
		return probe.refusal != nil || probe.coupledFilters
	})
}
