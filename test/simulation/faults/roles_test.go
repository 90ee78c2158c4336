package faults

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"muster.dev/muster/pkg/sandbox/with"
)

// restartAfter is for the gangs that ask to be restarted when they are broken.
const restartAfter = 20 * time.Second

// role is some of a gang's pods, which have a minimum of their own. The zero value is no role.
type role struct {
	size, minimum int
	// lead means that its one pod is marked as a master, and has no role label.
	lead bool
	// byRank means that no label marks it.
	byRank bool
}

// drawRole leaves at least one of a gang's pods outside the role.
func (w *world) drawRole(j *job) {
	r := pick(w.random, role{}, role{}, role{}, role{size: 1, minimum: 1, lead: true}, role{size: 1, minimum: 1}, role{size: 2, minimum: 1}, role{size: 2, minimum: 2})
	if r.size < j.size && r.minimum <= j.minimum.latest() {
		j.role = r
	}
}

func (r role) option() with.PodOption {
	if r.lead {
		return with.Label("training.kubeflow.org/job-role", "master")
	}
	return with.Role("head", r.minimum)
}

func inRole(p *pod) bool { return p.inRole }

// roleLacks is how many members the role is short of, and how many of its pods wait.
func (j *job) roleLacks() (lacks, waiting int) {
	members := filter(j.pods, inRole)
	return max(0, j.role.minimum-count(members, (*pod).counts)), count(members, (*pod).waits)
}

// whole reports whether a job has its minimum, and its role's.
func (j *job) whole() bool {
	lacks, _ := j.roleLacks()
	return lacks == 0 && count(j.pods, (*pod).counts) >= j.minimum.latest()
}

// surelyWhole reports whether the scheduler must have seen both minimums met.
func (j *job) surelyWhole(view span) bool {
	return j.fewestMembers(view, anyPod) >= slices.Max(j.minimum.during(view)) && j.fewestMembers(view, inRole) >= j.role.minimum
}

// breaksRole judges a bind. Only its pods tell of a role, so just those count that the scheduler must have seen.
func (w judge) breaksRole(j *job, view span) string {
	minimum := min(j.role.minimum, count(j.pods, func(p *pod) bool { return p.inRole && p.surelyExists(view) }))
	if members := j.mostMembers(view, inRole) + w.preparing(j, view, inRole); members < minimum {
		return fmt.Sprintf("starts its gang with %d members of a role of %d", members, minimum)
	}
	return ""
}

// roleUnseen reports whether the gang may have started before the scheduler saw the pods that tell of its role.
func (w judge) roleUnseen(j *job) bool {
	return slices.ContainsFunc(j.pods, func(p *pod) bool {
		return p.runs() && count(j.pods, func(other *pod) bool {
			return other.inRole && other.surelyExists(w.viewAt(p.binds[0].from, w.bindDelay()))
		}) < j.role.minimum
	})
}

func (e *eviction) restarts() bool { return strings.Contains(e.message, "start whole again") }

// breaksRestart judges the eviction of a broken gang's rest.
func breaksRestart(victim *pod, view span) string {
	j, before := victim.job, span{view.from, min(view.to, victim.doomed-1)}
	switch {
	case !j.restarts:
		return "restarts a gang that did not ask for it"
	case victim.doomed > view.from && j.surelyWhole(before):
		return "restarts a gang that is whole"
	case !slices.ContainsFunc(j.pods, func(p *pod) bool { return p.mayWait(span{view.from - restartAfter, view.to - restartAfter}) }):
		return "restarts a gang before its time"
	}
	return ""
}
