package faults

import (
	"slices"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	sigs "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/sandbox/with"
)

// need is how many of a job's waiting pods must start together. A gang that runs needs only those that exist.
func (j *job) need() int {
	lacks := j.minimum.latest() - count(j.pods, (*pod).counts)
	roleLacks, roleWaits := j.roleLacks()
	if slices.ContainsFunc(j.pods, (*pod).runs) {
		lacks, roleLacks = min(lacks, count(j.pods, (*pod).waits)), min(roleLacks, roleWaits)
	}
	return max(1, lacks, roleLacks)
}

func (j *job) complete() bool { return count(j.pods, (*pod).waits) >= j.need() }

// mayReserve reports whether a gang or a big pod may be keeping room, which it takes and lets go of for as long as it waits.
func (w *world) mayReserve() bool {
	return w.reserveAfter > 0 && slices.ContainsFunc(w.jobs, func(j *job) bool {
		return j.complete() && (j.gang && !j.whole() || !j.gang && j.gpus > 1)
	})
}

// judgeRest checks a cluster in which nothing has gone wrong or changed for minutes.
func (w judge) judgeRest() {
	for _, j := range w.jobs {
		running := count(j.pods, (*pod).runs)
		path, sound := w.trees.latest().path(j.queue)
		switch {
		case running == 0 || j.whole():
		// A new leader cannot tell that a start with enough members lacks its role.
		case count(j.pods, (*pod).counts) >= j.minimum.latest() && (w.failures > 0 || w.roleUnseen(j)):
		case !j.maimed:
			w.t.Errorf("%s is left with %d of its %d members, or without its role", j.name, running, j.minimum.latest())
		// A new leader knows only by their number that members were lost.
		case sound && !paused(path) && j.restarts && !j.resized && !j.ended && count(j.pods, (*pod).counts) < j.minimum.latest():
			w.t.Errorf("%s is broken, and is not restarted", j.name)
		}
		if !j.grouped {
			continue
		}
		if status := read[sigs.PodGroup](w.world, dialect.PodGroups, j.name).Status; status.Phase != sigs.PodGroupFinished && status.Phase != sigs.PodGroupFailed {
			assert.EqualValues(w.t, running, status.Running, "the status of %s", j.name)
		}
	}
	for _, p := range filter(w.pods, (*pod).waits) {
		object := w.cluster.Pods.Get(p.name)
		// A reserver that lets go may leave the room of an overrun to work that can evict it.
		if !w.timed || !w.mayReserve() {
			assert.Empty(w.t, object.Status.NominatedNodeName, "%s is still nominated", p.name)
		}
		assert.Contains(w.t, []string{v1.PodReasonUnschedulable, v1alpha1.ReasonWaitingForGang, v1alpha1.ReasonWaitingForQueue},
			condition(object, v1.PodScheduled).Reason, "%s does not say why it waits", p.name)
		if !w.mayReserve() {
			assert.Empty(w.t, diagnosis.EstimateOf(object).ReservedNodes, "%s still says that it reserves", p.name)
		}
	}
	w.judgeIdleDevices()
	w.judgeRacks()
	if !w.mayReserve() {
		w.judgeUse()
		w.judgeWaiting()
	}
}

// judgeUse compares each queue's status, which counts held room too, with the pods that run.
func (w judge) judgeUse() {
	t, running := w.trees.latest(), filter(w.pods, (*pod).takesRoom)
	for name, q := range t {
		status := read[v1alpha1.Queue](w.world, dialect.Queues, name).Status
		reported := map[string]v1.ResourceList{"": status.Used}
		for _, flavor := range status.Flavors {
			reported[flavor.Name] = flavor.Used
		}
		for model, quota := range q.quotas {
			gpus, cpus := t.leastUse(account{quota, q, model}, running, at(w.now()))
			used := reported[model]
			assert.EqualValues(w.t, gpus, used.Name(with.GPU, "").Value(), "the GPUs that %s %s uses", name, model)
			assert.EqualValues(w.t, cpus, used.Cpu().Value(), "the CPUs that %s %s uses", name, model)
		}
	}
}

func (w judge) judgeWaiting() {
	// A pod that started by reclaim is safe from some higher priorities, and other schedulers' pods cause back-off.
	plain := !slices.ContainsFunc(w.pods, func(p *pod) bool { return p.job.foreign || p.eviction != nil && p.eviction.reclaim })
	// Work that would fit a hot node evicts nothing.
	plain = plain && !slices.ContainsFunc(w.nodes, func(n *node) bool { return n.state.latest().hot })
	for _, j := range filter(w.jobs, (*job).complete) {
		path, sound := w.trees.latest().path(j.queue)
		if !sound || paused(path) || len(path) > 0 && path[0].strict && count(w.jobs, func(other *job) bool { return other.queue == j.queue && other.complete() }) > 1 {
			continue
		}
		// These are the pods that it can outrank with no guarantee to weigh. One that was nominated may have reclaimed held room.
		stays := func(p *pod) bool {
			return p.takesRoom() && (p.job.priority >= j.priority || p.job.queue != "" && (p.nominated || j.queue != "" && p.job.queue != j.queue))
		}
		if outranking := stays; !w.afterOverrun(j, never) {
			// An equal in no queue, or in the same, has overrun by now.
			stays = func(p *pod) bool {
				return outranking(p) && (p.job == j || p.job.limit == 0 || p.job.priority > j.priority || p.job.queue != "" && (p.nominated || p.job.queue != j.queue))
			}
		}
		switch {
		case w.fits(j, (*pod).takesRoom):
			w.t.Errorf("%s fits, but waits", j.name)
		case plain && !j.neverPreempts && w.fits(j, stays):
			w.t.Errorf("%s could preempt, but waits", j.name)
		}
	}
}

// times is how often a request fits into what is free.
func times(free, request int) int {
	if request == 0 {
		return mostPods
	}
	return max(0, free/request)
}

// roomOn is how many of a job's pods fit on a node beside the pods that stay.
func (w *world) roomOn(n *node, j *job, stays func(*pod) bool) int {
	state := n.state.latest()
	if state.gone || state.cordoned || state.hot || j.model != "" && j.model != n.model {
		return 0
	}
	gpus, cpus := leastUse(w.pods, at(w.now()), func(p *pod) bool { return p.node == n && stays(p) })
	room := min(times(state.gpus-gpus, j.gpus), times(nodeCPUs-cpus, j.cpus))
	if j.constraint == apart {
		return min(room, max(0, 1-count(j.pods, func(p *pod) bool { return p.node == n && p.takesRoom() })))
	}
	return room
}

// room is how many of a job's pods fit the nodes and its queues' limits beside the pods that stay.
func (w judge) room(j *job, stays func(*pod) bool) int {
	t, staying := w.trees.latest(), filter(w.pods, stays)
	room := map[string]int{}
	for _, n := range w.nodes {
		room[n.model] += w.roomOn(n, j, stays)
	}
	path, _ := t.path(j.queue)
	whole := mostPods
	for _, level := range path {
		if level.userLimit != none {
			whole = min(whole, times(level.userLimit-t.userUse(level, j, staying, at(w.now())), j.gpus))
		}
		for model, quota := range level.quotas {
			gpus, cpus := t.leastUse(account{quota, level, model}, staying, at(w.now()))
			allowed := mostPods
			if quota.limit != none {
				allowed = times(quota.limit-gpus, j.gpus)
			}
			if model != "" {
				room[model] = min(room[model], allowed)
			} else if whole = min(whole, allowed); level.cpuLimit != none {
				whole = min(whole, times(level.cpuLimit-cpus, j.cpus))
			}
		}
	}
	return min(whole, w.withinSpread(j, room))
}

// fillNodes asks for every node whole, at the lowest priority, which any room that is still held would keep out.
func (w director) fillNodes() (probes []*job) {
	for _, n := range filter(w.nodes, (*node).exists) {
		w.updateNode(n, nodeState{gpus: 8})
		j := &job{name: "probe" + n.name, size: 1, gpus: 8, cpus: nodeCPUs, priority: -1}
		j.minimum.set(w.now(), 1)
		w.reconcile(j)
		probes = append(probes, j)
	}
	return probes
}
