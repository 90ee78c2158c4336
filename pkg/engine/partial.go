package engine

import (
	"fmt"
	"slices"
	"time"

	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/metrics"
	"muster.dev/muster/pkg/scheduler/preemptor/evict"
)

// undoIfOverdue evicts the members of a start that was cut short too long ago, and reports whether it did.
func (e *Engine) undoIfOverdue(j *job) bool {
	if j.profile.gangs == nil || j.profile.gangs.PartialGangTimeout.Duration == 0 {
		return false
	}
	firstBind, cut := j.work.CutShort()
	if !cut {
		return false
	}
	timeout, placed := j.profile.gangs.PartialGangTimeout.Duration, j.work.At(gang.Placed)
	due := firstBind.Add(timeout + time.Second) // bind times are cut down to a whole second
	for _, pod := range placed {
		if pod.SpareUntil.After(due) {
			due = pod.SpareUntil
		}
	}
	if time.Now().Before(due) {
		e.reviewAt(j, due)
		return false
	}
	// After a restart the gang gets one more try, and one whose victims are exiting gets their room.
	failed := j.tried || slices.ContainsFunc(j.waiting, func(pod *ledger.Pod) bool { return e.waiters[pod].failures > 0 })
	if own := e.holds.Of(j.work); !failed || len(placed) == 0 || own != nil && own.Kind == hold.Preemption {
		return false
	}
	if j.profile.preemption.DryRun {
		e.rehearse(j, "undo a start that was cut short", placed)
		return false
	}
	message := fmt.Sprintf("Gang %s has had only %d of its minimum of %d members for %s, so its start is undone.", j.work.Key, len(placed), j.work.Tally.Minimum, timeout)
	e.logger.Info("Undoing a start that was cut short", "gang", j.work.Key.String(), "members", len(placed))
	e.release(j.work)
	e.evictWhole(evict.Order{Reason: "GangStartUndone"}, placed, func(*ledger.Pod) string { return message })
	return true
}

// finishEviction evicts the rest of a gang that an earlier leader had begun to evict.
func (e *Engine) finishEviction(work *ledger.Work) {
	if !work.IsGang() {
		return
	}
	marked := slices.DeleteFunc(work.At(gang.Placed), func(pod *ledger.Pod) bool {
		_, marked := evict.MarkedWithGang(pod.Object)
		return !marked
	})
	rehearsing := slices.ContainsFunc(e.options.Config.Profiles, func(profile schedulerconfig.KubeSchedulerProfile) bool {
		return e.profiles[profile.SchedulerName].preemption.DryRun
	})
	// While the gang has its minimum it is not broken, and the plan can be made afresh.
	if len(marked) > 0 && work.Tally.Need() > 0 && !rehearsing {
		e.evictWhole(evict.Order{Reason: "Preempted", Resumed: true}, marked, func(pod *ledger.Pod) string {
			message, _ := evict.MarkedWithGang(pod.Object)
			return message
		})
	}
}

func (e *Engine) evictWhole(order evict.Order, pods []*ledger.Pod, message func(*ledger.Pod) string) {
	order.Recorder = e.events.Recorder(e.options.Config.Profiles[0].SchedulerName)
	for _, pod := range pods {
		order.Victims = append(order.Victims, evict.Victim{Pod: pod.Object, Message: message(pod), Rule: metrics.RulePartialGang, Gang: fmt.Sprint(pod.Work.Serial)})
	}
	e.evict(nil, order)
}
