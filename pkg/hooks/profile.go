package hooks

import (
	"fmt"

	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/apis/extension"
)

// Profile has the hooks of one scheduling profile.
type Profile struct {
	Name string
	// Evictions is never nil: dryRun, requeueJobs, victimExitTimeout and gpuResources hold also where GPUPreemption is off.
	Evictions *config.GPUPreemptionArgs

	// Each of these may be nil.
	Gangs      GangPolicy
	Queues     QueuePolicy
	Preemption PreemptionPolicy

	Admitters       []Admitter
	Sorters         []Sorter
	EvictionFilters []extension.EvictionFilter
}

// NewProfile sorts a profile's plugins by the hooks that they implement. evictions may be nil, for the defaults.
func NewProfile(name string, plugins []fwk.Plugin, evictions *config.GPUPreemptionArgs) (*Profile, error) {
	if evictions == nil {
		evictions = &config.GPUPreemptionArgs{}
		evictions.Default()
	}
	gangs, queues, preemption := implementing[GangPolicy](plugins), implementing[QueuePolicy](plugins), implementing[PreemptionPolicy](plugins)
	if max(len(gangs), len(queues), len(preemption)) > 1 {
		return nil, fmt.Errorf("profile %s has two plugins for gangs, for queues or for preemption, and may have only one of each", name)
	}
	return &Profile{
		Name: name, Evictions: evictions, Gangs: first(gangs), Queues: first(queues), Preemption: first(preemption),
		Admitters: implementing[Admitter](plugins), Sorters: implementing[Sorter](plugins), EvictionFilters: implementing[extension.EvictionFilter](plugins),
	}, nil
}

func implementing[Hook comparable](plugins []fwk.Plugin) (found []Hook) {
	for _, plugin := range plugins {
		if hook, ok := plugin.(Hook); ok {
			found = append(found, hook)
		}
	}
	return found
}

func first[Hook comparable](hooks []Hook) (hook Hook) {
	if len(hooks) > 0 {
		hook = hooks[0]
	}
	return hook
}
