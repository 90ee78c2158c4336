// Package gpupreemption evicts the cheapest set of pods that lets a pod or a whole gang start.
package gpupreemption

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/apis/extension"
	"muster.dev/muster/pkg/hooks"
)

type plugin struct {
	args *config.GPUPreemptionArgs
}

var (
	_ hooks.PreemptionPolicy   = &plugin{}
	_ extension.EvictionFilter = &plugin{}
)

// New is the plugin's factory.
func New(ctx context.Context, raw runtime.Object, _ fwk.Handle) (fwk.Plugin, error) {
	args := &config.GPUPreemptionArgs{}
	if err := config.Decode(raw, args, field.NewPath("args")); err != nil {
		return nil, err
	}
	if err := hooks.RequireHost(ctx); err != nil {
		return nil, err
	}
	return &plugin{args: args}, nil
}

func (p *plugin) Name() string { return config.GPUPreemption }

// PostFilter looks for victims for the pod's whole workload. The scheduler nominates every member, so the result is empty.
func (p *plugin) PostFilter(_ context.Context, state fwk.CycleState, _ *v1.Pod, _ fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	if hooks.SearchVictims(state) {
		return nil, nil
	}
	return nil, fwk.NewStatus(fwk.Unschedulable)
}
