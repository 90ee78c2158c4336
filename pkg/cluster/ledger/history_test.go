package ledger

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/sandbox/with"
)

func createdAt(second int64) with.PodFunc {
	return func(pod *v1.Pod) { pod.CreationTimestamp = metav1.Unix(second, 0) }
}

func TestWhoInheritsAPlaceInLine(t *testing.T) {
	type options = []with.PodOption
	job, other, jobSet := with.Owner("Job", "job"), with.Owner("Job", "other"), with.Label(jobSetUID, "set")
	inGang, queued := options{job, with.Gang("g")}, options{job, with.Queue("a")}
	evict := func(l *Ledger, pod *Pod) {
		l.SetEviction(pod, Evicting)
		l.DeletePod(pod.Object.UID)
	}
	for name, test := range map[string]struct {
		old, replacement options
		meanwhile        func(*Ledger, *Pod)
		inherits         bool
	}{
		"a gang's replacement":       {inGang, inGang, evict, true},
		"a queued pod's":             {queued, queued, evict, true},
		"a JobSet's next attempt":    {append(inGang, jobSet), options{other, with.Gang("g"), jobSet}, evict, true},
		"another Job in the gang":    {inGang, options{other, with.Gang("g")}, evict, false},
		"another namespace's JobSet": {append(inGang, jobSet), append(inGang, jobSet, with.Namespace("other")), evict, false},
		"in no gang and no queue":    {options{job}, options{job}, evict, false},
		"its owner deleted it":       {inGang, inGang, func(l *Ledger, pod *Pod) { l.DeletePod(pod.Object.UID) }, false},
		"it was spared": {inGang, inGang, func(l *Ledger, pod *Pod) {
			l.SetEviction(pod, Evicting)
			l.SetEviction(pod, NotEvicted)
		}, false},
		"another took the place": {inGang, inGang, func(l *Ledger, pod *Pod) {
			evict(l, pod)
			l.SetPod(newPod("first", inGang...))
		}, false},
		"long after": {inGang, inGang, func(l *Ledger, pod *Pod) {
			evict(l, pod)
			for range gang.KeptSweeps + 1 {
				l.History.Sweep()
			}
		}, false},
	} {
		l := newLedger(with.NewQueue("a"))
		old := l.SetPod(newPod("old", append(options{createdAt(100), with.OnNode("n0")}, test.old...)...))
		l.Settle()
		test.meanwhile(l, old)
		replacement := l.SetPod(newPod("new", append(options{createdAt(200)}, test.replacement...)...))
		assert.Equal(t, test.inherits, replacement.Age().Created.Equal(time.Unix(100, 0)), name)
	}
}

func TestAJobsCountComesAndGoes(t *testing.T) {
	l, name := newLedger(), types.NamespacedName{Namespace: "default", Name: "job"}
	workload := l.SetPod(newPod("retry", with.MinMember(3), with.Owner("Job", "job"))).Workload
	complete := func(job *gang.Job) bool {
		l.History.SetJob(name, job)
		l.Settle()
		return workload.Tally.Complete()
	}
	assert.True(t, complete(&gang.Job{UID: "uid-job", Key: workload.Key, Active: 1, Succeeded: 2}))
	assert.False(t, complete(nil))
	l.DeletePod("retry")
	for range gang.KeptSweeps + 1 {
		l.History.Sweep()
	}
	assert.Equal(t, newHistory(l), l.History)
}

func TestAGroupsPriority(t *testing.T) {
	l := newLedger()
	l.PriorityClasses.Allow("high", "absent")
	for name, class := range map[string]schedulingv1.PriorityClass{"high": {Value: 100}, "guarded": {Value: 200}, "usual": {Value: 5, GlobalDefault: true}, "low": {Value: 1}} {
		class.Name = name
		l.PriorityClasses.Set(&class)
	}
	member := func(class string, priority int32) *Pod {
		return l.SetPod(newPod("of-"+class, with.Gang("g"), with.OnNode("n0"), with.Priority(priority), with.PodFunc(func(pod *v1.Pod) { pod.Spec.PriorityClassName = class })))
	}
	none, usual, low := member("", 0), member("usual", 5), member("low", 1)
	check := func(want []int32, ignored string) {
		t.Helper()
		l.Settle()
		assert.Equal(t, want, []int32{none.Priority(), usual.Priority(), low.Priority()})
		lowest, _ := l.LowestPriority()
		assert.Equal(t, min(want[0], want[2]), lowest)
		assert.Equal(t, ignored, l.PriorityClasses.Ignored(none.Workload))
	}
	names := func(class string) {
		l.SetGroup(&gang.Group{Key: none.Workload.Key, Minimum: 3, PriorityClass: class}, true)
	}
	const missing = "no such PriorityClass exists, or the scheduler may not list it"
	names("guarded")
	check([]int32{0, 5, 1}, "the scheduler's groupPriorityClasses does not list it")
	names("absent")
	check([]int32{0, 5, 1}, missing)
	names("high")
	check([]int32{100, 100, 1}, "")
	l.PriorityClasses.Delete("high")
	check([]int32{0, 5, 1}, missing)
}
