package placement

import (
	"cmp"
	"slices"

	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
)

// shortlist is how many of the locally best nodes are always scored, so that
// packing and images do not depend on the luck of the sample.
const shortlist = 16

// choose picks a node with every plugin and extender. It returns nil if there is none.
func (p *pass) choose(probe *probe, ranking *ranking, refused *refusals) (*Node, error) {
	scored := probe.scoresAcrossNodes(false) || len(probe.extenders) > 0
	want := 1
	if scored {
		want = probe.profile.sampleSize(len(p.nodes))
	}
	var feasible []*Node
	for size := 1; len(feasible) < want; size *= 2 {
		draw, count := ranking.next, size
		if scored {
			count = max(size, shortlist)
			if len(feasible) >= shortlist {
				draw, count = func() *Node { return ranking.sample(p.random.IntN) }, want-len(feasible)
			}
		}
		batch := p.drawOpen(probe.member, draw, min(count, len(p.nodes)), refused)
		if len(batch) == 0 {
			break
		}
		passed, err := p.filter(probe, batch, refused)
		if err != nil {
			return nil, err
		}
		feasible, size = append(feasible, passed...), min(size, len(p.nodes))
	}
	switch {
	case len(feasible) == 0:
		return nil, nil
	case len(feasible) == 1 || !scored:
		return feasible[0], nil
	default:
		return p.best(probe, feasible)
	}
}

// drawOpen draws up to count nodes that the member's queue has room on.
func (p *pass) drawOpen(member *Member, draw func() *Node, count int, refused *refusals) []*Node {
	var nodes []*Node
	for len(nodes) < count {
		node := draw()
		if node == nil {
			break
		}
		if short := p.Queue.ShortOn(node.Labels(), member.Charge); short != nil {
			refused.byQuota(short)
		} else {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// filter keeps, in order, the nodes that pass the coupled filters and the extenders.
func (p *pass) filter(probe *probe, nodes []*Node, refused *refusals) ([]*Node, error) {
	statuses := make([]*fwk.Status, len(nodes))
	if len(nodes) == 1 {
		statuses[0] = p.filterCoupled(p.ctx, probe, nodes[0])
	} else if probe.coupledFilters {
		probe.profile.Framework.Parallelizer().Until(p.ctx, len(nodes), func(i int) {
			statuses[i] = p.filterCoupled(p.ctx, probe, nodes[i])
		}, metrics.Filter)
	}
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
	for _, extender := range probe.extenders {
		if len(passed) == 0 {
			break
		}
		kept, failed, hopeless, err := extender.Filter(probe.pod, infos(passed))
		if err != nil && extender.IsIgnorable() {
			continue
		} else if err != nil {
			return nil, err
		}
		keep := map[string]bool{}
		for _, info := range kept {
			keep[info.Node().Name] = true
		}
		passed = slices.DeleteFunc(passed, func(node *Node) bool {
			if !keep[node.Name] {
				reason := cmp.Or(hopeless[node.Name], failed[node.Name], "node(s) were refused by an extender")
				refused.byStatus(node, fwk.NewStatus(fwk.Unschedulable, reason).WithPlugin(framework.ExtenderName))
			}
			return !keep[node.Name]
		})
	}
	return passed, p.ctx.Err()
}

// best scores the nodes as kube-scheduler would. Ties go to the earlier.
func (p *pass) best(probe *probe, nodes []*Node) (*Node, error) {
	profile, candidates := probe.profile.Framework, infos(nodes)
	if status := profile.RunPreScorePlugins(p.ctx, probe.state, probe.pod, candidates); !status.IsSuccess() {
		return nil, status.AsError()
	}
	scores, status := profile.RunScorePlugins(p.ctx, probe.state, probe.pod, candidates)
	if !status.IsSuccess() {
		return nil, status.AsError()
	}
	extra := map[string]int64{}
	for _, extender := range probe.extenders {
		// As in kube-scheduler, an extender that cannot score is passed over.
		if priorities, weight, err := extender.Prioritize(probe.pod, candidates); err == nil {
			for _, priority := range *priorities {
				extra[priority.Host] += priority.Score * weight * (fwk.MaxScore / extenderv1.MaxExtenderPriority)
			}
		}
	}
	best := 0
	for i, node := range nodes {
		scores[i].TotalScore += extra[node.Name]
		if scores[i].TotalScore > scores[best].TotalScore {
			best = i
		}
	}
	return nodes[best], nil
}

func infos(nodes []*Node) []fwk.NodeInfo {
	list := make([]fwk.NodeInfo, len(nodes))
	for i, node := range nodes {
		list[i] = node.Info
	}
	return list
}
