package placement

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/dra"
)

// probe is one pod after PreFilter, ready to be tried on nodes.
type probe struct {
	member *Member
	// pod is the member's, and tolerates muster's own taint if load is ignored.
	pod        *v1.Pod
	profile    *Profile
	ignoreLoad bool

	state fwk.CycleState
	// refusal is PreFilter's, for every node.
	refusal *fwk.Status
	// only, if not nil, has the nodes that narrowedBy left.
	only       sets.Set[string]
	narrowedBy sets.Set[string]
	// local runs the plugins whose answers are remembered, volumes the filters that read
	// one node and the pod's own volumes, and coupled the others.
	local, volumes, coupled subset
	// hasVolumes means that volumes has a say.
	hasVolumes bool
	// acrossNodes are the filters of coupled that have a say. coupledFilters means that they, or a held pod's anti-affinity, do.
	acrossNodes        sets.Set[string]
	coupledFilters     bool
	extenders          []fwk.Extender
	heldAntiAffinities []heldAntiAffinity

	// outlooks is nil unless muster plans the devices.
	outlooks *[]*dra.Outlook

	preScored bool
	// coupledScorers are the scorers that are not local and have a say. It needs preScore.
	coupledScorers sets.Set[string]
	// softSpread, if not nil, stands in for one more of them. It needs preScore too.
	softSpread *softSpread
}

// subset is a cycle's state for running only some plugins.
type subset struct {
	fwk.CycleState
	skipFilters, skipScorers sets.Set[string]
	// scoreState, if not nil, is the state that PreScore has prepared.
	scoreState fwk.CycleState
	// withDevices means that the nodes' own devices have a say beside the plugins.
	withDevices bool
}

func (s subset) forScorers() fwk.CycleState {
	if s.scoreState != nil {
		s.CycleState = s.scoreState
	}
	return s
}

func (s subset) GetSkipFilterPlugins() sets.Set[string] { return s.skipFilters }
func (s subset) GetSkipScorePlugins() sets.Set[string]  { return s.skipScorers }

// probe runs PreFilter. It shows the trial to plugins that look across nodes,
// if one has a say or if mirror asks for it.
func (c *Cluster) probe(ctx context.Context, member *Member, ignoreLoad, mirror bool) *probe {
	if mirror {
		c.mirror(ctx)
	}
	pod := member.Pod()
	if ignoreLoad {
		pod = TolerateOverload(pod)
	}
	p := &probe{member: member, pod: pod, profile: member.Profile, ignoreLoad: ignoreLoad, state: framework.NewCycleState()}
	if member.Profile.PlansDevices {
		c.planDevices(p)
	}
	result, status, narrowedBy := p.profile.Framework.RunPreFilterPlugins(ctx, p.state, pod)
	if status.IsSuccess() && member.claims != nil {
		status = member.claims.refusal
	}
	if !status.IsSuccess() {
		p.refusal, p.narrowedBy = status, narrowedBy
		return p
	}
	if !result.AllNodes() {
		p.only, p.narrowedBy = result.NodeNames, narrowedBy
	}
	skipped := p.state.GetSkipFilterPlugins()
	p.local = subset{CycleState: p.state, skipFilters: skipped.Union(p.profile.coupledFilters), withDevices: true}
	if ignoreLoad {
		p.local.skipFilters.Insert(p.profile.LoadFilterNames()...)
	}
	p.heldAntiAffinities = c.heldAntiAffinities(p)
	p.acrossNodes = p.profile.coupledFilters.Difference(skipped)
	if volumes := p.acrossNodes.Intersection(p.profile.VolumeFilters); volumes.Len() > 0 && p.profile.HasBoundClaims(pod) {
		p.hasVolumes, p.acrossNodes = true, p.acrossNodes.Difference(volumes)
		p.volumes = subset{CycleState: p.state, skipFilters: p.profile.plugins.Difference(volumes)}
	}
	p.coupledFilters = p.acrossNodes.Len() > 0 || len(p.heldAntiAffinities) > 0
	if p.coupledFilters {
		p.coupled = subset{CycleState: p.state, skipFilters: p.profile.plugins.Difference(p.acrossNodes)}
		if c.mirror(ctx) {
			return c.probe(ctx, member, ignoreLoad, false)
		}
	}
	p.extenders = slices.DeleteFunc(slices.Clone(p.profile.Framework.Extenders()), func(extender fwk.Extender) bool {
		return !extender.IsInterested(pod)
	})
	return p
}

// TolerateOverload returns a copy of the pod that muster's own taint does not
// keep out. The taint only shows load to autoscalers, so it is ignored wherever load is.
func TolerateOverload(pod *v1.Pod) *v1.Pod {
	tolerant := *pod
	tolerant.Spec.Tolerations = append(slices.Clip(pod.Spec.Tolerations), v1.Toleration{Key: v1alpha1.OverloadedTaint, Operator: v1.TolerationOpExists})
	return &tolerant
}

// preScore prepares the local scorers, which do not care which nodes they are shown.
func (p *probe) preScore(ctx context.Context, sample []*Node) error {
	if p.preScored {
		return nil
	}
	return p.preScoreAll(ctx, sample)
}

// preScoreAll prepares every scorer for these candidates.
func (p *probe) preScoreAll(ctx context.Context, candidates []*Node) error {
	preScore := p.profile.Framework.RunPreScorePlugins
	if spreading := p.profile.SoftSpreading; spreading != nil {
		preScore, p.softSpread = spreading.PreScoreOthers, spreading.softSpreadOf(p.pod)
	}
	if status := preScore(ctx, p.state, p.pod, infos(candidates)); !status.IsSuccess() {
		return status.AsError()
	}
	skipped := p.state.GetSkipScorePlugins()
	p.preScored, p.local.scoreState, p.local.skipScorers = true, nil, skipped.Union(p.profile.coupledScorers)
	p.coupledScorers = p.profile.coupledScorers.Difference(skipped)
	for name := range p.profile.ClaimScorers {
		if p.state.GetSkipFilterPlugins().Has(name) || p.hasVolumes && p.profile.VolumeFilters.Has(name) {
			p.coupledScorers.Delete(name)
		}
	}
	return nil
}

// scoresAcrossNodes reports whether a scorer that is not local has a say. In a
// gang, the spreading that nobody asked for does not: it would cost the fast path.
func (p *probe) scoresAcrossNodes(inGang bool) bool {
	others, spreads := p.coupledScorers.Len(), p.softSpread != nil
	if p.coupledScorers.Has(names.PodTopologySpread) {
		others, spreads = others-1, true
	}
	return others > 0 || spreads && (!inGang || len(p.pod.Spec.TopologySpreadConstraints) > 0)
}

// filterVolumes runs the filters for the pod's bound volumes.
func (p *probe) filterVolumes(ctx context.Context, node fwk.NodeInfo) *fwk.Status {
	if !p.hasVolumes {
		return nil
	}
	return p.profile.Framework.RunFilterPlugins(ctx, &p.volumes, p.pod, node)
}

// filterCoupled runs the filters whose answers are not remembered.
// As with nominated pods in kube-scheduler, the pod must pass both with and without those that room is held for.
func (c *Cluster) filterCoupled(ctx context.Context, p *probe, node *Node) *fwk.Status {
	if status := p.filterVolumes(ctx, node.Info); !status.IsSuccess() || !p.coupledFilters {
		return status
	}
	if p.barredByHeldPod(node) {
		return barredByHeldAntiAffinity
	}
	actual, err := c.snapshot.NodeInfos().Get(node.Name)
	if err != nil {
		return fwk.AsStatus(err)
	}
	profile := p.profile.Framework
	if len(node.held) > 0 {
		withHeld := subset{CycleState: p.state.Clone(), skipFilters: p.coupled.skipFilters}
		for _, pod := range node.held {
			if status := profile.RunPreFilterExtensionAddPod(ctx, withHeld, p.pod, pod, node.Info); !status.IsSuccess() {
				return status
			}
		}
		if status := profile.RunFilterPlugins(ctx, withHeld, p.pod, node.Info); !status.IsSuccess() {
			return status
		}
	}
	return profile.RunFilterPlugins(ctx, &p.coupled, p.pod, actual)
}

// scope returns those of nodes that PreFilter left.
func (p *probe) scope(nodes []*Node) []*Node {
	if p.only == nil {
		return nodes
	}
	var left []*Node
	for _, node := range nodes {
		if p.only.Has(node.Name) {
			left = append(left, node)
		}
	}
	return left
}
