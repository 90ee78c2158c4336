package placement

import (
	"context"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
)

// shortlist is how many of the locally best nodes are always scored, so that
// packing and images do not depend on the luck of the sample.
const shortlist = 16

// choose picks a node with every plugin and extender. It returns nil if there is none.
func (p *pass) choose(probe *probe, ranking *ranking, refused *refusals) (*Node, error) {
	if probe.preScored && !probe.scoresAcrossNodes(false) && len(probe.extenders) == 0 {
		return p.besideLikeEnds(probe, ranking, refused)
	}
	for {
		sample, err := p.sample(probe, ranking, refused)
		if len(sample) == 0 {
			return nil, err
		}
		switch feasible, err := probe.askExtenders(sample, refused); {
		case err != nil:
			return nil, err
		case len(feasible) == 1:
			return feasible[0], nil
		case len(feasible) > 1:
			return p.best(probe, ranking, feasible)
		}
	}
}

// firstFeasible returns the locally best node that passes every filter, or nil. It draws no node beyond that one.
func (p *pass) firstFeasible(probe *probe, ranking *ranking, refused *refusals) (*Node, error) {
	for {
		batch := p.drawOpen(probe.member, ranking.next, 1, refused)
		if len(batch) == 0 {
			return nil, nil
		}
		if passed, err := p.filter(probe, batch, refused); err != nil {
			return nil, err
		} else if len(passed) > 0 {
			return passed[0], nil
		}
	}
}

// sample returns as many nodes that pass every filter as kube-scheduler would score, if that many are left.
func (p *pass) sample(probe *probe, ranking *ranking, refused *refusals) ([]*Node, error) {
	want := probe.profile.sampleSize(len(p.nodes))
	var feasible []*Node
	for size := shortlist; len(feasible) < want; size = min(2*size, want) {
		draw, count := ranking.next, size
		if len(feasible) >= shortlist {
			draw, count = func() *Node { return ranking.sample(p.random.IntN) }, want-len(feasible)
		}
		batch := p.drawOpen(probe.member, draw, count, refused)
		if len(batch) == 0 {
			break
		}
		passed, err := p.filter(probe, batch, refused)
		if err != nil {
			return nil, err
		}
		feasible = append(feasible, passed...)
	}
	return feasible, nil
}

// drawOpen draws up to count nodes that have the member's devices, and that its queue has room on.
func (p *pass) drawOpen(member *Member, draw func() *Node, count int, refused *refusals) []*Node {
	var nodes []*Node
	for len(nodes) < count {
		node := draw()
		if node == nil {
			break
		}
		if p.steersAway(member, node) {
			refused.byStatus(node, notSteeredHere)
		} else if g, status := p.grant(p.ctx, member, node); status != nil {
			refused.byStatus(node, status)
		} else if short := p.Queue.ShortOn(node.Labels(), g.Charge); short != nil {
			refused.byQuota(short, g.Charge)
		} else {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// filter keeps, in order, the nodes that pass the filters whose answers are not remembered.
func (p *pass) filter(probe *probe, nodes []*Node, refused *refusals) ([]*Node, error) {
	if !probe.coupledFilters && !probe.hasVolumes {
		return nodes, nil
	}
	statuses := make([]*fwk.Status, len(nodes))
	probe.profile.each(p.ctx, len(nodes), shortlist, func(i int) { statuses[i] = p.filterCoupled(p.ctx, probe, nodes[i]) })
	var passed []*Node
	for i, status := range statuses {
		switch {
		case status.IsSuccess():
			passed = append(passed, nodes[i])
		case status.IsRejected():
			refused.byStatus(nodes[i], status)
		default:
			return nil, status.AsError()
		}
	}
	return passed, p.ctx.Err()
}

// best adds the scores that look across nodes, and the extenders', to the remembered ones. Ties go to the earlier.
func (p *pass) best(probe *probe, ranking *ranking, nodes []*Node) (*Node, error) {
	defer probe.profile.Time(metrics.Score)()
	if err := probe.preScoreAll(p.ctx, nodes); err != nil {
		return nil, err
	}
	ranking.table.scored = nil
	if probe.scoresAcrossNodes(false) {
		ranking.table.scored = probe
	}
	totals := make([]int64, len(nodes))
	if probe.softSpread != nil {
		totals = probe.softSpread.score(p.Cluster, nodes, probe.profile.weights[names.PodTopologySpread])
	}
	if err := probe.addCoupledScores(p.ctx, nodes, totals); err != nil {
		return nil, err
	}
	var extra map[string]int64
	if len(probe.extenders) > 0 {
		extra = probe.extenderScores(infos(nodes))
	}
	best, endWeight := 0, p.endWeight(probe.member)
	for i, node := range nodes {
		if endWeight > 0 {
			loss, _ := p.lossForEnds(node)
			totals[i] -= int64(endWeight * loss)
		}
		totals[i] += ranking.table.at(node).total(ranking.bonus) + extra[node.Name]
		if totals[i] > totals[best] {
			best = i
		}
	}
	return nodes[best], nil
}

// addCoupledScores adds what the scorers that look across nodes say of each.
func (p *probe) addCoupledScores(ctx context.Context, nodes []*Node, totals []int64) error {
	if p.coupledScorers.Len() == 0 {
		return nil
	}
	profile, scores := p.profile.Framework, make([]fwk.NodePluginScores, len(nodes))
	scorers := &subset{CycleState: p.state, skipScorers: p.profile.plugins.Difference(p.coupledScorers)}
	for i, node := range nodes {
		raw, status := profile.RunRawScorePlugins(ctx, scorers, p.pod, node.Info)
		if !status.IsSuccess() {
			return status.AsError()
		}
		scores[i] = fwk.NodePluginScores{Name: node.Name, RawScores: raw}
	}
	if status := profile.NormalizeScores(ctx, scorers, p.pod, scores); !status.IsSuccess() {
		return status.AsError()
	}
	for i := range totals {
		totals[i] += scores[i].TotalScore
	}
	return nil
}

func infos(nodes []*Node) []fwk.NodeInfo {
	list := make([]fwk.NodeInfo, len(nodes))
	for i, node := range nodes {
		list[i] = node.Info
	}
	return list
}
