package placement

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/cluster/ledger"
)

// mostReachesTried bounds how often a gang is planned again with a shared claim elsewhere.
const mostReachesTried = 256

var notSteeredHere = deviceRefusal(fwk.Unschedulable, "node(s) are outside the part of the cluster with the most room for the members that share a claim")

// reach is the nodes that can use the same devices for a claim, such as a rack.
type reach struct {
	key   string
	nodes []*Node
}

// steering is a shared claim and the key of the reach that it is to be allocated in.
type steering struct {
	claim *ledger.Claim
	reach string
}

func (c *Cluster) reachesOf(spec *dra.Spec, nodes []*Node) []reach {
	byKey := map[string][]*Node{}
	for _, node := range nodes {
		if key, reaches := c.devices.ReachOf(node.Info.Node(), spec); reaches {
			byKey[key] = append(byKey[key], node)
		}
	}
	var reaches []reach
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		reaches = append(reaches, reach{key, byKey[key]})
	}
	return reaches
}

// Reaches splits nodes by the devices that they reach, if all the members share a claim that has none yet.
func (c *Cluster) Reaches(members []*Member, nodes []*Node) (parts [][]*Node) {
	at := slices.IndexFunc(members[0].sharedClaims(), func(claim *ledger.Claim) bool {
		return c.allocationOf(claim) == nil && !slices.ContainsFunc(members, func(other *Member) bool { return !slices.Contains(other.sharedClaims(), claim) })
	})
	if at < 0 {
		return [][]*Node{nodes}
	}
	for _, r := range c.reachesOf(members[0].claims.shared[at].Spec, nodes) {
		parts = append(parts, r.nodes)
	}
	return parts
}

// solve places the members on these nodes. The first to use a shared claim decides where its
// siblings can go, so it is steered to a reach with room for them, and to another if that fails.
func (p *search) solve(scope []*Node) Outcome {
	p.ruledOut, p.reaches = nil, nil
	closest := p.solveAsSteered(scope)
	for last := closest.Failure; last != nil && last.Err == nil && len(last.steered) > 0 && p.ruledOut.Len() < mostReachesTried && !p.late(); {
		p.ruledOut = p.ruledOut.Union(sets.New(last.steered...))
		outcome := p.solveAsSteered(scope)
		if last = outcome.Failure; last == nil {
			return outcome
		} else if last.Err == nil {
			closest.Failure = closest.Failure.closest(last)
		}
	}
	return closest
}

// steer chooses a reach for each claim that the member would be the first to use.
func (p *pass) steer(member *Member) {
	for _, claim := range member.sharedClaims() {
		if _, chosen := p.steered[claim]; chosen || p.allocationOf(claim) != nil {
			continue
		}
		if p.steered == nil {
			p.steered = map[*ledger.Claim]steered{}
		}
		p.steered[claim] = p.tightestReach(member, claim)
	}
}

// steered is the zero value for a claim that may go anywhere.
type steered struct {
	key   string
	nodes sets.Set[*Node]
	// promising means that the reach seemed to have room.
	promising bool
}

// tightestReach prefers one with room for all that share the claim, and then the roomiest.
func (p *pass) tightestReach(member *Member, claim *ledger.Claim) steered {
	var all, alike int
	for _, other := range p.Members {
		if slices.Contains(other.sharedClaims(), claim) {
			if all++; other.Shape == member.Shape {
				alike++
			}
		}
	}
	if all < 2 {
		return steered{}
	}
	if p.reaches[claim.Spec.Key] == nil {
		if p.reaches == nil {
			p.reaches = map[string][]reach{}
		}
		p.reaches[claim.Spec.Key] = p.reachesOf(claim.Spec, p.scope)
	}
	room, slots := map[string]int{}, p.slotsFor(member, p.scope)
	open := slices.DeleteFunc(slices.Clone(p.reaches[claim.Spec.Key]), func(r reach) bool {
		for _, node := range r.nodes {
			room[r.key] += slots(node)
		}
		return room[r.key] == 0 || p.ruledOut.Has(steering{claim, r.key})
	})
	slices.SortStableFunc(open, func(a, b reach) int {
		return cmp.Or(min(room[b.key], all)-min(room[a.key], all), room[a.key]-room[b.key])
	})
	for _, r := range open {
		if _, err := p.devices.Allocate(p.ctx, r.nodes[0].Info.Node(), []*dra.Spec{claim.Spec}); err == nil {
			return steered{key: r.key, nodes: sets.New(r.nodes...), promising: room[r.key] >= alike-(len(p.Members)-p.Need)}
		}
	}
	return steered{}
}

// steersAway reports whether the member would allocate a shared claim outside the reach chosen for it.
func (p *pass) steersAway(member *Member, node *Node) bool {
	return slices.ContainsFunc(member.sharedClaims(), func(claim *ledger.Claim) bool {
		nodes := p.steered[claim].nodes
		return nodes != nil && !nodes.Has(node) && p.allocationOf(claim) == nil
	})
}

// steeringsOf lists the choices that may be why a member found no node.
func (p *pass) steeringsOf(member *Member) (made []steering) {
	for _, claim := range member.sharedClaims() {
		if chosen := p.steered[claim]; chosen.promising {
			made = append(made, steering{claim, chosen.key})
		}
	}
	return made
}

// bySharedClaims puts members that share a claim next to each other, so that others do not take the room chosen for them.
func bySharedClaims(members []*Member) {
	first := map[*ledger.Claim]int{}
	for i, member := range slices.Backward(members) {
		if shared := member.sharedClaims(); len(shared) > 0 {
			first[shared[0]] = i + 1
		}
	}
	if len(first) < 2 {
		return
	}
	rank := func(member *Member) int {
		if shared := member.sharedClaims(); len(shared) > 0 {
			return first[shared[0]]
		}
		return 0
	}
	slices.SortStableFunc(members, func(a, b *Member) int { return rank(a) - rank(b) })
}
