// Package coscheduling starts a gang whole or not at all.
package coscheduling

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/hooks"
)

// longestPermitSeconds keeps a huge argument from overflowing a duration.
const longestPermitSeconds = 3600

type plugin struct {
	args *config.CoschedulingArgs
}

var (
	_ hooks.GangPolicy      = &plugin{}
	_ hooks.Admitter        = &plugin{}
	_ hooks.Sorter          = &plugin{}
	_ fwk.EnqueueExtensions = &plugin{}
)

// New is the plugin's factory.
func New(ctx context.Context, raw runtime.Object, _ fwk.Handle) (fwk.Plugin, error) {
	args := &config.CoschedulingArgs{}
	if err := config.Decode(raw, args, field.NewPath("args")); err != nil {
		return nil, err
	}
	if err := hooks.RequireHost(ctx); err != nil {
		return nil, err
	}
	return &plugin{args: args}, nil
}

func (p *plugin) Name() string { return config.Coscheduling }

// Permit makes a member wait until the rest of the minimum is reserved, which takes moments: all were planned before.
func (p *plugin) Permit(_ context.Context, state fwk.CycleState, _ *v1.Pod, _ string) (*fwk.Status, time.Duration) {
	barrier, waits := hooks.BarrierOf(state)
	switch {
	case !waits:
		return nil, 0
	case barrier.Group != nil && barrier.Group.PermitTimeout > 0:
		return fwk.NewStatus(fwk.Wait), barrier.Group.PermitTimeout
	default:
		return fwk.NewStatus(fwk.Wait), time.Duration(min(*p.args.PermitWaitingTimeSeconds, longestPermitSeconds)) * time.Second
	}
}

// EventsToRegister has none, because the scheduler reviews a gang whenever a member or its group changes.
func (p *plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return nil, nil
}
