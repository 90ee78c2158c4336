package why

import (
	"context"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/pkg/cli/fit"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
)

// Subject is what a user asks about.
type Subject struct {
	// Kind is "pod", "job" or "gang".
	Kind, Namespace, Name string
}

var kinds = map[string]string{
	"pod": "pod", "pods": "pod", "po": "pod",
	"job": "job", "jobs": "job", "job.batch": "job", "jobs.batch": "job",
	"gang": "gang", "gangs": "gang", "podgroup": "gang", "podgroups": "gang", "pg": "gang",
}

// Parse reads "NAME", "KIND/NAME" or "KIND NAME", as kubectl does.
func Parse(namespace string, args []string) (Subject, error) {
	text := strings.Join(args, "/")
	kind, name, found := strings.Cut(text, "/")
	if !found {
		kind, name = "pod", text
	}
	if kinds[strings.ToLower(kind)] == "" || name == "" || strings.Contains(name, "/") {
		return Subject{}, fmt.Errorf("%q is none of POD, job/NAME and gang/NAME; give a namespace with -n", text)
	}
	return Subject{Kind: kinds[strings.ToLower(kind)], Namespace: namespace, Name: name}, nil
}

func (s Subject) String() string { return s.Kind + " " + s.Namespace + "/" + s.Name }

func (s Subject) notFound() error {
	return fmt.Errorf("%s %q not found in namespace %q", s.Kind, s.Name, s.Namespace)
}

// Ask reads the cluster and explains the subject.
func Ask(ctx context.Context, clients snapshot.Clients, subject Subject) (*Answer, error) {
	var job *batchv1.Job
	if subject.Kind == "job" {
		var err error
		if job, err = clients.Kube.BatchV1().Jobs(subject.Namespace).Get(ctx, subject.Name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return nil, subject.notFound()
		} else if err != nil {
			return nil, err
		}
	}
	s, err := snapshot.Load(ctx, clients, subject.Namespace)
	if err != nil {
		return nil, err
	}
	e, err := NewExplainer(ctx, clients, s, subject.Namespace)
	if err != nil {
		return nil, err
	}
	var answer *Answer
	switch subject.Kind {
	case "job":
		answer = e.Job(job)
	case "gang":
		answer = e.gangNamed(subject)
	default:
		answer = e.podNamed(subject)
	}
	if answer == nil {
		return nil, subject.notFound()
	}
	answer.Subject = subject.String()
	if answer.State == Waiting {
		answer.Hidden = s.Hidden
	}
	return answer, nil
}

// Explainer answers for any work in a snapshot.
type Explainer struct {
	*fit.Calculator
	history history
}

// NewExplainer reads the events of a namespace, or of all for "".
func NewExplainer(ctx context.Context, clients snapshot.Clients, s *snapshot.Snapshot, namespace string) (*Explainer, error) {
	history, err := loadHistory(ctx, clients, namespace)
	if apierrors.IsForbidden(err) {
		s.Hidden, err = append(s.Hidden, snapshot.Events), nil
	}
	return &Explainer{Calculator: fit.New(s), history: history}, err
}

func (e *Explainer) podNamed(subject Subject) *Answer {
	at := slices.IndexFunc(e.Pods, func(pod *v1.Pod) bool { return pod.Namespace == subject.Namespace && pod.Name == subject.Name })
	if at >= 0 {
		return e.pod(e.Pods[at])
	}
	a := &Answer{State: Evicted}
	e.addEviction(a, subject.Namespace, func(name string) bool { return name == subject.Name })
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
		addGates(a, object)
	default:
		a = e.Workload(pod.Workload)
	}
	// A StatefulSet's pod comes back under its name.
	e.addEviction(a, object.Namespace, func(name string) bool { return name == object.Name })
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

func (e *Explainer) gangNamed(subject Subject) *Answer {
	var found *Answer
	for workload := range e.Ledger.Workloads() {
		// Gangs of earlier runs may have the same name.
		if workload.IsGang() && workload.Key.Namespace == subject.Namespace && workload.Key.Name == subject.Name {
			if a := e.Workload(workload); found == nil || found.State == Finished || a.State == Waiting {
				found = a
			}
		}
	}
	for _, group := range e.Groups {
		if found == nil && group.Key.Namespace == subject.Namespace && group.Key.Name == subject.Name {
			found = e.Group(group)
		}
	}
	if found != nil {
		e.addEviction(found, subject.Namespace, madeBy(subject.Name))
	}
	return found
}
