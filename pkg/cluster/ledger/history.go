package ledger

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/policy/gang"
)

// History is what outlasts pods: each gang's run, evicted pods' places in line, and what paused queues have lost.
type History struct {
	ledger    *Ledger
	runs      map[gang.Key]*gang.Run
	jobs      map[types.NamespacedName]*gang.Job
	vacancies vacancies
	losses    *losses
}

func newHistory(l *Ledger) *History {
	return &History{ledger: l, runs: map[gang.Key]*gang.Run{}, jobs: map[types.NamespacedName]*gang.Job{}, vacancies: vacancies{}, losses: newLosses(l)}
}

// runOf returns nil for a lone pod.
func (h *History) runOf(key gang.Key) *gang.Run {
	if h.runs[key] == nil && key.Source != gang.Lone {
		h.runs[key] = &gang.Run{}
	}
	return h.runs[key]
}

// SetJob notes what a Job says of its gang. job is nil if that is nothing, or if the Job is gone.
func (h *History) SetJob(name types.NamespacedName, job *gang.Job) {
	old := h.jobs[name]
	if ptr.Equal(old, job) {
		return
	}
	if old != nil {
		h.noteJob(old, nil)
		delete(h.jobs, name)
	}
	if job != nil {
		h.noteJob(job, job)
		h.jobs[name] = job
	}
}

func (h *History) noteJob(of, now *gang.Job) {
	h.runOf(of.Key).SetJob(of.UID, now)
	if workload := h.ledger.workloads[of.Key]; workload != nil {
		h.ledger.Touch(workload)
	}
}

// Sweep forgets what has been of no use for gang.KeptSweeps calls. Call it at even intervals.
func (h *History) Sweep() {
	h.vacancies.sweep(h.ledger.pods)
	h.losses.sweep()
	for key, run := range h.runs {
		if workload := h.ledger.workloads[key]; workload != nil {
			run.Sweep(members(workload.Pods))
		} else if run.Sweep(members(nil)) {
			delete(h.runs, key)
		}
	}
}
