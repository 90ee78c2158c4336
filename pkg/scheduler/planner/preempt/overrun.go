package preempt

import (
	"slices"
	"time"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/quota"
)

// evictsOverrun reports whether the preemptor may evict work of this priority once that is past its time limit.
// A job that is evicted after it has been on either side of that evicts no equal again, or jobs that always overrun could go round for ever.
func (s *search) evictsOverrun(priority int32) bool {
	return s.outranks(priority) || priority == s.SortKey.Priority && !s.AfterOverrun
}

// byOverrun reports whether an eviction that has been taken is allowed, given that the victim's work has overrun.
func (p *victimProblem) byOverrun(index int) bool {
	c := &p.candidates[index]
	return c.notAbove && (c.reclaim.KeepsGuarantee() || p.owedAgainst(c.pod.Queue()))
}

// owedAgainst reports whether the preemptor would run within a guarantee, so that the queue could not reclaim from it.
func (s *search) owedAgainst(queue string) bool {
	return s.Queue != nil && s.Profile.Queues.Owed(s.QueuedWorkload, s.Ledger.Quotas.Queue(queue))
}

// couldEvictOverrun reports whether the preemptor could evict some pods of one workload at a time when they have overrun.
// charges are theirs, and must be in the tree.
func (s *search) couldEvictOverrun(pods []*ledger.Pod, queue string, charges []*quota.Charge, at time.Time) bool {
	policy := s.Profile.Preemption
	if policy == nil || s.Profile.Evictions.DryRun || !policy.MayPreempt(s.QueuedWorkload) || !s.evictsOverrun(pods[0].Workload.Tally.HighestPriority) {
		return false
	}
	for _, pod := range pods {
		if protection := s.protection(pod, queue); protection.Indefinite || protection.Until.After(at) {
			return false
		}
	}
	if s.Queue == nil || queue == "" || queue == s.Queue.Name || s.owedAgainst(queue) {
		return true
	}
	reclaim := s.Profile.Queues.NewReclaim(s.QueuedWorkload)
	return !slices.ContainsFunc(charges, func(charge *quota.Charge) bool {
		victim := reclaim.Consider(charge, nil)
		victim.Move(1)
		return !victim.KeepsGuarantee()
	})
}

// CouldEvictOverrun reports whether a reserver could evict a workload's members if they started now, and overran until a time.
// charges are what they would cost, and must be in the tree.
func (f *Finder) CouldEvictOverrun(reserver Preemptor, w *hooks.QueuedWorkload, charges []*quota.Charge, at time.Time) bool {
	s := &search{Finder: f, Preemptor: reserver}
	return s.couldEvictOverrun(w.Candidates, w.Admission.Queue, charges, at)
}
