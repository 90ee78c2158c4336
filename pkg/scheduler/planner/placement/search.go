package placement

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/topology"
)

// gangSearch is what all the searches of one call of Place share.
type gangSearch struct {
	all []*Member
	// coupled means that members affect each other beyond their own nodes, or that a plugin may tell them apart.
	// Plugins then see the trial in the snapshot: the slow path.
	coupled bool
	// irregular means that no probe serves more than one member.
	irregular bool
	// ownVolumes means that some member has bound volumes, which may differ within its shape.
	ownVolumes bool
	// sharesClaims means that some member has a claim that is allocated, or that a sibling names.
	sharesClaims bool
	// selectedLabels are those that some required anti-affinity reads. It is nil until needed.
	selectedLabels sets.Set[string]

	// anchors has the committed members too. waiting counts the members of each role and segment.
	anchors ledger.Anchors
	waiting map[*gang.PodSet]int
	retries int
}

// search is for all of a gang's members, or for a part of them.
type search struct {
	*Cluster
	*Request
	*gangSearch
	ctx    context.Context
	groups [][]*Member
	// set is the role or the segment whose rule it keeps to, or nil for the gang's.
	set  *gang.PodSet
	rule *topology.Rule
	// nested means that some members are in a set further inside.
	nested bool
	// reaches, by a claim's spec, and ruledOut hold for one call of solve.
	reaches  map[string][]reach
	ruledOut sets.Set[steering]
}

func (c *Cluster) newSearch(ctx context.Context, request *Request) *search {
	p := &search{Cluster: c, Request: request, ctx: ctx, gangSearch: &gangSearch{all: request.Members, anchors: request.Anchors}, rule: c.ledger.Network.Rule(request.Topology)}
	p.sharesClaims = slices.ContainsFunc(request.Members, func(member *Member) bool { return len(member.sharedClaims()) > 0 })
	p.group()
	p.coupled = len(request.Members) > 1 && slices.ContainsFunc(p.groups, func(group []*Member) bool {
		return group[0].Profile.unknownPreFilter || HasInterPodRules(group[0].Pod())
	})
	p.irregular = len(request.Members) > 1 && slices.ContainsFunc(p.groups, func(group []*Member) bool {
		return group[0].Profile.unknownPreFilter || !onlyKeepsApart(group[0].Pod())
	})
	if p.nested {
		p.anchors, p.waiting = ledger.Anchors{}, map[*gang.PodSet]int{}
		maps.Copy(p.anchors, request.Anchors)
		for _, member := range request.Members {
			for _, set := range member.Path {
				p.waiting[set]++
			}
		}
	}
	return p
}

func (p *search) group() {
	p.groups = GroupByShape(p.Members)
	p.nested = slices.ContainsFunc(p.Members, func(member *Member) bool { return gang.Together(member.Path, p.set) != nil })
	for i := 0; p.sharesClaims && i < len(p.groups); i++ {
		bySharedClaims(p.groups[i])
	}
}

// most is how many members a plan places at best.
func (p *search) most() int {
	if p.Sets == nil || p.nested {
		return len(p.Members)
	}
	return p.Need
}

func (p *search) plan() Outcome {
	if p.Pins != nil {
		return p.pinned()
	}
	scope := p.nodes
	if p.Usable != nil {
		scope = slices.DeleteFunc(slices.Clone(scope), func(node *Node) bool { return !p.Usable(node) })
	}
	outcome := p.withinRequired(scope)
	p.widen(outcome.Failure, scope)
	return outcome
}
