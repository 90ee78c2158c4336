package faults

import (
	"fmt"
	"slices"
)

// judgeBinds checks every bind that worked, as of when it was sent.
func (w judge) judgeBinds() {
	for _, p := range w.pods {
		for _, request := range filter(p.binds, func(b *bind) bool { return b.worked }) {
			view := w.viewAt(request.from, w.bindDelay())
			// The scheduler must remember its own binds, whatever its watches say.
			present := filter(w.pods, func(other *pod) bool {
				sent := slices.ContainsFunc(other.binds, func(b *bind) bool { return b.worked && b.from <= request.from })
				return other.ended > request.from && (sent || other.bound < view.from)
			})
			for _, fault := range []string{w.breaksNode(p, present, view), w.breaksLimit(p, present, view), w.breaksConstraint(p, present, view), w.breaksGang(p, view), w.breaksTopology(p, view)} {
				if fault != "" {
					w.t.Errorf("the bind of %s at %s %s", p.name, request.from, fault)
				}
			}
		}
	}
}

// leastUse adds up what the pods that match have requested all the time.
func leastUse(pods []*pod, view span, matches func(*pod) bool) (gpus, cpus int) {
	for _, p := range filter(pods, matches) {
		gpus, cpus = gpus+p.job.gpus, cpus+slices.Min(p.cpus.during(view))
	}
	return gpus, cpus
}

func (w judge) breaksNode(p *pod, present []*pod, view span) string {
	gpus, cpus := leastUse(present, view, func(other *pod) bool { return other.node == p.node })
	fits := func(state nodeState) bool {
		// Devices are judged one by one, since pods keep those that a node has lost.
		return !state.gone && !state.cordoned && cpus <= nodeCPUs && (p.job.gpus == 0 || w.dra || gpus <= state.gpus)
	}
	if slices.ContainsFunc(p.node.state.during(view), fits) && (p.job.model == "" || p.job.model == p.node.model) {
		return ""
	}
	return fmt.Sprintf("puts %d GPUs and %d CPUs on %s, which is %+v", gpus, cpus, p.node.name, p.node.state.during(view))
}

// steady reports whether a node has existed all the time. Else its pods may count in no flavor.
func (n *node) steady(view span) bool {
	return !slices.ContainsFunc(n.state.during(view), func(state nodeState) bool { return state.gone })
}

func (t tree) leastUse(a account, pods []*pod, view span) (gpus, cpus int) {
	return leastUse(pods, view, func(p *pod) bool { return t.charges(a, p.job, p.node) && (a.model == "" || p.node.steady(view)) })
}

func (w judge) breaksLimit(p *pod, present []*pod, view span) (fault string) {
	for _, t := range w.trees.during(view) {
		fault = t.breaksLimit(p, present, view)
		if fault == "" {
			break
		}
	}
	return fault
}

func (t tree) breaksLimit(p *pod, present []*pod, view span) string {
	path, sound := t.path(p.job.queue)
	if !sound {
		return "is in a queue that is missing or has no root"
	}
	for _, level := range path {
		for _, a := range level.accounts(p.node) {
			gpus, cpus := t.leastUse(a, present, view)
			if p.job.gpus > 0 && a.limit != none && gpus > a.limit || a.model == "" && level.cpuLimit != none && cpus > level.cpuLimit {
				return fmt.Sprintf("passes a limit of %s %s, with %d GPUs and %d CPUs", level.name, a.model, gpus, cpus)
			}
		}
	}
	return t.breaksSteering(p, path, present, view)
}

// mostMembers is the most that the scheduler may have counted towards a gang's minimum, among the pods that match.
func (j *job) mostMembers(view span, matches func(*pod) bool) int {
	return count(j.pods, func(p *pod) bool { return matches(p) && (p.mayRun(view) || p.succeeded && p.ended <= view.to) })
}

func (j *job) mayHaveStarted(view span) bool {
	return slices.ContainsFunc(j.pods, func(p *pod) bool { return p.mayRun(view) })
}

func anyPod(*pod) bool { return true }

func (w judge) breaksGang(p *pod, view span) string {
	j, sent := p.job, view.to
	// If the gang is chosen as a victim in mid-start, its unsent binds are recalled, even if the plan is then called off.
	if p.doomed <= p.bound+w.bindDelay() {
		return ""
	}
	// Its siblings' binds are sent no later than the view is early.
	view.to += view.to - view.from
	minimum := slices.Min(j.minimum.during(view))
	// A gang that runs goes on with the members that exist.
	if j.mayHaveStarted(span{view.from, sent - 1}) {
		minimum = min(minimum, count(j.pods, func(p *pod) bool { return p.surelyExists(view) }))
	}
	if members := j.mostMembers(view, anyPod) + w.preparing(j, view, anyPod); members < minimum {
		return fmt.Sprintf("starts %d members of a gang of %d", members, minimum)
	}
	return w.breaksRole(j, view)
}
