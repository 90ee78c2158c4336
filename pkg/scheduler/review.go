package scheduler

import (
	"fmt"
	"time"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/scheduler/pending"
)

// review puts a workload that has changed into the line, or says what keeps it out.
func (s *Scheduler) review(workload *ledger.Workload) {
	if workload.Tally.Waiting == 0 || workload.Pods.Len() == 0 {
		s.dismiss(workload)
		return
	}

	// 1. Find its members, its profile and its queue.
	entry := s.queue.BeginReview(workload, workload.At(gang.Waiting))
	s.status.NoteChange(workload)
	s.status.Objects.NoteQueue(entry.Admission.Queue)
	entry.Assign(s.profiles[entry.Waiting[0].Object.Spec.SchedulerName], s.ledger.Quotas)
	s.status.Objects.NoteQueue(entry.Admission.Queue)

	// 2. Ask the plugins whether it may be tried. A namespace that has not been seen yet will bring another review.
	admitted := !entry.Admission.Unknown && !s.awaitsMembers(entry) && s.admit(entry)
	s.status.Warn(&entry.QueuedWorkload, s.ledger.PriorityClasses.Ignored(workload), s.queueWarnings(entry))
	if !entry.BrokenSince.IsZero() && !workload.Broken() {
		entry.BrokenSince = time.Time{}
	}

	// 3. Put it into the line, unless its start is undone now.
	if undone := s.undoIfOverdue(entry); undone || !admitted {
		s.host.setBlockedByLoad(workload, nil)
		return
	}
	entry.Prepare()
	s.queue.SetHolding(entry, s.holds.Of(workload))
	s.queue.Admit(entry)
}

func (s *Scheduler) queueWarnings(entry *pending.Entry) []quota.Problem {
	if entry.Profile.Queues == nil || entry.Admission.Unknown {
		return nil
	}
	return s.ledger.Warnings.OfPod(entry.Waiting[0], entry.Queue)
}

// awaitsMembers keeps a gang out of the line for a moment, while more members may be coming. It gives up no held room for that.
func (s *Scheduler) awaitsMembers(entry *pending.Entry) bool {
	var patience time.Duration
	if gangs := entry.Profile.Gangs; gangs != nil && entry.Tally.Complete() {
		patience = gangs.Patience(&entry.QueuedWorkload)
	}
	return s.queue.AwaitMembers(entry, patience) && s.holds.Of(entry.Workload) == nil
}

// admit reports whether a workload may enter the line. If not, it tells the members why.
func (s *Scheduler) admit(entry *pending.Entry) bool {
	refusal := entry.Refusal()
	if refusal == nil {
		refusal = s.volcano.refusal(entry)
	}
	if refusal == nil && s.planner.TooManyShapes(entry.Waiting) {
		refusal = entry.Diagnosis(diagnosis.InvalidGang, fmt.Sprintf("its members differ in more than %d ways in what they ask of a node", gang.MaxShapes))
	}
	if refusal == nil {
		return true
	}
	s.logger().V(4).Info("Workload is not admitted", "workload", entry.Workload, "cause", refusal.Cause, "detail", refusal.Detail)
	entry.Tried = true
	s.holds.release(entry.Workload)
	s.claims.releaseOf(entry.Waiting)
	s.queue.ReviewAt(entry, s.status.ExplainRefusal(&entry.QueuedWorkload, refusal))
	return false
}

// concernedByQueues reports whether a change of queues or namespaces may matter to the workload.
func concernedByQueues(entry *pending.Entry) bool {
	policy := entry.Profile.Queues
	return policy != nil && (entry.Admission.Queue != "" || policy.Assign(entry.Workload) != entry.Admission)
}

// dismiss forgets a workload that has no more waiting members.
func (s *Scheduler) dismiss(workload *ledger.Workload) {
	entry := s.queue.Entry(workload)
	if entry == nil {
		return
	}
	s.queue.Remove(entry)
	s.holds.release(workload)
	s.preemptor.Forget(workload)
	s.status.Forget(workload)
	s.status.Objects.NoteQueue(entry.Admission.Queue)
	s.host.setBlockedByLoad(workload, nil)
}
