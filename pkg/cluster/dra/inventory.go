// Package dra knows a cluster's DRA devices, what is taken of each, and which of them a claim should get.
// It counts in thousandths of a device. It knows no client or clock, and is not safe for concurrent use.
package dra

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
)

const compiledSelectors = 256

// Inventory has the classes and the published devices. Changes to them take effect at Settle.
type Inventory struct {
	Classes

	features  structured.Features
	selectors *cel.Cache

	pools  map[poolID]*pool
	poolOf map[string]*pool
	// hosts has the nodes with pools of their own. Every other pool is remote.
	hosts  map[string]*host
	remote []*pool
	// noHost stands for the nodes that have none.
	noHost host

	// These are remembered until the devices or classes change.
	reached  map[string]reachedPools
	surveys  map[requestKey]survey
	fittings map[fittingKey]fitting

	unsettled sets.Set[*pool]
	changes   Changes
}

// Changes is what happened between two calls of Settle.
type Changes struct {
	// Nodes have other devices, or other use of them.
	Nodes sets.Set[string]
	// Published means that devices came, went or changed, Reclassed that a class did, and Everywhere that a class or a remote pool did.
	Published, Reclassed, Everywhere bool
}

// host is a node with pools that no other node reaches.
type host struct {
	pools []*pool
	// These are remembered until the use of its devices changes.
	outlooks map[string]*Outlook
	supplies map[string]Supply
}

type reachedPools struct {
	node  *v1.Node
	pools []*pool
}

// NewInventory returns an inventory that understands all of DRA's fields, until UseFeatures is called.
func NewInventory() *Inventory {
	i := &Inventory{
		Classes: newClasses(),
		pools:   map[poolID]*pool{}, poolOf: map[string]*pool{}, hosts: map[string]*host{},
		unsettled: sets.New[*pool](), changes: Changes{Nodes: sets.New[string]()},
	}
	i.UseFeatures(structured.Features{AdminAccess: true, PrioritizedList: true, PartitionableDevices: true, DeviceTaints: true,
		DeviceBindingAndStatus: true, ConsumableCapacity: true, FractionalCapacityRange: true, ListTypeAttributes: true,
		OptionalNodeOperations: true, DerivedAttributes: true, CompatibilityGroups: true})
	return i
}

// UseFeatures makes it allocate as a kube-scheduler with these features would.
func (i *Inventory) UseFeatures(features structured.Features) {
	i.features = features
	i.selectors = cel.NewCache(compiledSelectors, cel.Features{EnableConsumableCapacity: features.ConsumableCapacity, EnableListTypeAttributes: features.ListTypeAttributes})
	i.Sweep()
}

// SetSlice adds or updates a slice.
func (i *Inventory) SetSlice(slice *resourceapi.ResourceSlice) {
	i.DeleteSlice(slice.Name)
	p := i.pool(poolID{slice.Spec.Driver, slice.Spec.Pool.Name})
	p.published[slice.Name], i.poolOf[slice.Name] = slice, p
	i.unsettled.Insert(p)
}

// DeleteSlice forgets a slice.
func (i *Inventory) DeleteSlice(name string) {
	if p := i.poolOf[name]; p != nil {
		delete(p.published, name)
		delete(i.poolOf, name)
		i.unsettled.Insert(p)
	}
}

func (i *Inventory) pool(id poolID) *pool {
	if i.pools[id] == nil {
		i.pools[id] = &pool{id: id, published: map[string]*resourceapi.ResourceSlice{}, takes: map[*Take]int{}}
	}
	return i.pools[id]
}

// Settled reports whether Settle has nothing to apply or to return.
func (i *Inventory) Settled() bool {
	return i.unsettled.Len() == 0 && !i.edited && i.changes.Nodes.Len() == 0
}

// Settle applies the changes to slices and classes, and returns what changed. The shares of allocations may have too, if Published.
func (i *Inventory) Settle() Changes {
	if i.Settled() {
		return Changes{}
	}
	if i.edited {
		i.settle()
		i.changes.Reclassed, i.changes.Everywhere = true, true
		i.unsettled.Insert(slices.Collect(maps.Values(i.pools))...)
	}
	for p := range i.unsettled {
		i.unlist(p)
		p.rebuild(i.classesOf)
		i.list(p)
		i.prune(p)
	}
	if i.changes.Published = i.unsettled.Len() > 0 || i.changes.Everywhere; i.changes.Published {
		i.unsettled, i.reached, i.surveys = sets.New[*pool](), map[string]reachedPools{}, map[requestKey]survey{}
	}
	if i.changes.Everywhere {
		i.forgetOutlooks()
	}
	changes := i.changes
	i.changes = Changes{Nodes: sets.New[string]()}
	return changes
}

func (i *Inventory) unlist(p *pool) {
	others := func(pools []*pool) []*pool {
		return slices.DeleteFunc(pools, func(other *pool) bool { return other == p })
	}
	switch {
	case len(p.devices) == 0:
	case p.node == "":
		i.remote, i.changes.Everywhere = others(i.remote), true
	default:
		i.setHost(p.node, others(i.hosts[p.node].pools))
	}
}

func (i *Inventory) list(p *pool) {
	with := func(pools []*pool) []*pool {
		at, _ := slices.BinarySearchFunc(pools, p, func(a, b *pool) int {
			return cmp.Or(cmp.Compare(a.id.driver, b.id.driver), cmp.Compare(a.id.name, b.id.name))
		})
		return slices.Insert(pools, at, p)
	}
	switch {
	case len(p.devices) == 0:
	case p.node == "":
		i.remote, i.changes.Everywhere = with(i.remote), true
	default:
		i.setHost(p.node, with(i.poolsOn(p.node)))
	}
}

func (i *Inventory) setHost(node string, pools []*pool) {
	i.changes.Nodes.Insert(node)
	i.hosts[node] = &host{pools: pools}
	if len(pools) == 0 {
		delete(i.hosts, node)
	}
}

func (i *Inventory) prune(p *pool) {
	if len(p.published) == 0 && len(p.takes) == 0 && len(p.devices) == 0 {
		delete(i.pools, p.id)
	}
}

// Sweep forgets what is remembered of requests, which anyone can make up.
func (i *Inventory) Sweep() {
	i.reached, i.surveys, i.fittings = map[string]reachedPools{}, map[requestKey]survey{}, map[fittingKey]fitting{}
	for _, p := range i.pools {
		p.offers = nil
	}
	i.forgetOutlooks()
}

func (i *Inventory) forgetOutlooks() {
	i.noHost.outlooks = nil
	for _, h := range i.hosts {
		h.outlooks = nil
	}
}

// HasHosts reports whether any node has devices of its own.
func (i *Inventory) HasHosts() bool { return len(i.hosts) > 0 }

// Publishes reports whether devices that belong to no one node are charged as the resource.
func (i *Inventory) Publishes(name v1.ResourceName) bool {
	named := func(class string) bool { return i.ResourceOf(class) == name }
	return slices.ContainsFunc(i.remote, func(p *pool) bool {
		return slices.ContainsFunc(p.devices, func(d *device) bool { return slices.ContainsFunc(d.classes, named) })
	})
}

func (i *Inventory) poolsOn(node string) []*pool {
	if h := i.hosts[node]; h != nil {
		return h.pools
	}
	return nil
}

// poolsFor returns the node's own pools, and then the remote ones that it reaches.
func (i *Inventory) poolsFor(node *v1.Node) []*pool {
	if len(i.remote) == 0 {
		return i.poolsOn(node.Name)
	}
	if known := i.reached[node.Name]; known.node == node {
		return known.pools
	}
	pools := slices.Clone(i.poolsOn(node.Name))
	for _, p := range i.remote {
		if slices.ContainsFunc(p.reaches, func(r *reach) bool { return r.includes(node) }) {
			pools = append(pools, p)
		}
	}
	i.reached[node.Name] = reachedPools{node, pools}
	return pools
}

// Add takes an allocation's devices, whether or not they have room.
func (i *Inventory) Add(allocation *Allocation) { i.use(allocation, 1, true) }

// Remove gives back what Add took.
func (i *Inventory) Remove(allocation *Allocation) { i.use(allocation, -1, true) }

// Try is Add for 1 and Remove for -1, as part of a plan that will be taken back. It is no change.
func (i *Inventory) Try(allocation *Allocation, times int) { i.use(allocation, times, false) }

func (i *Inventory) use(allocation *Allocation, times int, lasting bool) {
	if allocation == nil {
		return
	}
	for _, take := range allocation.Takes {
		p := i.pool(take.pool)
		p.use(take, times)
		if h := i.hosts[p.node]; h != nil {
			h.outlooks, h.supplies = nil, nil
			if lasting {
				i.changes.Nodes.Insert(p.node)
			}
		}
		i.prune(p)
	}
}
