package status

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"sync"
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
)

const (
	podWorkers     = 8
	flushWorkers   = 16
	longestMessage = 4096
)

// Waiting is what a waiting pod's status should say.
type Waiting struct {
	Reason, Message string
	// Cause is the message without what moves while the cause stays. The message is rewritten only when it changes.
	Cause string
	// Nominated is a node that is held for the pod, or empty.
	Nominated string
}

// Pods keeps waiting pods' PodScheduled conditions and nominations.
type Pods struct {
	client  kubernetes.Interface
	lister  corelisters.PodLister
	events  *Events
	traffic *Traffic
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

	wanted Waiting
	asked  time.Time
	// inherited means that the pod's present message may be an earlier leader's for the same cause.
	inherited bool
}

// NewPods returns a writer that writes nothing until Run, and ends with ctx.
func NewPods(ctx context.Context, client kubernetes.Interface, lister corelisters.PodLister, events *Events, traffic *Traffic) *Pods {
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
	} else if last := entry.wanted; last.Reason == waiting.Reason && last.Cause == waiting.Cause && last.Nominated == waiting.Nominated {
		return
	}
	waiting.Message = truncate(waiting.Message, longestMessage)
	entry.wanted, entry.asked, entry.inherited = waiting, time.Now(), !known
	p.queue.Add(pod.UID)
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

func (p *Pods) read(uid types.UID) (entry *podEntry, wanted Waiting, asked time.Time, inherited bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if entry = p.entries[uid]; entry == nil {
		return nil, Waiting{}, time.Time{}, false
	}
	return entry, entry.wanted, entry.asked, entry.inherited
}

func (p *Pods) write(ctx context.Context, uid types.UID, yielding bool) error {
	entry, _, asked, _ := p.read(uid)
	if entry == nil {
		return nil
	}
	if yielding {
		yield(ctx, asked, p.traffic.binding)
	}
	entry.writing.Lock()
	defer entry.writing.Unlock()
	current, wanted, _, inherited := p.read(uid)
	pod, err := p.lister.Pods(entry.latest.Namespace).Get(entry.latest.Name)
	if current != entry || err != nil || pod.UID != uid || pod.Spec.NodeName != "" {
		return nil //nolint:nilerr // a pod that is not found has nothing to say
	}
	if order, err := resourceversion.CompareResourceVersion(entry.latest.ResourceVersion, pod.ResourceVersion); err == nil && order > 0 {
		pod = entry.latest
	}
	condition, changed := conditionFor(pod, wanted, inherited)
	if !changed && !entry.doubtful && pod.Status.NominatedNodeName == wanted.Nominated {
		return nil
	}
	// The version keeps a late write from marking a bound pod as unscheduled.
	var patch struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
		Status struct {
			Conditions []v1.PodCondition `json:"conditions"`
			Nominated  string            `json:"nominatedNodeName"`
		} `json:"status"`
	}
	patch.Metadata.ResourceVersion, patch.Status.Conditions, patch.Status.Nominated = pod.ResourceVersion, []v1.PodCondition{condition}, wanted.Nominated
	body, err := json.Marshal(patch)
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
	written.ManagedFields, entry.doubtful = nil, false
	if entry.latest = written; changed {
		p.events.Recorder(pod.Spec.SchedulerName).Eventf(pod, nil, v1.EventTypeWarning, "FailedScheduling", "Scheduling", "%s", wanted.Message)
	}
	return nil
}

// counts matches the numbers of nodes in a message, which move while its cause stays.
var counts = regexp.MustCompile(`(0/|: |, |used )\d+`)

func conditionFor(pod *v1.Pod, wanted Waiting, inherited bool) (condition v1.PodCondition, changed bool) {
	condition = v1.PodCondition{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: wanted.Reason, Message: wanted.Message,
		ObservedGeneration: pod.Generation, LastTransitionTime: metav1.Now()}
	at := slices.IndexFunc(pod.Status.Conditions, func(old v1.PodCondition) bool { return old.Type == v1.PodScheduled })
	if at < 0 || pod.Status.Conditions[at].Status != v1.ConditionFalse {
		return condition, true
	}
	old := pod.Status.Conditions[at]
	condition.LastTransitionTime = old.LastTransitionTime
	same := old.Message == wanted.Message || inherited && counts.ReplaceAllString(old.Message, "") == counts.ReplaceAllString(wanted.Message, "")
	return condition, old.Reason != wanted.Reason || !same
}
