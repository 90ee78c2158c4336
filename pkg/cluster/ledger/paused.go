package ledger

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/pkg/policy/gang"
)

// losses has the pods that paused queues have lost, other than to muster. Each lets one like it start.
type losses struct {
	ledger *Ledger
	// open has, for each, how many sweeps it has seen.
	open map[loss][]int
	// exited have left their nodes, and may yet turn out to have failed.
	exited map[types.UID]loss
}

// loss is the same for a pod and its replacement.
type loss struct {
	succession
	class Class
}

func newLosses(l *Ledger) *losses {
	return &losses{ledger: l, open: map[loss][]int{}, exited: map[types.UID]loss{}}
}

// of is false unless the pod, which may be nil, runs in a paused queue.
func (s *losses) of(pod *Pod) (loss, bool) {
	if pod == nil || pod.Stage != gang.Placed || pod.lost || s.ledger.Quotas.Queue(pod.Queue()).PausedBy() == nil || pod.Preempted() {
		return loss{}, false
	}
	return loss{successionOf(pod), ClassOf(pod, pod.Queue())}, true
}

func (s *losses) note(pod *Pod) {
	if key, counts := s.of(pod); counts {
		pod.lost = true
		s.add(key)
	}
}

func (s *losses) add(key loss) {
	s.open[key], s.ledger.changes.Lost = append(s.open[key], 0), true
}

// noteExit is for a pod that the scheduler's watch drops, which does not say how it ended.
func (s *losses) noteExit(pod *Pod) {
	if pod.Object.Spec.RestartPolicy == v1.RestartPolicyAlways {
		s.note(pod)
	} else if key, counts := s.of(pod); counts {
		s.exited[pod.Object.UID] = key
	}
}

func (s *losses) noteFailure(uid types.UID) {
	s.note(s.ledger.pods[uid])
	if key, counts := s.exited[uid]; counts {
		delete(s.exited, uid)
		s.add(key)
	}
}

func (s *losses) sweep() {
	clear(s.exited)
	for key, open := range s.open {
		for i := range open {
			open[i]++
		}
		if s.open[key] = slices.DeleteFunc(open, func(sweeps int) bool { return sweeps > gang.KeptSweeps }); len(s.open[key]) == 0 {
			delete(s.open, key)
		}
	}
}

// Replacements returns those of a workload's waiting members that may start though their queue is paused:
// all, for a running gang that lacks members, and otherwise one for each like pod that the queue has lost.
func (h *History) Replacements(w *Workload, waiting []*Pod, queue string) (replacements []*Pod) {
	for _, pod := range waiting {
		if open := h.losses.open; !pod.replacement && len(open) > 0 {
			if key := (loss{successionOf(pod), ClassOf(pod, queue)}); len(open[key]) > 0 {
				pod.replacement, open[key] = true, open[key][1:]
			}
		}
		if pod.replacement {
			replacements = append(replacements, pod)
		}
	}
	if w.Tally.Placed > 0 && w.Tally.Need() > 0 {
		return waiting
	} else if len(replacements) < w.Tally.Step() {
		return nil
	}
	return replacements
}
