// Package app wires muster's plugins and scheduler into kube-scheduler.
package app

import (
	"context"
	"errors"

	"k8s.io/client-go/dynamic"
	"k8s.io/klog/v2"
	upstream "k8s.io/kubernetes/cmd/kube-scheduler/app"
	serverconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	kubescheduler "k8s.io/kubernetes/pkg/scheduler"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"muster.dev/muster/pkg/plugins/loadaware/taint"
	"muster.dev/muster/pkg/scheduler"
	"muster.dev/muster/pkg/scheduler/lease"
	"muster.dev/muster/pkg/scheduler/quotagate"
)

// setup builds the scheduler. Nothing is started that writes.
func setup(ctx context.Context, opts *options.Options, outOfTree outOfTreePlugins) (*serverconfig.CompletedConfig, *kubescheduler.Scheduler, error) {
	InstallDefaults()
	// A plugin's constructor would name a bad argument without its profile.
	warnings, err := checkFile(klog.FromContext(ctx), opts.ConfigFile, outOfTree)
	if err != nil {
		return nil, nil, err
	}
	for _, warning := range warnings {
		klog.FromContext(ctx).Info("Warning: part of the configuration has no effect", "cause", warning)
	}
	muster, ctx := scheduler.New(ctx)
	addPlugins := func(registry frameworkruntime.Registry) error {
		others, err := outOfTree()
		return errors.Join(err, registry.Merge(others), register(muster, registry))
	}
	completed, sched, err := upstream.Setup(ctx, opts, addPlugins)
	if err != nil {
		return nil, nil, err
	}
	evictions, err := decodeArgs(&completed.ComponentConfig)
	if err != nil {
		return nil, nil, err
	}

	dynamicClient, err := dynamic.NewForConfig(completed.KubeConfig)
	if err != nil {
		return nil, nil, err
	}
	gate, err := quotagate.New(completed.Client, dynamicClient, completed.InformerFactory)
	if err != nil {
		return nil, nil, err
	}
	gate.OnVerdict, gate.Queues = muster.SetAdmitted, muster.QueueRoom()
	muster.WhileLeading(gate.Run)
	// Taints must be cleaned up also where LoadAware is disabled in every profile.
	if _, err := taint.Shared(muster.Host(), completed.Client.CoreV1().Nodes(), completed.InformerFactory.Core().V1().Nodes()); err != nil {
		return nil, nil, err
	}
	return completed, sched, muster.Attach(sched, scheduler.Options{
		Config:        &completed.ComponentConfig,
		Evictions:     evictions,
		RetryAllAfter: completed.PodMaxInUnschedulablePodsDuration,
		Dynamic:       dynamicClient,
		Lease:         lease.Watch(completed.LeaderElection),
		QuotaShortage: gate.Shortage,
	})
}
