package placement

import (
	"cmp"
	"errors"
	"time"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/policy/packing"
	"muster.dev/muster/pkg/policy/preference"
)

// endChoices bounds the nodes that are compared by when their pods end.
const endChoices = 32

// endWeight is the weight of packing for a member that is to join pods which end when it does, and otherwise 0.
// It is no part of the plugin's score, which is remembered by shape and knows no clock.
func (p *pass) endWeight(member *Member) float64 {
	if p.Now.IsZero() || p.TimeLimit == 0 && !p.ledger.TimeLimits.Any() || member.Charge.GPUs(p.quotas.GPUs, nil) == 0 ||
		preference.Spreads(member.Pod()) || preference.Attracts(member.Pod()) {
		return 0
	}
	return float64(member.Profile.weights[config.GPUPacking])
}

// lossForEnds goes by the node's pods that have GPUs. It is false if there is none.
func (p *pass) lossForEnds(node *Node) (loss float64, shared bool) {
	own, longest := cmp.Or(p.TimeLimit, packing.Endless), time.Duration(0)
	for _, info := range node.Info.Pods {
		pod := p.ledger.Pod(info.GetPod().UID)
		switch {
		case pod == nil || node.Holds(info):
			continue
		case pod.Node == "":
			longest = max(longest, own) // a sibling in this trial
		case pod.GPUs(p.quotas.GPUs) == 0:
			continue
		case pod.Ends().IsZero():
			longest = packing.Endless
		default:
			longest = max(longest, pod.Ends().Sub(p.Now))
		}
		shared = true
	}
	return packing.LossForEnds(own, longest), shared
}

// besideLikeEnds returns the best feasible node, or one nearly as good whose pods end more like the member.
func (p *pass) besideLikeEnds(probe *probe, ranking *ranking, refused *refusals) (*Node, error) {
	first, err := p.firstFeasible(probe, ranking, refused)
	weight := p.endWeight(probe.member)
	if first == nil || weight == 0 {
		return first, err
	}
	loss, shared := p.lossForEnds(first)
	if !shared {
		return first, nil
	}
	scoreOf := func(node *Node) float64 { return float64(ranking.table.at(node).total(ranking.bonus)) }
	best, highest, drawn := first, scoreOf(first)-weight*loss, []*Node{first}
	for len(drawn) < endChoices && scoreOf(drawn[len(drawn)-1]) > highest {
		node, err := p.firstFeasible(probe, ranking, refused)
		if err != nil {
			return nil, err
		} else if node == nil {
			break
		}
		drawn = append(drawn, node)
		if loss, _ := p.lossForEnds(node); scoreOf(node)-weight*loss > highest {
			best, highest = node, scoreOf(node)-weight*loss
		}
	}
	for _, node := range drawn {
		if node != best {
			err = errors.Join(err, ranking.putBack(p.ctx, node))
		}
	}
	return best, err
}
