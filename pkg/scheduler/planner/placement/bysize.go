package placement

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"unique"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"muster.dev/muster/pkg/policy/amount"
)

// room is the same for nodes that every RoomOnly plugin treats alike.
type room = unique.Handle[string]

func (n *Node) room() room {
	if n.roomVersion != n.version {
		info := n.Info
		key := fmt.Append(nil, *info.Allocatable, *info.Requested, *info.NonZeroRequested, len(info.Pods))
		for _, taint := range info.Node().Spec.Taints {
			key = append(key, " "+taint.ToString()...)
		}
		for _, name := range slices.Sorted(maps.Keys(info.Allocatable.ScalarResources)) {
			if slicing := amount.SlicingOf(name, n.Labels()); slicing.Worth() < 1 {
				key = fmt.Append(key, name, slicing)
			}
		}
		n.knownRoom, n.roomVersion = unique.Make(string(key)), n.version
	}
	return n.knownRoom
}

// composable is false if Kubernetes' plugin may let devices stand in for a resource, which a node's room does not show.
func (p *probe) composable() bool { return p.only == nil && !p.acrossNodes.Has(names.DynamicResources) }

// compose answers for many nodes at little cost, also for a shape that is new. What
// ignores requests is shared with all shapes that differ only in those, and what reads only a
// node's room is asked once for all nodes with the same. Any other plugin is asked for each node.
func (c *Cluster) compose(ctx context.Context, t *table, p *probe, nodes []*Node) ([]answer, error) {
	profile := p.profile
	shared := c.table(tableKey{shape: profile.SizelessShapeOf(p.member.Pod()), ignoreLoad: p.ignoreLoad, sizeless: true})
	stale := shared.stale(nodes)
	fresh, err := shared.ask(ctx, p, p.localAmong(profile.IgnoreRequests), stale)
	if err != nil {
		return nil, err
	}
	shared.store(stale, fresh)

	rooms, roomOf := classify(nodes, func(node *Node) [2]room { return [2]room{node.room(), p.outlookOn(node).Key} })
	byRoom, err := t.askRooms(ctx, p, rooms)
	if err != nil {
		return nil, err
	}
	var byNode []answer
	if rest := p.localAmong(profile.otherLocal); !rest.skipsAll(profile) {
		byNode, err = t.ask(ctx, p, rest, nodes)
		if err != nil {
			return nil, err
		}
	}

	kinds, kindOf := classify(nodes, func(node *Node) [2]int32 { return [2]int32{shared.at(node).refusal, shared.at(node).scaled} })
	adopted := make([]answer, len(kinds))
	for i, node := range kinds {
		adopted[i] = t.adopt(profile, shared, *shared.at(node))
	}
	answers := make([]answer, len(nodes))
	for i, node := range nodes {
		own := adopted[kindOf[i]]
		own.score = shared.at(node).score
		answers[i] = t.merge(profile, own, byRoom[roomOf[i]])
		if byNode != nil {
			answers[i] = t.merge(profile, answers[i], byNode[i])
		}
	}
	return answers, nil
}

// classify returns the first node for each key, and the index there for every node.
func classify[Key comparable](nodes []*Node, keyOf func(*Node) Key) (firsts []*Node, classOf []int32) {
	classOf = make([]int32, len(nodes))
	classes, last, class := map[Key]int32{}, *new(Key), int32(0)
	for i, node := range nodes {
		if key := keyOf(node); i == 0 || key != last {
			var known bool
			if class, known = classes[key]; !known {
				class, firsts = int32(len(firsts)), append(firsts, node)
				classes[key] = class
			}
			last = key
		}
		classOf[i] = class
	}
	return firsts, classOf
}

// askRooms runs the RoomOnly plugins. Their filter's reasons name the resources that a node lacks, and
// no amount. So its refusal of one node serves for all that lack the same, as most in a busy cluster do.
func (t *table) askRooms(ctx context.Context, p *probe, nodes []*Node) ([]answer, error) {
	plugins, resources := p.localAmong(p.profile.RoomOnly), p.member.Requests.Names()
	plugins.withDevices = true
	lacks := make([]byte, len(resources))
	firsts, lackOf := classify(nodes, func(node *Node) string {
		for i, name := range resources {
			switch request := p.member.Requests[name]; {
			case !node.Offers(name):
				lacks[i] = '0' // devices may stand in
			case request > node.Allocatable(name):
				lacks[i] = 'a'
			case request > node.Free(name):
				lacks[i] = 'f'
			default:
				lacks[i] = '-'
			}
		}
		if outlook := p.outlookOn(node); outlook.Lacks != "" {
			return string(lacks) + outlook.Key.Value()
		}
		return string(lacks)
	})
	byLack, err := t.ask(ctx, p, plugins, firsts)
	if err != nil {
		return nil, err
	}
	var open []*Node
	for i, node := range nodes {
		if byLack[lackOf[i]].refusal == 0 {
			open = append(open, node)
		}
	}
	asked, err := t.ask(ctx, p, plugins, open)
	if err != nil {
		return nil, err
	}
	answers := make([]answer, len(nodes))
	for i := range nodes {
		if answers[i] = byLack[lackOf[i]]; answers[i].refusal == 0 {
			answers[i], asked = asked[0], asked[1:]
		}
	}
	return answers, nil
}

// adopt records another table's refusal or scaled scores in this one.
func (t *table) adopt(profile *Profile, other *table, from answer) answer {
	if from.refusal != 0 {
		return t.record(profile, other.refusals[from.refusal], nil)
	}
	return t.record(profile, nil, slices.Clone(other.scaled[from.scaled]))
}

// merge adds a part that has no scaled scores. Of two refusals it keeps the one that the profile's filters would come to first.
func (t *table) merge(profile *Profile, whole, part answer) answer {
	switch {
	case part.refusal == 0:
		whole.score += part.score
		return whole
	case whole.refusal != 0 && profile.filterOrder[t.refusals[whole.refusal].Plugin()] < profile.filterOrder[t.refusals[part.refusal].Plugin()]:
		return whole
	default:
		return part
	}
}

// localAmong returns the state for running only some of the local plugins.
func (p *probe) localAmong(plugins sets.Set[string]) subset {
	others := p.profile.plugins.Difference(plugins)
	some := p.local
	some.withDevices = false
	some.skipFilters, some.skipScorers = some.skipFilters.Union(others), some.skipScorers.Union(others)
	return some
}

func (s subset) skipsAll(profile *Profile) bool {
	return s.skipFilters.IsSuperset(sets.KeySet(profile.filterOrder)) && s.skipScorers.IsSuperset(sets.KeySet(profile.weights))
}
