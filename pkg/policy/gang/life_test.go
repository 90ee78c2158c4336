package gang

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/sandbox/with"
)

func countIn(run *Run, minimum int, all ...*Member) Tally {
	for _, one := range all {
		run.NoteMember(one)
	}
	return Count(all[0].Membership.Key, slices.Values(all), &Group{Minimum: minimum}, run)
}

// startsWith is how many members are placed next, or -1 if the gang waits for more.
func startsWith(tally Tally) int {
	if !tally.Complete() {
		return -1
	}
	return tally.Need()
}

func TestADeploymentIsOneGang(t *testing.T) {
	revision := func(name, hash string, more ...with.PodOption) Key {
		return Of(with.NewPod("pod", append(more, with.MinMember(2), with.Owner("ReplicaSet", name+"-"+hash), with.Label(appsv1.DefaultDeploymentUniqueLabelKey, hash))...)).Key
	}
	first := revision("serve", "a1")
	assert.Equal(t, "default/serve", first.String())
	assert.Equal(t, first, revision("serve", "b2"))
	assert.NotEqual(t, first, revision("other", "a1"))
	assert.NotEqual(t, first, revision("serve", "b2", with.Queue("team")))
	assert.NotEqual(t, first, revision("serve", "b2", with.Annotation(v1alpha1.RequiredTopologyAnnotation, "rack")))
}

func TestARunningGangGoesOnWithTheMembersThatExist(t *testing.T) {
	job := with.Owner("Job", "job")
	for name, test := range map[string]struct {
		stage  Stage
		others []*Member
		starts int
	}{
		"its own replacements":      {Placed, members(2, Waiting, job), 2},
		"a new ReplicaSet's":        {Placed, members(1, Waiting, with.Owner("ReplicaSet", "next")), 1},
		"a new owner's, too few":    {Placed, members(2, Waiting, with.Owner("Job", "next")), -1},
		"a new owner's, enough":     {Placed, members(3, Waiting, with.Owner("Job", "next")), 3},
		"one of them is gated":      {Placed, []*Member{member(Waiting, job), member(Gated, job)}, -1},
		"the last member is ending": {Leaving, members(2, Waiting, job), -1},
	} {
		tally := countIn(&Run{}, 4, append(test.others, member(test.stage, job, boundAt(20)))...)
		assert.Equal(t, test.starts, startsWith(tally), name)
		assert.Equal(t, tally.Absent > 0, tally.Expecting, name)
	}
}

func TestSuccessesOutlastTheirPods(t *testing.T) {
	job, sibling, succeeded := with.Owner("Job", "job"), with.Owner("Job", "sibling"), phase(v1.PodSucceeded)
	collect := func(count int, more ...with.PodOption) func(*Run) {
		return func(run *Run) {
			for _, one := range members(count, Finished, more...) {
				run.Collect(one, nil)
			}
		}
	}
	says := func(owner types.UID, word Job) func(*Run) { return func(run *Run) { run.SetJob("uid-"+owner, &word) } }
	for name, test := range map[string]struct {
		before func(*Run)
		starts int
	}{
		"nothing is known":               {func(*Run) {}, -1},
		"they were collected":            {collect(3, job, succeeded), 1},
		"too few were":                   {collect(2, job, succeeded), -1},
		"they had failed":                {collect(3, job, phase(v1.PodFailed)), -1},
		"a sibling's, which ran with it": {collect(3, sibling, succeeded, boundAt(30)), 1},
		"a sibling's, which ran before":  {collect(3, sibling, succeeded, boundAt(15)), -1},
		"its Job counts them":            {says("job", Job{Active: 1, Succeeded: 3}), 1},
		"a sibling Job that ran with it": {says("sibling", Job{Succeeded: 3, Ended: second(30)}), 1},
		"a sibling Job that ran before":  {says("sibling", Job{Succeeded: 3, Ended: second(15)}), -1},
	} {
		run := &Run{}
		test.before(run)
		assert.Equal(t, test.starts, startsWith(countIn(run, 4, member(Waiting, job), member(Finished, job, phase(v1.PodFailed), boundAt(20)))), name)
	}
}

func TestAJobsWordCountsNoPodTwice(t *testing.T) {
	job, run := with.Owner("Job", "job"), &Run{}
	run.SetJob("uid-job", &Job{Active: 2, Succeeded: 2})
	running, done := members(2, Placed, job, boundAt(20)), member(Finished, job, phase(v1.PodSucceeded))
	for name, all := range map[string][]*Member{"both are gone": running, "one is left": append(running, done), "one seems to run": append(running, done, member(Placed, job))} {
		assert.Zero(t, new(countIn(run, 4, all...)).Surplus(), name)
	}
}

func TestAWholeStartBeginsANewRun(t *testing.T) {
	run, old, next := &Run{}, with.Owner("Job", "old"), with.Owner("Job", "next")
	run.SetJob("uid-old", &Job{Succeeded: 1, Ended: second(20)})
	all := append(members(2, Waiting, next), member(Finished, old, phase(v1.PodSucceeded), boundAt(20)))
	tally := countIn(run, 2, all...)
	require.Equal(t, 2, startsWith(tally))
	run.Start(slices.Values(all), &tally)
	assert.Zero(t, countIn(run, 2, append(members(2, Placed, next, boundAt(20)), all[2])...).Succeeded, "though the clocks cannot tell the runs apart")
}

func TestARunIsForgottenOnceNothingSpeaksOfIt(t *testing.T) {
	run := &Run{}
	run.Collect(member(Finished, with.Owner("Job", "job"), phase(v1.PodSucceeded)), nil)
	for range 2 * KeptSweeps {
		require.False(t, run.Sweep(slices.Values(members(1, Waiting, with.Owner("Job", "job")))))
	}
	for range KeptSweeps {
		require.False(t, run.Sweep(slices.Values([]*Member{})))
	}
	assert.True(t, run.Sweep(slices.Values([]*Member{})))
}

func TestReadJob(t *testing.T) {
	object := with.NewJob("train", 4, with.MinMember(4), with.Role("worker", 2))
	object.UID = "uid-train"
	assert.Nil(t, ReadJob(object), "nothing has succeeded")
	object.Status = batchv1.JobStatus{Active: 1, Succeeded: 2, UncountedTerminatedPods: &batchv1.UncountedTerminatedPods{Succeeded: []types.UID{"a"}},
		Conditions: []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: v1.ConditionTrue, LastTransitionTime: metav1.NewTime(second(9))}}}
	key := Of(with.NewPod("pod", with.MinMember(4), with.Owner("Job", "train"))).Key
	assert.Equal(t, &Job{UID: "uid-train", Key: key, Role: "worker", Active: 1, Succeeded: 3, Ended: second(9)}, ReadJob(object))
	object.Spec.Template.Labels = nil
	assert.Nil(t, ReadJob(object), "it is in no gang")
}

func TestWhichGangsAreBroken(t *testing.T) {
	ps, worker := with.Role("ps", 1), with.Role("worker", 1)
	startedWith := with.Annotation(v1alpha1.StartMinimumAnnotation, "3")
	whole := append(members(3, Placed, worker, boundAt(20), startedWith), member(Placed, ps, boundAt(20), startedWith))
	for name, test := range map[string]struct {
		minimum              int
		now                  []*Member
		broken, afterRestart bool
	}{
		"it lost a spare member":  {3, append(slices.Clone(whole[1:]), member(Waiting, worker)), false, false},
		"it lost one too many":    {3, append(slices.Clone(whole[2:]), member(Waiting, worker)), true, true},
		"it lost a role":          {3, append(slices.Clone(whole[:3]), member(Waiting, ps)), true, false},
		"it shrank":               {3, whole[2:], false, false},
		"it shrank, and then one": {3, append(slices.Clone(whole[3:]), member(Waiting, worker)), false, false},
		"its minimum was raised":  {5, append(slices.Clone(whole), member(Waiting, worker)), false, false},
		"it has no member left":   {3, append(members(2, Waiting, worker), member(Waiting, ps)), false, false},
	} {
		run, fresh := &Run{}, &Run{}
		run.NoteTally(new(countIn(run, 3, whole...)), true)
		assert.Equal(t, test.broken, run.Broken(slices.Values(test.now), new(countIn(run, test.minimum, test.now...))), name)
		assert.Equal(t, test.afterRestart, fresh.Broken(slices.Values(test.now), new(countIn(fresh, test.minimum, test.now...))), "%s, after a restart", name)
	}
}

func TestRestartAfter(t *testing.T) {
	asks := func(value string) *Member {
		return member(Placed, with.Annotation(v1alpha1.RestartAfterAnnotation, value))
	}
	for value, want := range map[string]time.Duration{"90s": 90 * time.Second, " 1h 30m\n": 90 * time.Minute, "10M": 10 * time.Minute, "0": 0, "": 0} { //nolint:gocritic // the spaces are the case
		assert.Equal(t, RestartAfter{Timeout: want}, asks(value).Membership.RestartAfter, "%q", value)
	}
	for _, value := range []string{"10", "-1s", "soon", "\x1b[2J"} {
		restart := asks(value).Membership.RestartAfter
		assert.Zero(t, restart.Timeout)
		assert.Contains(t, restart.Warning, quote(value))
	}
	group := &Group{Minimum: 1, RestartAfter: RestartAfter{Timeout: time.Hour}}
	assert.Equal(t, time.Minute, count(group, asks("1m"), asks("5m"), asks("")).RestartAfter.Timeout)
}
