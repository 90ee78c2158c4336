// Package queuecapacity keeps pods within their queues' limits.
package queuecapacity

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/engine"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// plugin makes the engine order and limit its profile's pods by their queues.
type plugin struct {
	engine  *engine.Engine
	devices fwk.SharedDRAManager
}

var (
	_ fwk.ReservePlugin     = &plugin{}
	_ fwk.EnqueueExtensions = &plugin{}
)

// New is the plugin's factory.
func New(ctx context.Context, raw runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	args := &config.QueueCapacityArgs{}
	if err := config.Decode(raw, args, field.NewPath("args")); err != nil {
		return nil, err
	}
	shared, err := engine.FromContext(ctx)
	if err != nil {
		return nil, err
	}
	shared.EnableQueues(handle.ProfileName(), args)
	return &plugin{engine: shared, devices: handle.SharedDRAManager()}, nil
}

func (p *plugin) Name() string { return config.QueueCapacity }

// Reserve charges what a plan could not know: how many devices the pod's claims really got.
func (p *plugin) Reserve(_ context.Context, state fwk.CycleState, pod *v1.Pod, _ string) *fwk.Status {
	if p.devices == nil || len(pod.Spec.ResourceClaims) == 0 || placement.IsTrial(state) {
		return nil
	}
	if err := p.engine.ChargeDevices(p.devices.ResourceClaims(), pod); err != nil {
		return fwk.NewStatus(fwk.Unschedulable, err.Error())
	}
	return nil
}

// Unreserve has nothing to do: the engine takes the charge back when it hears of the failure.
func (p *plugin) Unreserve(context.Context, fwk.CycleState, *v1.Pod, string) {}

// EventsToRegister has none, because the engine wakes what waits for quota itself.
func (p *plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return nil, nil
}
