package ledger

import (
	"slices"

	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/topology"
)

// Network is the levels of the cluster, and where gangs run in them.
type Network struct {
	topology.Fabric
	ledger *Ledger
	// used says of a key whether some node has it, until a node's labels change.
	used map[string]bool
}

// SetHyperNode adds or updates one.
func (n *Network) SetHyperNode(hyperNode *topology.HyperNode) {
	if n.Set(hyperNode) {
		n.noteHyperNodes()
	}
}

// DeleteHyperNode forgets one.
func (n *Network) DeleteHyperNode(name string) {
	n.Delete(name)
	n.noteHyperNodes()
}

func (n *Network) noteHyperNodes() {
	n.used = nil
	for _, w := range n.ledger.workloads {
		if w.Tally.HasTopology && w.Tally.Waiting > 0 {
			n.ledger.Touch(w)
		}
	}
}

func (n *Network) noteLabels(node string) {
	n.used = nil
	n.ForgetNode(node)
}

// Anchors has a gang's placed members in rank order: those of each set that has a topology or is a segment, and all under nil.
type Anchors map[*gang.PodSet][]topology.Anchor

// Anchors leaves out the members whose nodes are gone.
func (n *Network) Anchors(w *Workload) Anchors {
	if !w.Tally.HasTopology || w.Tally.Placed == 0 {
		return nil
	}
	var placed []*Pod
	for pod := range w.Pods {
		if node := n.ledger.nodes[pod.Node]; pod.Stage == gang.Placed && node != nil && node.exists {
			placed = append(placed, pod)
		}
	}
	slices.SortFunc(placed, func(a, b *Pod) int { return a.Rank.Compare(&b.Rank) })
	anchors := Anchors{}
	for _, pod := range placed {
		anchor := topology.Anchor{Host: topology.Host{Name: pod.Node, Labels: n.ledger.nodes[pod.Node].labels}, Rank: pod.Rank}
		anchors[nil] = append(anchors[nil], anchor)
		for set := gang.Together(pod.Path, nil); set != nil; set = gang.Together(pod.Path, set) {
			anchors[set] = append(anchors[set], anchor)
		}
	}
	return anchors
}

// Warning names a level of the gang's that no node has, or what is wrong with the HyperNodes that it uses. It is empty if all is well.
func (n *Network) Warning(w *Workload) string {
	if !w.Tally.HasTopology {
		return ""
	}
	var seen topology.Levels
	for levels := range w.Tally.Levels {
		if levels == seen {
			continue
		}
		seen = levels
		if levels.OfHyperNodes() && n.Problem() != "" {
			return n.Problem()
		}
		keys := n.Keys(levels)
		if levels == topology.AllTiers && len(keys) == 0 {
			return "there is no HyperNode, or muster may not read them"
		}
		if at := slices.IndexFunc(keys, n.unused); at >= 0 {
			return "no node has " + topology.Describe(keys[at])
		}
	}
	return ""
}

func (n *Network) unused(key string) bool {
	used, known := n.used[key]
	if known {
		return !used
	}
	for name, node := range n.ledger.nodes {
		if _, has := n.Value(topology.Host{Name: name, Labels: node.labels}, key); has && node.exists {
			used = true
			break
		}
	}
	// Tenants choose the keys, so few are remembered.
	if n.used == nil || len(n.used) > 1000 {
		n.used = map[string]bool{}
	}
	n.used[key] = used
	return !used
}
