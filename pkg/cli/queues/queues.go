// Package queues shows the tree of queues with what each uses.
package queues

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
)

// Report lists the queues, each before those below it.
type Report struct {
	Items  []Queue          `json:"items"`
	Hidden []snapshot.Sight `json:"hidden,omitempty"`
}

// Queue counts the queues below it too.
type Queue struct {
	Name        string `json:"name"`
	Parent      string `json:"parent,omitempty"`
	Weight      int64  `json:"weight"`
	Strict      bool   `json:"strictFIFO"`
	Reclaimable bool   `json:"reclaimable"`
	Usage
	Pending v1.ResourceList `json:"pending,omitempty"`
	// Reserved is the part of Pending that nodes drain for. It counts against the limit beside Used.
	Reserved v1.ResourceList `json:"reserved,omitempty"`
	Flavors  []Flavor        `json:"flavors,omitempty"`
	// Problem keeps the queue from starting anything. Overcommitted does not.
	Problem       string `json:"problem,omitempty"`
	Overcommitted string `json:"overcommitted,omitempty"`
	Paused        bool   `json:"paused,omitempty"`
	// TimeLimitSeconds is the queue's own, or 0.
	TimeLimitSeconds int64 `json:"timeLimitSeconds,omitempty"`
	// Warnings are the limits that are passed, and the parts of its quota that apply to nothing.
	Warnings []string `json:"warnings,omitempty"`
	// GPUHours counts from when the queue was made.
	GPUHours float64 `json:"gpuHours"`

	// branch leads to the queue in a drawn tree, and trunk passes by its further rows.
	branch, trunk string
}

// Flavor is a queue's use of one kind of node.
type Flavor struct {
	Name string `json:"name"`
	Usage
}

// Usage is one quota and what is charged to it. Used includes Held.
type Usage struct {
	Used       v1.ResourceList `json:"used,omitempty"`
	Held       v1.ResourceList `json:"held,omitempty"`
	Guaranteed v1.ResourceList `json:"guaranteed,omitempty"`
	Limit      v1.ResourceList `json:"limit,omitempty"`
}

func usageOf(account *quota.Account) Usage {
	return Usage{Used: account.Used.List(), Held: account.Held.List(), Guaranteed: account.Guaranteed.List(), Limit: account.Limit.List()}
}

// New reports on all queues.
func New(s *snapshot.Snapshot) *Report { return newTree(s, nil) }

// Find returns the queue that a user has named.
func Find(s *snapshot.Snapshot, name string) (*quota.Queue, error) {
	if queue := s.Ledger.Quotas.Queue(name); queue != nil {
		return queue, nil
	}
	return nil, fmt.Errorf("queue %q not found; `kubectl muster queues` lists them", name)
}

// newTree reports on one queue and those below it, or on all for nil.
func newTree(s *snapshot.Snapshot, root *quota.Queue) *Report {
	children := map[*quota.Queue][]*quota.Queue{}
	for _, queue := range slices.SortedFunc(s.Ledger.Quotas.Queues(), func(a, b *quota.Queue) int { return cmp.Compare(a.Name, b.Name) }) {
		var parent *quota.Queue
		if path := queue.Path(); len(path) > 1 {
			parent = path[1]
		}
		children[parent] = append(children[parent], queue)
	}
	if root != nil {
		children[nil] = []*quota.Queue{root}
	}
	r := &Report{Items: []Queue{}, Hidden: s.Hidden}
	r.addBelow(nil, "", children, s.Pending())
	reserved := s.Reserved()
	for i := range r.Items {
		item := &r.Items[i]
		item.Reserved = reserved[s.Ledger.Quotas.Queue(item.Name)].List()
		item.Warnings, item.GPUHours = s.QueueWarnings(item.Name), rounded(s.Ledger.Quotas.Meters.GPUSeconds(item.Name)/time.Hour.Seconds())
	}
	return r
}

func (r *Report) addBelow(parent *quota.Queue, trunk string, children map[*quota.Queue][]*quota.Queue, pending map[*quota.Queue]amount.Amounts) {
	for i, queue := range children[parent] {
		item := Queue{
			Name: queue.Name, Parent: queue.Parent, Weight: queue.Weight, Strict: queue.Strict, Reclaimable: queue.Reclaimable,
			Usage: usageOf(queue.Total), Pending: pending[queue].List(), Overcommitted: queue.Overcommitted, Paused: queue.Paused,
			TimeLimitSeconds: int64(queue.TimeLimit.Seconds()),
		}
		if queue.Problem != nil {
			item.Problem = queue.Problem.Message
		}
		for _, account := range queue.ByFlavor {
			item.Flavors = append(item.Flavors, Flavor{Name: account.Flavor, Usage: usageOf(account)})
		}
		switch {
		case parent == nil:
		case i == len(children[parent])-1:
			item.branch, item.trunk = trunk+"└ ", trunk+"  "
		default:
			item.branch, item.trunk = trunk+"├ ", trunk+"│ "
		}
		below := item.trunk
		if len(children[queue]) > 0 {
			item.trunk += "│"
		} else {
			item.trunk += " "
		}
		r.Items = append(r.Items, item)
		r.addBelow(queue, below, children, pending)
	}
}

// names returns the resources in any of the lists, in order.
func names(lists ...v1.ResourceList) []v1.ResourceName {
	all := v1.ResourceList{}
	for _, list := range lists {
		maps.Copy(all, list)
	}
	return slices.Sorted(maps.Keys(all))
}
