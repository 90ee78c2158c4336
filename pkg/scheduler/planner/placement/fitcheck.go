package placement

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"muster.dev/muster/pkg/cluster/ledger"
)

// FitCheck answers where one shape of member would fit if certain pods were gone.
// It ignores load, and holds while the trial stays as it was.
type FitCheck struct {
	// Nodes are those that fit the member, or that eviction might open.
	Nodes []*Node
	// Spreads are left to the caller: Admits does not check them.
	Spreads []SpreadRule
	// Coupled means that, beyond the Spreads, pods on other nodes may matter.
	Coupled bool

	cluster *Cluster
	probe   *probe
	table   *table
	// skipped are the filters that Admits does not run across nodes.
	skipped sets.Set[string]
}

// Resident is a pod on a node.
type Resident struct {
	Node *Node
	Pod  fwk.PodInfo
}

// FitCheck probes a member that is placed together with siblings. If it has no nodes, no eviction helps.
func (c *Cluster) FitCheck(ctx context.Context, member *Member, siblings []*Member) (*FitCheck, error) {
	probe := c.probe(ctx, member, true, false)
	check := &FitCheck{cluster: c, probe: probe}
	if probe.refusal != nil {
		return check, nil
	}
	constraints, running := probe.spreadConstraints(), probe.acrossNodes.Clone()
	if len(constraints) > 0 {
		running.Delete(names.PodTopologySpread)
	}
	if len(member.Info.RequiredAffinityTerms) == 0 {
		running.Delete(names.InterPodAffinity)
	}
	check.Spreads = slices.Concat(constraints, c.antiAffinities(probe, siblings))
	check.Coupled, check.skipped = running.Len() > 0, probe.profile.plugins.Difference(running)

	check.Coupled = check.Coupled || member.claims != nil && (member.claims.remote || len(member.claims.shared) > 0)
	scope := probe.scope(c.nodes)
	check.table = c.tableFor(probe)
	if err := c.refresh(ctx, check.table, probe, scope); err != nil {
		return nil, err
	}
	for _, node := range scope {
		hopeless := c.outOfReach(member, node) || check.table.refusalAt(node).Code() == fwk.UnschedulableAndUnresolvable ||
			slices.ContainsFunc(constraints, func(rule SpreadRule) bool { return !rule.Covers(node) }) ||
			probe.filterVolumes(ctx, node.Info).Code() == fwk.UnschedulableAndUnresolvable
		if !hopeless {
			check.Nodes = append(check.Nodes, node)
		}
	}
	return check, nil
}

// Alike reports whether two members of one shape can go to the same nodes, as far as is known before any eviction.
func (s *FitCheck) Alike(other *FitCheck) bool {
	return !s.Coupled && !other.Coupled && slices.Equal(s.Nodes, other.Nodes)
}

// Open reports whether the node passes the local filters as it is.
func (s *FitCheck) Open(node *Node) bool { return s.table.refusalAt(node) == nil }

// Admits reports whether the member fits the node once gone have left and
// placed have come. Unless the check is Coupled, only those on the node matter.
func (s *FitCheck) Admits(ctx context.Context, node *Node, gone []Resident, placed []Place) bool {
	if !s.hasDevices(ctx, node, gone, placed) {
		return false
	}
	var arrived []Resident
	for _, place := range placed {
		arrived = append(arrived, Resident{place.Node, place.Member.Info})
	}
	profile, pod := s.probe.profile.Framework, s.probe.pod
	info := clone(node.Info)
	for _, resident := range gone {
		if resident.Node == node {
			report(ctx, info.RemovePod(klog.FromContext(ctx), resident.Pod.GetPod()))
		}
	}
	for _, resident := range arrived {
		if resident.Node == node {
			info.AddPodInfo(resident.Pod)
		}
	}
	if !profile.RunFilterPlugins(ctx, &s.probe.local, pod, info).IsSuccess() || !s.probe.filterVolumes(ctx, info).IsSuccess() {
		return false
	}
	if !s.Coupled {
		return true
	}
	state := subset{CycleState: s.probe.state.Clone(), skipFilters: s.skipped}
	for _, held := range node.held {
		if !slices.Contains(gone, Resident{node, held}) {
			arrived = append(arrived, Resident{node, held})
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

// outOfReach reports whether a claim of the member's has devices that the node cannot use.
func (c *Cluster) outOfReach(member *Member, node *Node) bool {
	return slices.ContainsFunc(member.sharedClaims(), func(claim *ledger.Claim) bool {
		allocation := c.allocationOf(claim)
		return allocation != nil && !allocation.Reaches(node.Info.Node())
	})
}

func (s *FitCheck) hasDevices(ctx context.Context, node *Node, gone []Resident, placed []Place) bool {
	c, member := s.cluster, s.probe.member
	if member.claims == nil {
		return true
	}
	defer c.Rollback(ctx, c.Checkpoint())
	for _, resident := range gone {
		c.freeDevices(resident.Node, resident.Pod)
	}
	for _, place := range append(slices.Clip(placed), Place{Member: member, Node: node}) {
		g, status := c.grant(ctx, place.Member, place.Node)
		if status != nil {
			return false
		}
		c.take(g)
	}
	return true
}

// LacksDevices reports whether the node's own devices cannot take one member as they are used now.
func (s *FitCheck) LacksDevices(node *Node) bool {
	return s.probe.member.claims != nil && s.cluster.outlookOf(s.probe.member, node).Lacks != ""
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
