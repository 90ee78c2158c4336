package loadaware

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/hooks"
)

type fakeHandle struct {
	fwk.Handle
	client    kubernetes.Interface
	factory   informers.SharedInformerFactory
	activated chan map[string]*v1.Pod
}

func newHandle() *fakeHandle {
	client := fake.NewClientset(newNode(nil).Node())
	return &fakeHandle{client: client, factory: informers.NewSharedInformerFactory(client, 0), activated: make(chan map[string]*v1.Pod, 1)}
}

func (h *fakeHandle) ClientSet() kubernetes.Interface                        { return h.client }
func (h *fakeHandle) KubeConfig() *rest.Config                               { return nil }
func (h *fakeHandle) ProfileName() string                                    { return "test" }
func (h *fakeHandle) SharedInformerFactory() informers.SharedInformerFactory { return h.factory }
func (h *fakeHandle) Activate(_ klog.Logger, pods map[string]*v1.Pod)        { h.activated <- pods }

type fakeHost struct {
	hooks.Host
	services map[string]hooks.Service
	awaited  int
}

func (h *fakeHost) AwaitAtStart(func(context.Context)) { h.awaited++ }

func (h *fakeHost) Shared(key string, create func() (hooks.Service, error)) (service hooks.Service, err error) {
	if h.services[key] == nil {
		h.services[key], err = create()
	}
	return h.services[key], err
}

func TestProfilesShareOnePollerAndOneTainter(t *testing.T) {
	scheduler, handle := &fakeHost{services: map[string]hooks.Service{}}, newHandle()
	profile := func(args string) {
		_, err := New(hooks.NewContext(t.Context(), scheduler), &runtime.Unknown{Raw: []byte(args)}, handle)
		require.NoError(t, err)
	}
	profile(`{}`)
	assert.Zero(t, scheduler.awaited, "with no filter, nothing waits for a reading")
	profile(`{thresholds: {cpu: 50}}`)
	profile(`{interval: 15s, minFree: {cpu: 1}, taint: {enabled: true}}`)
	assert.Len(t, scheduler.services, 2)
	assert.Equal(t, 2, scheduler.awaited)
	profile(`{source: Prometheus, prometheus: {address: "http://prometheus.example"}}`)
	assert.Len(t, scheduler.services, 3)
}

func TestWithoutAHostRefusedPodsAreRetried(t *testing.T) {
	var percent atomic.Int64
	percent.Store(95)
	prometheus := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"status":"success","data":{"resultType":"vector","result":[{"metric":{"instance":"node"},"value":[%d,"%d"]}]}}`,
			time.Now().Unix(), percent.Load())
	}))
	t.Cleanup(prometheus.Close)
	handle := newHandle()
	args := fmt.Sprintf(`{source: Prometheus, prometheus: {address: %q}, interval: 100ms, thresholds: {cpu: 80}}`, prometheus.URL)
	built, err := New(t.Context(), &runtime.Unknown{Raw: []byte(args)}, handle)
	require.NoError(t, err)
	handle.factory.Start(t.Context().Done())
	p, pod := built.(*Plugin), newPod("web", "1", time.Time{})

	_, status := p.PreFilter(t.Context(), nil, pod, nil)
	require.Nil(t, status, "PreFilter waits for the first reading")
	assert.Equal(t, fwk.UnschedulableAndUnresolvable, p.Filter(t.Context(), nil, pod, newNode(nil)).Code())

	percent.Store(5)
	select {
	case pods := <-handle.activated:
		assert.Equal(t, map[string]*v1.Pod{"web": pod}, pods)
	case <-time.After(time.Minute):
		t.Fatal("the pod was not retried")
	}
}
