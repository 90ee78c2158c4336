package harness

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/sandbox"
)

// How much of a failed test's cluster is printed.
const (
	reportedPods     = 60
	reportedLogLines = 200
)

// Find returns the pods of a prefix, sorted by name. They must not be changed.
func (c *observer) Find(prefix string) []*v1.Pod { return c.Sandbox.Find(prefix) }

// Placed returns, sorted, the node of each pod of a prefix that is bound,
// unfinished and not being deleted.
func (c *observer) Placed(prefix string) []string {
	var nodes []string
	for _, pod := range c.Sandbox.Placed(prefix) {
		nodes = append(nodes, pod.Spec.NodeName)
	}
	slices.Sort(nodes)
	return nodes
}

// Evicted returns, sorted, the names of the unfinished pods of a prefix that
// were ever deleted other than by Remove. Sandbox.Evicted has the pods themselves.
func (c *observer) Evicted(prefix string) []string {
	var names []string
	for _, pod := range c.Sandbox.Evicted(prefix) {
		names = append(names, pod.Name)
	}
	return names
}

// Condition returns the PodScheduled condition of a prefix's first pod, or an empty one.
func (c *observer) Condition(prefix string) v1.PodCondition {
	if pods := c.Find(prefix); len(pods) > 0 {
		return sandbox.Condition(pods[0], v1.PodScheduled)
	}
	return v1.PodCondition{}
}

// Events returns the events about the objects of a prefix, of any kind.
func (c *observer) Events(prefix string) []v1.Event {
	c.t.Helper()
	events, err := c.Sandbox.Events(c.t.Context(), prefix)
	c.must(err)
	return events
}

func (c *Cluster) report() {
	c.t.Helper()
	var report strings.Builder
	pods := c.Find("")
	slices.SortStableFunc(pods, func(a, b *v1.Pod) int { return strings.Compare(a.Spec.NodeName, b.Spec.NodeName) })
	fmt.Fprintf(&report, "%d pods, unbound ones first; evicted: %v\n", len(pods), c.Evicted(""))
	for _, pod := range pods[:min(len(pods), reportedPods)] {
		condition := sandbox.Condition(pod, v1.PodScheduled)
		fmt.Fprintf(&report, "%s %s node=%q nominated=%q %s %s\n",
			pod.Name, pod.Status.Phase, pod.Spec.NodeName, pod.Status.NominatedNodeName, condition.Reason, condition.Message)
	}
	lines := slices.Collect(strings.Lines(c.Log()))
	c.t.Logf("%sthe end of the scheduler's log:\n%s", &report, strings.Join(lines[max(0, len(lines)-reportedLogLines):], ""))
}
