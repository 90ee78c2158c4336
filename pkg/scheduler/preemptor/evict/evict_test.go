package evict

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/events"
)

func loneVictims(count int) []Victim {
	victims := make([]Victim, count)
	for i := range victims {
		name := fmt.Sprint("pod", i)
		victims[i].Pod = &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
	}
	return victims
}

func TestWavesKeepAGangTogether(t *testing.T) {
	var victims []*target
	for _, victim := range loneVictims(2*waveSize + 2) {
		victims = append(victims, &target{Victim: victim})
	}
	victims[0].Gang, victims[len(victims)-1].Gang = "far apart", "far apart"
	split := waves(victims)
	require.Len(t, split, 3)
	assert.Subset(t, split[0], []*target{victims[0], victims[len(victims)-1]})
	assert.ElementsMatch(t, victims, slices.Concat(split...))
}

func TestARefusalSparesTheWavesAfterIt(t *testing.T) {
	victims, client := loneVictims(3*waveSize), fake.NewSimpleClientset()
	refused, deleted := victims[waveSize].Pod, 0
	client.PrependReactor("*", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if patch, ok := action.(clienttesting.PatchAction); ok && patch.GetName() == refused.Name {
			return true, nil, apierrors.NewForbidden(v1.Resource("pods"), refused.Name, errors.New("a policy"))
		}
		if deletion, ok := action.(clienttesting.DeleteAction); ok && len(deletion.GetDeleteOptions().DryRun) == 0 {
			deleted++
		}
		return true, nil, nil
	})
	var outcome Outcome
	New(client, nil, nil, func() {}).Run(t.Context(), Request{Victims: victims, Recorder: &events.FakeRecorder{}}, func(o Outcome) { outcome = o })
	assert.Equal(t, waveSize, deleted)
	assert.Equal(t, victims[waveSize:], outcome.Spared)
	assert.Len(t, outcome.Refused, 1)
	assert.ErrorContains(t, outcome.Refused[refused.UID], "a policy")
}
