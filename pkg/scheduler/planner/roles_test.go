package planner_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/pkg/scheduler/planner"
	"muster.dev/muster/test/fixture"
)

// part adds members to the gang "job", and returns the last.
func part(c *fixture.Cluster, name string, size, minimum int, extra ...with.PodOption) *ledger.Pod {
	return gangOf(c, name, size, minimum, append(extra, with.Gang("job"))...)
}

// kinds lists names without their numbers.
func kinds(names []string) string {
	for i, name := range names {
		names[i], _, _ = strings.Cut(name, "-")
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func placedKinds(decision planner.Decision) string {
	var names []string
	for _, place := range decision.Places {
		names = append(names, place.Member.Pod().Name)
	}
	return kinds(names)
}

func evictedKinds(decision planner.Decision) string {
	var names []string
	if decision.Action == planner.Preempt {
		for _, pod := range decision.Preemption.Pods() {
			names = append(names, pod.Object.Name)
		}
	}
	return kinds(names)
}

// Four older workers of 2 GPUs would fill the free node. Where it matters who is placed, a plan has only the minimum.
func TestWhoIsInTheMinimum(t *testing.T) {
	master, decode := with.Label("training.kubeflow.org/job-role", "master"), with.Role("decode", 1)
	for name, test := range map[string]struct {
		other, all      options
		placed, evicted string
	}{
		"whoever fits":              {options{with.GPUs(9)}, nil, "worker worker worker worker", ""},
		"a role":                    {options{with.GPUs(4), decode}, nil, "other worker", ""},
		"a lead":                    {options{with.GPUs(4), master}, nil, "other worker", ""},
		"a higher priority":         {options{with.GPUs(4), with.Priority(1)}, nil, "other worker", ""},
		"a role that does not fit":  {options{with.GPUs(8), decode}, nil, "", ""},
		"a lead that does not fit":  {options{with.GPUs(8), master}, nil, "", ""},
		"a role that preempts":      {options{with.GPUs(8), decode}, options{with.Priority(1)}, "other worker", "resident"},
		"a role within the limit":   {options{with.GPUs(4), decode}, options{with.Queue("small")}, "other worker", ""},
		"a role that passes it":     {options{with.GPUs(5), decode}, options{with.Queue("small")}, "", ""},
		"a role that reserves room": {options{with.GPUs(8), decode}, options{createdAgo(time.Hour)}, "other worker", ""},
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := twoNodes(t, fixture.Options{})
			c.Queue("small", with.Limit(6))
			part(c, "worker", 4, 2, append(options{with.GPUs(2), createdAgo(2 * time.Minute)}, test.all...)...)
			decision := c.Plan(part(c, "other", 1, 2, append(test.other, test.all...)...))
			assert.Equal(t, []string{test.placed, test.evicted}, []string{placedKinds(decision), evictedKinds(decision)})
		})
	}
}

// The gang has one member to spare, and evicting "other" would cost least.
func TestWhoGoesSingly(t *testing.T) {
	for name, test := range map[string]struct {
		workers, other options
		evicted        string
	}{
		"any member":             {nil, nil, "other"},
		"not the last of a role": {nil, options{with.Role("decode", 1)}, "worker"},
		"not a lead":             {nil, options{with.Label("ray.io/node-type", "head")}, "worker"},
		"none":                   {options{with.Role("prefill", 2)}, options{with.Role("decode", 1)}, "other worker worker"},
	} {
		t.Run(name, func(t *testing.T) {
			c := fixture.New(t, fixture.Options{})
			c.Node("n0", with.GPUs(7))
			part(c, "worker", 2, 2, append(test.workers, with.GPUs(3), with.OnNode("n0"))...)
			part(c, "other", 1, 2, append(test.other, with.GPUs(1), with.OnNode("n0"))...)
			assert.Equal(t, test.evicted, evictedKinds(c.Plan(c.Pod("urgent", with.GPUs(1), with.Priority(1)))))
		})
	}
}

// A gang of priority 5 runs at its minimum on n0, and has two more members. n1 is full of others.
func TestMembersAboveTheMinimumPreempt(t *testing.T) {
	for name, test := range map[string]struct {
		minimum         int
		others, spare   options
		placed, evicted string
	}{
		"lower pods":               {1, nil, nil, "spare spare", "other other"},
		"a lower gang, whole":      {4, nil, nil, "spare spare", "other other other other"},
		"no equal":                 {1, options{with.Priority(5)}, nil, "", ""},
		"with their own priority":  {1, options{with.Priority(3)}, options{with.Priority(2)}, "", ""},
		"a borrower's spare ones":  {3, options{with.Priority(5), with.Queue("borrower")}, nil, "spare", "other"},
		"but not its minimum":      {4, options{with.Priority(5), with.Queue("borrower")}, nil, "", ""},
		"unless that one is lower": {4, options{with.Priority(4), with.Queue("borrower")}, nil, "spare spare", "other other other other"},
	} {
		t.Run(name, func(t *testing.T) {
			c := fixture.New(t, fixture.Options{})
			c.Node("n0", with.GPUs(2))
			c.Node("n1", with.GPUs(4))
			c.Queue("owed", with.Guaranteed(6))
			c.Queue("borrower")
			own := options{with.GPUs(1), with.Priority(5), with.Queue("owed")}
			part(c, "running", 2, 2, append(own, with.OnNode("n0"))...)
			gangOf(c, "other", 4, test.minimum, append(test.others, with.GPUs(1), with.OnNode("n1"))...)
			decision := c.Plan(part(c, "spare", 2, 2, append(own, test.spare...)...))
			assert.Equal(t, []string{test.placed, test.evicted}, []string{placedKinds(decision), evictedKinds(decision)})
		})
	}
}

func TestAGangGrowsByTurnsWhileOthersWait(t *testing.T) {
	c, _ := twoNodes(t, fixture.Options{})
	w := c.Queued(gangOf(c, "elastic", 8, 2, with.GPUs(1)).Workload)
	turn := c.Turn(w)
	assert.Len(t, c.Planner.Plan(t.Context(), turn).Places, 8)
	turn.Contended = true
	start := c.Planner.Plan(t.Context(), turn)
	assert.Len(t, start.Places, 2)
	c.Bind(w, start.Places)
	turn.Workload = c.Queued(w.Workload)
	assert.Len(t, c.Planner.Plan(t.Context(), turn).Places, 1)
}

func TestAPodThatTerminatesForLongIsNoRoom(t *testing.T) {
	for grace, evicted := range map[time.Duration]string{10 * time.Second: "", time.Hour: "resident"} {
		c, _ := twoNodes(t, fixture.Options{})
		c.Pod("saving", with.GPUs(8), with.OnNode("n1"), with.PodFunc(func(pod *v1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(fixture.Now.Add(grace))) }))
		decision := c.Plan(c.Pod("urgent", with.GPUs(8), with.Priority(1)))
		assert.Equal(t, []string{"urgent", evicted}, []string{placedKinds(decision), evictedKinds(decision)}, grace)
	}
}
