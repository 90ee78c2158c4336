package placement

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
)

// Request is a pod, or the waiting members of a gang.
type Request struct {
	Members []*Member
	// Need is how many must fit at once, at least 1. The rest are placed as room allows.
	Need int
	// Sets, if not nil, has roles or leads that the Need must include. Then no more than Need are placed.
	Sets *gang.PodSet
	// Queue may be nil. MinCharge is room that it must have, if that is more than the members ask.
	Queue     *quota.Queue
	MinCharge amount.Amounts

	// Now, if not zero, lets members with GPUs prefer nodes whose pods end as they do. TimeLimit is theirs, or 0 for none.
	Now       time.Time
	TimeLimit time.Duration

	Topology gang.Topology
	// Anchors names the node of each member that is placed already.
	Anchors []string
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

// most is how many members a plan places at best.
func (r *Request) most() int {
	if r.Sets == nil {
		return len(r.Members)
	}
	return r.Need
}

// Place plans a request on top of the trial in progress, and changes nothing.
func (c *Cluster) Place(ctx context.Context, request *Request) Outcome {
	if request.Queue != nil {
		if short := cmp.Or(request.Queue.Short(request.Ask()), c.shortInFlavors(ctx, request)); short != nil {
			return Outcome{Failure: &Failure{OnlyQuota: true, BeyondQueue: true, Shortfalls: []quota.Shortfall{*short}, Local: true}}
		}
	}
	p := &search{Cluster: c, Request: request, ctx: ctx, groups: GroupByShape(request.Members)}
	p.coupled = len(request.Members) > 1 && slices.ContainsFunc(p.groups, func(group []*Member) bool {
		return group[0].Profile.unknownPreFilter || HasInterPodRules(group[0].Pod())
	})
	p.irregular = len(request.Members) > 1 && slices.ContainsFunc(p.groups, func(group []*Member) bool {
		return group[0].Profile.unknownPreFilter || !onlyKeepsApart(group[0].Pod())
	})
	if p.sharesClaims = slices.ContainsFunc(request.Members, func(member *Member) bool { return len(member.sharedClaims()) > 0 }); p.sharesClaims {
		for _, group := range p.groups {
			bySharedClaims(group)
		}
	}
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

// search is one call of Place.
type search struct {
	*Cluster
	*Request
	ctx    context.Context
	groups [][]*Member
	// coupled means that members affect each other beyond their own nodes, or that a plugin may tell them apart.
	// Plugins then see the trial in the snapshot: the slow path.
	coupled bool
	// irregular means that no probe serves more than one member.
	irregular bool
	// ownVolumes means that some member has bound volumes, which may differ within its shape.
	ownVolumes bool
	// sharesClaims means that some member has a claim that is allocated, or that a sibling names.
	sharesClaims bool
	// reaches, by a claim's spec, and ruledOut hold for one call of solve.
	reaches  map[string][]reach
	ruledOut sets.Set[steering]
	// selectedLabels are those that some required anti-affinity reads. It is nil until needed.
	selectedLabels sets.Set[string]
}

func (p *search) plan() Outcome {
	if p.Pins != nil {
		return p.pinned()
	}
	if p.Usable == nil {
		return p.withinRequired(p.nodes)
	}
	scope := p.nodes
	// A gang that has started must stay in its domain, also if no node there is usable.
	if key := p.Topology.Required; key != "" {
		if home := Home(p.Domains(scope, key, p.Anchors)); len(home) == 1 {
			scope = home[0].Nodes
		}
	}
	return p.withinRequired(slices.DeleteFunc(slices.Clone(scope), func(node *Node) bool { return !p.Usable(node) }))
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

// pinned checks that the members fit where they were planned, in the order given.
func (p *search) pinned() Outcome {
	if key := p.Topology.Required; key != "" && !p.inOneDomain(key) {
		return Outcome{Failure: &Failure{Topology: key}}
	}
	pass := p.newPass(nil)
	defer pass.end()
	var probe *probe
	var openings gang.Openings
	if p.Sets != nil {
		openings = p.Openings()
	}
	for i, member := range p.Members {
		if len(pass.places)+len(p.Members)-i < p.Need {
			break
		}
		node := p.byName[p.Pins[member]]
		if node == nil || openings != nil && !openings.Fill(member.Path) {
			continue
		}
		if probe == nil || probe.refusal != nil || !p.repeatable(probe) || !p.serves(probe, member) {
			probe = p.probe(p.ctx, member, true, p.coupled)
			p.coupled = p.coupled || probe.coupledFilters
		}
		if pass.admitsPinned(probe, member, node) && pass.put(probe, member, node) == nil && i+1 < len(p.Members) && p.repeatable(probe) {
			if err := pass.showSibling(probe, member, node); err != nil {
				return Outcome{Failure: &Failure{Err: err}}
			}
		}
	}
	if len(pass.places) < p.Need {
		return Outcome{Failure: &Failure{Fit: len(pass.places)}}
	}
	return Outcome{Places: pass.places}
}

func (p *pass) admitsPinned(probe *probe, member *Member, node *Node) bool {
	if probe.refusal != nil || len(probe.scope([]*Node{node})) == 0 {
		return false
	}
	if g, status := p.grant(p.ctx, member, node); status != nil || p.Queue.ShortOn(node.Labels(), g.Charge) != nil {
		return false
	}
	if !probe.profile.Framework.RunFilterPlugins(p.ctx, &probe.local, probe.pod, node.Info).IsSuccess() {
		return false
	}
	passed, err := p.filter(probe, []*Node{node}, &refusals{})
	if err == nil {
		passed, err = probe.askExtenders(passed, &refusals{})
	}
	return err == nil && len(passed) == 1
}
