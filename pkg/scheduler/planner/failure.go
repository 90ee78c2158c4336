package planner

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/policy/topology"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
)

// failure is why a workload does not fit, and what evictions could do about it.
type failure struct {
	*placement.Failure
	// shortfalls has the queues' numbers as the workload saw them.
	shortfalls []diagnosis.Shortfall
	// onlyLoad means that it would fit but for the nodes' load.
	onlyLoad bool
	// searched means that victims has the result of a search.
	searched bool
	victims  preempt.Result
	// despite has the sets of reservations whose room did not help either.
	despite []reservations
	// unreservable has the numbers of reservations behind which it found nothing to reserve.
	unreservable sets.Set[int]
}

// examine looks into a placement that failed.
func (a *attempt) examine(f *failure) {
	if f.Err != nil {
		return
	}
	// Load alone never evicts.
	if len(f.Hot) > 0 || f.Overloaded {
		cool := *a.request
		cool.IgnoreLoad = true
		switch without := a.snapshot.Cluster.Place(a.ctx, &cool).Failure; {
		case without == nil:
			f.onlyLoad = true
			return
		case without.Err != nil:
			f.Failure = without
			return
		}
	}
	a.postFilter(f)
	if f.victims.Plan == nil && !f.searched && f.Err == nil {
		a.takeHolds(f)
	}
}

// diagnose explains the failure to this attempt's workload.
func (a *attempt) diagnose(f *failure) *diagnosis.Diagnosis {
	w := a.Workload
	d := w.Diagnosis(diagnosis.QueueLimit, "")
	d.Shortfalls = f.shortfalls
	if f.OnlyQuota {
		return d
	}
	d.Cause = diagnosis.NoRoom
	if d.Gang != nil {
		d.Gang.Need, d.Gang.Fit = w.Tally.Need(), f.Fit
	}
	d.Nodes = &diagnosis.Nodes{Total: f.Nodes, Hopeless: f.Hopeless, Refusal: f.Refusal, Reasons: f.Reasons, Topology: f.Topology,
		Full: f.Plugins.Has(names.NodeResourcesFit) || f.Refusal == "" && f.Plugins.Has(names.DynamicResources), Held: f.Held, Hot: len(f.Hot) > 0 || f.onlyLoad, OnlyLoad: f.onlyLoad}
	if f.Misfit != nil {
		d.Nodes.Misfit = new(*f.Misfit)
		if topology.Levels(f.Misfit.Level).OfHyperNodes() {
			d.Nodes.Misfit.Warning = a.snapshot.Ledger.Network.Problem()
		}
	}
	switch {
	case a.decision.Preemption != nil:
		d.Preemption = diagnosis.DryRun
	case a.decision.RoomTaken || a.Now.Before(a.Evictions.BackoffUntil):
		d.Preemption = diagnosis.BackingOff
	case w.Profile.Preemption == nil || f.onlyLoad:
	case !a.mayPreempt():
		d.Preemption = diagnosis.Never
	case f.victims.TimedOut:
		d.Preemption = diagnosis.TimedOut
	default:
		d.Preemption = diagnosis.NoVictims
	}
	return d
}

// failureKey is equal for workloads that fail alike.
type failureKey struct {
	shapes   string
	need     int
	priority int32
	queue    string
	user     quota.User
	topology topology.Constraint
	// optional members break fewer gangs, and lone pods reserve only whole nodes.
	optional, lone, mayPreempt, afterOverrun bool
	yielding                                 reservations
}

// failureKey is false for a workload that has a past of its own, or members that differ within their shapes.
func (a *attempt) failureKey(yielding reservations) (key failureKey, shareable bool) {
	w := a.Workload
	if a.own != nil || w.Tally.Placed > 0 || len(w.MinCharge) > 0 || !a.Evictions.BackoffUntil.IsZero() || !a.Evictions.DoubtUntil.IsZero() {
		return key, false
	}
	var shapes strings.Builder
	for _, group := range placement.GroupByShape(a.request.Members) {
		if group[0].DiffersWithinShape() || placement.HasInterPodRules(group[0].Pod()) {
			return key, false
		}
		shapes.Write(group[0].Shape[:])
		fmt.Fprint(&shapes, len(group), ",")
		describeSets(&shapes, group)
	}
	return failureKey{shapes.String(), a.request.Need, w.SortKey.Priority, w.SortKey.Queue, w.Admission.User, a.request.Topology,
		w.SortKey.Optional, !w.IsGang(), a.mayPreempt(), w.AfterOverrun, yielding}, true
}

// describeSets writes which of the sets with a need each of some members is in.
func describeSets(text *strings.Builder, members []*placement.Member) {
	for i, member := range members {
		if i == 0 && len(member.Path) > 0 || i > 0 && !slices.Equal(member.Path, members[i-1].Path) {
			fmt.Fprint(text, i, ":")
			for _, set := range member.Path {
				fmt.Fprint(text, set.Name, "=", set.Need(), set.SegmentSize, set.Topology, ",")
			}
		}
	}
}

// remember keeps a failure that nothing but a change of the snapshot can end.
func (p *Planner) remember(key failureKey, f *failure) {
	if !f.Local || f.victims.Plan != nil || f.victims.TimedOut {
		return
	}
	if p.failures == nil {
		p.failures = map[failureKey]*failure{}
	}
	p.failures[key] = f
}
