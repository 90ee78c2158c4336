package adapter

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"muster.dev/muster/apis/extension"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// systemSpread is what PodTopologySpread's defaultingType System stands for.
var systemSpread = []v1.TopologySpreadConstraint{
	{TopologyKey: v1.LabelHostname, MaxSkew: 3, WhenUnsatisfiable: v1.ScheduleAnyway},
	{TopologyKey: v1.LabelTopologyZone, MaxSkew: 5, WhenUnsatisfiable: v1.ScheduleAnyway},
}

func spreadArgs(configured []schedulerconfig.PluginConfig) *schedulerconfig.PodTopologySpreadArgs {
	for _, plugin := range configured {
		if args, ok := plugin.Args.(*schedulerconfig.PodTopologySpreadArgs); ok {
			return args
		}
	}
	return nil
}

func isHard(constraint v1.TopologySpreadConstraint) bool {
	return constraint.WhenUnsatisfiable == v1.DoNotSchedule
}

// softSpreading is nil if the profile does not score spreading, or has a PreScore plugin that may mind being called twice.
func softSpreading(profile framework.Framework, args *schedulerconfig.PodTopologySpreadArgs, outOfTree []fwk.Plugin) *placement.SoftSpreading {
	listed := profile.ListPlugins()
	preScorers := sets.New(pluginNames(listed.PreScore)...)
	if args == nil || !preScorers.Has(names.PodTopologySpread) || !slices.Contains(pluginNames(listed.Score), names.PodTopologySpread) {
		return nil
	}
	others := otherPreScorers{profile: profile}
	for _, plugin := range outOfTree {
		if _, local := plugin.(extension.NodeLocal); local && preScorers.Has(plugin.Name()) {
			others.nodeLocal = append(others.nodeLocal, plugin.(fwk.PreScorePlugin))
			preScorers.Delete(plugin.Name())
		}
	}
	if !knownPreFilters.Union(localScorers).IsSuperset(preScorers) {
		return nil
	}
	spreading := &placement.SoftSpreading{Defaults: slices.DeleteFunc(slices.Clone(args.DefaultConstraints), isHard), PreScoreOthers: others.run}
	if args.DefaultingType == schedulerconfig.SystemDefaulting {
		spreading.Defaults, spreading.System = systemSpread, true
	}
	// Asking for a lister starts its informer, which only defaults need.
	if len(spreading.Defaults) > 0 {
		core, apps := profile.SharedInformerFactory().Core().V1(), profile.SharedInformerFactory().Apps().V1()
		services, controllers, replicaSets, statefulSets := core.Services().Lister(), core.ReplicationControllers().Lister(), apps.ReplicaSets().Lister(), apps.StatefulSets().Lister()
		spreading.DefaultSelector = func(pod *v1.Pod) labels.Selector {
			return helper.DefaultSelector(pod, services, controllers, replicaSets, statefulSets)
		}
	}
	return spreading
}

// otherPreScorers runs PreScore without PodTopologySpread's pass over every pod.
type otherPreScorers struct {
	profile   framework.Framework
	nodeLocal []fwk.PreScorePlugin
}

// run cannot tell the framework to leave a plugin out. So it shows the pod with one hard constraint, for which
// PodTopologySpread skips. Kubernetes' other plugins do not read that field, and the rest are asked again.
func (o otherPreScorers) run(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	unspread := *pod
	unspread.Spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{{WhenUnsatisfiable: v1.DoNotSchedule}}
	if status := o.profile.RunPreScorePlugins(ctx, state, &unspread, nodes); !status.IsSuccess() {
		return status
	}
	skipped := state.GetSkipScorePlugins()
	for _, plugin := range o.nodeLocal {
		switch status := plugin.PreScore(ctx, state, pod, nodes); {
		case status.IsSkip():
			skipped.Insert(plugin.Name())
		case status.IsSuccess():
			skipped.Delete(plugin.Name())
		default:
			return status
		}
	}
	state.SetSkipScorePlugins(skipped)
	return nil
}
