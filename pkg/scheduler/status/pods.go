package status

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/scheduler/traffic"
)

const (
	podWorkers   = 8
	flushWorkers = 16
	// remindAfter is half the time that the API server keeps an event by default.
	remindAfter = 30 * time.Minute
)

// Waiting is what a waiting pod's status should say.
type Waiting struct {
	diagnosis.Status
	// identity is the diagnosis less its moving numbers. The status is rewritten only when it changes.
	identity string
	// Nominated is a node that is held for the pod, or empty.
	Nominated string
}

// NewWaiting renders a diagnosis, once for any number of pods.
func NewWaiting(d *diagnosis.Diagnosis) Waiting {
	return Waiting{Status: d.Status(), identity: d.Identity()}
}

// Pods keeps waiting pods' PodScheduled conditions, diagnoses and nominations.
type Pods struct {
	client  kubernetes.Interface
	lister  corelisters.PodLister
	events  *Events
	traffic *traffic.Traffic
	queue   workqueue.TypedRateLimitingInterface[types.UID]

	mutex   sync.Mutex
	entries map[types.UID]*podEntry
}

type podEntry struct {
	// writing lets one write for the pod run at a time.
	writing sync.Mutex
	// latest is the pod as last written or seen, for when the informer is behind. It needs writing.
	latest *v1.Pod
	// doubtful means that a failed write may have worked, whatever the informer shows so far. It needs writing.
	doubtful bool

	// overwritten means that the cycle may have nominated the pod since it was last written.
	overwritten atomic.Bool

	wanted Waiting
	// estimate is nil until this leader has one, and what is stored stays until then.
	estimate *diagnosis.Estimate
	asked    time.Time
	// reminded is when the pod's last FailedScheduling event was due.
	reminded time.Time
}

// NewPods returns a writer that writes nothing until Run, and ends with ctx.
func NewPods(ctx context.Context, client kubernetes.Interface, lister corelisters.PodLister, events *Events, traffic *traffic.Traffic) *Pods {
	return &Pods{client: client, lister: lister, events: events, traffic: traffic, queue: newRetryQueue[types.UID](ctx), entries: map[types.UID]*podEntry{}}
}

// Set says why a pod waits.
func (p *Pods) Set(pod *v1.Pod, waiting Waiting) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	entry, known := p.entries[pod.UID]
	if !known {
		entry = &podEntry{latest: pod}
		p.entries[pod.UID] = entry
	} else if last := entry.wanted; last.identity == waiting.identity && last.Nominated == waiting.Nominated && !entry.overwritten.Load() {
		return
	}
	entry.wanted, entry.asked, entry.reminded = waiting, time.Now(), time.Now()
	p.queue.Add(pod.UID)
}

// SetEstimate adds to what Set has said of a pod. It is false if that is nothing.
func (p *Pods) SetEstimate(uid types.UID, estimate diagnosis.Estimate) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	entry := p.entries[uid]
	if entry != nil {
		entry.estimate, entry.asked = &estimate, time.Now()
		p.queue.Add(uid)
	}
	return entry != nil
}

// estimateOf returns what a pod is to say, given what it says now.
func (p *Pods) estimateOf(entry *podEntry, stored diagnosis.Estimate) diagnosis.Estimate {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return ptr.Deref(entry.estimate, stored)
}

// NoteReturn makes the next Set write, because the cycle nominates a pod that it must prepare a node for.
func (p *Pods) NoteReturn(uid types.UID) {
	if entry, _, _ := p.read(uid); entry != nil {
		entry.overwritten.Store(true)
	}
}

// Remind repeats a pod's FailedScheduling event, if the last one is old enough to expire before long.
func (p *Pods) Remind(pod *v1.Pod) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if entry := p.entries[pod.UID]; entry != nil && time.Since(entry.reminded) >= remindAfter {
		entry.reminded = time.Now()
		p.failedScheduling(pod, entry.wanted)
	}
}

func (p *Pods) failedScheduling(pod *v1.Pod, why Waiting) {
	p.events.Recorder(pod.Spec.SchedulerName).Eventf(pod, nil, v1.EventTypeWarning, "FailedScheduling", "Scheduling", "%s", why.Message)
}

// MayHaveDiagnosis reports whether the pod has the annotation, or a write of it may be on its way.
func (p *Pods) MayHaveDiagnosis(pod *v1.Pod) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.entries[pod.UID] != nil || pod.Annotations[v1alpha1.DiagnosisAnnotation] != ""
}

// Forget drops a pod that is bound or gone.
func (p *Pods) Forget(uid types.UID) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	delete(p.entries, uid)
}

// Run writes until ctx ends.
func (p *Pods) Run(ctx context.Context) {
	drain(ctx, p.queue, podWorkers, func(uid types.UID) bool {
		err := p.write(ctx, uid, true)
		if err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil && p.queue.NumRequeues(uid) == 0 {
			klog.FromContext(ctx).Error(err, "Cannot write why a pod waits; retrying", "uid", uid)
		}
		return err == nil
	})
}

// Flush returns once the pods' status is as last Set.
func (p *Pods) Flush(ctx context.Context, uids []types.UID) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(flushWorkers)
	for _, uid := range uids {
		group.Go(func() error {
			backoff := wait.Backoff{Steps: 7, Duration: 20 * time.Millisecond, Factor: 2}
			return retry.OnError(backoff, func(error) bool { return ctx.Err() == nil }, func() error { return p.write(ctx, uid, false) })
		})
	}
	return group.Wait()
}

func (p *Pods) read(uid types.UID) (entry *podEntry, wanted Waiting, asked time.Time) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	entry = p.entries[uid]
	if entry == nil {
		return nil, Waiting{}, time.Time{}
	}
	return entry, entry.wanted, entry.asked
}

func (p *Pods) write(ctx context.Context, uid types.UID, yielding bool) error {
	entry, _, asked := p.read(uid)
	if entry == nil {
		return nil
	}
	if yielding {
		p.traffic.YieldToBinds(ctx, asked)
	}
	entry.writing.Lock()
	defer entry.writing.Unlock()
	current, wanted, _ := p.read(uid)
	pod, err := p.lister.Pods(entry.latest.Namespace).Get(entry.latest.Name)
	if current != entry || err != nil || pod.UID != uid || pod.Spec.NodeName != "" {
		return nil //nolint:nilerr // a pod that is not found has nothing to say
	}
	if order, err := resourceversion.CompareResourceVersion(entry.latest.ResourceVersion, pod.ResourceVersion); err == nil && order > 0 {
		pod = entry.latest
	}
	entry.doubtful = entry.overwritten.Swap(false) || entry.doubtful
	// What an earlier leader wrote for the same cause stays, too.
	stored := cmp.Or(diagnosis.Stored(pod), &diagnosis.Diagnosis{})
	sameCause, estimate := stored.Identity() == wanted.identity, p.estimateOf(entry, stored.Estimate)
	if sameCause && !entry.doubtful && pod.Status.NominatedNodeName == wanted.Nominated && estimate.Equal(stored.Estimate) {
		return nil
	}
	wanted.Status = wanted.With(estimate)
	_, old := podutil.GetPodCondition(&pod.Status, v1.PodScheduled)
	body, err := patchOf(pod, old, wanted)
	if err != nil {
		return err
	}
	written, err := p.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, body, metav1.PatchOptions{}, "status")
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		entry.doubtful = entry.doubtful || !apierrors.IsConflict(err)
		return err
	}
	written.ManagedFields = nil
	entry.latest, entry.doubtful = written, false
	if !sameCause && (old == nil || old.Reason != wanted.Reason || old.Message != wanted.Message) {
		p.failedScheduling(pod, wanted)
	}
	return nil
}

// patchOf sets the condition, the diagnosis and the nomination in one request. old is the pod's condition, or nil.
func patchOf(pod *v1.Pod, old *v1.PodCondition, wanted Waiting) ([]byte, error) {
	condition := v1.PodCondition{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: wanted.Reason, Message: wanted.Message,
		ObservedGeneration: pod.Generation, LastTransitionTime: metav1.Now()}
	if old != nil && old.Status == v1.ConditionFalse {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	var patch struct {
		Metadata struct {
			// The version keeps a late write from marking a bound pod as unscheduled.
			ResourceVersion string            `json:"resourceVersion"`
			Annotations     map[string]string `json:"annotations"`
		} `json:"metadata"`
		Status struct {
			Conditions []v1.PodCondition `json:"conditions"`
			Nominated  string            `json:"nominatedNodeName"`
		} `json:"status"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = pod.ResourceVersion, map[string]string{v1alpha1.DiagnosisAnnotation: wanted.Annotation}
	patch.Status.Conditions, patch.Status.Nominated = []v1.PodCondition{condition}, wanted.Nominated
	return json.Marshal(patch)
}
