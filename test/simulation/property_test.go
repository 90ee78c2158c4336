package simulation_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/simulation"
)

var seeds = flag.Uint64("seeds", 60, "how many random clusters to play")

const (
	// calm is how long a cluster with fixed demand may take to come to rest.
	calm = 2 * time.Minute
	// sweep is when the scheduler retries all waiting work, which would hide a missed wake-up if it came before the rest.
	sweep = 8 * time.Minute
)

// The seed fixes the cluster and its events. The order of goroutines is the runtime's.
func TestRandomClustersKeepTheirLimitsAndComeToRest(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			simulation.Run(t, func(t *testing.T, c *simulation.Cluster) { play(t, newWorld(t, c, seed), seed%4 == 3) })
		})
	}
}

func play(t *testing.T, w *world, reserving bool) {
	w.options = simulation.Options{RetryAllAfter: sweep, Args: map[string]string{"Coscheduling": "{reserveAfter: 0s}"}}
	if reserving {
		w.options.Args["Coscheduling"] = "{reserveAfter: 3s}"
	}
	w.Start(w.options)
	simulation.Pass(time.Second)
	for range 40 {
		w.step()
	}

	w.logf("demand is fixed")
	simulation.Pass(calm)
	if reserving {
		simulation.Pass(30 * time.Minute) // each gang in turn reserves, and lets go
	}
	w.logf("at rest")
	evicted, running, calling := w.Pods.Evicted(), w.running(), w.calling()
	atRest := bound(w.Cluster)
	simulation.Pass(sweep)
	// Work that a reservation kept out may get its chance late. It must not start a chain.
	for _, late := range w.Pods.Evicted()[len(evicted):] {
		require.True(t, reserving && slices.Contains(atRest, late), "evictions go on: %s", late)
		atRest = slices.DeleteFunc(atRest, func(name string) bool { return name == late })
	}
	w.checkGangsAreWhole()
	if !reserving {
		require.Equal(t, running, w.running(), "work started with no event, so it had missed its wake-up")
		w.checkUse()
		w.checkCallsForNodes()
		assert.Equal(t, calling, w.calling(), "other pods call for nodes, with no event")
	}

	for _, j := range w.jobs {
		w.endJob(j)
	}
	simulation.Pass(15 * time.Second)
	w.checkUse()
	assert.Empty(t, slices.DeleteFunc(w.Errors(), raceWithDeletion))
}

// raceWithDeletion is true for the error of binding a pod that has just been deleted.
func raceWithDeletion(line string) bool { return strings.Contains(line, "not found") }

func takesRoom(pod *v1.Pod) bool { return pod.Spec.NodeName != "" && !podutil.IsPodTerminal(pod) }

func gpusOf(pod *v1.Pod) int64 {
	gpus := pod.Spec.Containers[0].Resources.Requests[with.GPU]
	return gpus.Value()
}

func (w *world) running() []string {
	var names []string
	for _, pod := range w.Pods.All() {
		if takesRoom(pod) {
			names = append(names, pod.Name)
		}
	}
	return names
}

// account is a queue as a whole, or one of its flavors.
type account struct{ queue, flavor string }

// limitsOf gives each account that a bound pod counts in, with its limit. It needs the mutex.
func (w *world) limitsOf(pod *v1.Pod) map[account]v1.ResourceList {
	limits := map[account]v1.ResourceList{}
	for name := pod.Labels[v1alpha1.QueueLabel]; name != ""; name = w.queues[name].Parent {
		limits[account{queue: name}] = w.queues[name].Limit
		for _, flavor := range w.queues[name].Flavors {
			if flavor.Name == w.nodes[pod.Spec.NodeName].Labels[modelLabel] {
				limits[account{name, flavor.Name}] = flavor.Limit
			}
		}
	}
	return limits
}

// recount adds up the GPUs of each account from the pods alone. It needs the mutex.
func (w *world) recount(pods []*v1.Pod) map[account]int64 {
	used := map[account]int64{}
	for _, pod := range pods {
		if takesRoom(pod) {
			for account := range w.limitsOf(pod) {
				used[account] += gpusOf(pod)
			}
		}
	}
	return used
}

func (w *world) checkBind(pod *v1.Pod, others map[string]*v1.Pod) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.logf("  bound %s to %s", pod.Name, pod.Spec.NodeName)
	pods, onNode := []*v1.Pod{pod}, gpusOf(pod)
	for _, other := range others {
		pods = append(pods, other)
		if takesRoom(other) && other.Spec.NodeName == pod.Spec.NodeName {
			onNode += gpusOf(other)
		}
	}
	allocatable := w.nodes[pod.Spec.NodeName].Status.Allocatable[with.GPU]
	assert.LessOrEqual(w.t, onNode, allocatable.Value(), "%s overfills its node", pod.Name)
	used := w.recount(pods)
	for account, limits := range w.limitsOf(pod) {
		assert.Contains(w.t, w.queues, account.queue, "%s starts below a queue that does not exist", pod.Name)
		if limit, limited := limits[with.GPU]; limited && gpusOf(pod) > 0 {
			assert.LessOrEqual(w.t, used[account], limit.Value(), "%s passes the limit of %v", pod.Name, account)
		}
	}
}

// checkUse compares the ledger, as each queue's status shows it, with a recount. No room may be held.
func (w *world) checkUse() {
	pods := w.Pods.All()
	w.mutex.Lock()
	used := w.recount(pods)
	w.mutex.Unlock()
	for name, spec := range w.queues {
		status := w.QueueStatus(name)
		gpus := status.Used[with.GPU]
		assert.Equal(w.t, used[account{queue: name}], gpus.Value(), "the use of %s", name)
		require.Len(w.t, status.Flavors, len(spec.Flavors))
		for _, flavor := range status.Flavors {
			gpus := flavor.Used[with.GPU]
			assert.Equal(w.t, used[account{name, flavor.Name}], gpus.Value(), "the use of %s in %s", flavor.Name, name)
		}
	}
}

func (w *world) checkGangsAreWhole() {
	running := map[string]int{}
	for _, pod := range w.Pods.All() {
		if takesRoom(pod) {
			running[jobOf(pod)]++
		}
	}
	for _, j := range w.jobs {
		if count := running[j.name]; count > 0 && !j.ended {
			assert.GreaterOrEqual(w.t, count, j.minimum, "%s runs below its minimum", j.name)
		}
	}
}
