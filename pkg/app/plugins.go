package app

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation/field"
	upstream "k8s.io/kubernetes/cmd/kube-scheduler/app"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/plugins/coscheduling"
	"muster.dev/muster/pkg/plugins/gpupacking"
	"muster.dev/muster/pkg/plugins/gpupreemption"
	"muster.dev/muster/pkg/plugins/imagelocality"
	"muster.dev/muster/pkg/plugins/loadaware"
	"muster.dev/muster/pkg/plugins/queuecapacity"
	"muster.dev/muster/pkg/scheduler"
)

type plugin struct {
	name    string
	factory frameworkruntime.PluginFactory
	newArgs func() config.Args
	// replaces is the upstream plugin that this one takes the place of, if any.
	replaces string
	weight   int32
}

// Packing outweighs upstream's scores for balance, and a huge image outweighs packing.
// LoadAware is the last filter, so a node that it refuses has passed the others.
var plugins = []plugin{
	{name: config.Coscheduling, factory: coscheduling.New, newArgs: func() config.Args { return &config.CoschedulingArgs{} }},
	{name: config.QueueCapacity, factory: queuecapacity.New, newArgs: func() config.Args { return &config.QueueCapacityArgs{} }},
	{name: config.GPUPreemption, factory: gpupreemption.New, newArgs: func() config.Args { return &config.GPUPreemptionArgs{} }, replaces: names.DefaultPreemption},
	{name: config.GPUPacking, factory: gpupacking.New, newArgs: func() config.Args { return &config.GPUPackingArgs{} }, weight: 10},
	{name: config.NormalizedImageLocality, factory: imagelocality.New, newArgs: func() config.Args { return &config.NormalizedImageLocalityArgs{} }, replaces: names.ImageLocality, weight: 12},
	{name: config.LoadAware, factory: loadaware.New, newArgs: func() config.Args { return &config.LoadAwareArgs{} }, weight: 1},
}

// outOfTreePlugins returns the plugins that a program has added to muster's.
type outOfTreePlugins func() (frameworkruntime.Registry, error)

// collectPlugins runs each option once, as kube-scheduler does, and only when the plugins are first asked for.
func collectPlugins(options ...upstream.Option) outOfTreePlugins {
	return sync.OnceValues(func() (frameworkruntime.Registry, error) {
		registry := frameworkruntime.Registry{}
		for _, option := range options {
			if err := option(registry); err != nil {
				return nil, err
			}
		}
		return registry, nil
	})
}

// register adds muster's plugins to a registry that has any others already, and lets the scheduler find the hooks of all.
func register(muster *scheduler.Scheduler, registry frameworkruntime.Registry) error {
	var err error
	for _, plugin := range plugins {
		err = errors.Join(err, registry.Register(plugin.name, plugin.factory))
	}
	muster.FindHooks(registry)
	return err
}

// evictionArgs are GPUPreemption's arguments by profile.
type evictionArgs = map[string]*config.GPUPreemptionArgs

// decodeArgs checks the arguments of muster's plugins, enabled or not, and names each fault by its whole path.
// It returns GPUPreemption's, because dryRun must hold also where that plugin is disabled.
func decodeArgs(configuration *schedulerconfig.KubeSchedulerConfiguration) (evictionArgs, error) {
	var errs []error
	evictions := evictionArgs{}
	for i, profile := range configuration.Profiles {
		for j, entry := range profile.PluginConfig {
			at := slices.IndexFunc(plugins, func(own plugin) bool { return own.name == entry.Name })
			if at < 0 {
				continue
			}
			args := plugins[at].newArgs()
			if err := config.Decode(entry.Args, args, field.NewPath("profiles").Index(i).Child("pluginConfig").Index(j).Child("args")); err != nil {
				errs = append(errs, fmt.Errorf("plugin %s: %w", entry.Name, err))
			} else if args, ok := args.(*config.GPUPreemptionArgs); ok {
				evictions[profile.SchedulerName] = args
			}
		}
	}
	return evictions, errors.Join(errs...)
}
