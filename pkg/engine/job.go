package engine

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	report "muster.dev/muster/pkg/scheduler/status"
)

// job is a work with members that wait.
type job struct {
	work    *ledger.Work
	profile *profile
	// waiting has the oldest first.
	waiting   []*ledger.Pod
	admission ledger.Admission
	// request is nil while the job is out of the line. Its members match planned.
	planned []*ledger.Pod
	request *placement.Request
	ticket  order.Ticket

	alarm   *time.Timer
	alarmAt time.Time
	gauge   gauge
	// said is what all of waiting were last told.
	said report.Waiting
	// tried means that this leader has found that the job cannot go on for now.
	tried bool
	incompleteness
	preemptions
	// reserveNotBefore ends the pause after a reservation that led nowhere.
	reserveNotBefore time.Time
}

// review puts a work that has changed into the line, or says what keeps it out.
func (e *Engine) review(work *ledger.Work) {
	j := e.jobs[work]
	if work.Tally.Waiting == 0 || work.Pods.Len() == 0 {
		if j != nil {
			e.dismiss(j)
		}
		return
	}
	if j == nil {
		j = &job{work: work}
		e.jobs[work] = j
	}
	e.leaveLine(j)
	j.waiting, j.said = work.At(gang.Waiting), report.Waiting{}
	j.profile = e.profiles[j.waiting[0].Object.Spec.SchedulerName]
	if j.admission = (ledger.Admission{}); j.profile.queues != nil {
		j.admission = e.ledger.Admit(work)
	}
	e.statuses.queuesStale = e.statuses.queuesStale || j.admission.Queue != ""
	j.gauge.set(unschedulablePods, len(j.waiting))

	switch {
	case j.admission.Unknown:
	case !work.Tally.Complete():
		j.tried = true
		e.release(work)
		e.explainIncomplete(j)
	case j.admission.Refusal != "":
		j.tried = true
		e.release(work)
		e.explain(j, refusedByQueue(j.admission.Refusal))
	case len(j.waiting) > gang.MaxShapes && e.shapesOf(j.waiting) > gang.MaxShapes:
		j.tried = true
		e.release(work)
		e.explain(j, fixed(v1alpha1.ReasonWaitingForGang, fmt.Sprintf("gang %s: its members differ in more than %d ways in what they ask of a node", work.Key, gang.MaxShapes)))
	default:
		j.incompleteness = incompleteness{}
		e.enterLine(j)
	}
	if e.undoIfOverdue(j) {
		e.leaveLine(j)
	}
	if j.request == nil {
		e.setBlockedByLoad(j, nil)
	}
}

// concernedByRules reports whether a change of queues or namespaces may matter to the job.
func (j *job) concernedByRules(now ledger.Admission) bool {
	return j.profile.queues != nil && (now != j.admission || now.Queue != "")
}

func (e *Engine) enterLine(j *job) {
	work, queue := j.work, j.admission.Queue
	request := &placement.Request{Need: max(1, work.Tally.Need()), Queue: e.ledger.Quotas.Queue(queue), Topology: work.Tally.Topology}
	counted := sets.New[string]()
	j.planned = work.Candidates(j.waiting)
	for _, pod := range j.planned {
		member := e.memberOf(pod)
		if queue != "" && len(pod.Object.Spec.ResourceClaims) > 0 {
			withClaims := *member
			withClaims.Charge = e.ledger.Ask(pod, counted)
			member = &withClaims
		}
		request.Members = append(request.Members, member)
	}
	if request.Topology != (gang.Topology{}) {
		for _, pod := range work.At(gang.Placed) {
			request.Anchors = append(request.Anchors, pod.Node)
		}
	}
	// A driver must not start unless its queue has room for the executors that it will make.
	if work.Group != nil && work.Tally.Minimum == 1 && work.Tally.Need() == 1 {
		request.Reserve = work.Group.MinResources
	}

	j.request = request
	j.ticket = order.Ticket{Queue: queue, Priority: work.Tally.LowestPriority, Created: work.Tally.Created, Serial: work.Serial, Optional: work.Tally.Need() == 0}
	if queue != "" {
		j.ticket.Ask = request.Ask()
	}
	e.reticket(j)
	// It must not take room that resting work would then evict it for.
	if e.sleep.woken.Len() > 0 && j.ticket.Priority < e.sleep.highestWoken {
		e.wake(j)
	} else {
		e.ready(j)
	}
}

// reticket puts the job in line with its present standing, and not ready.
func (e *Engine) reticket(j *job) {
	switch tally := j.work.Tally; {
	case tally.Placed > 0 && tally.Need() > 0:
		j.ticket.Standing = order.Started
	case e.holds.Of(j.work) != nil:
		j.ticket.Standing = order.Holding
	default:
		j.ticket.Standing = order.Ordinary
	}
	e.line.Enter(j, j.ticket)
	e.noteStrictOrder(j.ticket.Queue)
}

// ready gives a job a turn, once its members are all back and out of back-off.
func (e *Engine) ready(j *job) {
	if j.request == nil {
		return
	}
	var notBefore time.Time
	for _, pod := range j.waiting {
		own := e.waiters[pod]
		if own == nil || own.inCycle {
			return // the event that changes this reviews the job
		}
		if own.notBefore.After(notBefore) {
			notBefore = own.notBefore
		}
	}
	if time.Now().Before(notBefore) {
		j.gauge.set(backoffPods, len(j.waiting))
		e.reviewAt(j, notBefore)
		return
	}
	j.gauge.set(activePods, len(j.waiting))
	e.line.Ready(j)
}

func (e *Engine) leaveLine(j *job) {
	e.sleep.remove(j)
	if j.request != nil {
		j.request = nil
		e.line.Leave(j)
		e.noteStrictOrder(j.ticket.Queue)
	}
}

// dismiss ends a job that has no more waiting members.
func (e *Engine) dismiss(j *job) {
	e.leaveLine(j)
	e.setBlockedByLoad(j, nil)
	e.release(j.work)
	j.gauge.set(nil, 0)
	if j.alarm != nil {
		j.alarm.Stop()
	}
	e.statuses.queuesStale = e.statuses.queuesStale || j.admission.Queue != ""
	delete(e.jobs, j.work)
}

// reviewAt reviews the job at a time, or earlier. It ignores the zero time.
func (e *Engine) reviewAt(j *job, at time.Time) {
	if at.IsZero() || j.alarm != nil && !at.Before(j.alarmAt) {
		return
	}
	if j.alarm != nil {
		j.alarm.Stop()
	}
	j.alarmAt, j.alarm = at, e.after(time.Until(at), func() {
		if e.jobs[j.work] == j && j.alarmAt.Equal(at) {
			j.alarm = nil
			e.ledger.Touch(j.work)
		}
	})
}

// pending is what the job's waiting members request.
func (j *job) pending() amount.Amounts {
	sum := amount.Amounts{}
	for _, pod := range j.waiting {
		sum.Add(pod.Requests, 1)
	}
	return sum
}

// pinnedTo returns the job's request for the members that a hold has room for, each on its node.
func (j *job) pinnedTo(held *hold.Hold) *placement.Request {
	members := make(map[*ledger.Pod]*placement.Member, len(j.waiting))
	for i, pod := range j.planned {
		members[pod] = j.request.Members[i]
	}
	request := *j.request
	request.Members, request.Pins = nil, map[*placement.Member]string{}
	for _, spot := range held.Spots {
		if member := members[spot.Pod]; member != nil {
			request.Members, request.Pins[member] = append(request.Members, member), spot.Node
		}
	}
	if len(request.Members) < request.Need {
		return nil
	}
	return &request
}
