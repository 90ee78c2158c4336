package placement

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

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
	// IgnoreRequests are local plugins that read no amount of the pod's requests. The ScaledScorers must be among them.
	// RoomOnly are those that read nothing of a node but its resources, its number of pods and its taints.
	IgnoreRequests, RoomOnly sets.Set[string]
	// VolumeFilters read one node alone for a pod that HasBoundClaims, and then reserve and score nothing.
	VolumeFilters sets.Set[string]
	// HasBoundClaims reports whether all of the pod's volume claims are bound, and may be shared with other pods.
	HasBoundClaims func(*v1.Pod) bool
	// SpreadsBySelectors means that hard spread constraints apply by default, to the pods that any Service selects.
	SpreadsBySelectors bool
	// SoftSpreading is nil if PodTopologySpread must score for itself, or does not score.
	SoftSpreading *SoftSpreading
	// KnownPreFilters treat pods of one shape alike, apart from their labels, volumes and claims.
	KnownPreFilters sets.Set[string]
	// ShapeOf is the same for pods that every local plugin treats alike.
	// SizelessShapeOf is the same also for pods that differ in how much they request.
	ShapeOf, SizelessShapeOf func(*v1.Pod) Shape
	// Time measures an extension point for kube-scheduler's metrics, until done is called.
	Time func(point string) (done func())
	// PlansDevices means that muster finds DRA devices, and Kubernetes' plugin only confirms and stores them.
	PlansDevices bool
	// Load is the profile's load filter, or nil.
	Load hooks.LoadFilter
}

// Profile is a scheduling profile, with its plugins sorted by what they read.
type Profile struct {
	Framework framework.Framework
	Traits

	samplePercent int32
	weights       map[string]int64
	filterOrder   map[string]int
	// plugins has every filter and scorer, and otherLocal the local ones that are in neither IgnoreRequests nor RoomOnly.
	plugins, otherLocal            sets.Set[string]
	coupledFilters, coupledScorers sets.Set[string]
	namespaceLabels                func(string) labels.Set
	// unknownPreFilter means that a PreFilter plugin may tell any two pods apart.
	unknownPreFilter bool
}

// NewProfile inspects a framework. samplePercent is the configuration's percentageOfNodesToScore.
func NewProfile(profile framework.Framework, traits Traits, samplePercent int32) *Profile {
	p := &Profile{Framework: profile, Traits: traits, samplePercent: samplePercent, weights: map[string]int64{}, filterOrder: map[string]int{},
		coupledFilters: sets.New[string](), coupledScorers: sets.New[string]()}
	if own := profile.PercentageOfNodesToScore(); own != nil {
		p.samplePercent = *own
	}
	plugins := profile.ListPlugins()
	for _, plugin := range plugins.PreFilter.Enabled {
		p.unknownPreFilter = p.unknownPreFilter || !traits.KnownPreFilters.Has(plugin.Name)
	}
	for i, plugin := range plugins.Filter.Enabled {
		p.filterOrder[plugin.Name] = i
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
	p.plugins = sets.KeySet(p.filterOrder).Union(sets.KeySet(p.weights))
	p.otherLocal = p.plugins.Difference(traits.IgnoreRequests).Difference(traits.RoomOnly)
	namespaces := profile.SharedInformerFactory().Core().V1().Namespaces().Lister()
	p.namespaceLabels = func(name string) labels.Set {
		if namespace, err := namespaces.Get(name); err == nil {
			return namespace.Labels
		}
		return nil
	}
	return p
}

// matches reports whether an affinity term selects the pod.
func (p *Profile) matches(term *fwk.AffinityTerm, pod *v1.Pod) bool {
	return term.Selector.Matches(labels.Set(pod.Labels)) && term.Matches(pod, p.namespaceLabels(pod.Namespace))
}

// LoadFilterNames has the load filter's name, or nothing if the profile has none.
func (p *Profile) LoadFilterNames() []string {
	if p.Load == nil {
		return nil
	}
	return []string{p.Load.Name()}
}

// each calls work for every index, on several goroutines if there are at least parallelFrom.
func (p *Profile) each(ctx context.Context, count, parallelFrom int, work func(int)) {
	if count >= parallelFrom {
		p.Framework.Parallelizer().Until(ctx, count, work, metrics.Filter)
		return
	}
	for i := range count {
		work(i)
	}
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
