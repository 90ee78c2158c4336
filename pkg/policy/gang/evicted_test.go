package gang

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	sigs "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/pkg/sandbox/with"
)

func TestAnEvictedPodsExitStatus(t *testing.T) {
	for name, test := range map[string]struct {
		phase     v1.PodPhase
		mark      v1.ConditionStatus
		deleted   bool
		succeeded int
		group     sigs.PodGroupPhase
	}{
		"saved its work and exited 0":      {v1.PodSucceeded, v1.ConditionTrue, true, 0, sigs.PodGroupScheduling},
		"was killed":                       {v1.PodFailed, v1.ConditionTrue, true, 0, sigs.PodGroupScheduling},
		"succeeded after it was spared":    {v1.PodSucceeded, v1.ConditionFalse, false, 1, sigs.PodGroupFinished},
		"failed after it was spared":       {v1.PodFailed, v1.ConditionFalse, true, 0, sigs.PodGroupFailed},
		"was evicted by the kubelet, kept": {v1.PodFailed, v1.ConditionTrue, false, 0, sigs.PodGroupFailed},
	} {
		ended := member(Finished, phase(test.phase), with.PodFunc(func(pod *v1.Pod) {
			pod.Status.Conditions = []v1.PodCondition{{Type: v1.DisruptionTarget, Status: test.mark}}
			if test.deleted {
				pod.DeletionTimestamp = &metav1.Time{Time: second(1)}
			}
		}))
		group, members := &Group{Minimum: 1}, []*Member{ended, member(Waiting)}
		assert.Equal(t, test.succeeded, count(group, members...).Succeeded, name)
		assert.Equal(t, test.group, PodGroupStatus(sigs.PodGroupStatus{}, group, slices.Values(members)).Phase, name)
	}
}
