package operators

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// The steps of a job's life. Each takes the prefix of a gang's pods, and leaves the cluster full.

// startsWhole is for a gang that is one node short. It adds that node.
func (c *cluster) startsWhole(prefix string, size int, node ...with.NodeOption) {
	c.t.Helper()
	c.waitsWhole(prefix, size)
	c.addNodes(1, node...)
	c.Binds(prefix, size)
}

// waitsWhole waits until all of a gang exists and lacks GPUs, and checks that none of it holds any.
func (c *cluster) waitsWhole(prefix string, size int) {
	c.t.Helper()
	c.Until(fmt.Sprintf("%d of %q wait, and none is placed", size, prefix), func() bool {
		return len(c.Sandbox.Waiting(prefix)) == size && len(c.Placed(prefix)) == 0
	})
	c.Says(prefix, "nvidia.com/gpu")
	c.Stays(harness.Moment, "none of "+prefix+" is placed", func() bool { return len(c.Placed(prefix)) == 0 })
}

// yieldsAndResumes has one urgent pod take a node from a gang that has no spare member.
func (c *cluster) yieldsAndResumes(prefix string, size int) {
	c.t.Helper()
	c.Pod("urgent", with.GPUs(8), with.Priority(1000))
	c.Binds("urgent", 1)
	c.waitsWhole(prefix, size)
	c.Remove("urgent")
	c.Binds(prefix, size)
}

// loseNodeOf deletes the node of a prefix's last pod, and waits until its pods have gone.
func (c *cluster) loseNodeOf(prefix string) {
	c.t.Helper()
	pods := c.Sandbox.Placed(prefix)
	require.NotEmpty(c.t, pods)
	lost := pods[len(pods)-1].Spec.NodeName
	c.Delete(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: lost}})
	c.Until("no pod is on "+lost, func() bool {
		return !slices.ContainsFunc(c.Find(""), func(pod *v1.Pod) bool { return pod.Spec.NodeName == lost })
	})
}

// replacesLostMember is for an operator that makes one new pod for the one that was lost. The others run on.
func (c *cluster) replacesLostMember(prefix, member string, size int) {
	c.t.Helper()
	c.loseNodeOf(member)
	survivors := c.Sandbox.Placed(prefix)
	require.Len(c.t, survivors, size-1)
	c.Says(prefix, "nvidia.com/gpu")
	c.addNodes(1)
	c.Binds(prefix, size)
	c.stillRun(survivors)
}

// restartsAfterLostMember is for an operator that answers the loss of one pod by making all anew.
func (c *cluster) restartsAfterLostMember(prefix, member string, size int) {
	c.t.Helper()
	c.loseNodeOf(member)
	c.startsWhole(prefix, size)
}

// grows has a change add one member, for which it then adds a node. The others run on.
func (c *cluster) grows(prefix string, change func()) {
	c.t.Helper()
	before := c.Sandbox.Placed(prefix)
	change()
	c.Says(prefix, "nvidia.com/gpu")
	c.addNodes(1)
	c.Binds(prefix, len(before)+1)
	c.stillRun(before)
}

// shrinks has a change take a gang down to a size, and removes the nodes that fall empty.
func (c *cluster) shrinks(prefix string, size int, change func()) {
	c.t.Helper()
	nodes := c.Placed(prefix)
	change()
	c.Until(fmt.Sprintf("only %d of %q are left", size, prefix), func() bool { return len(c.Find(prefix)) == size && len(c.Placed(prefix)) == size })
	for _, node := range nodes {
		if !slices.Contains(c.Placed(prefix), node) {
			c.Delete(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}})
		}
	}
}

// runsImage waits until a gang has only placed pods, which all have an image of podSpec.
func (c *cluster) runsImage(prefix string, size int, image string) {
	c.t.Helper()
	c.Until(fmt.Sprintf("%d of %q run %s", size, prefix, image), func() bool {
		pods := c.Sandbox.Placed(prefix)
		return len(pods) == size && len(c.Find(prefix)) == size &&
			!slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return pod.Spec.Containers[0].Image != "example.com/"+image })
	})
}

// leavesNothing deletes a job. Its pods and groups go, work that waited gets all its nodes, and muster falls silent.
func (c *cluster) leavesNothing(job *unstructured.Unstructured) {
	c.t.Helper()
	size := len(c.Placed(job.GetName()))
	require.NotZero(c.t, size)
	c.Pods("next", size, with.GPUs(8), with.Gang("next"), with.MinMember(size))
	c.Says("next", "nvidia.com/gpu")
	c.Delete(job)
	c.Binds("next", size)
	c.Until("its pods and groups are gone", func() bool { return len(c.Find(job.GetName())) == 0 && len(c.podGroups()) == 0 })
	c.Quiet(harness.Moment)
}

func (c *cluster) stillRun(pods []*v1.Pod) {
	c.t.Helper()
	for _, pod := range pods {
		now := c.Sandbox.Kubelet.Pod(pod)
		require.True(c.t, now != nil && now.DeletionTimestamp == nil, "%s was to run on", pod.Name)
	}
}
