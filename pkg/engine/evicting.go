package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
	"muster.dev/muster/pkg/scheduler/preemptor/evict"
)

const (
	// refusedFor is how long a pod that could not be evicted is planned around.
	refusedFor = 30 * time.Second
	// namedVictims is how many victims one event names.
	namedVictims = 12
)

// preemptions is a job's history of evicting.
type preemptions struct {
	// withdrawn, if not nil, calls off the evictions in progress when closed.
	withdrawn chan struct{}
	// evictNotBefore ends a back-off, and doubtUntil the doubt whether a member that has gone still counts.
	evictNotBefore, doubtUntil time.Time
	// intrusions counts the holds lost to other schedulers, and timeouts the plans that ran out of time.
	intrusions, timeouts int
	// latestExit is the longest that one of its victims stayed beyond its grace period.
	latestExit time.Duration
	// rehearsed is the last dry run's event.
	rehearsed string
}

func (p *preemptions) withdraw() {
	if p.withdrawn != nil {
		close(p.withdrawn)
		p.withdrawn = nil
	}
}

// exitTimeout grows once a victim that was given up on has gone after all. Otherwise
// its replacement, which is as slow, would take the room and be evicted again for ever.
func (j *job) exitTimeout() time.Duration {
	if timeout := j.profile.preemption.VictimExitTimeout.Duration; j.latestExit <= timeout {
		return timeout
	}
	return 2 * j.latestExit
}

func (e *Engine) noteExit(victim *ledger.Pod) {
	if j, graceEnd := e.jobs[victim.EvictedFor], victim.Object.DeletionTimestamp; j != nil && graceEnd != nil {
		e.traffic.NoteEviction()
		j.latestExit = max(j.latestExit, time.Since(graceEnd.Time))
	}
}

// startPreemption holds the room of the verdict's plan and has its victims evicted. It is false if there is nothing to start.
func (e *Engine) startPreemption(a *attempt) bool {
	j, plan := a.job, a.verdict.preemption.Plan
	if node := e.cluster.Node(a.verdict.nominated); node != nil {
		plan = &preempt.Plan{Places: []placement.Place{{Member: j.request.Members[0], Node: node}}}
	}
	if plan == nil {
		return false
	}
	if j.profile.preemption.DryRun {
		if len(plan.Victims) == 0 {
			a.verdict.preemption.Plan = nil
		} else {
			e.rehearse(j, "make room", victimPods(plan))
		}
		return false
	}
	for _, taken := range plan.Taken {
		e.release(taken.Work)
		e.ledger.Touch(taken.Work)
	}
	e.keep(j, hold.Preemption, plan.Places, plan.Lineage)
	e.reviewAt(j, a.verdict.preemption.RetryAt)
	e.awaitRoom(j)
	if len(plan.Taken) > 0 {
		// Room that was only held is free at once.
		e.unsettled = true
		e.wake(j)
	}
	if len(plan.Victims) > 0 {
		e.evictFor(j, plan)
	}
	return true
}

func victimPods(plan *preempt.Plan) []*ledger.Pod {
	pods := make([]*ledger.Pod, len(plan.Victims))
	for i, victim := range plan.Victims {
		pods[i] = victim.Pod
	}
	return pods
}

func (e *Engine) evictFor(j *job, plan *preempt.Plan) {
	first := plan.Places[0].Member.Pod()
	preemptor := "pod " + klog.KObj(first).String()
	if j.work.IsGang() {
		preemptor = "gang " + j.work.Key.String()
	}
	nominees := make([]types.UID, len(plan.Places))
	for i, place := range plan.Places {
		nominees[i] = place.Member.Pod().UID
	}
	j.withdrawn = make(chan struct{})
	summary := fmt.Sprintf("Evicting %s to make room for %s. GPUs disturbed: %d; GPU-hours lost: %.1f; evictions beyond disruption budgets: %d.",
		listPods(victimPods(plan)), preemptor, plan.Cost.GPUs, float64(plan.Cost.GPUSeconds)/3600, plan.Cost.Violations)
	recorder := e.events.Recorder(first.Spec.SchedulerName)
	order := evict.Order{Reason: "Preempted", Preemptor: first, Recorder: recorder, Withdrawn: j.withdrawn,
		// The nominations are the plan's record: a new leader that finds them evicts nothing more.
		Prepare: func(ctx context.Context) error {
			err := e.conditions.Flush(ctx, nominees)
			if err == nil {
				recorder.Eventf(first, nil, v1.EventTypeNormal, "Preempting", "Preempting", "%s", summary)
			}
			return err
		}}
	for _, victim := range plan.Victims {
		victim.Pod.EvictedFor = j.work
		rule := fmt.Sprintf("priority %d is above %d", j.ticket.Priority, victim.Pod.Work.Tally.HighestPriority)
		if victim.Rule == preempt.ByReclaim {
			rule = fmt.Sprintf("queue %q reclaims its guarantee from queue %q", j.admission.Queue, victim.Pod.Queue())
		}
		entry := evict.Victim{Pod: victim.Pod.Object, Rule: string(victim.Rule), Message: fmt.Sprintf("Preempted by %s: %s.", preemptor, rule)}
		if victim.WithGang {
			entry.Gang = fmt.Sprint(victim.Pod.Work.Serial)
		}
		order.Victims = append(order.Victims, entry)
	}
	metrics.PreemptionAttempts.Inc()
	metrics.PreemptionVictims.Observe(float64(len(plan.Victims)))
	e.logger.Info("Preempting", "preemptor", preemptor, "victims", len(plan.Victims), "gpus", plan.Cost.GPUs)
	e.evict(j, order)
}

// evict counts the victims as leaving from now on, and has them evicted. j may be nil.
func (e *Engine) evict(j *job, order evict.Order) {
	for i, victim := range order.Victims {
		pod := e.ledger.Pod(victim.Pod.UID)
		e.ledger.SetEvicting(pod, true)
		if started := pod.Object.Status.StartTime; started != nil {
			order.Victims[i].GPUSeconds = float64(e.gpusIn(pod.Footprint())) * max(0, time.Since(started.Time).Seconds())
		}
	}
	e.unsettled = true
	go e.evictor.Run(e.ctx, order, func(outcome evict.Outcome) {
		if len(outcome.Spared) > 0 {
			e.inbox.post(func() { e.onSpared(j, order, outcome) })
		}
	})
}

// onSpared takes back victims that were not evicted. Every plan that counted on them is checked again.
func (e *Engine) onSpared(j *job, order evict.Order, outcome evict.Outcome) {
	for _, victim := range outcome.Spared {
		pod := e.ledger.Pod(victim.Pod.UID)
		if pod == nil {
			continue
		}
		// One that is pursued must not count towards its gang's next start, which its deletion would break.
		pod.Pursued = outcome.Pursued.Has(victim.Pod.UID)
		e.ledger.SetEvicting(pod, pod.Pursued)
		if err := outcome.Refused[victim.Pod.UID]; err != nil {
			pod.SpareUntil = time.Now().Add(refusedFor)
			if order.Preemptor != nil {
				order.Recorder.Eventf(order.Preemptor, victim.Pod, v1.EventTypeWarning, "EvictionFailed", "Preempting",
					"Cannot evict %s, and plans around it: %v", klog.KObj(victim.Pod), err)
			}
		}
	}
	if j != nil && len(outcome.Refused) == 0 && order.Withdrawn == j.withdrawn && j.withdrawn != nil {
		j.evictNotBefore = time.Now().Add(intrusionBackoff) // the nominations could not be written
	}
	for held := range e.holds.All() {
		e.wake(e.jobs[held.Work])
	}
}

// rehearse names, once, whom a dry run would have evicted.
func (e *Engine) rehearse(j *job, purpose string, victims []*ledger.Pod) {
	if note := fmt.Sprintf("dryRun: would evict %s to %s.", listPods(victims), purpose); note != j.rehearsed {
		j.rehearsed = note
		first := j.waiting[0].Object
		recorder := e.events.Recorder(first.Spec.SchedulerName)
		recorder.Eventf(first, nil, v1.EventTypeNormal, "WouldEvict", "Preempting", "%s", note)
		for _, victim := range victims {
			recorder.Eventf(victim.Object, first, v1.EventTypeNormal, "WouldBeEvicted", "Preempting", "dryRun: would be evicted to %s for %s.", purpose, j.work.Key)
		}
	}
}

func listPods(pods []*ledger.Pod) string {
	names := make([]string, len(pods))
	for i, pod := range pods {
		names[i] = klog.KObj(pod.Object).String()
	}
	if slices.Sort(names); len(names) > namedVictims {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:namedVictims], ", "), len(names)-namedVictims)
	}
	return strings.Join(names, ", ")
}
