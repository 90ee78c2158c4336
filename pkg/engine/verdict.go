package engine

import (
	"fmt"
	"strings"

	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
)

// verdict is why a job does not fit, and what evictions could do about it.
type verdict struct {
	failure *placement.Failure
	// loadOnly means that it would fit but for the nodes' load.
	loadOnly   bool
	preemption preempt.Result
	// nominated is the node that another PostFilter plugin is clearing.
	nominated string
	// The texts are made while the numbers are those that the job saw.
	nodeText, nodeCause, quotaText, quotaCause string
}

// verdictKey is equal for jobs that fail alike.
type verdictKey struct {
	shapes   string
	need     int
	priority int32
	queue    string
	topology gang.Topology
	// surplus members may not evict by priority, and yielded ones may take reserved room.
	surplus, yielded bool
}

// judge makes the verdict on a failure.
func (e *Engine) judge(a *attempt, failure *placement.Failure) {
	v := &verdict{failure: failure}
	if a.verdict = v; failure.Err != nil {
		return
	}
	v.nodeText, v.nodeCause = failure.NodeText()
	v.quotaText, v.quotaCause = failure.QuotaText()
	// Load alone never evicts.
	if len(failure.Hot) > 0 || failure.Overloaded {
		cool := *a.job.request
		cool.IgnoreLoad = true
		without := e.cluster.Place(e.ctx, &cool).Failure
		if v.loadOnly = without == nil; v.loadOnly {
			return
		}
		if without.Err != nil {
			v.failure = without
			return
		}
	}
	e.postFilter(a)
}

// verdictKey is false for a job with a past of its own.
func (j *job) verdictKey(yielded bool) (verdictKey, bool) {
	var shapes strings.Builder
	individual := len(j.request.Reserve) > 0 || j.work.Group != nil && j.work.Group.NeverPreempts
	for _, kind := range placement.Kinds(j.request.Members) {
		individual = individual || kind[0].Individual() || kind[0].Sociable()
		shapes.Write(kind[0].Shape[:])
		fmt.Fprint(&shapes, len(kind), ",")
	}
	key := verdictKey{shapes.String(), j.request.Need, j.ticket.Priority, j.ticket.Queue, j.request.Topology, j.ticket.Optional, yielded}
	return key, j.work.Tally.Placed == 0 && !individual && j.evictNotBefore.IsZero() && j.doubtUntil.IsZero()
}
