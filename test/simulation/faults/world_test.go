package faults

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	dynamicfake "k8s.io/client-go/dynamic/fake"

	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/test/simulation"
)

// world is one history: the cluster, its controllers, and the record of both.
type world struct {
	t       *testing.T
	cluster *simulation.Cluster
	custom  *dynamicfake.FakeDynamicClient
	began   time.Time
	settings

	// mutex guards the rest, and makes each change and its record one step. Nothing sleeps under it.
	mutex sync.Mutex
	// random draws the events, and luck the faults, so that the scheduler's requests do not shift the events.
	random, luck *rand.Rand
	nodes        []*node
	jobs         []*job
	pods         []*pod
	trees        timeline[tree]
	// outages are the times during which a watch delivered nothing.
	outages []*span
	// upheavals are the times of events other than a job's coming and finishing.
	upheavals              []moment
	keptDespiteBackfill    int
	leader, standby        *scheduler
	faulting, claimSyncDue bool
	writes                 int
	history                []string
}

// settings hold for a whole history.
type settings struct {
	// failures is the percentage of writes that go wrong. With 0 nothing does, and the judge is at its strictest.
	failures                 int
	reserveAfter, minRuntime time.Duration
	queues                   int
	measuresLoad             bool
	// dra means that GPUs are DRA devices.
	dra bool
	// steered queues may have users, a pause, work that is put first, and a guarantee of CPU.
	steered bool
	// timed jobs may have time limits. In a calm history, jobs only come and finish.
	timed, calm bool
	// networked gangs may have a topology.
	networked bool
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *world) oneIn(chances int) bool { return w.random.IntN(chances) == 0 }

func newWorld(t *testing.T, cluster *simulation.Cluster, seed uint64, adjust func(*settings)) *world {
	w := &world{t: t, cluster: cluster, custom: newCustomClient(), began: time.Now(),
		random: rand.New(rand.NewPCG(seed, 0)), luck: rand.New(rand.NewPCG(seed, 1))}
	w.settings = settings{
		failures:     pick(w.random, 0, 0, 5, 20, 50),
		reserveAfter: pick(w.random, 0, 0, 0, 5*time.Second),
		minRuntime:   pick(w.random, 0, 0, 0, 0, 20*time.Second),
		queues:       2 + w.random.IntN(3),
		measuresLoad: w.oneIn(3),
		dra:          seed%3 == 2,
		steered:      seed%2 == 1,
		timed:        seed%5 >= 3,
		networked:    seed%7 < 3,
	}
	adjust(&w.settings)
	w.faulting = w.failures > 0
	w.logf("seed %d: %d%% of writes fail, reserveAfter %s, minRuntime %s, dra=%t", seed, w.failures, w.reserveAfter, w.minRuntime, w.dra)
	if w.dra {
		w.installDriver()
	}
	cluster.Pods.OnGone = w.onGone
	w.trees.set(0, tree{})
	for range 1 + w.random.IntN(3) {
		w.addNode()
	}
	for w.networked && len(w.nodes) < 4 {
		w.addNode()
	}
	for w.calm && count(w.nodes, func(n *node) bool { return n.state.latest().gpus == 8 }) < 4 {
		w.addNode() // so that every gang fits
	}
	for i := range w.queues {
		w.setQueue(i, i)
	}
	return w
}

func (w *world) now() moment { return time.Since(w.began) }

func (w *world) locked(do func()) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	do()
}

// later does something under the mutex after a delay.
func (w *world) later(delay time.Duration, do func()) {
	time.AfterFunc(delay, func() { w.locked(do) })
}

func (w *world) logf(format string, args ...any) {
	w.history = append(w.history, fmt.Sprintf("%8.3f %s", w.now().Seconds(), fmt.Sprintf(format, args...)))
}

func (w *world) printHistory() { w.t.Log("the history:\n" + strings.Join(w.history, "\n")) }

// must does not end the test, because timers call it too.
func (w *world) must(err error) {
	w.t.Helper()
	assert.NoError(w.t, err)
}

// step makes one random thing happen.
func (w director) step() {
	type event struct {
		weight int
		happen func()
		calm   bool
	}
	events := []event{
		{22, w.addJob, true}, {2, w.addForeignPod, false}, {3, w.finishJob, true}, {2, w.deleteJob, false}, {2, w.resizeJob, false}, {4, w.endPod, false}, {1, w.resizePod, false}, {2, w.collectSucceeded, false},
		{2, w.addNode, false}, {1, w.drainNode, false}, {1, w.loseNode, false}, {1, w.changeGPUs, false}, {2, w.changeLoad, false},
		{3, w.editQueue, false}, {1, w.deleteQueue, false},
		{2, w.restart, false}, {3, w.planCrash, false}, {3, w.dropWatches, false}, {1, w.refuseWrites, false},
	}
	var deck []event
	for _, event := range events {
		for range event.weight {
			deck = append(deck, event)
		}
	}
	if w.calm {
		deck = filter(deck, func(e event) bool { return e.calm })
	}
	drawn := pick(w.random, deck...)
	if !drawn.calm {
		w.upheavals = append(w.upheavals, w.now())
	}
	drawn.happen()
}

// choose applies an event to one of the items, if there is any. It always draws once.
func choose[T any](w *world, items []T, happen func(T)) {
	if draw := w.random.Uint32(); len(items) > 0 {
		happen(items[int(draw)%len(items)])
	}
}

func newCustomClient() *dynamicfake.FakeDynamicClient {
	lists := map[schema.GroupVersionResource]string{jobResource: "JobList", dialect.HyperNodes.Resource: "HyperNodeList"}
	for _, kind := range dialect.Kinds {
		lists[kind.Resource] = kind.Kind + "List"
	}
	return dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), lists)
}

func (w *world) objects(kind *dialect.Kind) dynamic.ResourceInterface {
	if kind.Namespaced {
		return w.custom.Resource(kind.Resource).Namespace(metav1.NamespaceDefault)
	}
	return w.custom.Resource(kind.Resource)
}

// apply creates a queue or a group, or replaces its spec.
func (w *world) apply(kind *dialect.Kind, typed metav1.Object) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	w.must(err)
	spec, err := json.Marshal(content["spec"])
	w.must(err)
	patch := fmt.Appendf(nil, `[{"op":"add","path":"/spec","value":%s}]`, spec)
	if _, err := w.objects(kind).Patch(w.t.Context(), typed.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{}); err == nil {
		return
	}
	object := &unstructured.Unstructured{Object: content}
	object.SetGroupVersionKind(kind.Resource.GroupVersion().WithKind(kind.Kind))
	object.SetUID(types.UID(fmt.Sprint(typed.GetName(), "-", len(w.history))))
	object.SetCreationTimestamp(metav1.Now())
	_, err = w.objects(kind).Create(w.t.Context(), object, metav1.CreateOptions{})
	w.must(err)
}

func read[T any](w *world, kind *dialect.Kind, name string) (typed T) {
	object, err := w.objects(kind).Get(w.t.Context(), name, metav1.GetOptions{})
	w.must(err)
	if err == nil {
		w.must(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed))
	}
	return typed
}
