package engine

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
)

// postFilter runs the profile's PostFilter plugins, of which GPUPreemption calls PlanEvictions.
func (e *Engine) postFilter(a *attempt) {
	failure, j := a.verdict.failure, a.job
	if failure.State == nil {
		// No cycle got as far as a node, so other plugins have nothing to go on.
		if j.profile.preempts {
			e.PlanEvictions()
		}
		return
	}
	statuses := nodeStatuses{ctx: e.ctx, cluster: e.cluster, failure: failure, hopeless: j.work.IsGang() || failure.OnlyQuota}
	result, status := failure.Member.Profile.Framework.RunPostFilterPlugins(e.ctx, failure.State, failure.Member.Pod(), statuses)
	if status.IsError() {
		e.logger.V(2).Info("A PostFilter plugin failed", "work", j.work.Key.String(), "err", status.AsError())
	}
	if result != nil && result.NominatingInfo != nil && !j.work.IsGang() {
		a.verdict.nominated = result.NominatedNodeName
	}
}

// PlanEvictions looks for victims for the work being decided on, and reports
// whether it has a plan. It is for GPUPreemption's PostFilter.
func (e *Engine) PlanEvictions() bool {
	a := e.deciding
	if a == nil {
		return false
	}
	j := a.job
	if group := j.work.Group; group != nil && group.NeverPreempts {
		return false
	}
	for _, pod := range j.waiting {
		if policy := pod.Object.Spec.PreemptionPolicy; policy != nil && *policy == v1.PreemptNever {
			return false
		}
	}
	for _, notBefore := range []time.Time{j.evictNotBefore, j.doubtUntil} {
		if a.now.Before(notBefore) {
			a.verdict.preemption.RetryAt = notBefore
			return false
		}
	}
	result, err := e.finder.Find(e.ctx, a.preemptor(j.request))
	if err != nil {
		a.verdict.failure = &placement.Failure{Err: err}
	}
	if result.TimedOut {
		j.timeouts++
		result.RetryAt = time.Now().Add(j.budget())
	}
	a.verdict.preemption = result
	return result.Plan != nil
}

func (a *attempt) preemptor(request *placement.Request) preempt.Preemptor {
	j := a.job
	return preempt.Preemptor{Work: j.work, Request: request, Args: j.profile.preemption, Now: a.now, ExitTimeout: j.exitTimeout(), Deadline: time.Now().Add(j.budget())}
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
