package engine

import (
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	report "muster.dev/muster/pkg/scheduler/status"
)

const (
	// An incomplete gang says so once no member has come for quietFor, and at least every patience.
	quietFor = 2 * time.Second
	patience = 10 * time.Second
	// shortageCheck is how often it looks whether a ResourceQuota is what keeps its members away.
	shortageCheck = 15 * time.Second
)

// explain tells a job's waiting members why. Those that room is held for are nominated.
func (e *Engine) explain(j *job, waiting report.Waiting) {
	own := e.holds.Of(j.work)
	nominating := own != nil && own.Kind == hold.Preemption
	if !nominating && j.said.Reason == waiting.Reason && j.said.Cause == waiting.Cause {
		return
	}
	j.said = waiting
	e.noteWaiting(j.work.Key, waiting)
	nodes := map[*ledger.Pod]string{}
	if nominating {
		j.said = report.Waiting{}
		for _, spot := range own.Spots {
			nodes[spot.Pod] = spot.Node
		}
	}
	for _, pod := range j.waiting {
		if e.waiters[pod] != nil {
			waiting.Nominated = nodes[pod]
			e.conditions.Set(pod.Object, waiting)
		}
	}
}

func fixed(reason, message string) report.Waiting {
	return report.Waiting{Reason: reason, Message: message, Cause: message}
}

func refusedByQueue(why string) report.Waiting { return fixed(v1alpha1.ReasonWaitingForQueue, why) }

func schedulerError(message string) report.Waiting { return fixed(v1.PodReasonSchedulerError, message) }

// describe words a verdict. Only a lack of nodes is Unschedulable, because autoscalers act on that.
func (j *job) describe(v *verdict) report.Waiting {
	failure, subject := v.failure, ""
	if j.work.IsGang() {
		subject = fmt.Sprintf("gang %s: ", j.work.Key)
	}
	if failure.OnlyQuota {
		return report.Waiting{Reason: v1alpha1.ReasonWaitingForQueue, Message: subject + v.quotaText, Cause: v.quotaCause}
	}
	switch tally := j.work.Tally; {
	case !j.work.IsGang():
	case tally.Need() == 0:
		subject = fmt.Sprintf("gang %s has its minimum, and no room for more members: ", j.work.Key)
	default:
		subject += fmt.Sprintf("%d of the %d members that must start together fit. For the next, ", failure.Fit, tally.Need())
	}
	var notes []string
	if key := failure.Topology; key != "" {
		notes = append(notes, fmt.Sprintf("The gang must stay inside one value of %s, and the counts are for the closest; autoscalers cannot see this topology.", key))
	}
	if failure.Held {
		notes = append(notes, "Room is held for other waiting work, which autoscalers cannot see.")
	}
	if failure.Plugins.Has(names.DynamicResources) && j.profile.preempts {
		notes = append(notes, "muster evicts nothing to free DRA devices.")
	}
	if v.loadOnly {
		notes = append(notes, "Only the nodes' real load is in the way, and autoscalers see that only through the overload taint.")
	}
	if time.Now().Before(j.evictNotBefore) {
		notes = append(notes, "Its last preemption failed or lost its room to another scheduler, so the next waits.")
	}
	if v.preemption.Plan != nil {
		notes = append(notes, "Preemption would make room, but dryRun is on.")
	}
	message := subject + v.nodeText
	if v.quotaText != "" {
		message += " On those that are closed, " + v.quotaText + "."
	}
	return report.Waiting{
		Reason:  v1.PodReasonUnschedulable,
		Message: strings.Join(append([]string{message}, notes...), " "),
		Cause:   fmt.Sprint(j.work.Key, j.ticket.Optional, v.nodeCause, v.quotaCause, notes),
	}
}

// incompleteness times the message of a gang whose members are still coming.
type incompleteness struct {
	present         int
	changed, unsaid time.Time
}

func (e *Engine) explainIncomplete(j *job) {
	now, tally := time.Now(), j.work.Tally
	present := tally.Waiting + tally.Placed + tally.Succeeded
	if present != j.present {
		if j.present, j.changed = present, now; j.unsaid.IsZero() {
			j.unsaid = now
		}
	}
	if !j.unsaid.IsZero() {
		if due := j.changed.Add(quietFor); now.Before(due) && now.Sub(j.unsaid) < patience {
			e.reviewAt(j, due)
			return
		}
		j.unsaid = time.Time{}
	}

	message := fmt.Sprintf("gang %s has %d of the %d members that it needs", j.work.Key, present, tally.Minimum)
	if name := tally.ShortTask(); name != "" {
		message += fmt.Sprintf(", and its task %q lacks %d", name, tally.Tasks[name].Need-tally.Tasks[name].Waiting)
	}
	if tally.Gated > 0 {
		message += fmt.Sprintf(", and %d more that are gated", tally.Gated)
	}
	cause := message
	if tally.Problem != "" {
		message = fmt.Sprintf("gang %s: %s", j.work.Key, tally.Problem)
		cause = message
	} else if e.options.QuotaShortage != nil {
		if shortage := e.options.QuotaShortage(j.work.Key.Namespace, j.waiting[0].Requests.List()); shortage != "" {
			message += fmt.Sprintf(". The rest cannot be created: %s. Pending pods count against a ResourceQuota, so gangs that each have some can deadlock", shortage)
			cause += " and a quota"
		}
		e.reviewAt(j, now.Add(shortageCheck))
	}
	e.explain(j, report.Waiting{Reason: v1alpha1.ReasonWaitingForGang, Message: message, Cause: cause})
}
