package why

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
)

// commonEvents leaves out what every pod has, which is nearly all events.
const commonEvents = "reason!=Scheduled,reason!=FailedScheduling,reason!=SuccessfulCreate,reason!=Pulling,reason!=Pulled,reason!=Created,reason!=Started,reason!=Killing"

// history has events by their object, the latest first.
type history map[types.UID][]*v1.Event

func loadHistory(ctx context.Context, clients snapshot.Clients, namespace string) (history, error) {
	events, err := snapshot.List[v1.Event](ctx, clients.Kube.CoreV1().Events(namespace).List, metav1.ListOptions{FieldSelector: commonEvents})
	slices.SortStableFunc(events, func(a, b *v1.Event) int { return lastSeen(b).Compare(lastSeen(a)) })
	h := history{}
	for _, event := range events {
		h[event.InvolvedObject.UID] = append(h[event.InvolvedObject.UID], event)
	}
	return h, err
}

// latest returns an object's last event with one of the reasons, or nil.
func (h history) latest(object types.UID, reasons ...string) *v1.Event {
	for _, event := range h[object] {
		if object != "" && slices.Contains(reasons, event.Reason) {
			return event
		}
	}
	return nil
}

// latestWarning returns the last warning about any of the objects but pods, or nil.
func (h history) latestWarning(objects sets.Set[types.UID]) (last *v1.Event) {
	for object := range objects {
		for _, event := range h[object] {
			if event.Type == v1.EventTypeWarning && event.InvolvedObject.Kind != "Pod" && (last == nil || lastSeen(event).After(lastSeen(last))) {
				last = event
			}
		}
	}
	return last
}

func lastSeen(event *v1.Event) time.Time {
	times := []time.Time{event.CreationTimestamp.Time, event.EventTime.Time, event.LastTimestamp.Time}
	if event.Series != nil {
		times = append(times, event.Series.LastObservedTime.Time)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// madeBy matches the names that controllers give an owner's pods. An event has no more of a pod that is gone.
func madeBy(owner string) func(pod string) bool {
	return regexp.MustCompile(`^` + regexp.QuoteMeta(owner) + `(-\d+|(-\d+)?-[bcdfghjklmnpqrstvwxz2456789]{5})$`).MatchString
}

// lastEviction returns the last eviction of a pod with such a name, or nil.
func (h history) lastEviction(namespace string, named func(pod string) bool) (last *v1.Event) {
	for object := range h {
		event := h.latest(object, "Preempted", "GangStartUndone", "GangRestarted")
		if event != nil && event.Namespace == namespace && named(event.InvolvedObject.Name) && (last == nil || lastSeen(event).After(lastSeen(last))) {
			last = event
		}
	}
	return last
}

// addEvictionFrom is for the pods of a Job or a gang. An earlier Job may have had its name.
func (e *Explainer) addEvictionFrom(a *Answer, namespace, name string) {
	last := e.history.lastEviction(namespace, madeBy(name))
	if last != nil && !slices.ContainsFunc(e.Jobs, func(job *batchv1.Job) bool {
		return job.Namespace == namespace && job.Name == name && job.CreationTimestamp.After(lastSeen(last))
	}) {
		e.noteEviction(a, last)
	}
}

func (e *Explainer) addEvictionOfPod(a *Answer, namespace, name string) {
	if last := e.history.lastEviction(namespace, func(pod string) bool { return pod == name }); last != nil {
		e.noteEviction(a, last)
	}
}

func (e *Explainer) noteEviction(a *Answer, event *v1.Event) {
	a.add(Note, "Evicted", "pod %s, %s ago: %s", event.InvolvedObject.Name, term.Age(e.Now, lastSeen(event)), strings.TrimSpace(event.Message))
}
