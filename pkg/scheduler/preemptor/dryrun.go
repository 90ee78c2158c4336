package preemptor

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
)

// namedVictims is how many victims one event names.
const namedVictims = 12

// DryRun names in events, once, whom the workload would have evicted for a purpose.
func (p *Preemptor) DryRun(w *hooks.QueuedWorkload, purpose string, victims []*ledger.Pod) {
	own, note := p.historyOf(w.Workload), fmt.Sprintf("dryRun: would evict %s to %s.", listPods(victims), purpose)
	if note == own.dryRunNote {
		return
	}
	own.dryRunNote = note
	first := w.Waiting[0].Object
	recorder := p.options.Events.Recorder(first.Spec.SchedulerName)
	recorder.Eventf(first, nil, v1.EventTypeNormal, "WouldEvict", "Preempting", "%s", note)
	for _, victim := range victims {
		recorder.Eventf(victim.Object, first, v1.EventTypeNormal, "WouldBeEvicted", "Preempting", "dryRun: would be evicted to %s for %s.", purpose, w.Key)
	}
}

func listPods(pods []*ledger.Pod) string {
	names := make([]string, len(pods))
	for i, pod := range pods {
		names[i] = klog.KObj(pod.Object).String()
	}
	slices.Sort(names)
	if len(names) > namedVictims {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:namedVictims], ", "), len(names)-namedVictims)
	}
	return strings.Join(names, ", ")
}
