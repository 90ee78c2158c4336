package pending

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/pkg/scheduler/inbox"
	"muster.dev/muster/pkg/scheduler/wake"
)

var newNode = wake.Event{ClusterEvent: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add}}

type testQueue struct {
	*Queue
	errors []string
}

func newTestQueue(t *testing.T) *testQueue {
	metrics.Register()
	q, state := &testQueue{}, ledger.New()
	pods := NewPods(t.Context(), state, PodOptions{Hints: wake.Hints{}, Gates: map[string][]fwk.PreEnqueuePlugin{"": nil},
		Delay: func(*v1.Pod) time.Duration { return 0 }, InitialBackoff: time.Second, MaxBackoff: 10 * time.Second})
	logger := funcr.New(func(_, line string) { q.errors = append(q.errors, line) }, funcr.Options{})
	q.Queue = NewQueue(logger, inbox.New(t.Context()), state, pods, nil)
	return q
}

// review adds a lone pod, and returns its entry before it is admitted.
func (q *testQueue) review(name string, key order.SortKey) *Entry {
	object := with.NewPod(name)
	object.UID = types.UID(name)
	q.pods.Set(object)
	q.ledger.Settle()
	pod := q.ledger.Pod(object.UID)
	entry := q.BeginReview(pod.Workload, []*ledger.Pod{pod})
	entry.SortKey, entry.SortKey.Serial = key, pod.Workload.Serial
	return entry
}

func (q *testQueue) admit(name string, key order.SortKey) *Entry {
	entry := q.review(name, key)
	q.Admit(entry)
	return entry
}

func (q *testQueue) sleep(entry *Entry, state State) {
	q.Sleep(entry, state, wake.Interest{Pods: []*v1.Pod{entry.Waiting[0].Object}, Plugins: sets.New(wake.HeldRoom), Room: true})
}

func TestLifeCycle(t *testing.T) {
	steps := map[string]func(*testQueue, *Entry){
		"admit":   func(q *testQueue, e *Entry) { q.Admit(e) },
		"turn":    func(q *testQueue, _ *Entry) { q.Next() },
		"bind":    func(q *testQueue, e *Entry) { q.Bind(e) },
		"sleep":   func(q *testQueue, e *Entry) { q.sleep(e, Sleeping) },
		"reserve": func(q *testQueue, e *Entry) { q.sleep(e, Reserving) },
		"hold":    func(q *testQueue, e *Entry) { q.sleep(e, Holding) },
		"block":   func(q *testQueue, e *Entry) { q.Block(e) },
		"error":   func(q *testQueue, e *Entry) { q.pods.BackOff(e.Waiting[0]); q.Retry(e) },
		"cycle":   func(q *testQueue, e *Entry) { q.pods.Get(e.Waiting[0]).InCycle = true },
		"node":    func(q *testQueue, _ *Entry) { q.WakeOn(newNode) },
		"unheld":  func(q *testQueue, _ *Entry) { q.WakeRefusedBy(wake.HeldRoom) },
		"other":   func(q *testQueue, _ *Entry) { q.WakeRefusedBy("Other") },
		"wake":    func(q *testQueue, e *Entry) { q.Wake(e.Workload) },
		"release": func(q *testQueue, _ *Entry) { q.Release() },
		"review":  func(q *testQueue, e *Entry) { q.BeginReview(e.Workload, e.Waiting) },
		"remove":  func(q *testQueue, e *Entry) { q.Remove(e) },
	}
	for history, want := range map[string]State{
		"":                                 Inadmissible,
		"wake node release":                Inadmissible,
		"admit":                            Ready,
		"admit wake":                       Ready,
		"admit review":                     Inadmissible,
		"cycle admit":                      Binding,
		"admit turn":                       Planning,
		"admit turn bind wake release":     Binding,
		"admit turn bind remove":           Done,
		"admit turn error wake release":    BackingOff,
		"admit turn error review admit":    BackingOff,
		"admit turn sleep other release":   Sleeping,
		"admit turn sleep node":            Woken,
		"admit turn sleep node release":    Ready,
		"admit turn sleep review node":     Inadmissible,
		"admit turn reserve":               Reserving,
		"admit turn reserve unheld":        Woken,
		"admit turn hold":                  Holding,
		"admit turn hold wake release":     Ready,
		"admit turn block node":            Blocked,
		"admit turn block wake":            Woken,
		"admit turn hold node remove node": Done,
	} {
		q := newTestQueue(t)
		entry := q.review("pod", order.SortKey{})
		for step := range strings.FieldsSeq(history) {
			steps[step](q, entry)
		}
		assert.Equal(t, want, entry.State(), history)
		assert.Empty(t, q.errors, history)
		q.Release()
		assert.Equal(t, want == Ready || want == Woken, q.Next() == entry, "whether it gets a turn after %q", history)
	}
}

func TestAChangeOutsideTheLifeCycleIsLogged(t *testing.T) {
	q := newTestQueue(t)
	q.Bind(q.admit("pod", order.SortKey{}))
	require.Len(t, q.errors, 1)
	assert.Contains(t, q.errors[0], `"from"="Ready" "to"="Binding"`)
}

func TestHeldRoomPutsAWorkloadFirstAmongItsPriority(t *testing.T) {
	q := newTestQueue(t)
	older, holder, higher := q.admit("older", order.SortKey{}), q.admit("holder", order.SortKey{}), q.admit("higher", order.SortKey{Priority: 1})
	q.SetHolding(holder, &hold.Hold{Kind: hold.Preemption})
	assert.Equal(t, []*Entry{higher, holder, older, nil}, []*Entry{q.Next(), q.Next(), q.Next(), q.Next()})
}

func TestAStrictQueueUnblocksItsNextOnly(t *testing.T) {
	q, strict := newTestQueue(t), order.SortKey{Lane: quota.Lane{Queue: "q"}, Strict: true}
	first, second, third := q.admit("first", strict), q.admit("second", strict), q.admit("third", strict)
	require.False(t, q.IsBehind(q.Next()))
	q.sleep(first, Sleeping)
	for range 2 {
		entry := q.Next()
		require.True(t, q.IsBehind(entry))
		q.Block(entry)
	}
	q.Release()
	require.Nil(t, q.Next())

	q.Remove(first)
	q.Release()
	assert.Equal(t, []State{Ready, Blocked}, []State{second.State(), third.State()})
}

func TestWokenWorkRestsForAsLongAsFailuresTook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newTestQueue(t)
		entry := q.admit("failed", order.SortKey{Priority: 5})
		q.sleep(q.Next(), Sleeping)
		q.WakeOn(newNode)
		q.Release()
		q.sleep(q.Next(), Sleeping)
		q.NoteFailure(entry, time.Second)
		q.WakeOn(newNode)
		q.Release()
		assert.Equal(t, Woken, entry.State())
		assert.Equal(t, Woken, q.admit("lower", order.SortKey{}).State(), "it would be evicted for the resting work")
		assert.Equal(t, Ready, q.admit("higher", order.SortKey{Priority: 9}).State())

		time.Sleep(time.Second)
		q.Release()
		assert.Equal(t, Ready, entry.State())
	})
}

func TestNewWorkThatFailsNeitherProlongsTheRestNorTakesFreedRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newTestQueue(t)
		first := q.admit("first", order.SortKey{})
		q.sleep(q.Next(), Sleeping)
		q.WakeOn(newNode)
		q.Release()
		q.sleep(q.Next(), Sleeping)
		q.NoteFailure(first, time.Second)
		q.WakeOn(wake.Event{ClusterEvent: framework.EventAssignedPodDelete, Old: with.NewPod("gone", with.OnNode("freed"))})

		assert.Empty(t, q.Contested(q.admit("higher", order.SortKey{Priority: 1})))
		q.Bind(q.Next())
		later := q.admit("later", order.SortKey{})
		assert.Equal(t, sets.New("freed"), q.Contested(q.Next()))
		q.Defer(later)
		assert.Empty(t, q.Contested(later), "it stands back only once")

		time.Sleep(time.Second)
		hopeless := q.admit("hopeless", order.SortKey{})
		q.sleep(q.Next(), Sleeping)
		q.NoteFailure(hopeless, time.Second)
		q.Release()
		assert.Equal(t, []*Entry{first, later}, []*Entry{q.Next(), q.Next()})
		assert.Empty(t, q.errors)
	})
}

func TestARejectedPodWaitsForItsPluginsEvent(t *testing.T) {
	other := wake.Event{ClusterEvent: fwk.ClusterEvent{Resource: fwk.PersistentVolume, ActionType: fwk.Add}}
	for name, test := range map[string]struct {
		plugin         string
		inCycle, later []wake.Event
		want           State
	}{
		"no event":                  {plugin: framework.ExtenderName, later: []wake.Event{other}, want: Rejected},
		"its event":                 {plugin: framework.ExtenderName, later: []wake.Event{newNode}, want: Ready},
		"its event, in the cycle":   {plugin: framework.ExtenderName, inCycle: []wake.Event{newNode, other}, want: Ready},
		"more events than are kept": {plugin: framework.ExtenderName, inCycle: slices.Repeat([]wake.Event{other}, keptEvents+1), want: Ready},
		"a plugin that names none":  {plugin: "Silent", want: Ready},
	} {
		q := newTestQueue(t)
		require.NoError(t, q.pods.options.Hints.Add(t.Context(), "", nil))
		entry := q.review("pod", order.SortKey{})
		pod := entry.Waiting[0]
		q.pods.EnterCycle(pod)
		for _, event := range test.inCycle {
			q.pods.WakeOn(event)
		}
		q.pods.Get(pod).InCycle = false
		q.pods.Reject(pod, test.plugin)
		for _, event := range test.later {
			q.pods.WakeOn(event)
		}
		q.Admit(entry)
		assert.Equal(t, test.want, entry.State(), name)
	}
}

func TestAnAlarmHasTheWorkloadReviewedAtTheEarliestTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newTestQueue(t)
		entry := q.admit("pod", order.SortKey{})
		for _, delay := range []time.Duration{time.Hour, time.Minute, 2 * time.Minute} {
			q.ReviewAt(entry, time.Now().Add(delay))
		}
		reviewedAfter := func(delay time.Duration) bool {
			time.Sleep(delay)
			synctest.Wait()
			q.inbox.Drain(func() {})
			return q.ledger.Settle().Workloads.Has(entry.Workload)
		}
		assert.Equal(t, []bool{false, true, false}, []bool{reviewedAfter(59 * time.Second), reviewedAfter(time.Second), reviewedAfter(2 * time.Hour)})
	})
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newTestQueue(t)
		pod := q.review("pod", order.SortKey{}).Waiting[0]
		for _, seconds := range []time.Duration{1, 2, 4, 8, 10, 10} {
			q.pods.BackOff(pod)
			assert.Equal(t, seconds*time.Second, time.Until(q.pods.Get(pod).NotBefore))
		}
	})
}
