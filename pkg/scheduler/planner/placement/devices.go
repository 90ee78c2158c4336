package placement

import (
	"context"
	"errors"
	"maps"
	"slices"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
)

// Why a node whose own devices would do is refused all the same.
var (
	outOfReach     = deviceRefusal(fwk.UnschedulableAndUnresolvable, "node(s) cannot reach the devices of a claim that is allocated")
	claimIsFull    = deviceRefusal(fwk.Unschedulable, "a claim has as many pods as Kubernetes allows")
	claimIsAwaited = deviceRefusal(fwk.Unschedulable, "the devices of a claim are held for other work")
	noDevices      = deviceRefusal(fwk.Unschedulable, dra.ErrNoRoom.Error())
)

func deviceRefusal(code fwk.Code, reason string) *fwk.Status {
	return fwk.NewStatus(code, reason).WithPlugin(names.DynamicResources)
}

// claimChange is what the trial has done to a claim.
type claimChange struct {
	// replaced means that allocation, which may be nil, stands for the ledger's.
	replaced   bool
	allocation *dra.Allocation
	// joined counts the pods that came, less those that went. paid means that one of them is charged for it.
	joined int
	paid   bool
}

func (c *Cluster) allocationOf(claim *ledger.Claim) *dra.Allocation {
	if change := c.trial.claims[claim]; change.replaced {
		return change.allocation
	}
	return claim.Allocation()
}

func (c *Cluster) changeClaim(claim *ledger.Claim, change claimChange) {
	before, changed := c.trial.claims[claim]
	c.trial.claims[claim] = change
	c.onRollback(func() {
		if c.trial.claims[claim] = before; !changed {
			delete(c.trial.claims, claim)
		}
	})
}

// try takes devices, or with -1 gives them back, until a Rollback. The caller must touch their node before it is looked at again.
func (c *Cluster) try(allocation *dra.Allocation, times int) {
	c.devices.Try(allocation, times)
	c.onRollback(func() { c.devices.Try(allocation, -times) })
}

// freeDevices is for a pod that leaves, or whose held room is given up. A claim is freed with its last pod.
func (c *Cluster) freeDevices(node *Node, info fwk.PodInfo) {
	if node.Holds(info) {
		for _, allocation := range c.heldDevices[info] {
			c.try(allocation, -1)
		}
		return
	}
	pod := c.ledger.Pod(info.GetPod().UID)
	if pod == nil {
		return
	}
	for _, claim := range pod.Claims() {
		change := c.trial.claims[claim]
		change.joined--
		c.changeClaim(claim, change)
		if claim.Users()+change.joined == 0 {
			c.Refund(claim.Charge())
			if claim.EndsWithItsPods() {
				c.deallocate(claim)
			}
		}
	}
}

func (c *Cluster) deallocate(claim *ledger.Claim) {
	change := c.trial.claims[claim]
	c.try(c.allocationOf(claim), -1)
	change.replaced, change.allocation = true, nil
	c.changeClaim(claim, change)
}

// Deallocate frees the devices of a claim that has no pods, until a Rollback.
func (c *Cluster) Deallocate(ctx context.Context, claim *ledger.Claim) {
	c.deallocate(claim)
	if node := c.byName[c.devices.HostOf(claim.Allocation())]; node != nil {
		c.push(ctx, step{node: node, before: *node})
	}
}

// grant is a place, and the shared claims that the first of its devices are for.
type grant struct {
	Place
	allocates []*ledger.Claim
}

// grant finds a member's devices on a node, and its exact charge. It takes nothing.
func (c *Cluster) grant(ctx context.Context, member *Member, node *Node) (grant, *fwk.Status) {
	g := grant{Place: Place{Member: member, Node: node, Charge: member.Charge}}
	if member.claims == nil {
		return g, nil
	}
	g.Charge = maps.Clone(c.devices.PriceOfRequests(member.Requests))
	var specs []*dra.Spec
	for _, claim := range member.claims.shared {
		allocation, change := c.allocationOf(claim), c.trial.claims[claim]
		switch {
		case claim.RoomFor(member.Pod()) <= change.joined:
			return g, claimIsFull
		case allocation == nil:
			specs, g.allocates = append(specs, claim.Spec), append(g.allocates, claim)
		case !allocation.Reaches(node.Info.Node()):
			return g, outOfReach
		case c.devices.Awaited(allocation) && !change.paid:
			return g, claimIsAwaited
		case !change.paid && (claim.Charge() == nil || claim.Users()+change.joined == 0):
			g.Charge.Add(c.devices.PriceOf(allocation), 1)
		}
	}
	own, _ := member.claims.on(node)
	if specs = append(specs, own...); len(specs) == 0 {
		return g, nil
	}
	var err error
	switch g.Devices, err = c.devices.Allocate(ctx, node.Info.Node(), specs); {
	case errors.Is(err, dra.ErrNoRoom):
		return g, noDevices
	case err != nil:
		return g, deviceRefusal(fwk.Unschedulable, "cannot allocate devices: "+err.Error())
	}
	// What stands in for an extended resource is charged as that request.
	for _, allocation := range g.Devices[:len(g.allocates)+len(member.claims.own)] {
		g.Charge.Add(c.devices.PriceOf(allocation), 1)
	}
	return g, nil
}

// take keeps a grant's devices until a Rollback.
func (c *Cluster) take(g grant) {
	for _, allocation := range g.Devices {
		c.try(allocation, 1)
	}
	for _, claim := range g.Member.sharedClaims() {
		change := c.trial.claims[claim]
		change.joined, change.paid = change.joined+1, true
		if at := slices.Index(g.allocates, claim); at >= 0 {
			change.replaced, change.allocation = true, g.Devices[at]
		}
		c.changeClaim(claim, change)
	}
}

// NoteDevices catches up with the ledger. No trial may be in progress.
func (c *Cluster) NoteDevices(changes dra.Changes) {
	if changes.Everywhere {
		c.Forget()
	}
	for name := range changes.Nodes {
		if node := c.byName[name]; node != nil {
			c.touch(node)
		}
	}
}

// Occupied is what a pod, or the room held for one, takes of its node. Do not change it.
func (c *Cluster) Occupied(resident Resident, pod *ledger.Pod) amount.Amounts {
	held := c.heldDevices[resident.Pod]
	if len(held) == 0 {
		return c.devices.Occupied(pod)
	}
	occupied := ledger.WithoutClasses(pod.Requests)
	for _, allocation := range held {
		occupied.Add(c.devices.Inventory.Occupied(allocation), 1)
	}
	return occupied
}
