package operators

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Kueue does not compile against this release of Kubernetes. These tests do to a
// real LeaderWorkerSet's pods what Kueue 0.17.8 does, as read from its source.

// behindKueue has the annotations that Kueue's webhook adds to the templates, and the gate that it adds to each pod.
func behindKueue(startupPolicy string) leaderWorkerSet {
	const metadata = `annotations: {kueue.x-k8s.io/pod-suspending-parent: leaderworkerset.x-k8s.io/leaderworkerset, kueue.x-k8s.io/pod-group-serving: "true"}`
	return leaderWorkerSet{replicas: 1, startupPolicy: startupPolicy, leader: metadata, worker: metadata, pod: "schedulingGates: [{name: kueue.x-k8s.io/admission}]"}
}

// admitAsKueue waits for that many gated pods. It puts each in its replica's pod
// group, and then lifts the gate: the replica's Workload was admitted before its pods existed.
func (c *cluster) admitAsKueue(count int) {
	c.t.Helper()
	var gated []*v1.Pod
	c.Until(fmt.Sprint(count, " pods are gated"), func() bool {
		gated = slices.DeleteFunc(c.Find("llm"), func(pod *v1.Pod) bool { return len(pod.Spec.SchedulingGates) == 0 })
		return len(gated) == count
	})
	for _, seen := range gated {
		role := "worker"
		if seen.Labels["leaderworkerset.sigs.k8s.io/worker-index"] == "0" {
			role = "leader"
		}
		pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: seen.Namespace, Name: seen.Name}}
		c.Patch(pod, fmt.Sprintf(`{"metadata": {
			"labels": {"kueue.x-k8s.io/managed": "true", "kueue.x-k8s.io/queue-name": "team",
				"kueue.x-k8s.io/pod-group-name": %[1]q, "kueue.x-k8s.io/prebuilt-workload-name": %[1]q},
			"annotations": {"kueue.x-k8s.io/pod-group-total-count": "3", "kueue.x-k8s.io/role-hash": %q}}}`,
			"leaderworkerset-llm-"+seen.Labels["leaderworkerset.sigs.k8s.io/group-index"]+"-0a1b2", role))
		c.Patch(pod, `{"spec": {"schedulingGates": null}}`)
	}
}

func TestLeaderWorkerSetBehindKueueStartsWhole(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, lws)
	c.submit(behindKueue("LeaderCreated").String())
	c.admitAsKueue(3)
	c.startsWhole("llm", 3)
}

func TestLeaderWorkerSetBehindKueueWhoseLeaderIsReadyFirst(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, lws)
	c.submit(behindKueue("LeaderReady").String())
	c.admitAsKueue(1)
	c.Binds("llm", 1)
	c.admitAsKueue(2)
	c.Says("llm", "nvidia.com/gpu")
	// The leader must not be taken for a start that was cut short.
	leader := c.Sandbox.Placed("llm")
	c.Stays(15*time.Second, "only the leader is placed", func() bool { return len(c.Placed("llm")) == 1 })
	c.addNodes(1)
	c.Binds("llm", 3)
	c.stillRun(leader)
}
