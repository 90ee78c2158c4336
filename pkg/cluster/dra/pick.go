package dra

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// allocatorTimeout bounds the search of Kubernetes' allocator on one node.
const allocatorTimeout = time.Second

// ErrNoRoom means that the devices which a node reaches cannot meet the claims as they are used now.
var ErrNoRoom = errors.New("cannot allocate all claims")

// Allocate returns an allocation for each spec, on the devices that fit tightest. It takes none of them.
// Arithmetic decides where it is exact. Otherwise Kubernetes' allocator is shown arithmetic's choice, and then all devices.
func (i *Inventory) Allocate(ctx context.Context, node *v1.Node, specs []*Spec) ([]*Allocation, error) {
	pools := i.poolsFor(node)
	choice := &picker{Inventory: i, node: node, pools: pools}
	picked, complete := choice.pickAll(specs)
	choice.putBack()
	constrained := slices.ContainsFunc(specs, func(s *Spec) bool { return len(s.claim.Constraints) > 0 })
	switch {
	case complete && !constrained && !choice.doubtful:
		return picked, nil
	case !complete && i.lacking(node, pools, specs, false) != nil:
		return nil, ErrNoRoom
	}
	ctx, cancel := context.WithTimeout(ctx, allocatorTimeout)
	defer cancel()
	if complete && !choice.tookAll {
		if allocations, err := i.allocateIn(ctx, i.show(picked, true), node, specs); err == nil {
			return allocations, nil
		}
	}
	return i.allocateIn(ctx, i.showAll(pools), node, specs)
}

// picker chooses devices by arithmetic, and keeps them until putBack.
type picker struct {
	*Inventory
	// node is nil if only pools of one node's own are given.
	node  *v1.Node
	pools []*pool
	taken []offer
	// passedOver counts the alternatives that had no room.
	passedOver int
	// doubtful means that the allocator has rules for what was picked that arithmetic leaves out.
	doubtful, tookAll bool
}

func (p *picker) pickAll(specs []*Spec) (allocations []*Allocation, complete bool) {
	for _, s := range specs {
		allocation := &Allocation{}
		for _, alternatives := range s.needs {
			at := slices.IndexFunc(alternatives, func(r *request) bool { return p.pick(r, allocation) })
			if at < 0 {
				return nil, false
			}
			p.passedOver += at
		}
		allocations = append(allocations, allocation)
	}
	return allocations, true
}

// pick meets one request, or takes nothing.
func (p *picker) pick(r *request, allocation *Allocation) bool {
	offers, start := p.offersFor(p.node, p.pools, r), len(p.taken)
	count := r.fewest()
	if r.wantsAll() {
		count = max(1, int64(len(offers)))
	}
	for range count {
		best := -1
		for at := range offers {
			if o := &offers[at]; o.hasRoom(&o.take) && (best < 0 || tighter(o, &offers[best]) < 0) {
				best = at
			}
		}
		if best < 0 {
			p.putBackFrom(start)
			return false
		}
		p.taken = append(p.taken, offers[best])
		offers[best].use(&offers[best].take, 1)
		offers = slices.Delete(offers, best, best+1)
	}
	for _, o := range p.taken[start:] {
		allocation.add(o.take)
		allocation.Waits = allocation.Waits || len(o.BindingConditions) > 0
		allocation.reaches = append(allocation.reaches, o.reachFrom(p.node))
		p.doubtful = p.doubtful || len(o.cuts) > 0 || o.take.admin
	}
	p.tookAll = p.tookAll || r.wantsAll()
	p.doubtful = p.doubtful || p.tookAll
	return true
}

// tighter prefers a device that is ready, then the fullest board, and then the smallest part of it.
func tighter(a, b *offer) int {
	return cmp.Or(min(1, len(a.BindingConditions))-min(1, len(b.BindingConditions)), cmp.Compare(a.board.free(), b.board.free()), cmp.Compare(a.take.Share, b.take.Share))
}

// reachFrom is where an allocation that was made for the node can be used.
func (d *device) reachFrom(node *v1.Node) *reach {
	if node != nil && ptr.Deref(d.BindsToNode, false) {
		return newReach(node.Name, nil)
	}
	return d.reach
}

func (p *picker) putBack() { p.putBackFrom(0) }

func (p *picker) putBackFrom(start int) {
	for at := range p.taken[start:] {
		o := &p.taken[start+at]
		o.use(&o.take, -1)
	}
	p.taken = p.taken[:start]
}

// offersFor returns a new slice. node may be nil for pools of its own.
func (i *Inventory) offersFor(node *v1.Node, pools []*pool, r *request) (offers []offer) {
	for _, p := range pools {
		for _, o := range i.offersIn(p, r) {
			if o.err == nil && (len(p.reaches) == 1 || o.reach.includes(node)) {
				offers = append(offers, o)
			}
		}
	}
	return offers
}

// lacking returns the alternatives of a need that the pools cannot meet even by itself, or nil. With emptied, all devices count as free.
func (i *Inventory) lacking(node *v1.Node, pools []*pool, specs []*Spec, emptied bool) []*request {
	met := func(r *request) bool {
		if node == nil && i.survey(r).remote {
			return true
		}
		var count int64
		for _, o := range i.offersFor(node, pools, r) {
			if emptied || o.hasRoom(&o.take) {
				count++
			}
		}
		return count >= r.fewest()
	}
	for _, s := range specs {
		for _, alternatives := range s.needs {
			if !slices.ContainsFunc(alternatives, met) {
				return alternatives
			}
		}
	}
	return nil
}

// ReachOf is the same for nodes that reach the same devices of a spec's. It is false for a node that reaches too few.
func (i *Inventory) ReachOf(node *v1.Node, s *Spec) (key string, reaches bool) {
	pools := i.poolsFor(node)
	var keys []string
	for _, r := range s.requests() {
		for _, o := range i.offersFor(node, pools, r) {
			if own := o.reachFrom(node).key; !slices.Contains(keys, own) {
				keys = append(keys, own)
				key += own + "\n"
			}
		}
	}
	return key, i.lacking(node, pools, []*Spec{s}, true) == nil
}
