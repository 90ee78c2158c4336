package placement

import (
	"context"

	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"muster.dev/muster/pkg/policy/minheap"
)

// ranking yields the nodes that pass the local filters, best first by the local scorers.
type ranking struct {
	cluster *Cluster
	probe   *probe
	table   *table
	// scope is the nodes that were asked.
	scope []*Node
	// bonus is the weighted score for each of the table's scaled values.
	bonus []int64
	// The nodes after the first are sorted only if they are wanted.
	first         *Node
	begun, sorted bool
	others        minheap.Heap[ranked]
}

type ranked struct {
	score int64
	node  *Node
}

func (a ranked) before(b ranked) bool {
	return a.score > b.score || a.score == b.score && a.node.index < b.node.index
}

func (c *Cluster) rank(ctx context.Context, p *probe, nodes []*Node) (*ranking, error) {
	r := &ranking{cluster: c, probe: p, table: c.tableFor(p), scope: p.scope(nodes)}
	r.others.Less = ranked.before
	defer p.profile.Time(metrics.Filter)()
	if p.only == nil && len(nodes) == len(c.nodes) {
		if err := c.catchUp(ctx, r.table, p); err != nil {
			return nil, err
		}
		if err := r.scale(ctx, r.table.bestNodeTree.feasible); err != nil {
			return nil, err
		}
		r.first = r.table.bestNodeTree.best(r.table, c.nodes, r.bonus)
		return r, nil
	}
	if err := c.refresh(ctx, r.table, p, r.scope); err != nil {
		return nil, err
	}
	var inScope bestNodeTree
	for _, node := range r.scope {
		inScope.count(*r.table.at(node), 1)
	}
	if err := r.scale(ctx, inScope.feasible); err != nil {
		return nil, err
	}
	var best ranked
	for _, node := range r.scope {
		if entry, ok := r.entry(node); ok && (best.node == nil || entry.before(best)) {
			best = entry
		}
	}
	r.first = best.node
	return r, nil
}

// scale normalizes each distinct value once. That is exact, because scaling depends only on the highest.
func (r *ranking) scale(ctx context.Context, feasible []int) error {
	defer r.probe.profile.Time(metrics.Score)()
	var indexes []int
	var scores []fwk.NodePluginScores
	for index, nodes := range feasible {
		if nodes > 0 {
			indexes, scores = append(indexes, index), append(scores, fwk.NodePluginScores{RawScores: r.table.scaled[index]})
		}
	}
	if len(scores) < 2 {
		return nil
	}
	others := sets.KeySet(r.probe.profile.weights)
	for _, score := range scores[0].RawScores {
		others.Delete(score.Name)
	}
	state := subset{CycleState: r.probe.state, skipScorers: others}
	if status := r.probe.profile.Framework.NormalizeScores(ctx, state, r.probe.pod, scores); !status.IsSuccess() {
		return status.AsError()
	}
	r.bonus = make([]int64, len(feasible))
	for i, index := range indexes {
		r.bonus[index] = scores[i].TotalScore
	}
	return nil
}

func (r *ranking) entry(node *Node) (ranked, bool) {
	answer := r.table.at(node)
	if answer.refusal != 0 {
		return ranked{}, false
	}
	return ranked{score: answer.total(r.bonus), node: node}, true
}

// next removes and returns the best node, or nil.
func (r *ranking) next() *Node {
	if !r.begun {
		r.begun = true
		return r.first
	}
	r.sort()
	if r.others.Len() == 0 {
		return nil
	}
	return r.others.Pop().node
}

// sample removes and returns the node that pick chooses by its index, or nil. Call next first.
func (r *ranking) sample(pick func(count int) int) *Node {
	r.sort()
	if r.others.Len() == 0 {
		return nil
	}
	return r.others.Take(pick(r.others.Len())).node
}

func (r *ranking) sort() {
	if r.sorted || r.first == nil {
		return
	}
	r.sorted = true
	entries := make([]ranked, 0, len(r.scope))
	for _, node := range r.scope {
		if entry, ok := r.entry(node); ok && node != r.first {
			entries = append(entries, entry)
		}
	}
	r.others.Reset(entries)
}

// putBack returns a node that next gave and that has since taken a member.
func (r *ranking) putBack(ctx context.Context, node *Node) error {
	r.sort()
	if err := r.cluster.refresh(ctx, r.table, r.probe, []*Node{node}); err != nil {
		return err
	}
	if entry, ok := r.entry(node); ok {
		r.others.Push(entry)
	}
	return nil
}
