package why

import (
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"muster.dev/muster/pkg/cli/fit"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/subject"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
)

// Ask explains a subject of a snapshot.
func Ask(ctx context.Context, clients snapshot.Clients, s *snapshot.Snapshot, named subject.Subject) (*Answer, error) {
	found, err := subject.Find(ctx, clients, s, named)
	if err != nil {
		return nil, err
	}
	e, err := NewExplainer(ctx, clients, s, named.Namespace)
	if err != nil {
		return nil, err
	}
	var answer *Answer
	switch named.Kind {
	case subject.Pod:
		answer = e.podNamed(found)
	case subject.Gang:
		answer = e.gangNamed(found)
	default:
		if answer, err = e.owner(found); err != nil {
			return nil, err
		}
	}
	if answer == nil {
		return nil, named.NotFound()
	}
	answer.Subject = found.String()
	if answer.State == Waiting {
		answer.Hidden = e.Hidden
	}
	return answer, nil
}

// Explainer answers for any work in a snapshot.
type Explainer struct {
	*fit.Calculator
	// Hidden is the snapshot's, and the events if they are.
	Hidden  []snapshot.Sight
	history history
	// counted is what Listed has used of its budget.
	counted int
}

// NewExplainer reads the events of a namespace, or of all for "".
func NewExplainer(ctx context.Context, clients snapshot.Clients, s *snapshot.Snapshot, namespace string) (e *Explainer, err error) {
	e = WithoutEvents(s)
	if e.history, err = loadHistory(ctx, clients, namespace); apierrors.IsForbidden(err) {
		e.Hidden, err = append(slices.Clip(e.Hidden), snapshot.Events), nil
	}
	return e, err
}

// WithoutEvents makes no request. It cannot tell why pods were not created, or who evicted one.
func WithoutEvents(s *snapshot.Snapshot) *Explainer {
	return &Explainer{Calculator: fit.New(s), Hidden: s.Hidden}
}

func (e *Explainer) podNamed(found *subject.Found) *Answer {
	if len(found.Pods) > 0 {
		return e.pod(found.Pods[0])
	}
	a := &Answer{State: Evicted}
	e.addEvictionOfPod(a, found.Namespace, found.Name)
	if len(a.Steps) == 0 {
		return nil
	}
	return a
}

func (e *Explainer) pod(object *v1.Pod) *Answer {
	a, pod := &Answer{}, e.Ledger.Pod(object.UID)
	leaving := snapshot.Finished(object) || object.DeletionTimestamp != nil
	switch disruption := snapshot.Condition(object, v1.DisruptionTarget); {
	case leaving && disruption.Status == v1.ConditionTrue:
		a.State = Evicted
		a.add(Note, "Evicted", "%s ago: %s", term.Age(e.Now, disruption.LastTransitionTime.Time), strings.TrimPrefix(disruption.Message, "muster: "))
		return a
	case snapshot.Finished(object):
		a.State = Finished
		a.add(Note, "Pod", "%s %s ago. %s", object.Status.Phase, term.Age(e.Now, gang.EndedAt(object)), object.Status.Message)
	case leaving:
		a.State = Terminating
	case pod.Stage == gang.Placed:
		a.State = Placed
		a.add(Passes, "Node", "%s; the pod is %s%s", pod.Node, object.Status.Phase, kubeletWait(object))
		if pod.Workload.IsGang() {
			e.addPlaced(a, pod.Workload)
		}
		e.addEnd(a, []*ledger.Pod{pod})
	case pod.Stage == gang.Gated:
		a = e.waitingSince(object.CreationTimestamp.Time)
		e.addGates(a, object)
	default:
		a = e.Workload(pod.Workload)
	}
	// A StatefulSet's pod comes back under its name.
	e.addEvictionOfPod(a, object.Namespace, object.Name)
	return a
}

// kubeletWait says what keeps a scheduled pod from running.
func kubeletWait(pod *v1.Pod) string {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil {
			return strings.TrimSpace(fmt.Sprintf(", and the kubelet says of container %s: %s %s", container.Name, waiting.Reason, waiting.Message))
		}
	}
	return ""
}

func (e *Explainer) gangNamed(found *subject.Found) *Answer {
	var answer *Answer
	for workload := range e.Ledger.Workloads() {
		// Gangs of earlier runs may have the same name.
		if subject.Of(workload) == found.Subject {
			if a := e.Workload(workload); answer == nil || answer.State == Finished || a.State == Waiting {
				answer = a
			}
		}
	}
	if answer == nil && len(found.Groups) > 0 {
		answer = e.Group(found.Groups[0])
	}
	if answer != nil {
		e.addEvictionFrom(answer, found.Namespace, found.Name)
	}
	return answer
}
