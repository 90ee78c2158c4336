package wake

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
)

func sleepers() *Index[string] {
	hint := func(verdict fwk.QueueingHint, err error) []fwk.ClusterEventWithHint {
		return []fwk.ClusterEventWithHint{{
			Event:          fwk.ClusterEvent{Resource: fwk.PersistentVolume, ActionType: fwk.Add},
			QueueingHintFn: func(klog.Logger, *v1.Pod, any, any) (fwk.QueueingHint, error) { return verdict, err },
		}}
	}
	index := NewIndex[string](Hints{
		{"", "yes"}:    hint(fwk.Queue, nil),
		{"", "no"}:     hint(fwk.QueueSkip, nil),
		{"", "broken"}: hint(fwk.QueueSkip, errors.New("broken")),
		{"", "always"}: {{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Delete}}},
	})
	for _, plugin := range []string{"yes", "no", "broken", "always"} {
		index.Sleep(plugin, Interest{Pods: []*v1.Pod{{}}, Plugins: sets.New(plugin)})
	}
	index.Sleep("several", Interest{Pods: []*v1.Pod{{}}, Plugins: sets.New("yes", "no", "broken")})
	index.Sleep("other profile", Interest{Pods: []*v1.Pod{{Spec: v1.PodSpec{SchedulerName: "other"}}}, Plugins: sets.New("yes")})
	index.Sleep("room", Interest{Pods: []*v1.Pod{{}}, Plugins: sets.New("yes")})
	index.Sleep("room", Interest{Pods: []*v1.Pod{{}}, Room: true})
	return index
}

func TestAnEventWakesThoseItMayHelpOnce(t *testing.T) {
	for _, test := range []struct {
		resource fwk.EventResource
		action   fwk.ActionType
		want     []string
	}{
		{fwk.PersistentVolume, fwk.Add, []string{"yes", "broken", "several"}},
		{fwk.PersistentVolume, fwk.Delete, nil},
		{fwk.Node, fwk.Delete, []string{"always"}},
		{fwk.Node, fwk.UpdateNodeTaint, []string{"room"}},
		{fwk.Node, fwk.UpdateNodeAnnotation, nil},
		{fwk.Node, fwk.UpdateNodeCondition, nil},
		{fwk.AssignedPod, fwk.Delete, []string{"room"}},
		{fwk.AssignedPod, fwk.UpdatePodScaleDown, []string{"room"}},
		{fwk.AssignedPod, fwk.Add, nil},
	} {
		index, event := sleepers(), Event{ClusterEvent: fwk.ClusterEvent{Resource: test.resource, ActionType: test.action}}
		assert.ElementsMatch(t, test.want, index.On(klog.Logger{}, event), event.Label())
		assert.Empty(t, index.On(klog.Logger{}, event), event.Label())
	}
}

func TestWakingByPluginAndAll(t *testing.T) {
	index := sleepers()
	index.Remove("no")
	index.Remove("never there")
	assert.ElementsMatch(t, []string{"yes", "several", "other profile"}, index.RefusedBy("yes", "no"))
	assert.ElementsMatch(t, []string{"broken", "always", "room"}, index.All())
	assert.Empty(t, index.All())
}
