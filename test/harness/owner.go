package harness

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"muster.dev/muster/pkg/sandbox"
)

// Finish makes the placed pods of a prefix succeed.
func (c *tenant) Finish(prefix string) {
	c.t.Helper()
	c.end(prefix, v1.PodSucceeded)
}

// Fail makes the placed pods of a prefix fail.
func (c *tenant) Fail(prefix string) {
	c.t.Helper()
	c.end(prefix, v1.PodFailed)
}

func (c *tenant) end(prefix string, phase v1.PodPhase) {
	c.t.Helper()
	pods := c.Sandbox.Placed(prefix)
	require.NotEmpty(c.t, pods, "no pod of %q is placed", prefix)
	for _, pod := range pods {
		c.must(c.Sandbox.Kubelet.Finish(c.t.Context(), pod, phase))
	}
	for _, pod := range pods {
		c.await(pod.Name+" has ended", func() bool {
			seen := c.Sandbox.Kubelet.Pod(pod)
			return seen == nil || podutil.IsPodTerminal(seen)
		})
	}
}

// Remove deletes the pods of a prefix at once, as their owner, which is no eviction.
func (c *tenant) Remove(prefix string) {
	c.t.Helper()
	pods := c.Find(prefix)
	require.NotEmpty(c.t, pods, "there is no pod of %q", prefix)
	for _, pod := range pods {
		c.must(c.Sandbox.Kubelet.Remove(c.t.Context(), pod))
	}
	for _, pod := range pods {
		c.await(pod.Name+" is gone", func() bool { return c.Sandbox.Kubelet.Pod(pod) == nil })
	}
}

// Control replaces each evicted pod of a prefix once it has gone, as a
// controller would, with an unbound pod named "<name>-r<number>".
func (c *tenant) Control(prefix string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.controlled = append(c.controlled, prefix)
}

func (c *tenant) createPod(pod *v1.Pod) error {
	template := pod.DeepCopy()
	c.mu.Lock() // held across the request, so that a pod evicted at once has its template
	defer c.mu.Unlock()
	if err := c.Sandbox.Create(c.t.Context(), pod); err != nil {
		return err
	}
	c.templates[pod.UID] = template
	return nil
}

func (c *tenant) replaceIfControlled(gone *v1.Pod) {
	if pod := c.replacementFor(gone); pod != nil {
		if err := c.createPod(pod); err != nil && c.t.Context().Err() == nil {
			c.t.Errorf("replacing %s: %v", gone.Name, err)
		}
	}
}

func (c *tenant) replacementFor(gone *v1.Pod) *v1.Pod {
	c.mu.Lock()
	defer c.mu.Unlock()
	pod := c.templates[gone.UID].DeepCopy()
	if pod == nil || !slices.ContainsFunc(c.controlled, func(prefix string) bool { return sandbox.Named(gone.Name, prefix) }) {
		return nil
	}
	c.replacements++
	pod.Name, pod.Spec.NodeName = fmt.Sprintf("%s-r%d", gone.Name, c.replacements), ""
	return pod
}
