// Package evict carries out a decision to evict, off the scheduling goroutine.
package evict

import (
	"context"
	"errors"
	"slices"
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
)

var (
	briefRetries = wait.Backoff{Steps: 5, Duration: 100 * time.Millisecond, Factor: 2.5}
	// A gang that has lost a member is useless, and a spared pod must count for its Job again, so both are pursued for good.
	endlessRetries = wait.Backoff{Steps: 1 << 30, Duration: time.Second, Factor: 2, Cap: time.Minute}
)

// Victim is a pod to evict.
type Victim struct {
	Pod *v1.Pod
	// Message says who takes its place and by which rule.
	Message string
	// Gang is the same for victims that go whole, and empty for one that goes alone.
	Gang string
	// InSegment means that those are only a segment of their gang.
	InSegment bool
	// Requeue keeps the pod's end from the count of its Job, if it has one that allows that.
	Requeue bool
	// Rule and GPUSeconds are for the metrics.
	Rule       string
	GPUSeconds float64
	// AwaitBinding is set if the pod's Binding is on its way. Should that fail, the pod waits again and is left alone.
	AwaitBinding func(context.Context) bool
}

// target is a victim, and what the requests about it have found out.
type target struct {
	Victim
	job jobTerms
	// finished means that the pod ended by itself first. Its result stands, and it is not deleted.
	finished bool
	// claimed means that another request was evicting it when it was to be spared.
	claimed bool
}

// refusals has the error for each pod whose request failed.
type refusals map[types.UID]error

func (r refusals) has(victim *target) bool { return r[victim.Pod.UID] != nil }

func those(victims []*target, matches func(*target) bool) []*target {
	return slices.DeleteFunc(slices.Clone(victims), func(victim *target) bool { return !matches(victim) })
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
	jobs      *Jobs
	lease     *lease.Fence
	slots     chan struct{}
	onRequest func()
	claims    claims
}

// New returns an evictor whose requests share one bound on calls in flight. It calls onRequest before each. jobs and fence may be nil.
func New(client kubernetes.Interface, jobs *Jobs, fence *lease.Fence, onRequest func()) *Evictor {
	return &Evictor{client: client, jobs: jobs, lease: fence, slots: make(chan struct{}, requestsInFlight), onRequest: onRequest,
		claims: claims{count: map[types.UID]int{}}}
}

// progress is what is left of a request after some of its waves.
type progress struct {
	spared  []*target
	refused refusals
	// stragglers are spared only for now, and unrestored pods still bear the eviction's writes.
	stragglers, unrestored []*target
}

func (p *progress) outcome() Outcome {
	outcome := Outcome{Refused: p.refused, Retrying: sets.New[types.UID]()}
	for _, victim := range p.spared {
		outcome.Spared = append(outcome.Spared, victim.Victim)
	}
	for _, victim := range p.stragglers {
		outcome.Retrying.Insert(victim.Pod.UID)
	}
	return outcome
}

// Run carries out a request and calls done. It may go on after that, for members of a broken gang and for pods that it spared.
func (e *Evictor) Run(ctx context.Context, request Request, done func(Outcome)) {
	var victims []*target
	for _, victim := range request.Victims {
		if victim.AwaitBinding == nil || victim.AwaitBinding(ctx) {
			victims = append(victims, &target{Victim: victim})
		}
	}

	// 1. Ask first, so that one refusal does not leave the others evicted for nothing.
	if !request.Resumed {
		refused := e.each(ctx, victims, func(ctx context.Context, victim *target) error { return e.delete(ctx, victim, metav1.DryRunAll) })
		if len(refused) > 0 || request.withdrawn() || request.Prepare != nil && request.Prepare(ctx) != nil {
			done((&progress{spared: victims, refused: refused}).outcome())
			return
		}
	}

	// 2. Evict in waves, so that the first victims exit meanwhile, and a plan that breaks costs no more of them.
	e.claims.add(victims, 1)
	var left progress
	for _, wave := range waves(victims) {
		if len(left.spared) > 0 {
			left.spared = append(left.spared, wave...)
		} else {
			e.evictWave(ctx, request, wave, &left)
		}
	}
	e.claims.add(left.stragglers, 1)
	e.claims.add(victims, -1)
	done(left.outcome())

	// 3. Finish the gangs that have lost some members, and restore the pods that stay.
	go retryForever(ctx, left.unrestored, e.spareUnclaimed)
	retryForever(ctx, left.stragglers, func(ctx context.Context, stragglers []*target) []*target {
		tracked := e.requeue(ctx, stragglers)
		refused := e.deleteAll(ctx, request, slices.DeleteFunc(slices.Clone(stragglers), tracked.has))
		return those(stragglers, func(victim *target) bool { return tracked.has(victim) || refused.has(victim) })
	})
	e.claims.add(left.stragglers, -1)
	e.spareForever(ctx, those(left.stragglers, hasFinished))
}

// waves splits victims into runs of about waveSize, and never splits a gang.
func waves(victims []*target) (split [][]*target) {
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
// It also requeues all first, because the members of a gang fail as soon as one of them has gone.
func (e *Evictor) evictWave(ctx context.Context, request Request, wave []*target, left *progress) {
	if !request.Resumed {
		left.refused = e.each(ctx, wave, e.mark)
	}
	certain := len(left.refused) == 0 && !request.withdrawn()
	if certain {
		left.refused = e.requeue(ctx, wave)
		certain = len(left.refused) == 0 && !request.withdrawn()
	}
	left.spared = wave
	broken := map[string]bool{}
	if certain {
		left.refused = e.deleteAll(ctx, request, wave)
		left.spared = those(wave, left.refused.has)
		for _, victim := range wave {
			if !victim.finished && !left.refused.has(victim) {
				broken[victim.Gang] = victim.Gang != ""
			}
		}
	}
	straggles := func(victim *target) bool { return request.Resumed || broken[victim.Gang] }
	left.stragglers = those(left.spared, straggles)
	staying := those(wave, func(victim *target) bool {
		return victim.finished || !straggles(victim) && (!certain || left.refused.has(victim))
	})
	left.unrestored = append(left.unrestored, e.spare(ctx, staying)...)
}

// requeue untracks the victims whose Jobs allow it.
func (e *Evictor) requeue(ctx context.Context, victims []*target) refusals {
	wanted := those(victims, func(victim *target) bool { return victim.Requeue && !victim.finished })
	return e.each(ctx, wanted, func(ctx context.Context, victim *target) (err error) {
		victim.job, err = e.jobs.termsFor(ctx, victim.Pod)
		if err != nil || !victim.job.requeued() {
			return err
		}
		return e.untrack(ctx, victim)
	})
}

func hasFinished(victim *target) bool { return victim.finished }

// deleteAll deletes the victims that have not finished, and announces those that go.
func (e *Evictor) deleteAll(ctx context.Context, request Request, victims []*target) refusals {
	victims = slices.DeleteFunc(slices.Clone(victims), hasFinished)
	refused := e.each(ctx, victims, func(ctx context.Context, victim *target) error { return e.delete(ctx, victim) })
	for _, victim := range victims {
		if !refused.has(victim) {
			request.announce(victim)
		}
	}
	return refused
}

// retryForever pauses before each attempt, which returns the victims that need another.
func retryForever(ctx context.Context, victims []*target, attempt func(context.Context, []*target) []*target) {
	for delay := endlessRetries.DelayFunc(); len(victims) > 0; victims = attempt(ctx, victims) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay()):
		}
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

func (r *Request) announce(victim *target) {
	metrics.Evictions.WithLabelValues(victim.Rule).Inc()
	metrics.EvictedGPUSeconds.WithLabelValues(victim.Rule).Add(victim.GPUSeconds)
	r.Recorder.Eventf(victim.Pod, r.Preemptor, v1.EventTypeNormal, r.Reason, "Preempting", "%s%s", victim.text(), victim.job.note())
}

func (v Victim) text() string {
	if v.InSegment {
		return v.Message + " Its segment goes whole."
	} else if v.Gang != "" {
		return v.Message + gangSignature
	}
	return v.Message
}

// each sends a request for every victim, and returns the errors that outlast a few retries.
func (e *Evictor) each(ctx context.Context, victims []*target, send func(context.Context, *target) error) refusals {
	var mutex sync.Mutex
	failed := refusals{}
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
