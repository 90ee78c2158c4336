package ledger

import (
	"iter"
	"maps"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
)

// nodeIndex has the nodes that exist or still have pods.
type nodeIndex map[string]*nodeEntry

type nodeEntry struct {
	exists bool
	labels map[string]string
	// capacity is allocatable, and the DRA devices that have a name to be charged under.
	allocatable, capacity amount.Amounts
	pods                  sets.Set[*Pod]
}

// SetNode notes a node's labels, which decide flavors, and its size.
func (l *Ledger) SetNode(node *v1.Node) {
	entry := l.nodes.entry(node.Name)
	if !entry.exists || !maps.Equal(entry.labels, node.Labels) {
		l.noteNode(entry)
		l.Network.noteLabels(node.Name)
	}
	if allocatable := amount.FromList(node.Status.Allocatable); !entry.exists || !maps.Equal(entry.allocatable, allocatable) {
		entry.allocatable = allocatable
		l.countCapacity(entry, l.Devices.CapacityOf(node.Name))
	}
	entry.exists, entry.labels = true, node.Labels
}

func (l *Ledger) countCapacity(entry *nodeEntry, devices amount.Amounts) {
	capacity := entry.allocatable
	if len(devices) > 0 {
		capacity = maps.Clone(entry.allocatable)
		capacity.RaiseTo(devices)
	}
	if !maps.Equal(capacity, entry.capacity) {
		l.Quotas.AddCapacity(entry.capacity, -1)
		l.Quotas.AddCapacity(capacity, 1)
		entry.capacity = capacity
		l.noteNode(entry)
	}
}

func (l *Ledger) noteNode(entry *nodeEntry) {
	maps.Copy(l.unsettled, entry.pods)
	l.changes.Nodes, l.Warnings.matched = true, nil
}

// Node returns what charges need to know of a node.
func (l *Ledger) Node(name string) quota.Node {
	if entry := l.nodes[name]; entry != nil {
		return quota.Node{Labels: entry.labels, Capacity: entry.capacity}
	}
	return quota.Node{}
}

// DeleteNode forgets a node. Its pods stay charged until they are deleted.
func (l *Ledger) DeleteNode(name string) {
	entry := l.nodes.entry(name)
	l.Quotas.AddCapacity(entry.capacity, -1)
	entry.exists, entry.allocatable, entry.capacity = false, nil, nil
	l.noteNode(entry)
	l.Network.noteLabels(name)
	l.nodes.prune(name)
}

func (n nodeIndex) entry(name string) *nodeEntry {
	if n[name] == nil {
		n[name] = &nodeEntry{pods: sets.New[*Pod]()}
	}
	return n[name]
}

func (n nodeIndex) prune(name string) {
	if entry := n[name]; !entry.exists && entry.pods.Len() == 0 {
		delete(n, name)
	}
}

// Stranded yields the placed pods whose nodes are gone.
func (l *Ledger) Stranded() iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		for _, node := range l.nodes {
			if node.exists {
				continue
			}
			for pod := range node.pods {
				if pod.Stage == gang.Placed && !yield(pod) {
					return
				}
			}
		}
	}
}
