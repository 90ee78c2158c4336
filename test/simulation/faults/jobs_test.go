package faults

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/simulation"
)

// mostPods is more than a job needs unless it is evicted in a loop.
const mostPods = 100

func (w *world) randomJob() *job {
	j := &job{
		name: fmt.Sprint("job", len(w.jobs)), size: 1, gpus: pick(w.random, 0, 1, 1, 2, 2, 4, 4, 8), cpus: pick(w.random, 1, 1, 2, 8),
		priority: pick[int32](w.random, 0, 0, 10, 20), model: pick(w.random, "", "", "", "", models[0], models[1]),
		eager: w.oneIn(2), neverPreempts: w.oneIn(10),
		exitAfter: pick(w.random, time.Second, time.Second, time.Second, 3*time.Second, 3*time.Second, 10*time.Second, longestExit),
	}
	if !w.oneIn(5) {
		j.queue = queueName(w.random.IntN(w.queues))
	}
	if w.steered {
		j.user = pick(w.random, "", "ann", "bob")
	}
	w.limitTime(j)
	w.jobs = append(w.jobs, j)
	return j
}

func (w director) addJob() {
	j := w.randomJob()
	j.size = pick(w.random, 1, 1, 2, 2, 3, 4)
	j.gang, j.grouped = j.size > 1, w.oneIn(3) && j.size > 1
	w.setMinimum(j, max(1, j.size-pick(w.random, 0, 0, 1, 2)))
	j.controller = pick(w.random, unknownController, plainJob, plainJob, plainJob, strictJob)
	j.restarts, j.saves = w.oneIn(4) && j.gang, w.oneIn(3)
	if w.dra {
		j.claimsGPUs, j.sharesClaim = !w.oneIn(3), w.oneIn(3) && j.gang
	}
	j.daemon = w.steered && !j.gang && j.controller == unknownController && w.oneIn(2)
	w.drawRole(j)
	if !w.calm {
		w.drawLayout(j)
		w.constrain(j)
	}
	w.logf("%s: %d of %d x (%d GPUs %s, %d CPUs) %s, priority %d, queue %q, grouped=%t eager=%t neverPreempts=%t exit=%s limit=%s",
		j.name, j.minimum.latest(), j.size, j.gpus, j.model, j.cpus, j.constraint, j.priority, j.queue, j.grouped, j.eager, j.neverPreempts, j.exitAfter, j.limit)
	w.logf("  of a %q, role %+v, layout %q, restarts=%t saves=%t claimsGPUs=%t sharesClaim=%t user=%q daemon=%t", j.controller, j.role, j.layout, j.restarts, j.saves, j.claimsGPUs, j.sharesClaim, j.user, j.daemon)
	w.report(j)
	w.reconcile(j)
}

func (w *world) setMinimum(j *job, minimum int) {
	j.minimum.set(w.now(), minimum)
	if j.grouped {
		w.apply(dialect.PodGroups, with.NewGroup(j.name, minimum))
	}
}

// addForeignPod binds a pod as another scheduler would, with no regard for holds or limits.
func (w director) addForeignPod() {
	j := w.randomJob()
	j.foreign, j.size = true, 0
	if w.dra {
		j.gpus = 0 // two schedulers must not allocate the same devices
	}
	j.minimum.set(w.now(), 1)
	choose(w.world, filter(w.nodes, func(n *node) bool { return w.roomOn(n, j, (*pod).takesRoom) > 0 }), func(n *node) {
		w.logf("%s: another scheduler binds (%d GPUs, %d CPUs) to %s, priority %d, queue %q", j.name, j.gpus, j.cpus, n.name, j.priority, j.queue)
		p := w.addPod(j, false, with.OnNode(n.name), with.Scheduler("other"))
		p.node, p.bound = n, w.now()
	})
}

// membership has the options that put a job's pod in its gang.
func (j *job) membership() []with.PodOption {
	switch {
	case j.grouped:
		return []with.PodOption{with.Gang(j.name)}
	case j.gang:
		return []with.PodOption{with.MinMember(j.minimum.latest())}
	default:
		return nil
	}
}

func (w *world) addPod(j *job, inRole bool, options ...with.PodOption) *pod {
	p := &pod{name: fmt.Sprintf("%s-%d", j.name, len(j.pods)), job: j, created: w.now(), bound: never, doomed: never, leaving: never, ended: never,
		prepared: never, inRole: inRole, marked: map[string][]moment{}}
	p.cpus.set(0, j.cpus)
	j.pods, w.pods = append(j.pods, p), append(w.pods, p)
	options = append(options, with.Owner(j.ownerKind(), j.name), with.CPU(strconv.Itoa(j.cpus)), with.Priority(j.priority), with.ExitAfter(j.exitAfter))
	add := func(wanted bool, option with.PodOption) {
		if wanted {
			options = append(options, option)
		}
	}
	add(inRole && !j.role.byRank, j.role.option())
	add(j.controller != unknownController, with.Meta(tracking))
	add(j.restarts, with.Annotation(v1alpha1.RestartAfterAnnotation, restartAfter.String()))
	add(j.saves, with.Annotation(simulation.SavesAnnotation, ""))
	add(j.queue != "", with.Queue(j.queue))
	add(j.user != "", with.Label(userLabel, j.user))
	add(j.limit > 0, with.TimeLimit(j.limit.String()))
	add(j.neverPreempts, with.NeverPreempting())
	w.cluster.Pod(p.name, slices.Concat(options, w.gpusOf(p), j.membership(), w.placementOf(p), w.wire(p))...)
	return p
}

// reconcile creates the pods that a job lacks. Those of its role come last, so that age does not favour them.
func (w *world) reconcile(j *job) {
	for !j.ended && count(j.pods, (*pod).present) < j.size {
		p := w.addPod(j, count(j.pods, func(p *pod) bool { return p.present() && !p.inRole }) >= j.size-j.role.size)
		w.logf("  made %s, index %d, inRole=%t", p.name, p.index, p.inRole)
		if len(j.pods) == mostPods {
			w.t.Errorf("%s is evicted in a loop", j.name)
			j.ended = true
		}
	}
	w.report(j)
}

func (w *world) pod(name string) *pod {
	return w.pods[slices.IndexFunc(w.pods, func(p *pod) bool { return p.name == name })]
}

func (w *world) onGone(object *v1.Pod) {
	w.locked(func() {
		if p := w.pod(object.Name); p.ended == never {
			w.logf("  %s has gone", p.name)
			p.ended = w.now()
			w.syncClaimsSoon()
			w.reconcile(p.job)
		}
	})
}

// terminating records a deletion that the API server took. A pod with no node goes at once.
func (w *world) terminating(p *pod) {
	p.leaving = w.now()
	if p.bound == never {
		p.ended = w.now()
		w.cluster.Pods.Remove(p.name)
		w.syncClaimsSoon()
	}
}

// maim excuses a gang that has begun from being whole.
func (w *world) maim(j *job) {
	j.losses = append(j.losses, w.now())
	j.maimed = j.maimed || slices.ContainsFunc(j.pods, func(p *pod) bool { return p.mayRun(w.viewAt(w.now(), w.bindDelay())) })
}

func (w *world) deletePod(p *pod) {
	if min(p.leaving, p.ended) == never {
		w.maim(p.job)
		w.must(w.cluster.Client.CoreV1().Pods(metav1.NamespaceDefault).Delete(w.t.Context(), p.name, metav1.DeleteOptions{}))
		w.terminating(p)
	}
}

func (w *world) end(p *pod, phase v1.PodPhase) {
	p.succeeded = phase == v1.PodSucceeded
	if !p.succeeded {
		w.maim(p.job)
	}
	p.ended = w.now()
	w.cluster.Pods.Finish(p.name, phase)
	w.syncClaimsSoon()
}

func (w *world) liveJobs() []*job { return filter(w.jobs, func(j *job) bool { return !j.ended }) }

func (w director) finishJob() { choose(w.world, w.liveJobs(), w.finish) }

func (w *world) finish(j *job) {
	w.logf("%s finishes", j.name)
	for _, p := range filter(j.pods, (*pod).runs) {
		w.end(p, v1.PodSucceeded)
	}
	w.stopJob(j)
}

func (w director) deleteJob() {
	choose(w.world, w.liveJobs(), func(j *job) {
		w.logf("%s is deleted", j.name)
		w.stopJob(j)
	})
}

func (w *world) stopJob(j *job) {
	j.ended = true
	for _, p := range j.pods {
		w.deletePod(p)
	}
	w.report(j)
}

// resizeJob may leave a gang with fewer pods than its minimum.
func (w director) resizeJob() {
	size, slack := 1+w.random.IntN(4), pick(w.random, 0, 0, 1)
	choose(w.world, filter(w.liveJobs(), func(j *job) bool { return j.gang && j.role.size == 0 }), func(j *job) {
		j.size, j.resized = size, true
		if j.grouped {
			w.maim(j)
			w.setMinimum(j, max(1, size-slack))
		}
		w.logf("%s becomes %d of %d", j.name, j.minimum.latest(), size)
		live := slices.Concat(filter(j.pods, (*pod).runs), filter(j.pods, (*pod).waits))
		for _, p := range live[min(size, len(live)):] {
			w.logf("  %s is deleted", p.name)
			w.deletePod(p)
		}
		w.reconcile(j)
	})
}

func (w director) endPod() {
	phase := pick(w.random, v1.PodSucceeded, v1.PodFailed)
	choose(w.world, filter(w.pods, (*pod).runs), func(p *pod) {
		w.logf("%s has %s", p.name, phase)
		w.end(p, phase)
		w.reconcile(p.job)
	})
}

// resizePod changes a running pod's CPU in place.
func (w director) resizePod() {
	cpus := pick(w.random, 1, 4)
	choose(w.world, filter(w.pods, (*pod).runs), func(p *pod) {
		w.logf("%s is resized to %d CPUs", p.name, cpus)
		p.cpus.set(w.now(), cpus)
		patch := fmt.Appendf(nil, `{"spec":{"containers":[{"name":"main","resources":{"requests":{"cpu":"%d"}}}]}}`, cpus)
		_, err := w.cluster.Client.CoreV1().Pods(metav1.NamespaceDefault).Patch(w.t.Context(), p.name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "resize")
		w.must(err)
	})
}
