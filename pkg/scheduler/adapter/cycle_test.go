package adapter

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/pkg/scheduler/inbox"
	"muster.dev/muster/pkg/scheduler/wake"
)

// rig is kube-scheduler with its default profile, the node "n", and an adapter. The test is its scheduling goroutine.
type rig struct {
	*Adapter
	t      *testing.T
	sched  *scheduler.Scheduler
	client *fake.Clientset
	next   *Assignment
	// heard has the observer's events, and changed the nodes that Sync has named.
	heard, changed sets.Set[string]

	// slot keeps Bindings from being sent while it is locked.
	slot sync.Mutex

	mutex    sync.Mutex
	bindErr  error
	bindings []*v1.Binding
}

func (r *rig) PodPending(pod *v1.Pod)      { r.heard.Insert("pending " + pod.Name) }
func (r *rig) PodUnqueued(uid types.UID)   { r.heard.Insert("unqueued " + string(uid)) }
func (r *rig) PodBound(pod *v1.Pod)        { r.heard.Insert("bound " + pod.Name) }
func (r *rig) PodDeleted(uid types.UID)    { r.heard.Insert("deleted " + string(uid)) }
func (r *rig) PodActivated(uid types.UID)  { r.heard.Insert("activated " + string(uid)) }
func (r *rig) NodeSet(node *v1.Node)       { r.heard.Insert("node " + node.Name) }
func (r *rig) ClaimsWritten(uid types.UID) { r.heard.Insert("claims of " + string(uid)) }
func (r *rig) NodeDeleted(name string)     { r.heard.Insert("no node " + name) }
func (r *rig) ClusterEvent(e wake.Event)   { r.heard.Insert(e.Label()) }
func (r *rig) PodReturned(uid types.UID, how Return) {
	r.heard.Insert("returned " + string(uid) + " from " + how.Node)
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, client: fake.NewClientset(with.NewNode("n", with.GPUs(8))), heard: sets.New[string](), changed: sets.New[string]()}
	r.client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		binding, ok := action.(clienttesting.CreateAction).GetObject().(*v1.Binding)
		if !ok {
			return false, nil, nil
		}
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.bindings = append(r.bindings, binding)
		return true, binding, r.bindErr
	})
	informers, discard := scheduler.NewInformerFactory(r.client, 0, nil), func(string) events.EventRecorderLogger { return &events.FakeRecorder{} }
	var err error
	r.sched, err = scheduler.New(t.Context(), r.client, informers, nil, discard)
	require.NoError(t, err)
	r.Adapter = Attach(klog.Background(), r.sched, Options{Inbox: inbox.New(t.Context()), Observer: r, Recorder: discard,
		Next: func() (*Assignment, error) { return r.next, nil },
		Bind: func(ctx context.Context, _ *v1.Pod, _ string, send func(context.Context) *fwk.Status) *fwk.Status {
			r.slot.Lock()
			defer r.slot.Unlock()
			return send(ctx)
		}})
	informers.Start(t.Context().Done())
	informers.WaitForCacheSync(t.Context().Done())
	r.hears("node n")
	r.until("pods are watched", func() bool {
		for _, action := range r.client.Actions() {
			if action.Matches("watch", "pods") {
				return true
			}
		}
		return false
	})
	return r
}

func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		changed, _, err := r.Sync()
		require.NoError(r.t, err)
		r.changed.Insert(changed...)
		if holds() {
			return
		}
		require.True(r.t, time.Now().Before(deadline), "expected %s; heard %v", what, r.heard)
	}
}

func (r *rig) hears(events ...string) {
	r.t.Helper()
	r.until(events[0], func() bool { return r.heard.HasAll(events...) })
}

func (r *rig) create(name string, options ...with.PodOption) *v1.Pod {
	pod := with.NewPod(name, append(options, with.Scheduler(v1.DefaultSchedulerName))...)
	pod.UID = types.UID(name)
	created, err := r.client.CoreV1().Pods(pod.Namespace).Create(r.t.Context(), pod, metav1.CreateOptions{})
	require.NoError(r.t, err)
	return created
}

// schedule runs one cycle for a new pod on the node "n".
func (r *rig) schedule(name string, annotations map[string]string, options ...with.PodOption) *Assignment {
	pod := r.create(name, options...)
	r.hears("pending " + name)
	info, err := framework.NewPodInfo(pod)
	require.NoError(r.t, err)
	r.next, r.changed = &Assignment{Pod: info, CheckAs: pod, Node: "n", Annotations: func() map[string]string { return annotations }}, sets.New[string]()
	r.sched.ScheduleOne(r.t.Context())
	return r.next
}

func (r *rig) podsOnNode() int {
	node, err := r.snapshot.Get("n")
	require.NoError(r.t, err)
	return len(node.GetPods())
}

// If the cycle kept a cache of its own, plans would not see an assumed pod, and would give its room out twice.
func TestAssumedAndForgottenPodsPassThroughTheAdapter(t *testing.T) {
	r := newRig(t)
	assert.Equal(t, Permitted, r.schedule("kept", nil).Progress)
	r.until("one Sync", func() bool { return true })
	assert.True(t, r.changed.Has("n"), "the node of an assumed pod is reported as changed")
	assert.Equal(t, 1, r.podsOnNode())

	r = newRig(t)
	r.bindErr = errors.New("refused")
	r.schedule("failed", nil)
	r.hears("returned failed from n")
	assert.Zero(t, r.podsOnNode())
	r.changed = sets.New[string]()
	pod := r.next.Pod.Pod.DeepCopy()
	pod.Spec.NodeName = "n"
	require.NoError(t, r.sched.Cache.AssumePod(klog.Background(), pod))
	require.NoError(t, r.Forget(pod))
	r.until("the node is reported", func() bool { return r.changed.Has("n") })
}

// A second binder in the default profile would make the adapter leave binding to the plugins, which send no annotations.
func TestTheDefaultProfilesBindingCarriesAnnotations(t *testing.T) {
	r := newRig(t)
	r.schedule("pod", map[string]string{"key": "value"})
	r.until("a Binding", func() bool {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		return len(r.bindings) > 0
	})
	assert.Equal(t, map[string]string{"key": "value"}, r.bindings[0].Annotations)
}

// If the cycle bound or gave up a pod past the adapter, a victim would be deleted unbound, or waited for without end.
func TestAPodCanBeRecalledUntilItsBindingIsSent(t *testing.T) {
	r := newRig(t)
	r.slot.Lock()
	assert.True(t, r.schedule("recalled", nil).Recall())
	r.slot.Unlock()
	r.hears("returned recalled from n")
	assert.Empty(t, r.bindings)

	for _, refusal := range []error{nil, errors.New("refused")} {
		r := newRig(t)
		r.bindErr = refusal
		assignment := r.schedule("sent", nil)
		assert.Equal(t, refusal == nil, assignment.AwaitBinding(t.Context()))
		assert.False(t, assignment.Recall())
	}
}

func TestTheCycleSaysHowFarAPodGot(t *testing.T) {
	r := newRig(t)
	assert.Equal(t, Refused, r.schedule("huge", nil, with.GPUs(9)).Progress)
	r.hears("returned huge from ")
	assert.Equal(t, Skipped, r.schedule("deleted", nil, with.PodFunc(func(pod *v1.Pod) { pod.DeletionTimestamp = new(metav1.Now()) })).Progress)
	assert.Empty(t, r.sched.SchedulingQueue.PodsInActiveQ(), "kube-scheduler's own queue stays empty")
}

func TestThePrivateFieldsThatDevicesNeedExist(t *testing.T) {
	profile := newRig(t).sched.Profiles[v1.DefaultSchedulerName].(cycle).Framework
	plans, err := StandInForDevices(profile)
	require.NoError(t, err)
	assert.True(t, plans, "DRANodeAllocatableResources must be off by default, or muster plans no devices")
	_, _, err = DeviceSources(profile.SharedDRAManager())
	assert.NoError(t, err)
}

func TestTheObserverHearsOfEveryPodAndNode(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	pods := r.client.CoreV1().Pods(metav1.NamespaceDefault)
	r.create("foreign", with.OnNode("n"))
	waiting := r.create("waiting")
	r.hears("bound foreign", "pending waiting")
	r.sched.Profiles[v1.DefaultSchedulerName].Activate(klog.Background(), map[string]*v1.Pod{"": waiting})
	require.NoError(t, errors.Join(pods.Delete(ctx, "foreign", metav1.DeleteOptions{}), pods.Delete(ctx, "waiting", metav1.DeleteOptions{})))
	r.hears("activated waiting", "deleted foreign", "unqueued waiting", framework.EventAssignedPodDelete.Label())
}

// placement.Cluster finds new nodes by the list's identity, and changed ones by their generation.
func TestTheSnapshotKeepsItsListUntilANodeComesOrGoes(t *testing.T) {
	r := newRig(t)
	list := func() []fwk.NodeInfo {
		nodes, err := r.snapshot.NodeInfos().List()
		require.NoError(t, err)
		return nodes
	}
	before := list()
	node, generation := before[0], before[0].GetGeneration()
	r.create("pod", with.OnNode("n"))
	r.hears("bound pod")
	assert.Same(t, &before[0], &list()[0])
	assert.Same(t, node, list()[0])
	assert.NotEqual(t, generation, node.GetGeneration())

	require.NoError(t, r.sched.Cache.RemoveNode(klog.Background(), node.Node()))
	r.sched.Cache.AddNode(klog.Background(), with.NewNode("other"))
	r.hears("no node n", "node other")
	assert.NotSame(t, &before[0], &list()[0])
}

// A phase that neither watch selects would hide pods, and one that both select would count them twice.
func TestFinishedPodsAreExactlyThoseThatTheSchedulerDoesNotWatch(t *testing.T) {
	var own fields.Selector
	for _, action := range newRig(t).client.Actions() {
		if action.Matches("watch", "pods") {
			own = action.(clienttesting.WatchAction).GetWatchRestrictions().Fields
		}
	}
	for _, phase := range []v1.PodPhase{v1.PodPending, v1.PodRunning, v1.PodUnknown, v1.PodSucceeded, v1.PodFailed} {
		pod := fields.Set{"status.phase": string(phase)}
		assert.NotEqual(t, own.Matches(pod), fields.ParseSelectorOrDie(FinishedPods).Matches(pod), phase)
	}
}
