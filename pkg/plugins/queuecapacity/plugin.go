// Package queuecapacity orders pods by their queues, keeps them within the
// queues' limits, and lets a queue reclaim its guarantee.
package queuecapacity

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
)

type plugin struct {
	args   *config.QueueCapacityArgs
	ledger *ledger.Ledger
}

var (
	_ hooks.QueuePolicy     = &plugin{}
	_ hooks.Admitter        = &plugin{}
	_ hooks.Sorter          = &plugin{}
	_ fwk.ReservePlugin     = &plugin{}
	_ fwk.EnqueueExtensions = &plugin{}
)

// New is the plugin's factory.
func New(ctx context.Context, raw runtime.Object, _ fwk.Handle) (fwk.Plugin, error) {
	args := &config.QueueCapacityArgs{}
	if err := config.Decode(raw, args, field.NewPath("args")); err != nil {
		return nil, err
	}
	if err := hooks.RequireHost(ctx); err != nil {
		return nil, err
	}
	return &plugin{args: args}, nil
}

func (p *plugin) Name() string { return config.QueueCapacity }

// UseLedger tells the ledger what to charge for each configured device class, and how fast the past fades.
func (p *plugin) UseLedger(shared *ledger.Ledger) error {
	p.ledger = shared
	if err := shared.Quotas.Meters.SetHalfLife(p.args.UsageHalfLife.Duration); err != nil {
		return err
	}
	for class, resource := range p.args.DeviceClasses {
		if err := shared.Devices.ChargeClassAs(class, resource); err != nil {
			return err
		}
	}
	return nil
}

// Reserve fails if the devices that the pod's claims really got pass a limit. A plan knows them, unless the profile leaves devices to Kubernetes' plugin.
func (p *plugin) Reserve(_ context.Context, state fwk.CycleState, object *v1.Pod, _ string) *fwk.Status {
	pod := p.ledger.Pod(object.UID)
	if len(object.Spec.ResourceClaims) == 0 || hooks.IsTrial(state) || pod == nil || pod.Queue() == "" {
		return nil
	}
	// The first charge is the pod's own, which the plan has checked.
	for _, charge := range pod.Charges()[1:] {
		if account, resource := p.ledger.Quotas.Overdrawn(charge); account != nil {
			return fwk.NewStatus(fwk.Unschedulable, fmt.Sprintf("%s has too little %s for the devices that the pod claims", account, resource))
		}
	}
	return nil
}

// Unreserve has nothing to do: the scheduler takes the charge back when it hears of the failure.
func (p *plugin) Unreserve(context.Context, fwk.CycleState, *v1.Pod, string) {}

// EventsToRegister has none, because the scheduler wakes what waits for quota whenever a queue is refunded.
func (p *plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return nil, nil
}
