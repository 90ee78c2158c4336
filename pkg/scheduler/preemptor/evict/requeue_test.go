package evict

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/events"

	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/requeue"
	"muster.dev/muster/pkg/sandbox/with"
)

// jobOfTwo is a gang of the pods a and b, whose Job no watch has delivered yet.
type jobOfTwo struct {
	t       *testing.T
	client  *fake.Clientset
	evictor *Evictor
	request Request
	// deleted has the state of each pod at its deletion.
	deleted map[string]string
}

// newJobOfTwo asks fault before each write, such as "untrack b".
func newJobOfTwo(t *testing.T, fault func(j *jobOfTwo, write string) error) *jobOfTwo {
	j := &jobOfTwo{t: t, client: fake.NewSimpleClientset(), request: Request{Recorder: &events.FakeRecorder{}}, deleted: map[string]string{}}
	for _, name := range []string{"a", "b"} {
		pod := with.NewPod(name, with.Owner("Job", "train"))
		pod.UID, pod.ResourceVersion, pod.Finalizers = types.UID(name), "1", []string{"example.com/other", batchv1.JobTrackingFinalizer}
		require.NoError(t, j.client.Tracker().Add(pod))
		j.request.Victims = append(j.request.Victims, Victim{Pod: pod, Gang: "train", Requeue: true})
	}
	j.client.PrependReactor("patch", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		patch, write := action.(clienttesting.PatchAction), "restore "
		if text := string(patch.GetPatch()); strings.Contains(text, "$deleteFrom") {
			write = "untrack "
			if !strings.Contains(text, "resourceVersion") {
				write = "force "
			}
		} else if strings.Contains(text, `"True"`) {
			write = "mark "
		}
		err := fault(j, write+patch.GetName())
		return err != nil, nil, err
	})
	j.client.PrependReactor("delete", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		deletion := action.(clienttesting.DeleteAction)
		if len(deletion.GetDeleteOptions().DryRun) > 0 {
			return true, nil, nil
		}
		err := fault(j, "delete "+deletion.GetName())
		if err == nil {
			j.deleted[deletion.GetName()] = "deleted " + j.state(deletion.GetName())
		}
		return err != nil, nil, err
	})
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "train", UID: "uid-train"}}
	j.evictor = New(j.client, &Jobs{client: dynamicfake.NewSimpleDynamicClient(scheme.Scheme, job)}, nil, func() {})
	return j
}

var podResource = v1.SchemeGroupVersion.WithResource("pods")

func (j *jobOfTwo) pod(name string) *v1.Pod {
	object, err := j.client.Tracker().Get(podResource, metav1.NamespaceDefault, name)
	require.NoError(j.t, err)
	return object.(*v1.Pod)
}

func (j *jobOfTwo) succeed(name string) {
	pod := j.pod(name)
	pod.Status.Phase = v1.PodSucceeded
	require.NoError(j.t, j.client.Tracker().Update(podResource, pod, pod.Namespace))
}

func (j *jobOfTwo) state(name string) string {
	if state, gone := j.deleted[name]; gone {
		return state
	}
	pod, state := j.pod(name), "counted"
	assert.Contains(j.t, pod.Finalizers, "example.com/other")
	assert.Equal(j.t, requeue.Tracked(pod), !untracked(pod), "the annotation follows the finalizer")
	if !requeue.Tracked(pod) {
		state = "uncounted"
	}
	if gang.Evicted(pod) {
		state += ", marked"
	}
	return state
}

var errRefused = apierrors.NewForbidden(v1.Resource("pods"), "", errors.New("a policy"))

// refusing refuses the writes that have one of the prefixes, for a minute.
func refusing(prefixes ...string) func(*jobOfTwo, string) error {
	var since time.Time
	return func(_ *jobOfTwo, write string) error {
		if since.IsZero() {
			since = time.Now()
		}
		if time.Since(since) < time.Minute && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(write, prefix) }) {
			return errRefused
		}
		return nil
	}
}

func TestAJobCountsExactlyThePodsThatAreNotEvicted(t *testing.T) {
	const requeued, spared = "deleted uncounted, marked", "counted"
	conflict := apierrors.NewConflict(v1.Resource("pods"), "b", errors.New("it has changed"))
	for name, test := range map[string]struct {
		fault func(*jobOfTwo, string) error
		a, b  string
	}{
		"nothing goes wrong":            {refusing(), requeued, requeued},
		"a mark is refused":             {refusing("mark b"), spared, spared},
		"a finalizer must stay":         {refusing("untrack b"), spared, spared},
		"one deletion is refused":       {refusing("delete b"), requeued, requeued},
		"all deletions are refused":     {refusing("delete"), spared, spared},
		"the restoring is refused, too": {refusing("delete", "restore"), spared, spared},
		"a pod succeeds before its mark": {func(j *jobOfTwo, write string) error {
			if write == "mark b" {
				j.succeed("b")
			}
			return nil
		}, requeued, spared},
		"a pod succeeds after its mark": {func(j *jobOfTwo, write string) error {
			if write == "untrack b" {
				j.succeed("b")
				return conflict
			}
			return nil
		}, requeued, spared},
		"a pod is edited all the time": {func(_ *jobOfTwo, write string) error {
			if write == "untrack b" {
				return conflict
			}
			return nil
		}, requeued, requeued},
	} {
		synctest.Test(t, func(t *testing.T) {
			j := newJobOfTwo(t, test.fault)
			j.evictor.Run(t.Context(), j.request, func(Outcome) {})
			time.Sleep(5 * time.Minute)
			assert.Equal(t, []string{test.a, test.b}, []string{j.state("a"), j.state("b")}, name)
		})
	}
}

func TestAPodIsNotRestoredWhileALaterPlanEvictsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJobOfTwo(t, refusing())
		victim := &target{Victim: j.request.Victims[0]}
		require.NoError(t, errors.Join(j.evictor.mark(t.Context(), victim), j.evictor.untrack(t.Context(), victim)))
		require.True(t, HalfEvicted(j.pod("a")))
		require.False(t, HalfEvicted(j.pod("b")))

		j.evictor.claims.add([]*target{victim}, 1)
		go j.evictor.Spare(t.Context(), []*v1.Pod{j.pod("a")})
		time.Sleep(time.Minute)
		assert.Equal(t, "uncounted, marked", j.state("a"))
		j.evictor.claims.add([]*target{victim}, -1)
		time.Sleep(2 * time.Minute)
		assert.Equal(t, "counted", j.state("a"))
	})
}
