package adapter

import (
	"context"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"muster.dev/muster/apis/extension"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// What Kubernetes' own plugins read. They cannot declare it, as other plugins do with extension.NodeLocal.
var (
	localFilters = sets.New(names.NodeName, names.NodeUnschedulable, names.TaintToleration, names.NodeAffinity,
		names.NodePorts, names.NodeResourcesFit, names.NodeDeclaredFeatures)
	scaledScorers  = sets.New(names.TaintToleration, names.NodeAffinity)
	localScorers   = sets.New(names.NodeResourcesFit, names.NodeResourcesBalancedAllocation, names.ImageLocality).Union(scaledScorers)
	claimScorers   = sets.New(names.VolumeBinding, names.DynamicResources)
	volumeFilters  = sets.New(names.VolumeBinding, names.VolumeZone, names.NodeVolumeLimits)
	ignoreRequests = sets.New(names.NodeName, names.NodeUnschedulable, names.NodePorts, names.ImageLocality).Union(scaledScorers)
	roomOnly       = sets.New(names.NodeResourcesFit, names.NodeResourcesBalancedAllocation)
	// knownPreFilters tell pods of one shape apart only by their labels, volumes and claims.
	knownPreFilters = sets.New(names.VolumeRestrictions, names.NodeVolumeLimits, names.VolumeBinding, names.VolumeZone,
		names.PodTopologySpread, names.InterPodAffinity, names.DynamicResources, names.DeferredPodScheduling).Union(localFilters)
)

// Plugins has the out-of-tree plugins that kube-scheduler has built, by profile and name. A framework does not offer them.
type Plugins map[string]map[string]fwk.Plugin

// Record makes the registry's factories add what they build.
func (p Plugins) Record(registry frameworkruntime.Registry) {
	for name, factory := range registry {
		registry[name] = func(ctx context.Context, args runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
			plugin, err := factory(ctx, args, handle)
			if err != nil {
				return nil, err
			}
			profile := handle.ProfileName()
			if p[profile] == nil {
				p[profile] = map[string]fwk.Plugin{}
			}
			p[profile][name] = plugin
			return plugin, nil
		}
	}
}

// Enabled returns a profile's plugins in the order of their names. A plugin
// that has extension points and is disabled at all of them is left out.
func (p Plugins) Enabled(profile framework.Framework) (enabled []fwk.Plugin) {
	built, listed := p[profile.ProfileName()], sets.New(profile.ListPlugins().Names()...)
	for _, name := range slices.Sorted(maps.Keys(built)) {
		if plugin := built[name]; listed.Has(plugin.Name()) || !hasExtensionPoint(plugin) {
			enabled = append(enabled, plugin)
		}
	}
	return enabled
}

func hasExtensionPoint(plugin fwk.Plugin) bool {
	switch plugin.(type) {
	case fwk.PreEnqueuePlugin, fwk.PreFilterPlugin, fwk.FilterPlugin, fwk.PostFilterPlugin, fwk.PreScorePlugin, fwk.ScorePlugin,
		fwk.ReservePlugin, fwk.PermitPlugin, fwk.PreBindPlugin, fwk.BindPlugin, fwk.PostBindPlugin:
		return true
	default:
		return false
	}
}

// TraitsOf says what the plugins of a profile read: Kubernetes' own, and those given.
func TraitsOf(profile framework.Framework, configured []schedulerconfig.PluginConfig, plugins []fwk.Plugin) placement.Traits {
	claims := profile.SharedInformerFactory().Core().V1().PersistentVolumeClaims().Lister()
	traits := placement.Traits{LocalFilters: localFilters.Clone(), LocalScorers: localScorers.Clone(), ScaledScorers: scaledScorers,
		ClaimScorers: claimScorers, KnownPreFilters: knownPreFilters.Clone(), ShapeOf: ShapeOf, SizelessShapeOf: SizelessShapeOf,
		IgnoreRequests: ignoreRequests.Clone(), RoomOnly: roomOnly.Clone(),
		VolumeFilters: volumeFilters, HasBoundClaims: func(pod *v1.Pod) bool { return hasBoundClaims(claims, pod) },
		Time: func(point string) func() {
			start := time.Now()
			return func() {
				metrics.FrameworkExtensionPointDuration.WithLabelValues(point, fwk.Success.String(), profile.ProfileName()).Observe(metrics.SinceInSeconds(start))
			}
		}}
	filters := pluginNames(profile.ListPlugins().Filter)
	for _, plugin := range plugins {
		if load, ok := plugin.(hooks.LoadFilter); ok && slices.Contains(filters, plugin.Name()) {
			traits.Load = load
		}
		if _, local := plugin.(extension.NodeLocal); !local {
			continue
		}
		traits.LocalFilters.Insert(plugin.Name())
		traits.KnownPreFilters.Insert(plugin.Name())
		switch plugin.(type) {
		case hooks.IgnoresRequests:
			traits.IgnoreRequests.Insert(plugin.Name())
		case hooks.RoomOnly:
			traits.RoomOnly.Insert(plugin.Name())
		}
		// A score that is normalized depends on the other nodes' scores.
		if scorer, ok := plugin.(fwk.ScorePlugin); ok && scorer.ScoreExtensions() == nil {
			traits.LocalScorers.Insert(plugin.Name())
		}
	}
	spread := spreadArgs(configured)
	traits.SpreadsBySelectors = spread != nil && slices.ContainsFunc(spread.DefaultConstraints, isHard)
	traits.SoftSpreading = softSpreading(profile, spread, plugins)
	return traits
}

func pluginNames(set schedulerconfig.PluginSet) []string {
	enabled := make([]string, len(set.Enabled))
	for i, plugin := range set.Enabled {
		enabled[i] = plugin.Name
	}
	return enabled
}
