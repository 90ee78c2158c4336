// Package placement finds nodes for a pod or a whole gang with a profile's own
// filters and scores. It remembers each node's answer for a shape of pod until
// that node changes, so alike pods share the work. Use it on the scheduling
// goroutine only.
package placement

import (
	"iter"
	"math/rand/v2"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/quota"
)

// Cluster is the scheduler's snapshot, plus held room and the trial in progress.
type Cluster struct {
	snapshot fwk.MutableSnapshotSharedLister
	ledger   *ledger.Ledger
	quotas   *quota.Tree
	devices  *ledger.Devices

	listed []fwk.NodeInfo
	nodes  []*Node
	byName map[string]*Node
	// holding has the nodes with held room, whatever the trial has done to it.
	holding sets.Set[*Node]
	// heldDevices are the inventory's copies of what each pod that room is held for is to get.
	heldDevices map[fwk.PodInfo][]*dra.Allocation
	// outlooks is for the member that was last looked at, by the position of the node.
	outlooks []*dra.Outlook
	// lastVersion numbers every state that any node has been in.
	lastVersion uint64

	journal journal
	answers answers
	trial   trial
	random  *rand.Rand
}

// Node is a node as plans see it.
type Node struct {
	Name string
	// Info has the node's pods and the pods that room is held for.
	Info *framework.NodeInfo

	index      int
	devices    *dra.Inventory
	base       *framework.NodeInfo
	generation int64
	held       []fwk.PodInfo
	version    uint64
	// vacated means that the trial has taken a pod off the node.
	vacated bool
	// knownRoom holds for roomVersion.
	knownRoom   room
	roomVersion uint64
	// knownDomains are labels that were looked up in labelsOf.
	knownDomains []nodeDomain
	labelsOf     *v1.Node
}

// NewCluster returns a view of the snapshot whose trials use the ledger's quotas and devices.
func NewCluster(snapshot fwk.MutableSnapshotSharedLister, state *ledger.Ledger) *Cluster {
	return &Cluster{snapshot: snapshot, ledger: state, quotas: state.Quotas, devices: state.Devices, byName: map[string]*Node{}, holding: sets.New[*Node](),
		heldDevices: map[fwk.PodInfo][]*dra.Allocation{}, trial: trial{claims: map[*ledger.Claim]claimChange{}}, random: rand.New(rand.NewPCG(1, 1))}
}

// Nodes returns every node. Do not change the slice.
func (c *Cluster) Nodes() []*Node { return c.nodes }

// Objects yields every node's object.
func (c *Cluster) Objects(yield func(*v1.Node) bool) {
	for _, node := range c.nodes {
		if !yield(node.Info.Node()) {
			return
		}
	}
}

// Version grows with each change to a node, its pods or its holds.
func (c *Cluster) Version() uint64 { return c.lastVersion }

// ChangedSince yields the nodes that have changed since a Version.
func (c *Cluster) ChangedSince(version uint64) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for _, node := range c.nodes {
			if node.version > version && !yield(node) {
				return
			}
		}
	}
}

// Node returns the node, or nil.
func (c *Cluster) Node(name string) *Node { return c.byName[name] }

// Sync catches up with the snapshot. changed names every node whose pods or object have changed. No trial may be in progress.
func (c *Cluster) Sync(changed []string) error {
	listed, err := c.snapshot.NodeInfos().List()
	if err != nil {
		return err
	}
	// The snapshot makes a new list whenever a node comes or goes.
	if len(listed) != len(c.listed) || len(listed) > 0 && &listed[0] != &c.listed[0] {
		c.relist(listed)
	}
	for _, name := range changed {
		if node := c.byName[name]; node != nil && node.generation != node.base.Generation {
			c.rebuild(node)
		}
	}
	return nil
}

// relist moves as few nodes as it can, because answers are kept by position.
func (c *Cluster) relist(listed []fwk.NodeInfo) {
	c.listed = listed
	defer c.journal.restart()
	present := make(map[*Node]bool, len(listed))
	for _, info := range listed {
		node := c.byName[info.Node().Name]
		if node == nil {
			node = &Node{Name: info.Node().Name, index: len(c.nodes), devices: c.devices.Inventory}
			c.nodes, c.byName[node.Name] = append(c.nodes, node), node
		}
		if base := info.(*framework.NodeInfo); node.base != base {
			node.base = base
			c.rebuild(node)
		}
		present[node] = true
	}
	for i := len(c.nodes) - 1; i >= 0; i-- {
		if gone, last := c.nodes[i], len(c.nodes)-1; !present[gone] {
			delete(c.byName, gone.Name)
			c.holding.Delete(gone)
			c.nodes[i] = c.nodes[last]
			c.nodes[i].index = i
			c.nodes = slices.Delete(c.nodes, last, last+1)
		}
	}
}

func (c *Cluster) rebuild(node *Node) {
	node.Info, node.generation = node.base, node.base.Generation
	c.holding.Delete(node)
	if len(node.held) > 0 {
		c.holding.Insert(node)
		node.Info = clone(node.base)
		for _, pod := range node.held {
			node.Info.AddPodInfo(pod)
		}
	}
	c.touch(node)
}

func (c *Cluster) touch(node *Node) {
	c.lastVersion++
	node.version = c.lastVersion
	c.noteChange(node)
}

// Hold keeps room on a node for a pod, against every plan. It implements hold.Nodes.
func (c *Cluster) Hold(name string, pod fwk.PodInfo, devices []*dra.Allocation) (held quota.Node, exists bool) {
	node := c.byName[name]
	if node == nil {
		return held, false
	}
	for _, allocation := range devices {
		held := allocation.AsHeld()
		c.heldDevices[pod] = append(c.heldDevices[pod], held)
		c.devices.Try(held, 1)
	}
	node.held = append(slices.Clip(node.held), pod)
	c.rebuild(node)
	return c.ledger.Node(name), true
}

// Release ends a Hold.
func (c *Cluster) Release(name string, pod fwk.PodInfo) {
	for _, held := range c.heldDevices[pod] {
		c.devices.Try(held, -1)
	}
	delete(c.heldDevices, pod)
	if node := c.byName[name]; node != nil {
		node.held = without(node.held, pod)
		c.rebuild(node)
	}
}

// HeldOn returns the pods that room on a node is held for.
func (c *Cluster) HeldOn(name string) []fwk.PodInfo {
	if node := c.byName[name]; node != nil {
		return node.held
	}
	return nil
}

// Labels returns the node's labels.
func (n *Node) Labels() map[string]string { return n.Info.Node().Labels }

func without(pods []fwk.PodInfo, pod fwk.PodInfo) []fwk.PodInfo {
	return slices.DeleteFunc(slices.Clone(pods), func(other fwk.PodInfo) bool { return other == pod })
}

// clone copies a node but shares its images, which no trial changes and which cost most to copy.
func clone(info *framework.NodeInfo) *framework.NodeInfo {
	shallow := *info
	shallow.ImageStates = nil
	copied := shallow.SnapshotConcrete()
	copied.ImageStates = info.ImageStates
	return copied
}

// Holds reports whether room on the node is held for the pod.
func (n *Node) Holds(pod fwk.PodInfo) bool { return slices.Contains(n.held, pod) }
