package load

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

var taken = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func ago(age time.Duration) metav1.Time { return metav1.NewTime(taken.Add(-age)) }

func waits(reason string) v1.ContainerStatus {
	return v1.ContainerStatus{State: v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: reason}}}
}

func runs(age time.Duration) v1.ContainerStatus {
	return v1.ContainerStatus{State: v1.ContainerState{Running: &v1.ContainerStateRunning{StartedAt: ago(age)}}}
}

func crashed(age time.Duration) v1.ContainerStatus {
	status := waits("CrashLoopBackOff")
	status.RestartCount, status.LastTerminationState.Terminated = 5, &v1.ContainerStateTerminated{StartedAt: ago(age), ExitCode: 1}
	return status
}

type containers = []v1.ContainerStatus

// boundPod requests one CPU.
func boundPod(t *testing.T, name string, age time.Duration, phase v1.PodPhase, init, own containers) fwk.PodInfo {
	info, err := framework.NewPodInfo(&v1.Pod{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(name)},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Resources: v1.ResourceRequirements{Requests: v1.ResourceList{v1.ResourceCPU: resource.MustParse("1")}}}}},
		Status: v1.PodStatus{Phase: phase, InitContainerStatuses: init, ContainerStatuses: own,
			Conditions: []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionTrue, LastTransitionTime: ago(age)}}},
	})
	require.NoError(t, err)
	return info
}

func TestAPodCountsUntilAReadingHasSeenItRun(t *testing.T) {
	readings := NodeReadings{CPU: {Used: 4000, Taken: taken, Window: time.Minute}}
	for name, test := range map[string]struct {
		bound     time.Duration
		phase     v1.PodPhase
		init, own containers
		deleted   bool
		// counted means that its requests are added, and shares that it takes a part of the reading along as a victim.
		counted, shares bool
	}{
		"not seen by its kubelet":     {bound: time.Hour, phase: v1.PodPending, counted: true},
		"pulling its image":           {bound: time.Hour, phase: v1.PodPending, own: containers{waits("ContainerCreating")}, counted: true},
		"pulling its second image":    {bound: time.Hour, phase: v1.PodPending, own: containers{runs(time.Hour), waits("ContainerCreating")}, counted: true, shares: true},
		"in an init container":        {bound: time.Hour, phase: v1.PodPending, init: containers{runs(time.Hour)}, own: containers{waits("PodInitializing")}, counted: true, shares: true},
		"started after the reading":   {bound: time.Hour, phase: v1.PodRunning, own: containers{runs(-time.Second)}, counted: true},
		"started as the window opens": {bound: time.Hour, phase: v1.PodRunning, own: containers{runs(time.Hour), runs(time.Minute)}, counted: true, shares: true},
		"started before the window":   {bound: time.Hour, phase: v1.PodRunning, own: containers{runs(61 * time.Second)}, shares: true},
		"on a node with a slow clock": {bound: time.Second, phase: v1.PodRunning, own: containers{runs(time.Hour)}, counted: true, shares: true},
		"running, with no statuses":   {bound: time.Hour, phase: v1.PodRunning, shares: true},
		"crashed long ago":            {bound: time.Hour, phase: v1.PodRunning, own: containers{crashed(4 * time.Minute)}, shares: true},
		"failing to pull, briefly":    {bound: startPatience, phase: v1.PodPending, own: containers{waits("ImagePullBackOff")}, counted: true},
		"failing to pull, for long":   {bound: startPatience + time.Second, phase: v1.PodPending, own: containers{waits("ImagePullBackOff")}},
		"failing to init, for long":   {bound: time.Hour, phase: v1.PodPending, init: containers{crashed(time.Minute)}, own: containers{waits("PodInitializing")}, shares: true},
		"deleted before it started":   {bound: time.Second, phase: v1.PodPending, own: containers{waits("ContainerCreating")}, deleted: true},
	} {
		pod := boundPod(t, "pod", test.bound, test.phase, test.init, test.own)
		if test.deleted {
			pod.GetPod().DeletionTimestamp = new(ago(0))
		}
		pods := []fwk.PodInfo{pod, boundPod(t, "old", time.Hour, v1.PodRunning, nil, containers{runs(time.Hour)})}
		assert.Equal(t, map[bool]float64{false: 4000, true: 5000}[test.counted], readings.Estimate(pods, nil)[CPU], name)
		assert.Equal(t, map[bool]float64{false: 4000, true: 2000}[test.shares], readings.Estimate(pods, pods[:1])[CPU], "%s, as a victim", name)
	}
}
