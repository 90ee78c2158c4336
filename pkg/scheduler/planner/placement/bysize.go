package placement

import (
	"context"
	"fmt"
	"slices"
	"unique"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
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
		n.knownRoom, n.roomVersion = unique.Make(string(key)), n.version
	}
	return n.knownRoom
}

// composable is false if DRA may stand in for a resource, which a node's room does not show.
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

	var samples []*Node
	sampleOf, positions := make([]int, len(nodes)), map[room]int{}
	for i, node := range nodes {
		position, known := positions[node.room()]
		if !known {
			position = len(samples)
			positions[node.room()], samples = position, append(samples, node)
		}
		sampleOf[i] = position
	}
	byRoom, err := t.ask(ctx, p, p.localAmong(profile.RoomOnly), samples)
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

	answers, adopted := make([]answer, len(nodes)), map[[2]int32]answer{}
	for i, node := range nodes {
		common := *shared.at(node)
		own, known := adopted[[2]int32{common.refusal, common.scaled}]
		if !known {
			own = t.adopt(profile, shared, common)
			adopted[[2]int32{common.refusal, common.scaled}] = own
		}
		own.score = common.score
		answers[i] = t.merge(profile, own, byRoom[sampleOf[i]])
		if byNode != nil {
			answers[i] = t.merge(profile, answers[i], byNode[i])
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
	some.skipFilters, some.skipScorers = some.skipFilters.Union(others), some.skipScorers.Union(others)
	return some
}

func (s subset) skipsAll(profile *Profile) bool {
	return s.skipFilters.IsSuperset(sets.KeySet(profile.filterOrder)) && s.skipScorers.IsSuperset(sets.KeySet(profile.weights))
}
