package gang

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/topology"
	"muster.dev/muster/pkg/sandbox/with"
)

func named(name string, stage Stage, more ...with.PodOption) *Member {
	if stage >= Placed {
		more = append(more, boundAt(20))
	}
	m := member(stage, more...)
	m.Object.Name = name
	return m
}

func labelled(pairs ...string) with.PodFunc {
	return func(pod *v1.Pod) {
		for pair := range slices.Chunk(pairs, 2) {
			pod.Labels[pair[0]] = pair[1]
		}
	}
}

func TestRankOrder(t *testing.T) {
	const index, replica, job = "batch.kubernetes.io/job-completion-index", "training.kubeflow.org/replica-index", "jobset.sigs.k8s.io/job-index"
	for name, order := range map[string][]with.PodOption{
		"a Job":                     {with.Index(2), with.Annotation(index, "9"), with.Index(10), labelled()},
		"the label holds over that": {labelled(v1alpha1.RankLabel, "0", index, "7"), labelled(v1alpha1.RankLabel, "1", index, "3"), with.Index(0)},
		"a JobSet": {labelled(jobSetTemplate, "leader", job, "0", index, "0"), labelled(jobSetTemplate, "w", job, "2", index, "1"),
			labelled(jobSetTemplate, "w", job, "10", index, "0")},
		"Kubeflow":          {labelled(kubeflowReplicaType, "master", replica, "0"), labelled(kubeflowReplicaType, "worker", replica, "0"), labelled(kubeflowReplicaType, "worker", replica, "1")},
		"a LeaderWorkerSet": {labelled(leaderWorkerIndex, "0", "apps.kubernetes.io/pod-index", "5"), labelled(leaderWorkerIndex, "1", "apps.kubernetes.io/pod-index", "1")},
		"a StatefulSet":     {labelled("apps.kubernetes.io/pod-index", "9"), labelled("apps.kubernetes.io/pod-index", "10")},
		"Volcano":           {labelled(VolcanoTask, "ps", "volcano.sh/task-index", "1"), labelled(VolcanoTask, "worker", "volcano.sh/task-index", "0")},
		"each role its own": {labelled(v1alpha1.RoleLabel, "a", v1alpha1.RankLabel, "0"), labelled(v1alpha1.RoleLabel, "a", v1alpha1.RankLabel, "1"),
			labelled(v1alpha1.RoleLabel, "b", v1alpha1.RankLabel, "0")},
	} {
		var members []*Member
		for i, option := range order {
			members = append(members, named(fmt.Sprint(9-i), Waiting, option))
		}
		assert.Empty(t, count(&Group{Minimum: 1, Topology: topology.Constraint{Preferred: "rack"}}, members...).Problem, name)
		assert.True(t, slices.IsSortedFunc(members, func(a, b *Member) int { return a.Rank.Compare(&b.Rank) }), name)
	}
}

// describe has each member's set, with a star for one in the minimum.
func describe(members []*Member) string {
	var words []string
	for _, m := range members {
		word := "-"
		if set := m.Segment(); set != nil {
			word = strings.Replace(set.Name, "segment ", "", 1) + strings.Repeat("*", min(1, set.Minimum))
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestSegments(t *testing.T) {
	pairs, role := with.Segments(2, "rack"), with.Role
	indexed := func(stage Stage, indexes ...int) (members []*Member) {
		for _, index := range indexes {
			members = append(members, named(fmt.Sprint("p", index), stage, pairs, with.Index(index)))
		}
		return members
	}
	ranked := func(rank int, stage Stage, more ...with.PodOption) *Member {
		return named(fmt.Sprint("p", rank), stage, append(more, pairs, with.Label(v1alpha1.RankLabel, strconv.Itoa(rank)))...)
	}
	at := func(position int) with.PodOption {
		return with.Annotation(v1alpha1.PositionAnnotation, strconv.Itoa(position))
	}
	for name, test := range map[string]struct {
		minimum int
		members []*Member
		sets    string
		// step is 0 for a gang that cannot start.
		step int
	}{
		"the lowest ranks":             {4, indexed(Waiting, 0, 1, 2, 3, 4, 5), "0* 0* 1* 1* 2 2", 4},
		"one of them is missing":       {4, indexed(Waiting, 0, 1, 3, 4, 5), "0* 0* 1* 2 2", 0},
		"a whole segment is missing":   {2, indexed(Waiting, 2, 3), "1 1", 0},
		"half a segment waits":         {2, append(indexed(Placed, 0, 1), indexed(Waiting, 2)...), "0* 0* 1", 0},
		"a whole one goes":             {2, append(indexed(Placed, 0, 1), indexed(Waiting, 2, 4, 5)...), "0* 0* 1 2 2", 2},
		"a replacement goes alone":     {2, append(indexed(Placed, 0, 1, 3), indexed(Waiting, 2)...), "0* 0* 1 1", 1},
		"a gap shifts nothing":         {4, append(indexed(Placed, 0, 2), indexed(Waiting, 3)...), "0* 1* 1*", 1},
		"ranks from 1":                 {4, []*Member{ranked(1, Waiting), ranked(2, Waiting), ranked(3, Waiting), ranked(4, Waiting)}, "0* 0* 1* 1*", 4},
		"ranks that skip":              {4, []*Member{ranked(10, Placed, at(1)), ranked(30, Placed, at(3)), ranked(40, Waiting)}, "0* 1* 1*", 1},
		"no rank comes last":           {2, append([]*Member{named("a", Waiting, pairs), named("b", Waiting, pairs)}, indexed(Waiting, 0, 1)...), "1 1 0* 0*", 2},
		"a new name fills the hole":    {4, []*Member{named("b", Placed, pairs, at(2)), named("c", Placed, pairs, at(3)), named("d", Placed, pairs, at(4)), named("z", Waiting, pairs, at(9))}, "0* 1* 1* 0*", 1},
		"a launcher outside them":      {3, append(indexed(Waiting, 0, 1, 2, 3), named("launcher", Waiting)), "0* 0* 1 1 -", 3},
		"each role's minimum":          {4, []*Member{ranked(0, Waiting, role("a", 2)), ranked(1, Waiting, role("a", 2)), ranked(2, Waiting, role("a", 2)), ranked(3, Waiting, role("a", 2)), ranked(4, Waiting, role("b", 2)), ranked(5, Waiting, role("b", 2))}, "a/0* a/0* a/1 a/1 b/2* b/2*", 4},
		"a master shares with workers": {4, []*Member{ranked(0, Waiting, role("m", 1)), ranked(1, Waiting, role("w", 3)), ranked(2, Waiting, role("w", 3)), ranked(3, Waiting, role("w", 3))}, "0* 0* w/1* w/1*", 4},
		"a success stays in its own":   {2, []*Member{ranked(0, Finished, at(1), phase(v1.PodSucceeded)), ranked(1, Waiting), ranked(2, Waiting)}, "- 0* 1", 1},
	} {
		tally := count(&Group{Minimum: test.minimum}, test.members...)
		assert.Empty(t, tally.Problem, name)
		assert.Equal(t, test.sets, describe(test.members), name)
		if assert.Equal(t, test.step > 0, tally.Complete(), name) && test.step > 0 {
			assert.Equal(t, test.step, tally.Step(), name)
		}
	}
}

func TestBadTopologiesAreNamed(t *testing.T) {
	for want, option := range map[string]with.PodOption{
		`segment-size is "two"`:                  with.Annotation(v1alpha1.SegmentSizeAnnotation, "two"),
		`segment-size is "0"`:                    with.Segments(0, "rack"),
		"there is no muster.dev/segment-size":    with.Annotation(v1alpha1.SegmentTopologyAnnotation, "rack"),
		"does not divide its minimum of 2":       with.Segments(3, "rack"),
		`role-topology is "[block, rack]"`:       with.Annotation(v1alpha1.RoleTopologyAnnotation, "[block, rack]"),
		`muster.dev/rank is "first"`:             with.Label(v1alpha1.RankLabel, "first"),
		"rank 3 is given twice":                  with.Label(v1alpha1.RankLabel, "3"),
		"does not implement " + kueueSliceLayers: with.Annotation(kueueSliceLayers, "[]"),
	} {
		tally := count(&Group{Minimum: 2, Topology: topology.Constraint{Preferred: "rack"}}, member(Waiting, option), member(Waiting, option))
		assert.Contains(t, tally.Problem, want)
	}
	for _, text := range []string{"block,rack", " block, rack\n", "block rack", "block,rack,", "block,block,rack"} {
		assert.EqualValues(t, "block,rack", count(&Group{Minimum: 1}, member(Waiting, with.Annotation(v1alpha1.RequiredTopologyAnnotation, text))).Topology.Required, text)
	}
}

func TestKueuesAnnotationsHoldForTheirPodSet(t *testing.T) {
	oneRack := with.Annotation(kueueRequired, "rack")
	for name, test := range map[string]struct {
		first, second options
		// sets has the members of each set that must stay in a rack.
		sets []int
	}{
		"one pod set":           {options{oneRack}, options{oneRack}, []int{2}},
		"only one carries it":   {options{oneRack}, nil, []int{1}},
		"two by Kueue's label":  {options{oneRack, labelled(kueuePodSet, "a")}, options{oneRack, labelled(kueuePodSet, "b")}, []int{1, 1}},
		"two by their requests": {options{oneRack}, options{oneRack, with.GPUs(1)}, []int{1, 1}},
		"a group of two":        {options{oneRack, with.Annotation(kueuePodSetGroup, "g")}, options{oneRack, with.GPUs(1), with.Annotation(kueuePodSetGroup, "g")}, []int{2}},
		"Kueue has placed them": {options{oneRack, with.NodeSelector(v1.LabelHostname, "a")}, options{oneRack, with.NodeSelector("rack", "r")}, nil},
	} {
		var sets []int
		tally := count(&Group{Minimum: 2}, member(Waiting, test.first...), member(Waiting, test.second...))
		for set := range tally.Below() {
			assert.EqualValues(t, "rack", set.Topology.Required, name)
			sets = append(sets, set.Waiting)
		}
		assert.Equal(t, test.sets, sets, name)
		assert.Zero(t, tally.Topology, name)
	}
	var members []*Member
	for i, podSet := range []string{"a", "a", "b", "b", "b", "b"} {
		members = append(members, named(fmt.Sprint(i), Waiting, labelled(kueuePodSet, podSet), with.Annotation(kueueSliceSize, "2"), with.Annotation(kueueSliceLevel, "rack")))
	}
	count(&Group{Minimum: 6}, members...)
	assert.Equal(t, "0* 0* 0* 0* 1* 1*", describe(members))
	assert.NotSame(t, members[0].Segment(), members[2].Segment())
}
