package preemptor

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/pkg/scheduler/inbox"
	"muster.dev/muster/pkg/scheduler/status"
	"muster.dev/muster/pkg/scheduler/traffic"
)

func newPreemptor(t *testing.T, client *fake.Clientset) (*Preemptor, *hooks.QueuedWorkload) {
	profile, err := hooks.NewProfile("default", nil, nil)
	require.NoError(t, err)
	shared := traffic.New()
	return New(t.Context(), Options{Ledger: ledger.New(), Inbox: inbox.New(t.Context()), Client: client, Traffic: shared,
			Events: status.NewEvents(client, shared), First: profile, OnSpared: func() {}}),
		&hooks.QueuedWorkload{Workload: &ledger.Workload{}, Profile: profile}
}

func TestWhatBecomesOfAGangsVictims(t *testing.T) {
	for name, test := range map[string]struct {
		refuses func(clienttesting.DeleteActionImpl) bool
		want    [2]ledger.Eviction
	}{
		"both go": {func(clienttesting.DeleteActionImpl) bool { return false }, [2]ledger.Eviction{ledger.Evicting, ledger.Evicting}},
		"one's dry run is refused": {func(action clienttesting.DeleteActionImpl) bool { return action.Name == "b" },
			[2]ledger.Eviction{ledger.NotEvicted, ledger.NotEvicted}},
		"one's deletion is refused": {func(action clienttesting.DeleteActionImpl) bool {
			return action.Name == "b" && action.DeleteOptions.DryRun == nil
		}, [2]ledger.Eviction{ledger.Evicting, ledger.EvictionStuck}},
	} {
		synctest.Test(t, func(t *testing.T) {
			client := fake.NewClientset()
			client.PrependReactor("*", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
				if deletion, ok := action.(clienttesting.DeleteActionImpl); ok && test.refuses(deletion) {
					return true, nil, apierrors.NewForbidden(v1.Resource("pods"), deletion.Name, errors.New("refused"))
				}
				return true, &v1.Pod{}, nil
			})
			p, _ := newPreemptor(t, client)
			var pods []*ledger.Pod
			for _, name := range []string{"a", "b"} {
				object := with.NewPod(name, with.Gang("g"), with.MinMember(3), with.OnNode("n"))
				object.UID = types.UID(name)
				pods = append(pods, p.options.Ledger.SetPod(object))
			}
			p.UndoStart(pods[0].Workload, "why")
			synctest.Wait()
			p.options.Inbox.Drain(func() {})
			assert.Equal(t, test.want, [2]ledger.Eviction{pods[0].Eviction(), pods[1].Eviction()}, name)
			assert.Equal(t, test.want[1] != ledger.Evicting, pods[1].SpareUntil.After(time.Now()), "%s: whether plans avoid it", name)
		})
	}
}

func TestEachLossOfTheRoomLengthensTheBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := newPreemptor(t, fake.NewClientset())
		for _, seconds := range []time.Duration{5, 20, 80, 320, 1280, 3600, 3600} {
			p.NoteRoomTaken(w.Workload)
			assert.Equal(t, seconds*time.Second, time.Until(p.Limits(w).BackoffUntil))
		}
		p.Forget(w.Workload)
		assert.Zero(t, p.Limits(w).BackoffUntil)
	})
}

func TestAVictimThatOverstaysLengthensTheExitTimeout(t *testing.T) {
	for overstayed, want := range map[time.Duration]time.Duration{0: 2 * time.Minute, 2 * time.Minute: 2 * time.Minute, 3 * time.Minute: 6 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			p, w := newPreemptor(t, fake.NewClientset())
			p.historyOf(w.Workload)
			victim := &ledger.Pod{EvictedFor: w.Workload}
			victim.Object = &v1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.NewTime(time.Now().Add(-overstayed)))}}
			p.NoteExit(victim)
			assert.Equal(t, want, p.Limits(w).ExitTimeout)
		})
	}
}
