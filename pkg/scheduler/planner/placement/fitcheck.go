package placement

import (
	"context"
	"slices"

	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
)

// FitCheck answers where one kind of member would fit if certain pods were gone.
// It ignores load, and holds while the trial stays as it was.
type FitCheck struct {
	// Nodes are those that fit the member, or that eviction might open.
	Nodes []*Node
	// Coupled means that pods on other nodes may matter.
	Coupled bool

	cluster *Cluster
	probe   *probe
	table   *table
}

// Resident is a pod on a node.
type Resident struct {
	Node *Node
	Pod  fwk.PodInfo
}

// FitCheck probes a member. A survey with no nodes means that no eviction helps.
func (c *Cluster) FitCheck(ctx context.Context, member *Member) (*FitCheck, error) {
	probe := c.probe(ctx, member, member.Pod(), true, false)
	check := &FitCheck{cluster: c, probe: probe, Coupled: probe.coupledFilters || HasInterPodRules(member.Pod())}
	if probe.refusal != nil {
		return check, nil
	}
	scope := probe.scope(c.nodes)
	check.table = c.tableFor(probe)
	if err := check.table.refresh(ctx, probe, scope); err != nil {
		return nil, err
	}
	for _, node := range scope {
		if check.table.refusalAt(node).Code() != fwk.UnschedulableAndUnresolvable {
			check.Nodes = append(check.Nodes, node)
		}
	}
	return check, nil
}

// Open reports whether the node passes the local filters as it is.
func (s *FitCheck) Open(node *Node) bool { return s.table.refusalAt(node) == nil }

// Admits reports whether the member fits the node once gone have left and
// arrived have come. Unless the survey is Coupled, only those on the node matter.
func (s *FitCheck) Admits(ctx context.Context, node *Node, gone, arrived []Resident) bool {
	profile, pod := s.probe.profile.Framework, s.probe.pod
	info := clone(node.Info)
	for _, resident := range gone {
		if resident.Node == node {
			s.cluster.report(ctx, info.RemovePod(klog.FromContext(ctx), resident.Pod.GetPod()))
		}
	}
	for _, resident := range arrived {
		if resident.Node == node {
			info.AddPodInfo(resident.Pod)
		}
	}
	if !profile.RunFilterPlugins(ctx, s.probe.local, pod, info).IsSuccess() {
		return false
	}
	if !s.probe.coupledFilters {
		return true
	}
	if s.probe.barredByHeldPod(node, gone) {
		return false
	}
	state := subset{CycleState: s.probe.state.Clone(), skipFilters: s.probe.coupled.skipFilters}
	for _, held := range node.held {
		if !slices.Contains(gone, Resident{node, held}) {
			arrived = append(slices.Clip(arrived), Resident{node, held})
		}
	}
	for _, resident := range gone {
		if !slices.Contains(resident.Node.held, resident.Pod) &&
			!profile.RunPreFilterExtensionRemovePod(ctx, state, pod, resident.Pod, resident.Node.Info).IsSuccess() {
			return false
		}
	}
	for _, resident := range arrived {
		if !profile.RunPreFilterExtensionAddPod(ctx, state, pod, resident.Pod, resident.Node.Info).IsSuccess() {
			return false
		}
	}
	return profile.RunFilterPlugins(ctx, state, pod, info).IsSuccess()
}

// CoolEnough reports whether the node's load would admit the member once gone,
// and the pods that the trial took off it, have left with their share of it.
func (s *FitCheck) CoolEnough(node *Node, gone []fwk.PodInfo) bool {
	load := s.probe.profile.Load
	if load == nil || s.probe.state.GetSkipFilterPlugins().Has(load.Name()) {
		return true
	}
	leaving := slices.DeleteFunc(slices.Clone(node.base.Pods), func(pod fwk.PodInfo) bool {
		return slices.Contains(node.Info.Pods, pod) && !slices.Contains(gone, pod)
	})
	return load.AdmitsWithout(s.probe.pod, node.base, leaving)
}
