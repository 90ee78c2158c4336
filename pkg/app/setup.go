// Package app wires muster's plugins and engine into kube-scheduler.
package app

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/client-go/dynamic"
	"k8s.io/klog/v2"
	upstream "k8s.io/kubernetes/cmd/kube-scheduler/app"
	serverconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/engine"
	"muster.dev/muster/pkg/plugins/loadaware/taint"
	"muster.dev/muster/pkg/scheduler/quotagate"
)

// setup builds the scheduler. Nothing is started that writes.
func setup(ctx context.Context, opts *options.Options, extra ...upstream.Option) (*serverconfig.CompletedConfig, *scheduler.Scheduler, error) {
	InstallDefaults()
	shared, ctx := engine.New(ctx)
	if opts.ConfigFile != "" {
		configuration, err := options.LoadConfigFromFile(klog.FromContext(ctx), opts.ConfigFile)
		if err == nil {
			err = decodeArgs(configuration, func(profile string, args config.Args) {
				// dryRun must hold also where the plugin itself is disabled.
				if args, ok := args.(*config.GPUPreemptionArgs); ok {
					shared.ConfigureEvictions(profile, args)
				}
			})
		}
		if err != nil {
			return nil, nil, fmt.Errorf("the scheduler's configuration: %w", err)
		}
	}
	completed, sched, err := upstream.Setup(ctx, opts, append(slices.Clone(extra), register)...)
	if err != nil {
		return nil, nil, err
	}

	dynamicClient, err := dynamic.NewForConfig(completed.KubeConfig)
	if err != nil {
		return nil, nil, err
	}
	gate, err := quotagate.New(completed.Client, dynamicClient, completed.InformerFactory.Core().V1().Pods())
	if err != nil {
		return nil, nil, err
	}
	// Taints must be cleaned up also where LoadAware is disabled in every profile.
	if _, err := taint.Shared(shared, completed.Client.CoreV1().Nodes(), completed.InformerFactory.Core().V1().Nodes()); err != nil {
		return nil, nil, err
	}
	gate.OnVerdict = shared.Admit
	shared.WhileLeading(gate.Run)
	return completed, sched, shared.Attach(sched, engine.Options{
		Config:        &completed.ComponentConfig,
		RetryAllAfter: completed.PodMaxInUnschedulablePodsDuration,
		Dynamic:       dynamicClient,
		QuotaShortage: gate.Shortage,
	})
}
