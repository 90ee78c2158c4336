package app

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	kubescheduler "k8s.io/kubernetes/pkg/scheduler"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"muster.dev/muster/apis/config"

	"muster.dev/muster/pkg/scheduler"
)

// Assembly describes a scheduler that a test or a simulation builds on clients of its own.
type Assembly struct {
	// Config must have been defaulted after InstallDefaults.
	Config  *schedulerconfig.KubeSchedulerConfiguration
	Dynamic dynamic.Interface
	// RetryAllAfter is how long work may sleep with no event that concerns it.
	RetryAllAfter time.Duration
	// Plugins are registered beside muster's own. It may be nil.
	Plugins frameworkruntime.Registry
	// Build calls kube-scheduler's New with this context, and with this registry as the out-of-tree one.
	Build func(context.Context, frameworkruntime.Registry) (*kubescheduler.Scheduler, error)
}

// Assemble builds the scheduler, with no ResourceQuota gate. The caller starts its informers and runs it.
func Assemble(ctx context.Context, assembly Assembly) (*kubescheduler.Scheduler, error) {
	evictions, err := decodeArgs(assembly.Config)
	if err != nil {
		return nil, err
	}
	muster, ctx := scheduler.New(ctx)
	registry := frameworkruntime.Registry{}
	if err := errors.Join(registry.Merge(assembly.Plugins), register(muster, registry)); err != nil {
		return nil, err
	}
	sched, err := assembly.Build(ctx, registry)
	if err != nil {
		return nil, err
	}
	return sched, muster.Attach(sched, scheduler.Options{Config: assembly.Config, Evictions: evictions, RetryAllAfter: assembly.RetryAllAfter, Dynamic: assembly.Dynamic})
}

// OnClients is Simulate with no metrics-server.
func OnClients(ctx context.Context, client kubernetes.Interface, custom dynamic.Interface, document []byte, retryAllAfter time.Duration) error {
	return Simulate(ctx, Simulation{Client: client, Dynamic: custom, Config: document, RetryAllAfter: retryAllAfter})
}

// Simulation is a scheduler on clients that need no server.
type Simulation struct {
	Client  kubernetes.Interface
	Dynamic dynamic.Interface
	// Metrics reaches metrics-server. It may be nil if LoadAware is off. Config is a KubeSchedulerConfiguration.
	Metrics       *rest.Config
	Config        []byte
	RetryAllAfter time.Duration
	// WithoutLoad turns LoadAware off, whatever Config says.
	WithoutLoad bool
}

// Simulate runs the scheduler until ctx ends.
func Simulate(ctx context.Context, simulation Simulation) error {
	client := simulation.Client
	configuration, _, err := ReadConfig(simulation.Config)
	if err != nil {
		return err
	}
	if simulation.WithoutLoad {
		for _, profile := range configuration.Profiles {
			plugins := profile.Plugins
			for _, set := range []*schedulerconfig.PluginSet{&plugins.MultiPoint, &plugins.PreFilter, &plugins.Filter, &plugins.PreScore, &plugins.Score, &plugins.Reserve} {
				set.Enabled = slices.DeleteFunc(set.Enabled, func(plugin schedulerconfig.Plugin) bool { return plugin.Name == config.LoadAware })
			}
		}
	}
	informers := kubescheduler.NewInformerFactory(client, 0, nil)
	// muster records the cycle's events itself.
	discard := func(string) events.EventRecorderLogger { return &events.FakeRecorder{} }
	sched, err := Assemble(ctx, Assembly{Config: configuration, Dynamic: simulation.Dynamic, RetryAllAfter: simulation.RetryAllAfter,
		Build: func(ctx context.Context, registry frameworkruntime.Registry) (*kubescheduler.Scheduler, error) {
			return kubescheduler.New(ctx, client, informers, nil, discard, kubescheduler.WithKubeConfig(simulation.Metrics),
				kubescheduler.WithProfiles(configuration.Profiles...), kubescheduler.WithFrameworkOutOfTreeRegistry(registry))
		}})
	if err != nil {
		return err
	}
	informers.Start(ctx.Done())
	defer informers.Shutdown()
	informers.WaitForCacheSync(ctx.Done())
	if sched.WaitForHandlersSync(ctx) == nil {
		sched.Run(ctx)
	}
	return nil
}
