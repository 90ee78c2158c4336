// Package taint shows autoscalers, which simulate with requests and taints, the nodes that load has closed.
package taint

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/load"
)

// coolShare of a limit is where a tainted node counts as well under it.
const coolShare = 0.85

// Gauge has the current readings. It is a source.Poller.
type Gauge interface {
	Readings() load.Readings
	// Settled is false while a lack of readings may only mean that this process is new.
	Settled() bool
}

// Rule is the wish of one profile that has the taint on.
type Rule struct {
	Gauge           Gauge
	Limits          load.Limits
	After           time.Duration
	MaxNodesPercent int
}

// above judges by the readings alone. What recent pods add is a guess that ends
// by itself, and no reason to buy a node.
func (r Rule) above(node *v1.Node, share float64) (load.Limit, bool) {
	readings := r.Gauge.Readings()[node.Name]
	usage := readings.Estimate(nil, nil)
	for i := range usage {
		usage[i] /= share
	}
	return r.Limits.Exceeded(node, readings, usage)
}

// change adds the taint to a node or removes it, and with it the annotations that keep the node.
type change struct {
	node  *v1.Node
	add   bool
	cause string
}

// situation is all that a decision depends on.
type situation struct {
	rules   []Rule
	nodes   []*v1.Node
	blocked map[string]time.Time
	held    func(node string) bool
	now     time.Time
}

// decide returns the taints to remove, those that are due (the longest wait
// first), and how many more the cap allows before any is removed.
func (s situation) decide() (remove, due []change, room int) {
	percent := 100
	for _, rule := range s.rules {
		percent = min(percent, rule.MaxNodesPercent)
	}
	room = max(1, len(s.nodes)*percent/100)
	for _, node := range s.nodes {
		if isTainted(node) {
			room--
			if cause := s.causeToRemove(node); cause != "" {
				remove = append(remove, change{node: node, cause: cause})
			}
		} else if cause := s.causeToAdd(node); cause != "" && !load.Kept(node) {
			due = append(due, change{node: node, add: true, cause: cause})
		}
	}
	slices.SortFunc(due, func(a, b change) int {
		return cmp.Or(s.blocked[a.node.Name].Compare(s.blocked[b.node.Name]), cmp.Compare(a.node.Name, b.node.Name))
	})
	return remove, due, room
}

// mismatched returns the nodes whose taint is to stay as it is, and whose annotations do not go with
// it: an older release has tainted them, or someone else has taken the taint off.
func (s situation) mismatched() (nodes []*v1.Node) {
	for _, node := range s.nodes {
		if tainted := isTainted(node); tainted && len(load.Keep(node)) > 0 && s.causeToRemove(node) == "" || !tainted && load.Kept(node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (s situation) causeToAdd(node *v1.Node) string {
	since, blocked := s.blocked[node.Name]
	if !blocked {
		return ""
	}
	for _, rule := range s.rules {
		if limit, hot := rule.above(node, 1); hot && s.now.Sub(since) >= rule.After && !s.held(node.Name) {
			return "its " + string(limit.Resource.Name()) + " load is all that keeps a pod Pending"
		}
	}
	return ""
}

// causeToRemove does not ask whether a pod still waits: an autoscaler would
// take back the node that it has just added.
func (s situation) causeToRemove(node *v1.Node) string {
	if len(s.rules) == 0 {
		return "the taint is turned off"
	}
	if s.held(node.Name) {
		return "it is held for a preemptor"
	}
	cause := "it has no current load reading"
	for _, rule := range s.rules {
		if !rule.Gauge.Settled() {
			return ""
		}
		if _, warm := rule.above(node, coolShare); warm {
			return ""
		}
		if _, read := rule.Gauge.Readings()[node.Name]; read {
			cause = "its load is well under the limit"
		}
	}
	return cause
}

func isTainted(node *v1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, isOurs) }

func isOurs(taint v1.Taint) bool {
	return taint.Key == v1alpha1.OverloadedTaint && taint.Effect == v1.TaintEffectNoSchedule
}
