package faults

import (
	"math"
	"slices"
	"time"

	"muster.dev/muster/test/simulation"
)

// moment is the time since the history began.
type moment = time.Duration

const never moment = math.MaxInt64 / 2

// span includes both of its ends.
type span struct{ from, to moment }

func at(now moment) span { return span{now, now} }

func (s span) overlaps(other span) bool { return s.from <= other.to && other.from <= s.to }

// timeline is every value that something has had.
type timeline[T any] struct {
	since  []moment
	values []T
}

func (l *timeline[T]) set(now moment, value T) {
	l.since, l.values = append(l.since, now), append(l.values, value)
}

func (l *timeline[T]) latest() T { return l.values[len(l.values)-1] }

func (l *timeline[T]) during(s span) []T {
	var values []T
	for i, value := range l.values {
		if l.since[i] <= s.to && (i == len(l.values)-1 || l.since[i+1] >= s.from) {
			values = append(values, value)
		}
	}
	return values
}

type node struct {
	name, model string
	// rack is a letter for its block, and one for the rack in that.
	rack  string
	state timeline[nodeState]
}

type nodeState struct {
	gpus                int
	cordoned, gone, hot bool
}

// job stands for a controller, which keeps size pods until they have succeeded.
type job struct {
	name, queue, model        string
	user                      string
	gpus, cpus                int
	priority                  int32
	size                      int
	minimum                   timeline[int]
	role                      role
	controller                controller
	constraint                constraint
	layout                    layout
	exitAfter, limit, runsFor time.Duration
	promises                  []promise
	pods                      []*pod

	// A gang has its minimum on a PodGroup if grouped, and else on its pods.
	gang, grouped bool
	// An eager job replaces a pod that is still terminating, as a ReplicaSet does.
	eager, neverPreempts bool
	// One that restarts does so when it has been broken for restartAfter. One that saves has pods that exit with 0 when evicted.
	restarts, saves bool
	// With DRA, its pods ask for GPUs with claims or as an extended resource, and may share another claim.
	claimsGPUs, sharesClaim bool
	// resized means that its size or its minimum has changed.
	resized bool
	// A daemon's pod belongs to a DaemonSet.
	daemon bool
	// A foreign job's pod is bound by another scheduler.
	foreign bool
	// maimed means that something other than the scheduler took it below its minimum after it began.
	maimed bool
	losses []moment
	ended  bool
}

type pod struct {
	name  string
	job   *job
	node  *node
	index int
	cpus  timeline[int]
	// doomed is when the scheduler first asked to delete it, if only in a dry run.
	created, bound, doomed, leaving, ended moment
	succeeded, nominated, inRole           bool
	binds                                  []*bind
	// prepared is when the scheduler first tried to nominate it, as it does before it writes its claims.
	prepared moment
	// marked has the times at which each DisruptionTarget message was written.
	marked   map[string][]moment
	eviction *eviction
}

// bind is one request, from when it was sent until it was answered.
type bind struct {
	span
	node   *node
	worked bool
}

type eviction struct {
	at      moment
	message string
	// preemptor is nil if the eviction undoes a gang's start, or restarts it.
	preemptor *job
	// counted means that the pod still had the Job controller's finalizer.
	reclaim, overrun, counted bool
}

// mayRunOn lists the nodes where the scheduler may have believed the pod to run.
func (p *pod) mayRunOn(s span) []*node {
	var nodes []*node
	if min(p.leaving, p.ended) < s.from {
		return nil
	}
	if p.bound <= s.to {
		nodes = append(nodes, p.node)
	}
	for _, request := range p.binds {
		if request.overlaps(s) {
			nodes = append(nodes, request.node)
		}
	}
	return nodes
}

func (p *pod) mayRun(s span) bool { return len(p.mayRunOn(s)) > 0 }

// overstays reports whether a terminating pod may have been given up on. It then counts as use again.
func (p *pod) overstays(s span) bool {
	return p.bound != never && p.leaving+simulation.GracePeriod+victimExitTimeout <= s.to && p.ended >= s.from
}

func (p *pod) surelyRuns(s span) bool {
	return p.bound < s.from && min(p.doomed, p.leaving, p.ended) > s.to
}

func (p *pod) surelyExists(s span) bool {
	return p.created < s.from && min(p.doomed, p.leaving, p.ended) > s.to
}

func (p *pod) mayWait(s span) bool {
	return p.created <= s.to && min(p.bound, p.leaving, p.ended) >= s.from
}

func (p *pod) takesRoom() bool { return p.bound != never && p.ended == never }
func (p *pod) runs() bool      { return p.takesRoom() && p.leaving == never }
func (p *pod) waits() bool     { return min(p.bound, p.leaving, p.ended) == never }

// present reports whether its controller needs no other pod in its place.
func (p *pod) present() bool {
	return p.succeeded || p.ended == never && (!p.job.eager || p.leaving == never)
}

func (p *pod) counts() bool { return p.runs() || p.succeeded }

func count[T any](items []T, matches func(T) bool) int { return len(filter(items, matches)) }

func filter[T any](items []T, matches func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !matches(item) })
}

// none is a guarantee or a limit that is left out.
const none = -1

// quota is in GPUs.
type quota struct{ guaranteed, limit int }

type queue struct {
	name, parent string
	// quotas has the queue's own under "", and each flavor's under its model.
	quotas map[string]quota
	// userLimit is in GPUs.
	cpuGuaranteed, cpuLimit, userLimit int
	reclaimable, strict, paused        bool
}

// tree is all queues at one time. It is never changed.
type tree map[string]*queue

// path leads from a queue to its root. It is not sound if a queue is missing or the parents form a cycle.
func (t tree) path(name string) (path []*queue, sound bool) {
	for ; name != ""; name = t[name].parent {
		if t[name] == nil {
			return path, false
		}
		if slices.Contains(path, t[name]) {
			return path[:1], false
		}
		path = append(path, t[name])
	}
	return path, true
}

// account is a queue as a whole, or one of its flavors.
type account struct {
	quota
	queue *queue
	model string
}

// accounts lists those of a queue that a pod on the node counts in.
func (q *queue) accounts(on *node) []account {
	accounts := []account{{q.quotas[""], q, ""}}
	if flavor, exists := q.quotas[on.model]; exists {
		accounts = append(accounts, account{flavor, q, on.model})
	}
	return accounts
}

func (t tree) charges(a account, j *job, on *node) bool {
	path, _ := t.path(j.queue)
	return slices.Contains(path, a.queue) && (a.model == "" || a.model == on.model)
}
