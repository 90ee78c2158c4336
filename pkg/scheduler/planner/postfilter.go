package planner

import (
	"context"
	"time"

	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
)

// postFilter runs the profile's PostFilter plugins, of which the preemption policy calls searchVictims.
func (a *attempt) postFilter(f *failure) {
	if f.State == nil {
		// No cycle got as far as a node, so other plugins have nothing to go on.
		a.searchVictims(f)
		return
	}
	member, state, w := f.Member, f.State, a.Workload
	statuses := nodeStatuses{ctx: a.ctx, cluster: a.snapshot.Cluster, failure: f.Failure, hopeless: w.IsGang() || f.OnlyQuota}
	state.Write(hooks.VictimSearchKey, hooks.VictimSearch(func() bool { return a.searchVictims(f) }))
	result, status := member.Profile.Framework.RunPostFilterPlugins(a.ctx, state, member.Pod(), statuses)
	state.Delete(hooks.VictimSearchKey)
	if status.IsError() {
		klog.FromContext(a.ctx).V(2).Info("A PostFilter plugin failed", "workload", w.Workload, "err", status.AsError())
	}
	if result == nil || result.NominatingInfo == nil || w.IsGang() {
		return
	}
	// Another plugin is clearing a node by itself, so there is only the room to hold.
	if node := a.snapshot.Cluster.Node(result.NominatedNodeName); node != nil {
		f.victims.Plan = &preempt.Plan{Places: []placement.Place{{Member: member, Node: node, Charge: member.Charge}}}
	}
}

func (a *attempt) mayPreempt() bool {
	policy := a.Workload.Profile.Preemption
	return policy != nil && policy.MayPreempt(a.Workload)
}

// searchVictims adds the search's result to the failure, and reports whether it has a plan.
func (a *attempt) searchVictims(f *failure) bool {
	if !a.mayPreempt() || a.decision.RoomTaken {
		return false
	}
	for _, notBefore := range []time.Time{a.Evictions.BackoffUntil, a.Evictions.DoubtUntil} {
		if a.Now.Before(notBefore) {
			f.victims.RetryAt = notBefore
			return false
		}
	}
	var err error
	preemptor := a.preemptor(a.request)
	preemptor.RefusedByExtenders, f.searched = f.RefusedByExtenders, true
	if a.Workload.SortKey.Optional {
		f.victims, err = a.preemptForSurplus(preemptor)
	} else {
		f.victims, err = a.finder.Find(a.ctx, preemptor)
	}
	if err != nil {
		f.Failure = &placement.Failure{Err: err}
	}
	a.decision.SearchTimedOut = f.victims.TimedOut
	return f.victims.Plan != nil
}

// takeHolds lets work that may not evict have room that is held for a lower priority, which disturbs nothing that runs.
func (a *attempt) takeHolds(f *failure) {
	if a.snapshot.Holds.Len() == 0 {
		return
	}
	taken, err := a.finder.TakeHolds(a.ctx, a.preemptor(a.request))
	if err != nil {
		f.Failure = &placement.Failure{Err: err}
	}
	f.victims.Plan = taken.Plan
}

// nodeStatuses answers other PostFilter plugins, only when they ask.
type nodeStatuses struct {
	ctx     context.Context
	cluster *placement.Cluster
	failure *placement.Failure
	// hopeless keeps a plugin that evicts for one pod from acting for a gang, or when quota is what is short.
	hopeless bool
}

func (s nodeStatuses) Get(name string) *fwk.Status {
	node := s.cluster.Node(name)
	if node == nil || s.hopeless || s.failure.Refusal != "" {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable)
	}
	return s.failure.Member.Profile.Framework.RunFilterPlugins(s.ctx, s.failure.State, s.failure.Member.Pod(), node.Info)
}

func (s nodeStatuses) NodesForStatusCode(lister fwk.NodeInfoLister, code fwk.Code) ([]fwk.NodeInfo, error) {
	all, err := lister.List()
	var nodes []fwk.NodeInfo
	for _, node := range all {
		if s.Get(node.Node().Name).Code() == code {
			nodes = append(nodes, node)
		}
	}
	return nodes, err
}
