package gang

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	sigs "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/topology"
	"muster.dev/muster/pkg/sandbox/with"
)

type options = []with.PodOption

func second(n int) time.Time { return time.Unix(1_000_000+int64(n), 0) }

func gangBy(keys string) with.PodOption { return with.Annotation(v1alpha1.GangByAnnotation, keys) }

func phase(phase v1.PodPhase) with.PodFunc { return func(pod *v1.Pod) { pod.Status.Phase = phase } }

func createdAt(n int) with.PodFunc {
	return func(pod *v1.Pod) { pod.CreationTimestamp = metav1.NewTime(second(n)) }
}

func boundAt(n int) with.PodFunc {
	return func(pod *v1.Pod) {
		pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionTrue, LastTransitionTime: metav1.NewTime(second(n))}}
	}
}

func member(stage Stage, more ...with.PodOption) *Member {
	pod := with.NewPod("pod", append(options{with.Gang("g"), createdAt(10)}, more...)...)
	return &Member{Object: pod, Membership: Of(pod), Stage: stage}
}

func count(group *Group, members ...*Member) Tally {
	run := &Run{}
	for _, member := range members {
		run.NoteMember(member)
	}
	return Count(members[0].Membership.Key, slices.Values(members), group, run)
}

func TestWhichPodsShareAGang(t *testing.T) {
	two, job := with.MinMember(2), with.Owner("Job", "job")
	ab := options{two, gangBy("a,b"), with.Label("a", "1"), with.Label("b", "2")}
	for name, test := range map[string]struct {
		first, second options
		same          bool
	}{
		"one group, two owners":    {options{with.Gang("g"), job}, options{with.Gang("g"), two}, true},
		"two namespaces":           {options{with.Gang("g")}, options{with.Gang("g"), with.Namespace("other")}, false},
		"one owner":                {options{two, job}, options{two, job}, true},
		"an owner with no minimum": {options{job}, options{job}, false},
		"an owner made again":      {options{two, job}, options{two, job, with.PodFunc(func(pod *v1.Pod) { pod.OwnerReferences[0].UID = "new" })}, false},
		"a group named as a job":   {options{two, job}, options{two, with.Gang("job")}, false},
		"keys in another order":    {ab, append(slices.Clone(ab), gangBy(" b, a,a"), job), true},
		"another value":            {ab, append(slices.Clone(ab), with.Label("b", "3")), false},
	} {
		first, second := Of(with.NewPod("first", test.first...)), Of(with.NewPod("second", test.second...))
		assert.Equal(t, test.same, first.Key == second.Key, name)
		assert.Empty(t, first.Problem+second.Problem, name)
	}
}

func TestBadLabelsAreNamed(t *testing.T) {
	for _, value := range []string{"", "0", "-1", "+2", "2.0", "1e3", "0x10", "two", "100001", "99999999999999999999"} {
		assert.Contains(t, member(Waiting, with.Label(v1alpha1.MinMemberLabel, value)).Membership.Problem, v1alpha1.MinMemberLabel+` is "`+value+`"`)
	}
	assert.Equal(t, MaxMinimum, member(Waiting, with.MinMember(100_000)).Membership.Minimum)
	for want, pod := range map[string]options{
		"no controller":                   {with.MinMember(2)},
		`"set", which the pod lacks`:      {with.MinMember(2), gangBy("set")},
		"names no label":                  {with.MinMember(2), gangBy(",")},
		`"\x1b[2J"`:                       {with.MinMember(2), gangBy("\x1b[2J")},
		strings.Repeat("x", 100) + `..."`: {with.MinMember(2), gangBy(strings.Repeat("x", 5000))},
	} {
		assert.Contains(t, Of(with.NewPod("pod", pod...)).Problem, want)
	}
}

func TestWhoCountsTowardsTheMinimum(t *testing.T) {
	group, succeeded := &Group{Minimum: 3, Created: second(5)}, phase(v1.PodSucceeded)
	for name, test := range map[string]struct {
		third    *Member
		need     int
		complete bool
	}{
		"waiting":          {member(Waiting), 2, true},
		"placed":           {member(Placed), 1, true},
		"succeeded":        {member(Finished, succeeded), 1, true},
		"gated":            {member(Gated), 2, false},
		"terminating":      {member(Leaving), 2, false},
		"failed":           {member(Finished, phase(v1.PodFailed)), 2, false},
		"another owner's":  {member(Finished, succeeded, with.Owner("Job", "earlier")), 2, false},
		"before the group": {member(Finished, succeeded, createdAt(4)), 2, false},
		"ended after it":   {member(Finished, succeeded, createdAt(4), boundAt(6)), 1, true},
		"a label's word":   {member(Gated, with.MinMember(2)), 1, true},
	} {
		tally := count(group, member(Placed), member(Waiting), test.third)
		assert.Equal(t, test.need, tally.Need(), name)
		assert.Equal(t, test.complete, tally.Complete(), name)
	}
}

func TestTally(t *testing.T) {
	group := &Group{Minimum: 1, Topology: topology.Constraint{Required: "rack"}}
	required := func(key string) with.PodOption { return with.Annotation(v1alpha1.RequiredTopologyAnnotation, key) }
	assert.Equal(t, Tally{PodSet: PodSet{Minimum: 1, Waiting: 1, Placed: 1, Topology: topology.Constraint{Required: "rack", Preferred: "row"},
		Children: []*PodSet{{Name: leadsName, Minimum: 1, Placed: 1}}}, LowestPriority: -1, HighestPriority: 7, Created: second(3), HasTopology: true},
		count(group, member(Placed, with.Priority(7), createdAt(3)), member(Leaving, with.Priority(99), createdAt(1)),
			member(Waiting, with.Priority(-1), with.Annotation(v1alpha1.PreferredTopologyAnnotation, "row"))))
	assert.Contains(t, count(group, member(Waiting, required("zone"))).Problem, `both "rack" and "zone"`)
	assert.Contains(t, count(&Group{Minimum: 1}, member(Waiting, required("rack=a"))).Problem, `"rack=a"`)
	assert.Contains(t, count(nil, member(Waiting)).Problem, "does not exist")
}

func TestCutShort(t *testing.T) {
	placed := member(Placed, boundAt(20))
	for name, test := range map[string]struct {
		members []*Member
		cut     bool
	}{
		"an older member is unplaced": {[]*Member{placed, member(Placed, boundAt(25)), member(Waiting)}, true},
		"a replacement is":            {[]*Member{placed, member(Placed, boundAt(25)), member(Waiting, createdAt(21))}, false},
		"nothing is bound":            {[]*Member{member(Placed), member(Waiting), member(Waiting)}, false},
		"the minimum was raised":      {[]*Member{member(Placed, boundAt(20), with.Annotation(v1alpha1.StartMinimumAnnotation, "1")), member(Waiting)}, false},
		"the others succeeded":        {[]*Member{placed, member(Finished, phase(v1.PodSucceeded)), member(Finished, phase(v1.PodSucceeded)), member(Waiting)}, false},
	} {
		firstBind, cut := CutShort(slices.Values(test.members), count(&Group{Minimum: 3}, test.members...))
		assert.Equal(t, test.cut, cut, name)
		if cut {
			assert.Equal(t, second(20), firstBind, name)
		}
	}
}

func TestPodGroupPhase(t *testing.T) {
	for _, test := range []struct {
		previous, want sigs.PodGroupPhase
		pods           []v1.PodPhase
	}{
		{"", sigs.PodGroupPending, []v1.PodPhase{v1.PodPending}},
		{"", sigs.PodGroupScheduling, []v1.PodPhase{v1.PodPending, v1.PodRunning}},
		{"", sigs.PodGroupRunning, []v1.PodPhase{v1.PodSucceeded, v1.PodRunning}},
		{sigs.PodGroupRunning, sigs.PodGroupPending, []v1.PodPhase{v1.PodRunning}},
		{sigs.PodGroupRunning, sigs.PodGroupFailed, []v1.PodPhase{v1.PodFailed, v1.PodRunning}},
		{sigs.PodGroupRunning, sigs.PodGroupFinished, []v1.PodPhase{v1.PodFailed, v1.PodSucceeded, v1.PodSucceeded}},
		{sigs.PodGroupFinished, sigs.PodGroupFinished, nil},
	} {
		var members []*Member
		for _, own := range test.pods {
			members = append(members, member(Placed, phase(own)))
		}
		assert.Equal(t, test.want, PodGroupStatus(sigs.PodGroupStatus{Phase: test.previous}, &Group{Minimum: 2}, slices.Values(members)).Phase, "%+v", test)
	}
}
