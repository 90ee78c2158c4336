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
	// kinds has what it requests of each GPU resource.
	kinds map[v1.ResourceName]float64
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
	own := &ask{Size: packing.Size{MilliCPU: requests[v1.ResourceCPU], Memory: requests[v1.ResourceMemory]}, kinds: map[v1.ResourceName]float64{}}
	for name, value := range requests {
		if p.gpus.Has(name) {
			own.kinds[name] = amount.InUnits(name, value)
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
	own, planned := data.(*ask), hooks.DevicesOf(state)
	var devices []packing.Devices
	if planned != nil {
		devices = planned.On(node.Node().Name)
	}
	score, fits := p.pack(own, node, devices)
	// Outside muster, GPUs that come from DRA cannot be seen, so there is nothing to go by.
	if !fits || planned == nil && len(pod.Spec.ResourceClaims) > 0 && len(own.kinds) == 0 {
		return 0, nil
	}
	if preference.Attracts(pod) || planned != nil && planned.Prefers {
		score /= tieBreaker
	}
	return score, nil
}

// pack goes by the kind of GPU that the pod asks for, or by all the node's if it asks for none. It is false if the node shows none of that kind.
func (p *plugin) pack(own *ask, node fwk.NodeInfo, devices []packing.Devices) (score int64, fits bool) {
	all, used := node.GetAllocatable(), node.GetRequested()
	pod, size := own.Size, packing.Size{MilliCPU: all.GetMilliCPU(), Memory: all.GetMemory()}
	free := packing.Size{MilliCPU: size.MilliCPU - used.GetMilliCPU(), Memory: size.Memory - used.GetMemory()}
	claimed := slices.IndexFunc(devices, func(d packing.Devices) bool { return d.Asked > 0 && p.gpus.Has(d.Resource) })
	if claimed < 0 && len(own.kinds) == 0 {
		// A class that has no name may well be one of GPUs.
		claimed = slices.IndexFunc(devices, func(d packing.Devices) bool { return d.Asked > 0 })
	}
	if claimed >= 0 {
		return packing.ScoreDevices(pod, size, free, devices[claimed]), true
	}
	replicas := int64(1)
	for name, count := range all.GetScalarResources() {
		if asked := own.kinds[name]; asked > 0 || len(own.kinds) == 0 && p.gpus.Has(name) {
			slicing, worth := amount.SlicingOf(name, node.Node().Labels), 1.0
			if len(own.kinds) == 1 {
				replicas = slicing.Replicas
			} else {
				worth = slicing.Worth()
			}
			pod.GPUs += asked * worth
			size.GPUs += float64(count) * worth
			free.GPUs += float64(max(0, count-used.GetScalarResources()[name])) * worth
		}
	}
	for _, d := range devices {
		if len(own.kinds) == 0 && p.gpus.Has(d.Resource) {
			size.GPUs, free.GPUs = size.GPUs+d.Total, free.GPUs+d.Free
		}
	}
	if replicas > 1 {
		return packing.ScoreTimeSlices(pod, size, free, replicas), true
	}
	return packing.Score(pod, size, free), size.GPUs > 0 || len(own.kinds) == 0
}

func (p *plugin) ScoreExtensions() fwk.ScoreExtensions { return nil }
