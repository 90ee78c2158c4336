package quotagate

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	scheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/scheduler/quotagate/admit"
)

// The timers take minutes, so they are tested on a fake clock and fake clients.
// The rest is tested on a real API server, in test/integration.
func TestTurnsPassWithTimeAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		amount := v1.ResourceList{v1.ResourceCPU: resource.MustParse("4")}
		meta := func(name string) metav1.ObjectMeta {
			return metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID("uid-" + name)}
		}
		quota := &v1.ResourceQuota{ObjectMeta: meta("q"), Spec: v1.ResourceQuotaSpec{Hard: amount}}
		spec := scheduling.PodGroupSpec{MinMember: 4, MinResources: amount}
		scheme := runtime.NewScheme()
		require.NoError(t, errors.Join(v1.AddToScheme(scheme), scheduling.AddToScheme(scheme)))
		scheme.AddKnownTypeWithName(dialect.VolcanoPodGroups.Resource.GroupVersion().WithKind("PodGroupList"), &unstructured.UnstructuredList{})
		watched := dynamicfake.NewSimpleDynamicClient(scheme, quota,
			&scheduling.PodGroup{ObjectMeta: meta("a"), Spec: spec}, &scheduling.PodGroup{ObjectMeta: meta("b"), Spec: spec})
		client := fake.NewClientset(quota)
		var down atomic.Bool
		client.PrependReactor("patch", "resourcequotas", func(clienttesting.Action) (bool, runtime.Object, error) {
			return down.Load(), nil, errors.New("the API server is down")
		})
		factory := informers.NewSharedInformerFactory(client, 0)
		gate, err := New(client, watched, factory)
		require.NoError(t, err)
		factory.Start(t.Context().Done())
		go gate.Run(t.Context())

		listAfter := func(wait time.Duration) string {
			time.Sleep(wait)
			written, err := client.CoreV1().ResourceQuotas("team").Get(t.Context(), "q", metav1.GetOptions{})
			require.NoError(t, err)
			return written.Annotations[v1alpha1.AdmittedGroupsAnnotation]
		}
		assert.Equal(t, "a=uid-a", listAfter(admit.IdleTimeout-time.Second))
		assert.Empty(t, listAfter(2*time.Second))
		assert.Equal(t, "b=uid-b", listAfter(admit.SettleTime))

		down.Store(true)
		assert.Equal(t, "b=uid-b", listAfter(admit.IdleTimeout+time.Minute))
		down.Store(false)
		assert.Equal(t, "a=uid-a", listAfter(maxRetryDelay+admit.SettleTime+time.Second))
	})
}
