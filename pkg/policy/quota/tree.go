// Package quota is the tree of queues: what each is charged, allowed and owed.
// It knows no client or clock, and is not safe for concurrent use.
package quota

import (
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
)

// MaxDepth is the most levels that a tree may have.
const MaxDepth = 32

// Tree holds the queues and the charges against them. A charge may name a queue
// that does not exist: it counts once the queue does.
type Tree struct {
	// GPUs are the resources that count as such. Change them only before the first charge.
	GPUs   config.GPUResources
	Meters *Meters

	specs    map[declaration]Spec
	queues   map[string]*Queue
	charges  map[*Charge]struct{}
	capacity amount.Amounts
	// gpuCapacity adds up its GPUs.
	gpuCapacity int64
	// edited means that queues no longer reflects specs.
	edited bool
	// moved has the lanes that were charged or refunded since Moved, and allMoved stands for every lane.
	moved    map[Lane]struct{}
	allMoved bool
	// drifted means that the past or the cluster's size has changed since Drifted.
	drifted bool
	// forkOf is nil unless the tree is a fork.
	forkOf *Tree
}

type declaration struct{ name, origin string }

// Queue is a node of the tree. It is valid until Settle next reports a change.
type Queue struct {
	Spec
	// Total counts the queue and all below it. ByFlavor matches Spec.Flavors.
	Total    *Account
	ByFlavor []*Account
	// Problem, if not nil, keeps the queue from starting anything.
	Problem *Problem
	// Overcommitted says where the children's guarantees exceed this queue's, or is empty.
	Overcommitted string

	// Children counts the queues right below it.
	Children int
	// User is set on the copy that For returns.
	User User

	tree *Tree
	// path leads from this queue up to its root.
	path []*Queue
	// users is nil without PerUser.
	users map[string]*Account
}

// Problem is a fault in a queue or in one above it.
type Problem struct {
	Reason, Message string
}

// NewTree returns a tree with no queues.
func NewTree() *Tree {
	t := &Tree{GPUs: config.DefaultGPUResources(), specs: map[declaration]Spec{}, charges: map[*Charge]struct{}{}, capacity: amount.Amounts{}, moved: map[Lane]struct{}{}}
	t.Meters = newMeters(t)
	return t
}

// Set adds or changes a queue, from the next Settle on.
func (t *Tree) Set(spec Spec) {
	spec.Weight = max(1, spec.Weight)
	key := declaration{spec.Name, spec.Origin}
	if old, ok := t.specs[key]; !ok || !reflect.DeepEqual(old, spec) {
		t.specs[key], t.edited = spec, true
	}
}

// Delete removes a queue that has no Origin, from the next Settle on.
func (t *Tree) Delete(name string) { t.DeleteFrom(name, "") }

// DeleteFrom removes what one origin declared, from the next Settle on.
func (t *Tree) DeleteFrom(name, origin string) {
	if queue := t.queues[name]; queue != nil && queue.Origin == origin {
		t.Meters.forget(name)
	}
	delete(t.specs, declaration{name, origin})
	t.edited = true
}

// GPUCapacity is the cluster's, in thousandths.
func (t *Tree) GPUCapacity() int64 { return t.gpuCapacity }

// AddCapacity changes the size of the cluster, against which shares are measured.
func (t *Tree) AddCapacity(allocatable amount.Amounts, times int64) {
	t.capacity.Add(allocatable, times)
	t.gpuCapacity, t.drifted = t.capacity.GPUs(t.GPUs, nil), true
}

// Capacity is the size of the cluster. Do not change it.
func (t *Tree) Capacity() amount.Amounts { return t.capacity }

// Queue returns the queue, or nil.
func (t *Tree) Queue(name string) *Queue { return t.queues[name] }

// Queues yields every queue, in no order.
func (t *Tree) Queues() iter.Seq[*Queue] { return maps.Values(t.queues) }

// Path returns the queue and its ancestors, the root last. Do not change it.
func (q *Queue) Path() []*Queue { return q.path }

// Admits reports whether a namespace with these labels may use the queue itself.
func (q *Queue) Admits(namespace labels.Set) bool {
	return q.Namespaces == nil || q.Namespaces.Matches(namespace)
}

// PausedBy returns the queue, or the nearest above it, that is paused. It is nil if none is, and for a nil queue.
func (q *Queue) PausedBy() *Queue {
	if q == nil {
		return nil
	}
	for _, level := range q.path {
		if level.Paused {
			return level
		}
	}
	return nil
}

// Settled is false while there are edits for Settle to apply.
func (t *Tree) Settled() bool { return !t.edited }

// Settle applies the edits since the last call, recounts, and reports whether there were any.
func (t *Tree) Settle() bool {
	if !t.edited {
		return false
	}
	t.edited, t.allMoved = false, true
	clear(t.moved)
	t.Meters.stop()
	t.queues = make(map[string]*Queue, len(t.specs))
	for _, spec := range t.specs {
		if other := t.queues[spec.Name]; other == nil || spec.Origin < other.Origin {
			t.queues[spec.Name] = t.newQueue(spec)
		}
	}
	for _, spec := range t.specs {
		if spec.Implies != "" && t.queues[spec.Implies] == nil {
			t.queues[spec.Implies] = t.newQueue(Spec{Name: spec.Implies, Weight: 1, Reclaimable: true, Implied: true})
		}
	}
	children := map[*Queue][]*Queue{}
	for _, queue := range t.queues {
		t.link(queue)
		if len(queue.path) > 1 {
			children[queue.path[1]] = append(children[queue.path[1]], queue)
		}
	}
	for parent, below := range children {
		parent.Children, parent.Overcommitted = len(below), overcommitment(parent, below)
	}
	for charge := range t.charges {
		t.post(charge, 1)
	}
	return true
}

func (t *Tree) newQueue(spec Spec) *Queue {
	queue := &Queue{Spec: spec, tree: t}
	queue.Total = newAccount(queue, "", spec.Quota)
	for _, flavor := range spec.Flavors {
		queue.ByFlavor = append(queue.ByFlavor, newAccount(queue, flavor.Name, flavor.Quota))
	}
	if spec.PerUser != nil {
		queue.users = map[string]*Account{}
	}
	queue.Total.meter = t.Meters.of(meterKey{queue: spec.Name}, queue.guaranteedGPUs())
	return queue
}

// link finds the queue's path. One that leads into a cycle has only itself on it.
func (t *Tree) link(queue *Queue) {
	for at := queue; at != nil; at = t.queues[at.Parent] {
		if slices.Contains(queue.path, at) {
			queue.path = queue.path[:1]
			queue.Problem = &Problem{v1alpha1.ReasonCycle, fmt.Sprintf("the parents of queue %q form a cycle through %q", queue.Name, at.Name)}
			return
		}
		if len(queue.path) == MaxDepth {
			queue.path = queue.path[:1]
			queue.Problem = &Problem{v1alpha1.ReasonInvalidSpec, fmt.Sprintf("queue %q is more than %d levels deep, or its parents form a cycle", queue.Name, MaxDepth)}
			return
		}
		queue.path = append(queue.path, at)
		switch {
		case at.Invalid != "":
			queue.Problem = &Problem{v1alpha1.ReasonInvalidSpec, fmt.Sprintf("queue %q %s", at.Name, at.Invalid)}
		case at.Parent != "" && t.queues[at.Parent] == nil:
			queue.Problem = &Problem{v1alpha1.ReasonMissingParent, fmt.Sprintf("queue %q has the parent %q, which does not exist", at.Name, at.Parent)}
		}
	}
}

// overcommitment compares only what the parent guarantees, and flavors of one name.
func overcommitment(parent *Queue, children []*Queue) string {
	sums := map[string]amount.Amounts{}
	for _, child := range children {
		for _, account := range child.accounts() {
			if sums[account.Flavor] == nil {
				sums[account.Flavor] = amount.Amounts{}
			}
			sums[account.Flavor].Add(account.Guaranteed, 1)
		}
	}
	for _, account := range parent.accounts() {
		for _, name := range account.Guaranteed.Names() {
			if sum, own := sums[account.Flavor][name], account.Guaranteed[name]; sum > own {
				return fmt.Sprintf("the children of %s are guaranteed %s %s, more than its own %s",
					account, amount.Format(name, sum), name, amount.Format(name, own))
			}
		}
	}
	return ""
}
