package faults

import (
	"fmt"
	"maps"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/sandbox/with"
)

const (
	modelLabel = "model"
	nodeCPUs   = 16
	// collectAfter is how long the pods of a deleted node stay.
	collectAfter = 20 * time.Second
)

var models = []string{"h100", "t4"}

func (w *world) objectOf(n *node) *v1.Node {
	state := n.state.latest()
	if w.dra {
		state.gpus = 0
	}
	object := with.NewNode(n.name, with.GPUs(state.gpus), with.CPU(strconv.Itoa(nodeCPUs)), with.Label(modelLabel, n.model),
		with.Label("block", n.rack[:1]), with.Label("rack", n.rack[1:]))
	object.Spec.Unschedulable = state.cordoned
	return object
}

func (n *node) exists() bool { return !n.state.latest().gone }

// addNode may bring back the name of a node that has gone.
func (w *world) addNode() {
	n, gpus := &node{name: fmt.Sprint("n", len(w.nodes)), model: pick(w.random, models...), rack: w.drawRack()}, pick(w.random, 4, 8, 8)
	if lost := filter(w.nodes, func(n *node) bool { return !n.exists() }); w.oneIn(2) && len(lost) > 0 {
		n = lost[0]
	} else {
		w.nodes = append(w.nodes, n)
	}
	w.logf("%s joins rack %s with %d %s", n.name, n.rack, gpus, n.model)
	n.state.set(w.now(), nodeState{gpus: gpus})
	_, err := w.cluster.Client.CoreV1().Nodes().Create(w.t.Context(), w.objectOf(n), metav1.CreateOptions{})
	w.must(err)
	w.publish(n)
}

func (w *world) updateNode(n *node, state nodeState) {
	w.logf("%s becomes %+v", n.name, state)
	n.state.set(w.now(), state)
	_, err := w.cluster.Client.CoreV1().Nodes().Update(w.t.Context(), w.objectOf(n), metav1.UpdateOptions{})
	w.must(err)
	w.publish(n)
}

func (w *world) podsOn(n *node) []*pod {
	return filter(w.pods, func(p *pod) bool { return p.node == n && p.takesRoom() })
}

// drainNode uncordons a node that is drained already.
func (w director) drainNode() {
	choose(w.world, filter(w.nodes, (*node).exists), func(n *node) {
		state := n.state.latest()
		state.cordoned = !state.cordoned
		w.updateNode(n, state)
		if state.cordoned {
			for _, p := range w.podsOn(n) {
				w.deletePod(p)
				w.reconcile(p.job)
			}
		}
	})
}

func (w director) loseNode() {
	choose(w.world, filter(w.nodes, (*node).exists), func(n *node) {
		w.logf("%s vanishes", n.name)
		n.state.set(w.now(), nodeState{gone: true})
		w.must(w.cluster.Client.CoreV1().Nodes().Delete(w.t.Context(), n.name, metav1.DeleteOptions{}))
		w.collect(n)
	})
}

// collect does as the pod garbage collector does.
func (w *world) collect(n *node) {
	w.later(collectAfter, func() {
		for _, p := range w.podsOn(n) {
			if !n.exists() {
				w.logf("%s is collected", p.name)
				w.end(p, v1.PodFailed)
				w.cluster.Pods.Remove(p.name)
				w.reconcile(p.job)
			}
		}
	})
}

func (w director) changeGPUs() {
	gpus := pick(w.random, 0, 3, 7, 8)
	choose(w.world, filter(w.nodes, (*node).exists), func(n *node) {
		state := n.state.latest()
		state.gpus = gpus
		w.updateNode(n, state)
	})
}

func (w *world) randomQuota() quota {
	q := quota{guaranteed: pick(w.random, none, 0, 2, 4, 4, 8, 8), limit: none}
	if w.oneIn(2) {
		q.limit = max(0, q.guaranteed) + pick(w.random, 0, 2, 4, 8)
	}
	return q
}

func (q quota) options() (options []with.QueueOption) {
	if q.guaranteed != none {
		options = append(options, with.Guaranteed(q.guaranteed))
	}
	if q.limit != none {
		options = append(options, with.Limit(q.limit))
	}
	return options
}

func queueName(index int) string { return fmt.Sprint("q", index) }

// editQueue may make a cycle of parents.
func (w director) editQueue() { w.setQueue(w.random.IntN(w.queues), w.queues) }

// setQueue gives a queue a new spec, whose parent may be one of the first so many queues.
func (w *world) setQueue(index, parents int) {
	q := &queue{name: queueName(index), quotas: map[string]quota{"": w.randomQuota()}, cpuLimit: pick(w.random, none, none, none, 12),
		reclaimable: !w.oneIn(8), strict: w.oneIn(10), cpuGuaranteed: none, userLimit: none}
	if parent := w.random.IntN(2 * w.queues); parent < parents && parent != index {
		q.parent = queueName(parent)
	}
	options := append(q.quotas[""].options(), with.Parent(q.parent), with.Weight(1+w.random.Int32N(3)))
	for _, model := range models {
		if w.oneIn(5) {
			q.quotas[model] = w.randomQuota()
			options = append(options, with.Flavor(model, modelLabel, q.quotas[model].options()...))
		}
	}
	if q.strict {
		options = append(options, with.StrictFIFO())
	}
	object := with.NewQueue(q.name, append(options, w.steer(q)...)...)
	object.Spec.Reclaimable = &q.reclaimable
	if q.cpuLimit != none {
		limit := v1.ResourceList{v1.ResourceCPU: *resource.NewQuantity(int64(q.cpuLimit), resource.DecimalSI)}
		maps.Copy(limit, object.Spec.Limit)
		object.Spec.Limit = limit
	}
	w.logf("queue %+v", *q)
	changed := maps.Clone(w.trees.latest())
	changed[q.name] = q
	w.trees.set(w.now(), changed)
	w.apply(dialect.Queues, object)
}

func (w director) deleteQueue() {
	if name, changed := queueName(w.random.IntN(w.queues)), maps.Clone(w.trees.latest()); changed[name] != nil {
		w.logf("queue %s is deleted", name)
		delete(changed, name)
		w.trees.set(w.now(), changed)
		w.must(w.objects(dialect.Queues).Delete(w.t.Context(), name, metav1.DeleteOptions{}))
	}
}
