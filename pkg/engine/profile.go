package engine

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// profile is a scheduling profile, and what its plugins have turned on.
type profile struct {
	*placement.Profile
	// gangs and queues are nil while their plugins are off.
	gangs  *config.CoschedulingArgs
	queues *config.QueueCapacityArgs
	// preemption is never nil, because its dryRun and timeouts count also where preempts is false.
	preemption *config.GPUPreemptionArgs
	preempts   bool
}

func (e *Engine) profile(name string) *profile {
	if e.profiles[name] == nil {
		defaults := &config.GPUPreemptionArgs{}
		defaults.Default()
		e.profiles[name] = &profile{preemption: defaults}
	}
	return e.profiles[name]
}

// EnableGangs is for Coscheduling's constructor.
func (e *Engine) EnableGangs(profile string, args *config.CoschedulingArgs) {
	e.profile(profile).gangs = args
}

// EnableQueues is for QueueCapacity's constructor.
func (e *Engine) EnableQueues(profile string, args *config.QueueCapacityArgs) {
	e.profile(profile).queues = args
}

// ConfigureEvictions gives a profile's GPUPreemption arguments.
func (e *Engine) ConfigureEvictions(profile string, args *config.GPUPreemptionArgs) {
	e.profile(profile).preemption = args
}

// readProfiles turns off what a profile has disabled at its extension point, and merges the device classes.
func (e *Engine) readProfiles(sched *scheduler.Scheduler) (map[string]v1.ResourceName, error) {
	deviceClasses := map[string]v1.ResourceName{}
	for name, own := range sched.Profiles {
		p, plugins := e.profile(name), own.ListPlugins()
		p.Profile = placement.NewProfile(own, ptr.Deref(e.options.Config.PercentageOfNodesToScore, 0))
		if !enabled(plugins.QueueSort, names.PrioritySort) {
			return nil, fmt.Errorf("profile %s: muster orders pods itself, so the queueSort plugin must be %s", name, names.PrioritySort)
		}
		if p.preempts = enabled(plugins.PostFilter, config.GPUPreemption); !enabled(plugins.Permit, config.Coscheduling) {
			p.gangs = nil
		}
		if !enabled(plugins.Reserve, config.QueueCapacity) {
			p.queues = nil
			continue
		}
		for class, resource := range p.queues.DeviceClasses {
			if other, named := deviceClasses[class]; named && other != resource {
				return nil, fmt.Errorf("the profiles charge device class %q as both %s and %s, but they share one ledger", class, other, resource)
			}
			deviceClasses[class] = resource
		}
	}
	return deviceClasses, nil
}

func enabled(set schedulerconfig.PluginSet, name string) bool {
	return slices.ContainsFunc(set.Enabled, func(plugin schedulerconfig.Plugin) bool { return plugin.Name == name })
}

// inGangs is true for other schedulers' pods, whose gangs must not be evicted by halves either.
func (e *Engine) inGangs(pod *v1.Pod) bool {
	own := e.profiles[pod.Spec.SchedulerName]
	return own == nil || own.gangs != nil
}
