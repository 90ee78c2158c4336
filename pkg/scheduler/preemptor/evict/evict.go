// Package evict carries out a decision to evict, off the scheduling goroutine.
package evict

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/scheduler/lease"
	"muster.dev/muster/pkg/scheduler/metrics"
)

const (
	requestsInFlight = 32
	waveSize         = 128
	// signature begins the message of every condition that muster writes, and gangSignature ends those of a gang that goes whole.
	signature     = "muster: "
	gangSignature = " Its gang goes whole."
)

var (
	briefRetries = wait.Backoff{Steps: 5, Duration: 100 * time.Millisecond, Factor: 2.5}
	// A gang that has lost a member is useless, so the others are pursued for good.
	endlessRetries = wait.Backoff{Steps: 1 << 30, Duration: time.Second, Factor: 2, Cap: time.Minute}
)

// Victim is a pod to evict.
type Victim struct {
	Pod *v1.Pod
	// Message says who takes its place and by which rule.
	Message string
	// Gang is the same for victims that go whole, and empty for one that goes alone.
	Gang string
	// Rule and GPUSeconds are for the metrics.
	Rule       string
	GPUSeconds float64
	// AwaitBinding is set if the pod's Binding is on its way. Should that fail, the pod waits again and is left alone.
	AwaitBinding func(context.Context) bool
}

// Request is the victims of one decision.
type Request struct {
	Victims []Victim
	// Reason is that of the victims' events. Preemptor is their related object, or nil.
	Reason    string
	Preemptor *v1.Pod
	Recorder  events.EventRecorder
	// Prepare, if not nil, must succeed before anyone is touched.
	Prepare func(context.Context) error
	// Resumed means that the victims are marked already, and the rest of their gang has gone.
	Resumed bool
	// Withdrawn closes if the room is no longer wanted. It spares the waves whose deletions have not begun.
	Withdrawn <-chan struct{}
}

// Outcome names the victims that were not evicted.
type Outcome struct {
	Spared []Victim
	// Refused has the error for those of them that the API server would not evict.
	Refused map[types.UID]error
	// Retrying has those whose gang has lost other members, and whose deletion is tried until it works.
	Retrying sets.Set[types.UID]
}

// Evictor deletes pods.
type Evictor struct {
	client    kubernetes.Interface
	lease     *lease.Fence
	slots     chan struct{}
	onRequest func()
}

// New returns an evictor whose requests share one bound on calls in flight. It calls onRequest before each. fence may be nil.
func New(client kubernetes.Interface, fence *lease.Fence, onRequest func()) *Evictor {
	return &Evictor{client: client, lease: fence, slots: make(chan struct{}, requestsInFlight), onRequest: onRequest}
}

// Run carries out a request and calls done. It may go on after that, for members of a broken gang.
func (e *Evictor) Run(ctx context.Context, request Request, done func(Outcome)) {
	request.Victims = slices.DeleteFunc(slices.Clone(request.Victims), func(victim Victim) bool { return victim.AwaitBinding != nil && !victim.AwaitBinding(ctx) })

	// 1. Ask first, so that one refusal does not leave the others evicted for nothing.
	if !request.Resumed {
		refused := e.each(ctx, request.Victims, func(ctx context.Context, victim Victim) error { return e.delete(ctx, victim, metav1.DryRunAll) })
		if len(refused) > 0 || request.withdrawn() || request.Prepare != nil && request.Prepare(ctx) != nil {
			done(Outcome{Spared: request.Victims, Refused: refused})
			return
		}
	}

	// 2. Evict in waves, so that the first victims exit meanwhile, and a plan that breaks costs no more of them.
	var outcome Outcome
	for _, wave := range waves(request.Victims) {
		if len(outcome.Spared) > 0 {
			outcome.Spared = append(outcome.Spared, wave...)
		} else {
			outcome = e.evictWave(ctx, request, wave)
		}
	}
	done(outcome)

	// 3. Finish the gangs that have lost some members.
	e.retryForever(ctx, request, slices.DeleteFunc(slices.Clone(outcome.Spared), func(victim Victim) bool { return !outcome.Retrying.Has(victim.Pod.UID) }))
}

// waves splits victims into runs of about waveSize, and never splits a gang.
func waves(victims []Victim) (split [][]Victim) {
	waveOf := map[string]int{}
	for _, victim := range victims {
		at, known := waveOf[victim.Gang]
		if !known || victim.Gang == "" {
			if len(split) == 0 || len(split[len(split)-1]) >= waveSize {
				split = append(split, nil)
			}
			at = len(split) - 1
			waveOf[victim.Gang] = at
		}
		split[at] = append(split[at], victim)
	}
	return split
}

// evictWave marks all before it deletes any, so that a new leader can finish a gang.
func (e *Evictor) evictWave(ctx context.Context, request Request, wave []Victim) Outcome {
	if !request.Resumed {
		refused := e.each(ctx, wave, func(ctx context.Context, victim Victim) error { return e.mark(ctx, victim, v1.ConditionTrue) })
		if len(refused) > 0 || request.withdrawn() {
			e.unmark(ctx, wave)
			return Outcome{Spared: wave, Refused: refused}
		}
	}
	outcome := Outcome{Retrying: sets.New[types.UID](), Refused: e.each(ctx, wave, func(ctx context.Context, victim Victim) error { return e.delete(ctx, victim) })}
	broken := map[string]bool{}
	for _, victim := range wave {
		if outcome.Refused[victim.Pod.UID] != nil {
			outcome.Spared = append(outcome.Spared, victim)
		} else {
			broken[victim.Gang] = victim.Gang != ""
			request.announce(victim)
		}
	}
	var calledOff []Victim
	for _, victim := range outcome.Spared {
		if request.Resumed || broken[victim.Gang] {
			outcome.Retrying.Insert(victim.Pod.UID)
		} else {
			calledOff = append(calledOff, victim)
		}
	}
	e.unmark(ctx, calledOff)
	return outcome
}

func (e *Evictor) unmark(ctx context.Context, victims []Victim) {
	e.each(ctx, victims, func(ctx context.Context, victim Victim) error { return e.mark(ctx, victim, v1.ConditionFalse) })
}

func (e *Evictor) retryForever(ctx context.Context, request Request, stragglers []Victim) {
	for delay := endlessRetries.DelayFunc(); len(stragglers) > 0; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay()):
		}
		refused := e.each(ctx, stragglers, func(ctx context.Context, victim Victim) error { return e.delete(ctx, victim) })
		stragglers = slices.DeleteFunc(stragglers, func(victim Victim) bool {
			if refused[victim.Pod.UID] == nil {
				request.announce(victim)
			}
			return refused[victim.Pod.UID] == nil
		})
	}
}

func (r *Request) withdrawn() bool {
	select {
	case <-r.Withdrawn:
		return true
	default:
		return false
	}
}

func (r *Request) announce(victim Victim) {
	metrics.Evictions.WithLabelValues(victim.Rule).Inc()
	metrics.EvictedGPUSeconds.WithLabelValues(victim.Rule).Add(victim.GPUSeconds)
	r.Recorder.Eventf(victim.Pod, r.Preemptor, v1.EventTypeNormal, r.Reason, "Preempting", "%s", victim.text())
}

func (v Victim) text() string {
	if v.Gang != "" {
		return v.Message + gangSignature
	}
	return v.Message
}

// each sends a request for every victim, and returns the errors that outlast a few retries.
func (e *Evictor) each(ctx context.Context, victims []Victim, send func(context.Context, Victim) error) map[types.UID]error {
	var mutex sync.Mutex
	failed := map[types.UID]error{}
	passing := func(err error) bool {
		return ctx.Err() == nil && !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err)
	}
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), requestsInFlight, len(victims), func(i int) {
		err := retry.OnError(briefRetries, passing, func() error {
			e.slots <- struct{}{}
			defer func() { <-e.slots }()
			ctx, done, err := e.lease.Pass(ctx)
			if err != nil {
				return err
			}
			defer done()
			e.onRequest()
			return errors.Join(ctx.Err(), send(ctx, victims[i]))
		})
		if err == nil {
			return
		}
		if ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot evict a pod", "pod", klog.KObj(victims[i].Pod))
		}
		mutex.Lock()
		defer mutex.Unlock()
		failed[victims[i].Pod.UID] = err
	})
	return failed
}

// delete succeeds also if the pod is gone, or another has taken its name.
func (e *Evictor) delete(ctx context.Context, victim Victim, dryRun ...string) error {
	pod := victim.Pod
	err := e.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID)), DryRun: dryRun})
	return e.unlessGone(ctx, pod, err)
}

func (e *Evictor) mark(ctx context.Context, victim Victim, status v1.ConditionStatus) error {
	pod := victim.Pod
	condition := v1.PodCondition{Type: v1.DisruptionTarget, Status: status, Reason: v1.PodReasonPreemptionByScheduler,
		Message: signature + victim.text(), ObservedGeneration: pod.Generation, LastTransitionTime: metav1.Now()}
	if status == v1.ConditionFalse {
		condition.Message = signature + "the eviction was called off."
	}
	encoded, err := json.Marshal(condition)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":{"conditions":[%s]}}`, pod.UID, encoded)
	_, err = e.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return e.unlessGone(ctx, pod, err)
}

// unlessGone drops an error about a pod that no longer exists. A failed UID
// precondition looks like any other conflict or invalid patch, so it asks.
func (e *Evictor) unlessGone(ctx context.Context, pod *v1.Pod, err error) error {
	if apierrors.IsConflict(err) || apierrors.IsInvalid(err) {
		current, getErr := e.client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(getErr) || getErr == nil && current.UID != pod.UID {
			return nil
		}
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// MarkedWithGang returns the message of a pod that muster marked to go with its whole gang, and when it did.
func MarkedWithGang(pod *v1.Pod) (message string, at time.Time, marked bool) {
	for _, condition := range pod.Status.Conditions {
		if text, signed := strings.CutPrefix(condition.Message, signature); signed && condition.Type == v1.DisruptionTarget && condition.Status == v1.ConditionTrue {
			message, marked = strings.CutSuffix(text, gangSignature)
			return message, condition.LastTransitionTime.Time, marked
		}
	}
	return "", time.Time{}, false
}
