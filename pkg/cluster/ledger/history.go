package ledger

import (
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/pkg/policy/gang"
)

// History is what outlasts pods: each gang's run, and evicted pods' places in line.
type History struct {
	ledger    *Ledger
	runs      map[gang.Key]*gang.Run
	jobs      map[types.UID]gang.Key
	vacancies vacancies
}

func newHistory(l *Ledger) *History {
	return &History{ledger: l, runs: map[gang.Key]*gang.Run{}, jobs: map[types.UID]gang.Key{}, vacancies: vacancies{}}
}

// runOf returns nil for a lone pod.
func (h *History) runOf(key gang.Key) *gang.Run {
	if h.runs[key] == nil && key.Source != gang.Lone {
		h.runs[key] = &gang.Run{}
	}
	return h.runs[key]
}

// SetJob notes how many pods of a Job have succeeded, and the gang that they are in.
func (h *History) SetJob(uid types.UID, key gang.Key, job gang.Job) {
	h.DeleteJob(uid)
	if key.Source != gang.Lone && job.Succeeded > 0 {
		h.jobs[uid] = key
		h.noteJob(uid, &job)
	}
}

// DeleteJob forgets a Job.
func (h *History) DeleteJob(uid types.UID) {
	if _, known := h.jobs[uid]; known {
		h.noteJob(uid, nil)
		delete(h.jobs, uid)
	}
}

func (h *History) noteJob(uid types.UID, job *gang.Job) {
	key := h.jobs[uid]
	h.runOf(key).SetJob(uid, job)
	if workload := h.ledger.workloads[key]; workload != nil {
		h.ledger.Touch(workload)
	}
}

// Sweep forgets what has been of no use for gang.KeptSweeps calls. Call it at even intervals.
func (h *History) Sweep() {
	h.vacancies.sweep(h.ledger.pods)
	for key, run := range h.runs {
		if workload := h.ledger.workloads[key]; workload != nil {
			run.Sweep(members(workload.Pods))
		} else if run.Sweep(members(nil)) {
			delete(h.runs, key)
		}
	}
}
