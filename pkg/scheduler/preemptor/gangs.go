package preemptor

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/metrics"
	"muster.dev/muster/pkg/scheduler/preemptor/evict"
)

// UndoStart evicts the placed members of a gang that never reached its minimum.
func (p *Preemptor) UndoStart(workload *ledger.Workload, why string) {
	klog.FromContext(p.ctx).Info("Undoing a start that was cut short", "gang", workload.Key.String(), "members", workload.Tally.Placed)
	p.evictRest(workload, "GangStartUndone", metrics.RulePartialGang, why)
}

// Restart evicts the placed members of a broken gang.
func (p *Preemptor) Restart(workload *ledger.Workload, why string) {
	klog.FromContext(p.ctx).Info("Restarting a broken gang", "gang", workload.Key.String(), "members", workload.Tally.Placed)
	p.evictRest(workload, "GangRestarted", metrics.RuleBrokenGang, why)
}

func (p *Preemptor) evictRest(workload *ledger.Workload, reason, rule, why string) {
	request := p.wholeGangRequest(reason)
	for _, pod := range workload.At(gang.Placed) {
		request.Victims = append(request.Victims, withGang(pod, rule, why))
	}
	p.evict(nil, request)
}

// Resume evicts the rest of a gang that an earlier leader had begun to evict.
func (p *Preemptor) Resume(workload *ledger.Workload) {
	// While the gang has its minimum and has lost nobody to the eviction, the plan can be made afresh.
	if !workload.IsGang() || workload.Tally.Lacks() == 0 && !slices.ContainsFunc(workload.At(gang.Leaving), markedWithGang) {
		return
	}
	request := p.wholeGangRequest("Preempted")
	request.Resumed = true
	var markedAt time.Time
	var unmarkedSince []time.Time
	for _, pod := range workload.At(gang.Placed) {
		if message, at, marked := evict.MarkedWithGang(pod.Object); marked {
			request.Victims, markedAt = append(request.Victims, withGang(pod, metrics.RulePartialGang, message)), at
		} else if bound, ok := gang.BoundAt(pod.Object); ok {
			unmarkedSince = append(unmarkedSince, bound)
		}
	}
	// All are marked before any is deleted, so an older member with no mark means that the eviction never began.
	if len(request.Victims) > 0 && !slices.ContainsFunc(unmarkedSince, markedAt.After) {
		klog.FromContext(p.ctx).V(2).Info("Finishing an earlier leader's eviction", "gang", workload.Key.String(), "members", len(request.Victims))
		p.evict(nil, request)
	}
}

func (p *Preemptor) wholeGangRequest(reason string) evict.Request {
	return evict.Request{Reason: reason, Recorder: p.options.Events.Recorder(p.options.First.Name)}
}

func markedWithGang(pod *ledger.Pod) bool {
	_, _, marked := evict.MarkedWithGang(pod.Object)
	return marked
}

func withGang(pod *ledger.Pod, rule, message string) evict.Victim {
	return evict.Victim{Pod: pod.Object, Message: message, Rule: rule, Gang: fmt.Sprint(pod.Workload.Serial)}
}
