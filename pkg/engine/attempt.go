package engine

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/hold"
	mustermetrics "muster.dev/muster/pkg/scheduler/metrics"
	"muster.dev/muster/pkg/scheduler/pending/wake"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
)

// One plan, and one search for victims, may take planBudget. For a job that it was too short for,
// it doubles up to a limit, and the job then leaves as much time to other work.
const (
	planBudget      = time.Second
	budgetDoublings = 6
)

func (j *job) budget() time.Duration { return planBudget << min(j.timeouts, budgetDoublings) }

// attempt is one turn of one job.
type attempt struct {
	job *job
	now time.Time
	// Either places are found, or the job's hold stands, or there is a verdict.
	places     []placement.Place
	holdStands bool
	verdict    *verdict
	// drain is the room to reserve, if the job may.
	drain *preempt.Plan
	// outreserved means that it could reserve, but for a gang ahead of it that does.
	outreserved bool
}

func (e *Engine) attempt(j *job) {
	// 1. Respect a strict queue, and gates that have closed again.
	j.gauge.set(unschedulablePods, len(j.waiting))
	if e.waitsInStrictOrder(j) {
		return
	}
	if !j.work.IsGang() && e.holds.Of(j.work) == nil && !e.checkGates(j.waiting[0]) {
		e.unsettled = true
		return
	}
	for _, pod := range j.waiting {
		e.waiters[pod].attempts++
	}

	// 2. Decide, in a trial that leaves no trace.
	a := &attempt{job: j, now: time.Now()}
	checkpoint := e.cluster.Checkpoint()
	e.deciding = a
	e.decide(a)
	e.deciding = nil
	e.cluster.Rollback(e.ctx, checkpoint)

	// 3. Act on it.
	mustermetrics.Planning.WithLabelValues(a.result()).Observe(metrics.SinceInSeconds(a.now))
	if a.places != nil {
		e.commit(j, a.places)
		return
	}
	j.tried = true
	switch {
	case a.holdStands:
		e.awaitRoom(j)
	case a.verdict.failure.Err != nil:
		e.onPlanningError(j, a.verdict.failure.Err)
		metrics.PodScheduleError(j.profile.Framework.ProfileName(), metrics.SinceInSeconds(a.now))
		return
	case e.startPreemption(a):
	default:
		e.reserve(a)
		e.park(a)
	}
	e.undoIfOverdue(j)
	e.sleep.noteFailure(time.Since(a.now))
	metrics.PodUnschedulable(j.profile.Framework.ProfileName(), metrics.SinceInSeconds(a.now))
}

func (a *attempt) result() string {
	switch {
	case a.places != nil:
		return "placed"
	case a.holdStands:
		return "holding"
	case a.verdict.failure.Err != nil:
		return "error"
	case a.verdict.preemption.Plan != nil:
		return "preempting"
	default:
		return "waiting"
	}
}

func (e *Engine) decide(a *attempt) {
	j, own := a.job, e.holds.Of(a.job.work)
	e.holds.Lift(e.ctx, own)
	yielded := e.reservationYieldsTo(j)
	if yielded {
		e.holds.Lift(e.ctx, e.holds.Of(e.reservation.job.work))
	}

	var pinned *placement.Request
	if own != nil && own.Kind != hold.Reservation {
		if pinned = j.pinnedTo(own); pinned != nil {
			if a.places = e.cluster.Place(e.ctx, pinned).Places; a.places != nil {
				return
			}
		}
	}

	key, alike := j.verdictKey(yielded)
	if alike = alike && own == nil; alike {
		a.verdict = e.verdicts[key]
	}
	if a.verdict == nil {
		j.request.Deadline = time.Now().Add(j.budget())
		outcome := e.cluster.Place(e.ctx, j.request)
		if a.places = outcome.Places; a.places != nil {
			return
		}
		if a.holdStands = pinned != nil && e.stands(a, own, pinned); a.holdStands {
			return
		}
		e.judge(a, outcome.Failure)
		if v := a.verdict; alike && v.failure.Local && v.preemption.Plan == nil && !v.preemption.TimedOut && v.nominated == "" {
			if e.verdicts == nil {
				e.verdicts = map[verdictKey]*verdict{}
			}
			e.verdicts[key] = v
		}
	}
	if v := a.verdict; v.failure.Err == nil && !v.loadOnly && (v.preemption.Plan == nil || j.profile.preemption.DryRun) {
		e.planReservation(a)
	}
}

func (e *Engine) waitsInStrictOrder(j *job) bool {
	queue, own := j.request.Queue, e.holds.Of(j.work)
	// Victims have already gone for a preemptor's room, so it finishes.
	if queue == nil || !queue.Strict || own != nil && own.Kind != hold.Reservation {
		return false
	}
	if first, ok := e.line.First(queue.Name); !ok || !first.ticket.Before(&j.ticket) {
		return false
	}
	e.release(j.work)
	e.reticket(j)
	e.setBlockedByLoad(j, nil)
	if j.ticket.Optional {
		e.sleep.surplusBehind.Insert(j)
	} else {
		e.sleep.behind.Insert(j)
	}
	e.explain(j, refusedByQueue(fmt.Sprintf("queue %q is StrictFIFO, and work ahead in its line is still waiting", queue.Name)))
	return true
}

// park puts a job that failed to sleep until something may help it.
func (e *Engine) park(a *attempt) {
	j, v, failure := a.job, a.verdict, a.verdict.failure
	interest := wake.Interest{Pod: j.waiting[0].Object, Plugins: failure.Plugins.Clone()}
	if v.preemption.Hot {
		interest.Plugins.Insert(config.LoadAware)
	}
	if e.holds.Len() > 0 {
		interest.Plugins.Insert(heldRoom)
	}
	if a.outreserved {
		interest.Plugins.Insert(reservationTaken)
	}
	// Hints speak of one pod, and cannot know what its siblings would do with the room.
	interest.Room = e.holds.Of(j.work) != nil ||
		!failure.BeyondQueue && (len(j.waiting) > 1 || failure.Plugins.Len() == 0 || failure.Topology != "" || failure.OnlyQuota)
	if failure.Member != nil && j.work.Pods.Has(e.podOf(failure.Member)) {
		interest.Pod = failure.Member.Pod()
	}
	e.sleep.index.Sleep(j, interest)
	if len(failure.Shortfalls) > 0 || v.preemption.Contested {
		e.sleep.onQuota[j] = quotaInterest{shortfalls: failure.Shortfalls, contested: v.preemption.Contested}
	}
	e.reviewAt(j, v.preemption.RetryAt)
	if v.loadOnly {
		e.setBlockedByLoad(j, failure.Hot)
	} else {
		e.setBlockedByLoad(j, nil)
	}
	e.explain(j, j.describe(v))
}

func (e *Engine) onPlanningError(j *job, err error) {
	if errors.Is(err, placement.ErrTimeout) {
		e.waiters[j.waiting[0]].notBefore = time.Now().Add(j.budget())
		e.explain(j, fixed(v1alpha1.ReasonWaitingForGang, fmt.Sprintf("gang %s: planning took more than %s, so it is tried again after other work", j.work.Key, j.budget())))
		j.timeouts++
		e.ready(j)
		return
	}
	e.logger.Error(err, "Cannot plan; retrying", "work", j.work.Key.String())
	e.backOff(j.waiting[0])
	e.explain(j, schedulerError(err.Error()))
	e.ready(j)
}
