package gang

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// setCounts has a number for each set below the root, and the root's under nil.
type setCounts map[*PodSet]int

func (c setCounts) add(path []*PodSet, members int) {
	c[nil] += members
	for _, set := range path {
		c[set] += members
	}
}

// addSuccesses counts the members that succeeded in this run, by their pods or their Job's word.
// It returns those that only memory knows of: their controller may make them again, so they cannot simply be counted.
func (c *counter) addSuccesses() (collected setCounts) {
	remembered := false
	for _, own := range c.run.owners {
		remembered = remembered || own.job != nil || own.collected != nil
	}
	if !c.anyFinished && !remembered {
		return nil
	}
	current, seen, placed := c.run.current(c.members), map[types.UID]int{}, map[types.UID]int{}
	for member := range c.members {
		if member.Stage == Placed {
			placed[ownerOf(member.Object)]++
		}
		if pod := member.Object; member.Stage == Finished && pod.Status.Phase == v1.PodSucceeded {
			seen[ownerOf(pod)]++
			if member.succeeded(c.group) && current.counts(ownerOf(pod), EndedAt(pod)) {
				c.add(c.pathOf(member), Finished, 1)
			}
		}
	}
	collected = setCounts{}
	for uid, own := range c.run.owners {
		if job := own.job; job != nil {
			if current.counts(uid, job.Ended) && (job.Ended.IsZero() || c.group == nil || !job.Ended.Before(c.group.Created)) {
				// The Job may be heard from before its pod, which then still seems to run.
				gone := job.Succeeded - seen[uid] - max(0, placed[uid]-job.Active)
				c.add(c.paths[job.Role], Finished, max(0, gone))
			}
			continue
		}
		sum := seen[uid]
		for _, members := range own.collected {
			sum += members
		}
		// Without a controller, only a whole minimum of successes tells that a run is over.
		if !current.counts(uid, own.lastEnd) || uid == "" && sum >= c.Size() {
			continue
		}
		for role, members := range own.collected {
			collected.add(c.paths[role], members)
		}
	}
	return collected
}

// excuseAbsent lowers the need of an incomplete gang to the members that exist: by any number
// while it runs, and otherwise by those that succeeded and were collected.
func (c *counter) excuseAbsent(collected setCounts) {
	unlimited := c.Placed > 0 || c.parts == 1<<Forerunner
	if !unlimited && len(collected) == 0 {
		return
	}
	coming, waiting := setCounts{}, setCounts{}
	for member := range c.members {
		switch {
		case member.Stage > Waiting, member.Segment() != nil && member.Segment().Optional():
		case c.Placed > 0 && c.startsNewRun(member.Object):
			member.NewRun = true
		default:
			coming.add(member.Path, 1)
			if member.Stage == Waiting {
				waiting.add(member.Path, 1)
			}
		}
	}
	if waiting[nil] == 0 {
		return
	}
	all := map[*PodSet]*PodSet{nil: &c.PodSet}
	for set := range c.Below() {
		all[set] = set
	}
	for key, set := range all {
		set.Absent = max(0, -set.Surplus()-coming[key])
		if !unlimited {
			set.Absent = min(set.Absent, collected[key])
		}
	}
	for key, set := range all {
		// It would still wait, for a gated member or for more than have succeeded.
		if waiting[key] < set.Need() {
			for _, set := range all {
				set.Absent = 0
			}
			return
		}
	}
	c.Expecting = true
}

// startsNewRun reports whether the pod's controller has never had a pod bound in the gang. A ReplicaSet's pods go on an old one's work.
func (c *counter) startsNewRun(pod *v1.Pod) bool {
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil && controller.Kind == replicaSet {
		return false
	}
	own := c.run.owners[ownerOf(pod)]
	return own == nil || own.firstBind.IsZero() || own.earlier
}
