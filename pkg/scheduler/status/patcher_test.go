package status

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"

	"muster.dev/muster/pkg/scheduler/traffic"
)

func TestStatusThatChangesBackIsWrittenAfterAWriteWhoseAnswerWasLost(t *testing.T) {
	before, between := json.RawMessage(`{"used":{"gpu":"12"}}`), json.RawMessage(`{"used":{"cpu":"1","gpu":"8"}}`)
	queue := &unstructured.Unstructured{}
	require.NoError(t, queue.UnmarshalJSON([]byte(`{"apiVersion":"test/v1","kind":"Queue","metadata":{"name":"q"},"status":`+string(before)+`}`)))
	object := Ref{Resource: schema.GroupVersionResource{Group: "test", Version: "v1", Resource: "queues"}, Name: "q"}
	client, losing := fake.NewSimpleDynamicClient(runtime.NewScheme(), queue), true
	client.PrependReactor("patch", "queues", func(action clienttesting.Action) (bool, runtime.Object, error) {
		_, patched, err := clienttesting.ObjectReaction(client.Tracker())(action)
		require.NoError(t, err)
		if losing {
			err = apierrors.NewTimeoutError("no answer", 0)
		}
		return true, patched, err
	})

	statuses := NewPatcher(t.Context(), client, traffic.New())
	statuses.Set(object, before, between)
	require.False(t, statuses.write(t.Context(), object))
	losing = false
	statuses.Set(object, between, before)
	require.True(t, statuses.write(t.Context(), object))

	stored, err := client.Resource(object.Resource).Get(t.Context(), object.Name, metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, queue.Object["status"], stored.Object["status"])
}
