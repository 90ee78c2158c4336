package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"muster.dev/muster/pkg/sandbox/kubelet"
)

const (
	// GracePeriod is that of every pod.
	GracePeriod = 30 * time.Second
	// SavesAnnotation makes a pod exit with 0 when it is deleted, as one does that saves its work.
	SavesAnnotation = "simulation.muster.dev/saves"
	defaultExit     = time.Second
)

// Pods is the API server's pods, and their kubelets. Names are unique across
// namespaces. A pod that it returns must not be changed.
type Pods struct {
	// Set these before Start. OnBind sees each pod as it is bound, with all pods
	// as they were before, and must not call Pods. OnEvict and OnGone are called
	// when an evicted pod begins to terminate and when it has gone.
	OnBind          func(pod *v1.Pod, others map[string]*v1.Pod)
	OnEvict, OnGone func(pod *v1.Pod)
	// OnPatch sees each pod that the scheduler has patched, and must not call Pods either.
	OnPatch func(pod *v1.Pod)
	// LiveLag and FinishedLag delay the watches of unfinished and of finished pods.
	LiveLag, FinishedLag time.Duration

	mutex   sync.Mutex
	changed *sync.Cond
	byName  map[string]*v1.Pod
	// history has every change. A version is a position in it.
	history []change
	evicted []string
	uids    atomic.Int64
}

// change has no old pod for a creation, and no updated one for a deletion.
type change struct {
	old, updated *v1.Pod
	at           time.Time
}

func newPods() *Pods {
	p := &Pods{byName: map[string]*v1.Pod{}}
	p.changed = sync.NewCond(&p.mutex)
	return p
}

func (p *Pods) newUID() types.UID { return types.UID(fmt.Sprint("uid-", p.uids.Add(1))) }

// now is as coarse as a stored timestamp.
func now() metav1.Time { return metav1.Now().Rfc3339Copy() }

// Create stores a copy of a pod, whose name must be free.
func (p *Pods) Create(pod *v1.Pod) {
	pod = pod.DeepCopy()
	pod.UID, pod.CreationTimestamp, pod.Generation, pod.Status.Phase = p.newUID(), now(), 1, v1.PodPending
	pod.Spec.SchedulerName = cmp.Or(pod.Spec.SchedulerName, v1.DefaultSchedulerName)
	if pod.Spec.NodeName != "" {
		start(pod)
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.store(pod.Name, pod)
}

func start(pod *v1.Pod) {
	pod.Status.Phase, pod.Status.StartTime, pod.Status.NominatedNodeName = v1.PodRunning, new(now()), ""
	pod.Status.Conditions = append(slices.DeleteFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodScheduled }),
		v1.PodCondition{Type: v1.PodScheduled, Status: v1.ConditionTrue, LastTransitionTime: now()})
}

// store replaces a pod, or deletes it if updated is nil. It needs the mutex.
func (p *Pods) store(name string, updated *v1.Pod) {
	p.history = append(p.history, change{old: p.byName[name], updated: updated, at: time.Now()})
	delete(p.byName, name)
	if updated != nil {
		updated.ResourceVersion = strconv.Itoa(len(p.history))
		p.byName[name] = updated
	}
	p.changed.Broadcast()
}

// Get returns a pod, or nil.
func (p *Pods) Get(name string) *v1.Pod {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.byName[name]
}

// All returns the pods, sorted by name.
func (p *Pods) All() []*v1.Pod {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.SortedFunc(maps.Values(p.byName), func(a, b *v1.Pod) int { return strings.Compare(a.Name, b.Name) })
}

// Evicted names the pods that the scheduler has deleted, in order.
func (p *Pods) Evicted() []string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.Clone(p.evicted)
}

// Changes counts the writes to pods so far.
func (p *Pods) Changes() int {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return len(p.history)
}

// Finish ends a running pod in a phase. It ignores any other pod.
func (p *Pods) Finish(name string, phase v1.PodPhase) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if pod := p.byName[name].DeepCopy(); pod != nil && pod.Spec.NodeName != "" && !podutil.IsPodTerminal(pod) {
		pod.Status.Phase = phase
		podutil.UpdatePodCondition(&pod.Status, &v1.PodCondition{Type: v1.PodReady, Status: v1.ConditionFalse})
		p.store(name, pod)
	}
}

// Remove deletes a pod at once, if it exists. That is no eviction.
func (p *Pods) Remove(name string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.byName[name] != nil {
		p.store(name, nil)
	}
}

// evict ends a pod as a kubelet does: it terminates, exits, and then goes. It needs the mutex.
func (p *Pods) evict(pod *v1.Pod) {
	pod = pod.DeepCopy()
	pod.DeletionTimestamp = new(metav1.NewTime(now().Add(GracePeriod)))
	p.store(pod.Name, pod)
	p.evicted = append(p.evicted, pod.Name)
	if p.OnEvict != nil {
		go p.OnEvict(pod)
	}
	exit, err := time.ParseDuration(pod.Annotations[kubelet.ExitAfterAnnotation])
	if err != nil {
		exit = defaultExit
	}
	phase := v1.PodFailed
	if metav1.HasAnnotation(pod.ObjectMeta, SavesAnnotation) {
		phase = v1.PodSucceeded
	}
	time.AfterFunc(exit, func() {
		if current := p.Get(pod.Name); current != nil && current.UID == pod.UID {
			p.Finish(pod.Name, phase)
			p.Remove(pod.Name)
		}
		if p.OnGone != nil {
			p.OnGone(pod)
		}
	})
}
