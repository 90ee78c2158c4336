package gang

import (
	"cmp"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/topology"
)

const (
	podTemplateHash = appsv1.DefaultDeploymentUniqueLabelKey
	jobSetTemplate  = "jobset.sigs.k8s.io/replicatedjob-name"
)

// indexes says where controllers put a pod's index. One that makes Jobs or StatefulSets comes before those.
var indexes = []struct {
	numbering topology.Numbering
	// Without a template, the pod's controller tells the series apart. "-" means that nothing does.
	index, template, replica string
}{
	{topology.Ordered, "kueue.x-k8s.io/pod-group-pod-index", "-", ""},
	{topology.Ordered, leaderWorkerIndex, "-", "leaderworkerset.sigs.k8s.io/group-index"},
	{topology.Ordered, "training.kubeflow.org/replica-index", kubeflowReplicaType, ""},
	{topology.Gapless, "volcano.sh/task-index", VolcanoTask, ""},
	{topology.Gapless, batchv1.JobCompletionIndexAnnotation, jobSetTemplate, "jobset.sigs.k8s.io/job-index"},
	{topology.Ordered, appsv1.PodIndexLabel, "", ""},
}

func rankOf(pod *v1.Pod, a *annotations) (rank topology.Rank) {
	read := func(key string) string { return cmp.Or(pod.Labels[key], pod.Annotations[key]) }
	number := func(text string) (int, bool) {
		value, err := strconv.ParseUint(text, 10, 30)
		return int(value), err == nil
	}
	if text := read(v1alpha1.RankLabel); text != "" {
		if index, valid := number(text); valid {
			return topology.Rank{Series: topology.Series{Numbering: topology.Explicit}, Index: index}
		}
		a.problem = cmp.Or(a.problem, fmt.Sprintf("label %s is %s, but must be a whole number", v1alpha1.RankLabel, quote(text)))
	}
	for _, source := range indexes {
		text := read(source.index)
		if text == "" {
			continue
		} else if index, valid := number(text); valid {
			rank.Numbering, rank.Index, rank.Template = source.numbering, index, read(source.template)
			if replica := read(source.replica); replica != "" {
				rank.Replica, _ = number(replica)
			}
			if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && rank.Template == "" && source.template != "-" {
				rank.Template = owner.Name
			}
			return rank
		}
	}
	return rank
}

// rankMembers gives each member its Rank, once. Where two roles have the same index, each role has its own numbers.
func (c *counter) rankMembers() {
	if c.ranked {
		return
	}
	c.ranked = true
	holders, byRole, twice := make(map[topology.Rank]*Member, c.Waiting+c.Placed), false, ""
	for again := true; again; {
		again, twice = false, ""
		clear(holders)
		for member := range c.members {
			rank := member.Membership.Rank
			if byRole {
				rank.Role = member.Membership.Role
			}
			member.Rank, member.Rank.Name = rank, member.Object.Name
			if rank.Numbering == topology.Unranked || !member.live() {
				continue
			}
			switch other := holders[rank]; {
			case other == nil:
				holders[rank] = member
			case other.Membership.Role != member.Membership.Role:
				again = true
			// Without segments, a controller's index is only a hint.
			case (c.segmented || rank.Numbering == topology.Explicit) && min(member.Stage, other.Stage) < Placed:
				twice = max(twice, givenTwice(rank))
			}
		}
		byRole = byRole || again
	}
	c.Problem = cmp.Or(c.Problem, twice)
}

func givenTwice(rank topology.Rank) string {
	if rank.Numbering == topology.Explicit {
		return fmt.Sprintf("rank %d is given twice: two of its pods have that as their label %s", rank.Index, v1alpha1.RankLabel)
	}
	return fmt.Sprintf("rank %d is given twice: two of its pods have that index; tell them apart with the label %s", rank.Index, v1alpha1.RankLabel)
}
