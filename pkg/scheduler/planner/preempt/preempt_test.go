package preempt_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/apis/scheduling"

	"muster.dev/muster/apis/extension"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/pkg/scheduler/planner"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
	"muster.dev/muster/pkg/scheduler/wake"
	"muster.dev/muster/test/fixture"
)

type (
	options = []with.PodOption
	victims = map[string]preempt.Rule
)

func startedAgo(age time.Duration) with.PodOption {
	return with.PodFunc(func(pod *v1.Pod) { pod.Status.StartTime = new(metav1.NewTime(fixture.Now.Add(-age))) })
}

func victimsOf(decision planner.Decision) victims {
	if decision.Action != planner.Preempt {
		return nil
	}
	found := victims{}
	for _, victim := range decision.Preemption.Victims {
		found[victim.Pod.Object.Name] = victim.Rule
	}
	return found
}

// labelled protects the pods that have the label "keep".
type labelled struct{}

func (labelled) Name() string { return "Labelled" }
func (labelled) Protect(_ extension.Preemptor, victim extension.Victim) extension.Protection {
	return extension.Protection{Indefinite: victim.Pod.Labels["keep"] != ""}
}

// One node runs one pod on all of its GPUs.
func TestWhoMayBeEvicted(t *testing.T) {
	byPriority, byReclaim := victims{"running": preempt.ByPriority}, victims{"running": preempt.ByReclaim}
	high, critical := with.Priority(10), with.Priority(scheduling.SystemCriticalPriority)
	unpreemptable := options{with.Annotation("scheduling.k8s.io/group-name", "g"), with.MinMember(1), with.Annotation("volcano.sh/preemptable", "false")}
	for name, test := range map[string]struct {
		running, preemptor options
		want               victims
	}{
		"a lower priority":                  {nil, options{high}, byPriority},
		"an equal":                          {options{high}, options{high}, nil},
		"a borrower, by a queue owed":       {options{high, with.Queue("borrower")}, options{with.Queue("owed")}, byReclaim},
		"a borrower, by another":            {options{with.Queue("borrower")}, options{with.Queue("unowed")}, nil},
		"within its guarantee":              {options{with.Queue("owed")}, options{high, with.Queue("borrower")}, nil},
		"in the preemptor's own queue":      {options{with.Queue("owed")}, options{high, with.Queue("owed")}, byPriority},
		"in no queue, by a queue owed":      {nil, options{with.Queue("owed")}, nil},
		"a static pod":                      {options{with.Annotation(v1.MirrorPodAnnotationKey, "x")}, options{critical}, nil},
		"younger than minRuntime":           {options{startedAgo(5 * time.Second)}, options{high}, nil},
		"young, by a critical pod":          {options{startedAgo(5 * time.Second)}, options{critical}, byPriority},
		"unpreemptable":                     {unpreemptable, options{high}, nil},
		"unpreemptable, by a critical pod":  {unpreemptable, options{critical}, byPriority},
		"protected by a plugin":             {options{with.Label("keep", "yes")}, options{critical}, nil},
		"protected by a plugin, in a queue": {options{with.Label("keep", "yes"), with.Queue("borrower")}, options{with.Queue("owed")}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			c := fixture.New(t, fixture.Options{Args: map[string]string{"GPUPreemption": `{"minRuntime": "10s"}`}, Plugins: []fwk.Plugin{labelled{}}})
			c.Node("n", with.GPUs(8))
			c.Queue("owed", with.Guaranteed(8))
			c.Queue("borrower")
			c.Queue("unowed")
			c.Pod("running", append(test.running, with.GPUs(8), with.OnNode("n"))...)
			assert.Equal(t, test.want, victimsOf(c.Plan(c.Pod("new", append(test.preemptor, with.GPUs(8))...))))
		})
	}
}

// Nodes a and b each run a pod of that name, and b is the one to evict.
func TestTheCheaperVictimGoes(t *testing.T) {
	four := with.GPUs(4)
	for name, test := range map[string]struct{ a, b options }{
		"outside a budget": {options{four, with.Label("app", "guarded")}, options{with.GPUs(8), with.Priority(5)}},
		"a lower priority": {options{four, with.Priority(1)}, options{with.GPUs(8)}},
		"fewer GPUs":       {options{with.GPUs(8), startedAgo(time.Minute)}, options{four, startedAgo(time.Hour)}},
		"less work lost":   {options{four, startedAgo(time.Hour)}, options{four, startedAgo(time.Minute)}},
	} {
		t.Run(name, func(t *testing.T) {
			c := fixture.New(t, fixture.Options{})
			c.DisruptionBudgets = []*policyv1.PodDisruptionBudget{{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault},
				Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "guarded"}}}}}
			c.Node("a", with.GPUs(8))
			c.Node("b", with.GPUs(8))
			c.Pod("a", append(test.a, with.OnNode("a"))...)
			c.Pod("b", append(test.b, with.OnNode("b"))...)
			assert.Equal(t, victims{"b": preempt.ByPriority}, victimsOf(c.Plan(c.Pod("new", with.GPUs(8), with.Priority(10)))))
		})
	}
}

func TestAGangLosesItsSurplusOrGoesWhole(t *testing.T) {
	for name, test := range map[string]struct {
		minimum, evicted int
		second           options
		whole            bool
	}{
		"a member to spare":  {1, 1, nil, false},
		"none to spare":      {2, 2, nil, true},
		"a protected member": {2, 0, options{with.Label("keep", "yes")}, false},
	} {
		t.Run(name, func(t *testing.T) {
			c := fixture.New(t, fixture.Options{Plugins: []fwk.Plugin{labelled{}}})
			member := options{with.GPUs(8), with.Gang("g"), with.MinMember(test.minimum)}
			c.Node("a", with.GPUs(8))
			c.Node("b", with.GPUs(8))
			c.Pod("first", append(options{with.OnNode("a")}, member...)...)
			c.Pod("second", append(append(options{with.OnNode("b")}, member...), test.second...)...)
			decision := c.Plan(c.Pod("new", with.GPUs(8), with.Priority(10)))
			require.Len(t, victimsOf(decision), test.evicted)
			if test.evicted == 0 {
				assert.True(t, decision.WakeOn.Plugins.Has(wake.ProtectedVictim))
			} else {
				assert.Equal(t, test.whole, decision.Preemption.Victims[0].WithGang)
			}
		})
	}
}

func TestATerminatingPodIsRoomUntilItOverstays(t *testing.T) {
	for graceEndedAgo, want := range map[time.Duration]victims{time.Minute: {}, 3 * time.Minute: {"other": preempt.ByPriority}} {
		c := fixture.New(t, fixture.Options{})
		c.Node("a", with.GPUs(8))
		c.Node("b", with.GPUs(8))
		c.Pod("other", with.GPUs(8), with.OnNode("a"))
		c.Pod("leaving", with.GPUs(8), with.OnNode("b"), with.PodFunc(func(pod *v1.Pod) {
			pod.DeletionTimestamp = new(metav1.NewTime(fixture.Now.Add(-graceEndedAgo)))
		}))
		assert.Equal(t, want, victimsOf(c.Plan(c.Pod("new", with.GPUs(8), with.Priority(10)))), graceEndedAgo)
	}
}
