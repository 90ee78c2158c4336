package placement

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/pkg/hooks"
)

// Traits says what a profile's plugins read. A plugin that is in none of the sets is asked for every pod and node.
type Traits struct {
	// LocalFilters and LocalScorers answer from the pod's shape and one node alone, so their answers can be remembered.
	LocalFilters, LocalScorers sets.Set[string]
	// ScaledScorers are local scorers whose scores are then scaled by the highest among the nodes.
	ScaledScorers sets.Set[string]
	// ClaimScorers have nothing to say about a pod that their filter skips.
	ClaimScorers sets.Set[string]
	// KnownPreFilters treat pods of one shape alike, apart from their labels, volumes and claims.
	KnownPreFilters sets.Set[string]
	// ShapeOf is the same for pods that every local plugin treats alike.
	ShapeOf func(*v1.Pod) Shape
	// Load is the profile's load filter, or nil.
	Load hooks.LoadFilter
}

// Profile is a scheduling profile, with its plugins sorted by what they read.
type Profile struct {
	Framework framework.Framework
	Traits

	samplePercent                  int32
	weights                        map[string]int64
	coupledFilters, coupledScorers sets.Set[string]
	// unknownPreFilter means that a PreFilter plugin may tell any two pods apart.
	unknownPreFilter bool
}

// NewProfile inspects a framework. samplePercent is the configuration's percentageOfNodesToScore.
func NewProfile(profile framework.Framework, traits Traits, samplePercent int32) *Profile {
	p := &Profile{Framework: profile, Traits: traits, samplePercent: samplePercent, weights: map[string]int64{},
		coupledFilters: sets.New[string](), coupledScorers: sets.New[string]()}
	if own := profile.PercentageOfNodesToScore(); own != nil {
		p.samplePercent = *own
	}
	plugins := profile.ListPlugins()
	for _, plugin := range plugins.PreFilter.Enabled {
		p.unknownPreFilter = p.unknownPreFilter || !traits.KnownPreFilters.Has(plugin.Name)
	}
	for _, plugin := range plugins.Filter.Enabled {
		if !traits.LocalFilters.Has(plugin.Name) {
			p.coupledFilters.Insert(plugin.Name)
		}
	}
	for _, plugin := range plugins.Score.Enabled {
		p.weights[plugin.Name] = int64(plugin.Weight)
		if !traits.LocalScorers.Has(plugin.Name) {
			p.coupledScorers.Insert(plugin.Name)
		}
	}
	return p
}

// LoadFilterNames has the load filter's name, or nothing if the profile has none.
func (p *Profile) LoadFilterNames() []string {
	if p.Load == nil {
		return nil
	}
	return []string{p.Load.Name()}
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
