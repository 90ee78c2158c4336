package loadaware

import (
	"context"
	"math"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	v1helper "k8s.io/kubernetes/pkg/apis/core/v1/helper"

	"muster.dev/muster/pkg/policy/load"
)

const (
	stateKey fwk.StateKey = Name

	// busierWeight is the part of the score that the busier resource decides.
	busierWeight = 0.75
	// deviceScale shrinks the score of GPU pods. Together with the default
	// preference for empty nodes, a whole one could outvote packing.
	deviceScale = 0.25
)

// topScore is what an idle node scores for the pod.
type topScore float64

// Clone implements fwk.StateData.
func (t topScore) Clone() fwk.StateData { return t }

func topScoreFor(pod *v1.Pod) topScore {
	if wantsDevices(pod) {
		return topScore(fwk.MaxScore) * deviceScale
	}
	return topScore(fwk.MaxScore)
}

func wantsDevices(pod *v1.Pod) bool {
	for _, containers := range [...][]v1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			for name, amount := range containers[i].Resources.Requests {
				if !amount.IsZero() && v1helper.IsExtendedResourceName(name) {
					return true
				}
			}
		}
	}
	return len(pod.Spec.ResourceClaims) > 0
}

// PreScore skips the score while there are no readings.
func (p *Plugin) PreScore(_ context.Context, state fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) *fwk.Status {
	if len(p.readings()) == 0 {
		return fwk.NewStatus(fwk.Skip)
	}
	state.Write(stateKey, topScoreFor(pod))
	return nil
}

// Score falls with the node's load. Requests stand in for a reading that the node lacks.
func (p *Plugin) Score(_ context.Context, state fwk.CycleState, pod *v1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	stored, _ := state.Read(stateKey)
	top, ok := stored.(topScore)
	if !ok { // A profile may enable Score without PreScore.
		top = topScoreFor(pod)
	}
	readings := p.readings()[node.Node().Name]
	usage := readings.Estimate(node.GetPods(), nil)
	share := func(r load.Resource) float64 {
		used := usage[r]
		if !readings[r].Known() {
			used = r.Of(node.GetRequested())
		}
		return min(used/max(r.Capacity(node.Node()), 1), 1)
	}
	cpu, memory := share(load.CPU), share(load.Memory)
	busy := busierWeight*max(cpu, memory) + (1-busierWeight)*min(cpu, memory)
	return int64(math.Round(float64(top) * (1 - busy))), nil
}

// ScoreExtensions implements fwk.ScorePlugin.
func (p *Plugin) ScoreExtensions() fwk.ScoreExtensions { return nil }
