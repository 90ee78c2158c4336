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

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
)

// MaxDepth is the most levels that a tree may have.
const MaxDepth = 32

// Tree holds the queues and the charges against them. A charge may name a queue
// that does not exist: it counts once the queue does.
type Tree struct {
	specs    map[declaration]Spec
	queues   map[string]*Queue
	charges  map[*Charge]struct{}
	capacity amount.Amounts
	// edited means that queues no longer reflects specs.
	edited bool
	// moved has the queues that were charged or refunded since Moved, and allMoved stands for every queue.
	moved    map[*Queue]struct{}
	allMoved bool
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

	// path leads from this queue up to its root.
	path []*Queue
}

// Problem is a fault in a queue or in one above it.
type Problem struct {
	Reason, Message string
}

// NewTree returns a tree with no queues.
func NewTree() *Tree {
	return &Tree{specs: map[declaration]Spec{}, charges: map[*Charge]struct{}{}, capacity: amount.Amounts{}, moved: map[*Queue]struct{}{}}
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
	delete(t.specs, declaration{name, origin})
	t.edited = true
}

// AddCapacity changes the size of the cluster, against which shares are measured.
func (t *Tree) AddCapacity(allocatable amount.Amounts, times int64) {
	t.capacity.Add(allocatable, times)
	t.allMoved = true
}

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

// Settled is false while there are edits for Settle to apply.
func (t *Tree) Settled() bool { return !t.edited }

// Settle applies the edits since the last call, recounts, and reports whether there were any.
func (t *Tree) Settle() bool {
	if !t.edited {
		return false
	}
	t.edited, t.allMoved = false, true
	clear(t.moved)
	t.queues = make(map[string]*Queue, len(t.specs))
	for _, spec := range t.specs {
		if other := t.queues[spec.Name]; other != nil && other.Origin < spec.Origin {
			continue
		}
		queue := &Queue{Spec: spec}
		queue.Total = newAccount(queue, "", spec.Quota)
		for _, flavor := range spec.Flavors {
			queue.ByFlavor = append(queue.ByFlavor, newAccount(queue, flavor.Name, flavor.Quota))
		}
		t.queues[spec.Name] = queue
	}
	for _, spec := range t.specs {
		if spec.Implies != "" && t.queues[spec.Implies] == nil {
			queue := &Queue{Spec: Spec{Name: spec.Implies, Weight: 1, Reclaimable: true, Implied: true}}
			queue.Total, t.queues[queue.Name] = newAccount(queue, "", Quota{}), queue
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
		parent.Overcommitted = overcommitment(parent, below)
	}
	for charge := range t.charges {
		t.post(charge, 1)
	}
	return true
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
