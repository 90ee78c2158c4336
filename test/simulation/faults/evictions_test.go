package faults

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// judgeEvictions checks every eviction against doc/preemption.md, as of when its victim was marked.
func (w judge) judgeEvictions() {
	for _, victim := range filter(w.pods, func(p *pod) bool { return p.eviction != nil }) {
		fault := "has no DisruptionTarget condition"
		for _, marked := range victim.marked[victim.eviction.message] {
			fault = w.breaksRules(victim, w.viewAt(marked, w.evictionDelay()))
			if fault == "" {
				break
			}
		}
		if fault != "" {
			w.t.Errorf("the eviction of %s at %s %s", victim.name, victim.eviction.at, fault)
		}
	}
}

// fewestMembers is the least that the scheduler may have counted towards a gang's minimum, among the pods that match.
func (j *job) fewestMembers(view span, matches func(*pod) bool) int {
	return count(j.pods, func(p *pod) bool { return matches(p) && (p.surelyRuns(view) || p.succeeded && p.ended < view.from) })
}

func (w judge) breaksRules(victim *pod, view span) string {
	e, j := victim.eviction, victim.eviction.preemptor
	switch {
	case !victim.mayRun(view):
		return "deletes a pod that is only waiting"
	case w.splitsGang(victim, view):
		return "leaves its gang running below its minimum or its role's"
	case w.splitsSegment(victim, view):
		return "leaves half a segment running"
	case e.restarts():
		return breaksRestart(victim, view)
	case j == nil:
		return breaksUndoing(victim, view)
	case j == victim.job || j.neverPreempts:
		return "is for a job that may not evict it"
	// Start times are cut down to a second. A member whose node is gone falls with its gang at any age.
	case w.minRuntime > 0 && view.to-victim.bound < w.minRuntime-time.Second && (victim.node.steady(view) || !victim.job.gang):
		return "comes before minRuntime"
	case !slices.ContainsFunc(j.pods, func(p *pod) bool { return p.mayWait(view) }):
		return "is for a job with no pod that waits"
	case !j.mayHaveStarted(view) && count(j.pods, func(p *pod) bool { return p.mayWait(view) || p.succeeded }) < slices.Min(j.minimum.during(view)):
		return "is for a gang that lacks members"
	case e.overrun && w.breaksOverrun(victim, view) != "":
		return w.breaksOverrun(victim, view)
	case !e.reclaim && !e.overrun && j.priority <= victim.job.priority:
		return "is by a priority that is not higher"
	case j.surelyWhole(view) && victim.job.gang && victim.job.priority >= j.priority && victim.breaksGang(view):
		return "breaks a gang of no lower priority, for a member above the minimum"
	}
	var fault string
	for _, t := range w.trees.during(view) {
		for _, on := range victim.mayRunOn(view) {
			fault = (contest{w.world, t, victim, on, view}).breaksQueueRules()
			if fault == "" {
				return ""
			}
		}
	}
	return fault
}

func breaksUndoing(victim *pod, view span) string {
	j := victim.job
	switch {
	case !strings.Contains(victim.eviction.message, "undone"):
		return "names no preemptor"
	case victim.doomed > view.from && j.surelyWhole(span{view.from, min(view.to, victim.doomed-1)}):
		return "undoes a gang that has its minimum"
	}
	for _, first := range filter(j.pods, func(p *pod) bool { return p.mayRun(view) && p.bound <= view.to-partialGangTimeout }) {
		if slices.ContainsFunc(j.pods, func(p *pod) bool { return p.mayWait(view) && p.created < first.bound+time.Second }) {
			return ""
		}
	}
	return "undoes a start that was not cut short partialGangTimeout ago"
}

// fellWith reports whether a pod may have been evicted by the same plan as the victim.
func (p *pod) fellWith(victim *pod, view span) bool {
	return p.eviction != nil && p.eviction.preemptor == victim.eviction.preemptor && p.eviction.at >= view.from
}

// breaksGang reports whether too few of a victim's gang stay, or of its role.
func (p *pod) breaksGang(view span) bool {
	j, stays := p.job, func(other *pod) bool { return !other.fellWith(p, view) || other.eviction.at > p.eviction.at }
	return j.mostMembers(view, stays) < slices.Min(j.minimum.during(view)) ||
		p.inRole && j.mostMembers(view, func(other *pod) bool { return other.inRole && stays(other) }) < j.role.minimum
}

// splitsGang reports whether too few of a victim's gang stay, and yet some do.
func (w judge) splitsGang(victim *pod, view span) bool {
	j, deadline := victim.job, victim.eviction.at
	if w.failures > 0 {
		deadline = w.now()
	}
	return victim.breaksGang(view) &&
		slices.ContainsFunc(j.pods, func(p *pod) bool { return p.bound < view.from && min(p.leaving, p.ended) > deadline })
}

// contest is one eviction, as the scheduler may have seen it.
type contest struct {
	*world
	tree   tree
	victim *pod
	on     *node
	view   span
}

func (c contest) breaksQueueRules() string {
	own, sound := c.tree.path(c.victim.eviction.preemptor.queue)
	other, _ := c.tree.path(c.victim.job.queue)
	stopped := paused(own) && !c.victim.eviction.preemptor.mayReplace(nil, c.view)
	queued := len(own) > 0 && len(other) > 0
	for len(own) > 0 && len(other) > 0 && own[len(own)-1] == other[len(other)-1] {
		own, other = own[:len(own)-1], other[:len(other)-1]
	}
	switch {
	case !sound || stopped:
		return "is for a queue that can start nothing"
	case c.victim.eviction.reclaim && (!queued || len(own) == 0):
		return "reclaims from no other queue"
	case c.victim.eviction.reclaim:
		return c.breaksReclaim(own, other)
	case !queued || c.victim.job.gpus == 0 || !c.on.steady(c.view): // a member on a lost node falls with its gang
		return ""
	case c.victim.eviction.overrun && len(own) > 0 && c.mayBeOwed(own):
		return ""
	}
	for _, level := range c.protecting(other) {
		for _, a := range level.accounts(c.on) {
			if before, taken, _ := c.mostUse(a); before-taken < a.guaranteed {
				return "takes " + level.name + " below its guarantee"
			}
		}
	}
	return ""
}

// mayBeOwed reports whether the preemptor may run within a guarantee, so that the victim's queue could not reclaim from it.
func (c contest) mayBeOwed(own []*queue) bool {
	level := own[len(own)-1]
	return !c.beyondGuarantee(level) && (level.cpuGuaranteed != none || slices.ContainsFunc(slices.Collect(maps.Values(level.quotas)), func(q quota) bool { return q.guaranteed > 0 }))
}

// beyondGuarantee reports whether the preemptor surely takes a queue past its guarantee of GPUs.
func (c contest) beyondGuarantee(level *queue) bool {
	j := c.victim.eviction.preemptor
	// The plan's other victims may be asked for a little later.
	plan := span{c.view.from, c.view.to + c.evictionDelay()}
	staying := filter(c.pods, func(p *pod) bool { return p.surelyRuns(plan) })
	asked := j.gpus * max(1, slices.Min(j.minimum.during(c.view))-j.mostMembers(c.view, anyPod))
	if j.mayHaveStarted(c.view) {
		asked = j.gpus
	}
	whole := level.accounts(c.on)[0]
	used, _ := c.tree.leastUse(whole, staying, c.view)
	return j.gpus > 0 && whole.guaranteed != none && used+asked > whole.guaranteed
}

// protecting leaves out the levels whose parents promise their children more than they have.
func (c contest) protecting(side []*queue) []*queue {
	return filter(side, func(level *queue) bool {
		if level == side[len(side)-1] {
			return true
		}
		for _, model := range append([]string{""}, models...) {
			promised := 0
			for _, sibling := range c.tree {
				if sibling.parent == level.parent {
					promised += max(0, sibling.quotas[model].guaranteed)
				}
			}
			if promised > max(0, c.tree[level.parent].quotas[model].guaranteed) {
				return false
			}
		}
		return true
	})
}

// mostUse is the most that an account may have run, what the same rule took of that at once, and one job's largest part of it.
func (c contest) mostUse(a account) (before, taken, largest int) {
	parts, e := map[*job]int{}, c.victim.eviction
	for _, p := range c.pods {
		nodes := p.mayRunOn(c.view)
		if p.overstays(c.view) {
			nodes = append(nodes, p.node)
		}
		if !slices.ContainsFunc(nodes, func(on *node) bool { return c.tree.charges(a, p.job, on) }) {
			continue
		}
		before += p.job.gpus
		if p == c.victim || p.fellWith(c.victim, c.view) && p.eviction.reclaim == e.reclaim && p.eviction.at == e.at {
			taken, parts[p.job] = taken+p.job.gpus, parts[p.job]+p.job.gpus
			largest = max(largest, parts[p.job])
		}
	}
	return before, taken, largest
}

func (c contest) breaksReclaim(own, other []*queue) string {
	j := c.victim.eviction.preemptor
	level := own[len(own)-1]
	switch {
	case c.victim.job.daemon && c.victim.job.gpus == 0:
		return "reclaims a DaemonSet's pod"
	case slices.ContainsFunc(other, func(level *queue) bool { return !level.reclaimable }):
		return "reclaims from a queue that is not reclaimable"
	case j.gpus == 0 && level.cpuGuaranteed == none:
		return "reclaims for a job that asks for nothing that is guaranteed"
	case c.beyondGuarantee(level):
		return "reclaims beyond the guarantee of " + level.name
	}
	if level.cpuGuaranteed != none {
		return c.breaksCPUReclaim(other)
	}
	if !c.onSomeNode(func(on *node) bool {
		return slices.ContainsFunc(level.accounts(on), func(a account) bool { return a.guaranteed > 0 })
	}) {
		return "reclaims for " + level.name + ", which has no guarantee there"
	}
	for _, level := range c.protecting(other) {
		if !c.onSomeNode(func(on *node) bool { return slices.ContainsFunc(level.accounts(on), c.borrows) }) {
			return "reclaims from " + level.name + ", which is within its guarantee"
		}
	}
	return ""
}

// onSomeNode allows for a gang that goes whole on account of any one of its members.
func (c contest) onSomeNode(holds func(*node) bool) bool {
	return slices.ContainsFunc(c.victim.job.pods, func(p *pod) bool { return slices.ContainsFunc(p.mayRunOn(c.view), holds) })
}

// borrows reports whether an account was still above its guarantee when the plan's last victim was chosen.
func (c contest) borrows(a account) bool {
	before, taken, largest := c.mostUse(a)
	return before-taken+largest > max(0, a.guaranteed)
}
