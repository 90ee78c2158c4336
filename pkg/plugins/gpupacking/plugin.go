// Package gpupacking puts pods where they leave the most GPUs usable.
package gpupacking

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/apis/extension"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/packing"
	"muster.dev/muster/pkg/policy/preference"
)

const (
	stateKey fwk.StateKey = config.GPUPacking
	// tieBreaker divides the score of a pod that prefers certain nodes, so that its preference wins.
	tieBreaker = 10
)

type plugin struct {
	gpus config.GPUResources
}

var (
	_ extension.NodeLocal = &plugin{}
	_ hooks.RoomOnly      = &plugin{}
	_ fwk.PreScorePlugin  = &plugin{}
	_ fwk.ScorePlugin     = &plugin{}
)

// New is the plugin's factory. The plugin works in any build of kube-scheduler.
func New(_ context.Context, raw runtime.Object, _ fwk.Handle) (fwk.Plugin, error) {
	args := &config.GPUPackingArgs{}
	if err := config.Decode(raw, args, field.NewPath("args")); err != nil {
		return nil, err
	}
	return &plugin{gpus: args.GPUResources}, nil
}

func (p *plugin) Name() string { return config.GPUPacking }

// ReadsOneNode implements extension.NodeLocal.
func (p *plugin) ReadsOneNode() {}

// ReadsOnlyRoom implements hooks.RoomOnly.
func (p *plugin) ReadsOnlyRoom() {}

// ask is a pod as Score needs it.
type ask struct {
	packing.Size
	// kinds are the GPU resources that it requests.
	kinds []v1.ResourceName
}

func (a *ask) Clone() fwk.StateData { return a }

// PreScore skips a pod that asks to be spread, which is the opposite of packing.
func (p *plugin) PreScore(_ context.Context, state fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) *fwk.Status {
	if preference.Spreads(pod) {
		return fwk.NewStatus(fwk.Skip)
	}
	state.Write(stateKey, p.askOf(pod))
	return nil
}

func (p *plugin) askOf(pod *v1.Pod) *ask {
	requests := amount.OfPod(pod)
	own := &ask{Size: packing.Size{MilliCPU: requests[v1.ResourceCPU], Memory: requests[v1.ResourceMemory]}}
	for name, value := range requests {
		if p.gpus.Has(name) {
			own.GPUs, own.kinds = own.GPUs+value, append(own.kinds, name)
		}
	}
	return own
}

// Score depends on the pod and this node alone.
func (p *plugin) Score(_ context.Context, state fwk.CycleState, pod *v1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	if preference.Repels(node.Node(), pod) {
		return 0, nil
	}
	data, err := state.Read(stateKey)
	if err != nil {
		data = p.askOf(pod) // PreScore is disabled
	}
	own := data.(*ask)
	all, used := node.GetAllocatable(), node.GetRequested()
	size := packing.Size{MilliCPU: all.GetMilliCPU(), Memory: all.GetMemory()}
	free := packing.Size{MilliCPU: size.MilliCPU - used.GetMilliCPU(), Memory: size.Memory - used.GetMemory()}
	for name, value := range all.GetScalarResources() {
		if slices.Contains(own.kinds, name) || own.GPUs == 0 && p.gpus.Has(name) {
			size.GPUs += value
			free.GPUs += max(0, value-used.GetScalarResources()[name])
		}
	}
	// GPUs that come from DRA are not in the node's numbers, so there is nothing to go by.
	if size.GPUs == 0 && (own.GPUs > 0 || len(pod.Spec.ResourceClaims) > 0) {
		return 0, nil
	}
	score := packing.Score(own.Size, size, free)
	if preference.Attracts(pod) {
		score /= tieBreaker
	}
	return score, nil
}

func (p *plugin) ScoreExtensions() fwk.ScoreExtensions { return nil }
