package faults

import (
	"fmt"
	"slices"

	"muster.dev/muster/pkg/sandbox/with"
)

const userLabel = "example.com/user"

// steer draws what an administrator adds to a queue's quota.
func (w *world) steer(q *queue) (options []with.QueueOption) {
	if !w.steered {
		return nil
	}
	if w.oneIn(2) {
		q.cpuGuaranteed = pick(w.random, 2, 8, 12)
		options = append(options, with.GuaranteedCPU(q.cpuGuaranteed))
	}
	if w.oneIn(3) {
		q.userLimit = pick(w.random, 2, 4, 8)
		options = append(options, with.PerUser(userLabel, with.Limit(q.userLimit)))
	}
	if q.paused = len(w.jobs) > 0 && w.oneIn(3); q.paused {
		options = append(options, with.Paused())
	}
	if w.oneIn(3) {
		options = append(options, with.First(fmt.Sprint("default/job", w.random.IntN(len(w.jobs)+3))))
	}
	return options
}

func (j *job) ownerKind() string {
	if j.daemon {
		return "DaemonSet"
	}
	return "Job"
}

func paused(path []*queue) bool {
	return slices.ContainsFunc(path, func(level *queue) bool { return level.paused })
}

// mayReplace reports whether a job runs, or has lost a pod that ran to something other than the scheduler.
func (j *job) mayReplace(p *pod, view span) bool {
	return slices.ContainsFunc(j.pods, func(other *pod) bool {
		return other != p && (j.gang && other.mayRun(view) && other.bound < view.to || other.mayRun(span{0, view.to}) && min(other.leaving, other.ended) <= view.to)
	})
}

// userUse is the least that a job's user runs in and below a queue.
func (t tree) userUse(level *queue, j *job, pods []*pod, view span) int {
	gpus, _ := t.leastUse(account{queue: level}, filter(pods, func(p *pod) bool { return p.job.user == j.user }), view)
	return gpus
}

func (t tree) breaksSteering(p *pod, path []*queue, present []*pod, view span) string {
	if paused(path) && !p.job.mayReplace(p, view) {
		return "starts new work in a paused queue"
	}
	for _, level := range path {
		if used := t.userUse(level, p.job, present, view); p.job.gpus > 0 && level.userLimit != none && used > level.userLimit {
			return fmt.Sprintf("passes the limit of user %q in %s, with %d GPUs", p.job.user, level.name, used)
		}
	}
	return ""
}

// covered reports whether no member of the victim's job had more CPU than its GPUs' share of the largest node.
func (c contest) covered() bool {
	const mostGPUs = 8
	j := c.victim.job
	return !slices.ContainsFunc(j.pods, func(p *pod) bool {
		return p.mayRun(c.view) && (p.node == nil || !p.node.steady(c.view) || slices.Max(p.cpus.during(c.view))*mostGPUs > j.gpus*nodeCPUs)
	})
}

// breaksCPUReclaim checks that work within its guarantee of GPUs keeps the CPU that comes with them.
func (c contest) breaksCPUReclaim(other []*queue) string {
	for _, level := range c.protecting(other) {
		if level.quotas[""].guaranteed > 0 && c.covered() && !c.onSomeNode(func(on *node) bool { return slices.ContainsFunc(level.accounts(on), c.borrows) }) {
			return "reclaims CPU from " + level.name + ", which is within its guarantee of GPUs"
		}
	}
	return ""
}
