package why

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/sandbox/with"
)

func TestMadeBy(t *testing.T) {
	for pod, want := range map[string]bool{"train-0": true, "train-12-x7k2p": true, "train-x7k2p": true, "train-large-0": false, "train-large": false, "trainer-0": false} {
		assert.Equal(t, want, madeBy("train")(pod), pod)
	}
}

func TestASchedulerErrorIsPassedOn(t *testing.T) {
	pod := with.NewPod("web")
	pod.UID = "web"
	pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: v1.PodReasonSchedulerError, Message: "binding refused"}}
	s := snapshot.New(snapshot.Objects{Nodes: []*v1.Node{with.NewNode("n")}, Pods: []*v1.Pod{pod}}, time.Now())
	answer := WithoutEvents(s).pod(pod)
	assert.Equal(t, SchedulerError, answer.Cause)
	assert.Contains(t, answer.Steps, Step{Topic: "Scheduler", Verdict: Note, Text: "SchedulerError: binding refused"})
}
