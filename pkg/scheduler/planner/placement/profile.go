package placement

import (
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/hooks"
)

// A local plugin answers from the pod's shape and one node alone, so its answer
// can be remembered. Any plugin that is not listed here is asked every time.
var (
	localFilters = sets.New(names.NodeName, names.NodeUnschedulable, names.TaintToleration, names.NodeAffinity,
		names.NodePorts, names.NodeResourcesFit, names.NodeDeclaredFeatures, config.LoadAware)
	localScorers = sets.New(names.NodeResourcesFit, names.NodeResourcesBalancedAllocation, names.ImageLocality,
		config.GPUPacking, config.LoadAware, config.NormalizedImageLocality).Union(scaledScorers)
	// scaledScorers are local, but their scores are then scaled by the highest among the nodes.
	scaledScorers = sets.New(names.TaintToleration, names.NodeAffinity)
	// claimScorers have nothing to say about a pod that their filter skips.
	claimScorers = sets.New(names.VolumeBinding, names.DynamicResources)
)

// Profile is a scheduling profile, with its plugins sorted by what they read.
type Profile struct {
	Framework framework.Framework
	// Load is the profile's load filter, or nil.
	Load hooks.LoadFilter

	samplePercent                  int32
	weights                        map[string]int64
	coupledFilters, coupledScorers sets.Set[string]
}

// NewProfile inspects a framework. samplePercent is the configuration's percentageOfNodesToScore.
func NewProfile(profile framework.Framework, samplePercent int32) *Profile {
	p := &Profile{Framework: profile, samplePercent: samplePercent, weights: map[string]int64{},
		coupledFilters: sets.New[string](), coupledScorers: sets.New[string]()}
	if own := profile.PercentageOfNodesToScore(); own != nil {
		p.samplePercent = *own
	}
	plugins := profile.ListPlugins()
	for _, plugin := range plugins.Filter.Enabled {
		if !localFilters.Has(plugin.Name) {
			p.coupledFilters.Insert(plugin.Name)
		}
		if plugin.Name == config.LoadAware {
			p.Load = findLoadFilter(profile)
		}
	}
	for _, plugin := range plugins.Score.Enabled {
		p.weights[plugin.Name] = int64(plugin.Weight)
		if !localScorers.Has(plugin.Name) {
			p.coupledScorers.Insert(plugin.Name)
		}
	}
	return p
}

// findLoadFilter looks among the enqueue extensions, the one list of plugin values that a framework offers.
func findLoadFilter(profile framework.Framework) hooks.LoadFilter {
	for _, plugin := range profile.EnqueueExtensions() {
		if filter, ok := plugin.(hooks.LoadFilter); ok {
			return filter
		}
	}
	return nil
}

// sampleSize is how many feasible nodes kube-scheduler would score.
func (p *Profile) sampleSize(nodes int) int {
	const fewestNodes, leastPercent = 100, 5
	percent := int(p.samplePercent)
	if percent == 0 {
		percent = max(leastPercent, 50-nodes/125)
	}
	return max(fewestNodes, nodes*percent/100)
}
