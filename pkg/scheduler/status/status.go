package status

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

const statusWorkers = 4

// Object is a custom resource whose status muster keeps.
type Object struct {
	Resource        schema.GroupVersionResource
	Namespace, Name string
	UID             types.UID
	// Inline means that the resource may have no status subresource.
	Inline bool
}

// Statuses patches objects' status, and leaves other writers' fields alone. Of several for one object that wait, only the last is written.
type Statuses struct {
	client  dynamic.Interface
	traffic *Traffic
	queue   workqueue.TypedRateLimitingInterface[Object]

	mutex   sync.Mutex
	pending map[Object]*pendingStatus
	// refused has the resources whose failure has been logged since they last worked.
	refused map[schema.GroupVersionResource]bool
}

type pendingStatus struct {
	// from is what the object is taken to have.
	from, status json.RawMessage
	asked        time.Time
	// doubtful means that a failed write may have worked. Then from has the fields of both, and all values are sent.
	doubtful bool
}

// NewStatuses returns a writer that writes nothing until Run, and ends with ctx.
func NewStatuses(ctx context.Context, client dynamic.Interface, traffic *Traffic) *Statuses {
	return &Statuses{client: client, traffic: traffic, queue: newRetryQueue[Object](ctx),
		pending: map[Object]*pendingStatus{}, refused: map[schema.GroupVersionResource]bool{}}
}

// Set asks for muster's fields of an object's status to change from one value to another.
func (s *Statuses) Set(object Object, from, status json.RawMessage) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	next := &pendingStatus{from: from, status: status, asked: time.Now()}
	if waiting := s.pending[object]; waiting != nil {
		next.from, next.asked, next.doubtful = waiting.from, waiting.asked, waiting.doubtful
	}
	s.pending[object] = next
	s.queue.Add(object)
}

// Forget drops what waits for an object that is gone.
func (s *Statuses) Forget(object Object) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.pending, object)
}

// Run writes until ctx ends.
func (s *Statuses) Run(ctx context.Context) {
	drain(ctx, s.queue, statusWorkers, func(object Object) bool { return s.write(ctx, object) })
}

func (s *Statuses) waiting(object Object) *pendingStatus {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.pending[object]
}

func (s *Statuses) write(ctx context.Context, object Object) (done bool) {
	if first := s.waiting(object); first != nil {
		yield(ctx, first.asked, s.traffic.binding)
	}
	wanted := s.waiting(object)
	if wanted == nil {
		return true
	}
	err := s.patch(ctx, object, wanted)
	done = err == nil || apierrors.IsNotFound(err)

	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !done && !s.refused[object.Resource] && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Cannot write status; retrying", "resource", object.Resource.Resource, "object", klog.KRef(object.Namespace, object.Name))
	}
	s.refused[object.Resource] = !done
	switch next := s.pending[object]; {
	case next == nil:
	case done && next == wanted:
		delete(s.pending, object)
	case done:
		next.from, next.doubtful = wanted.status, false
	default:
		if both, err := jsonpatch.MergePatch(next.from, wanted.status); err == nil {
			next.from, next.doubtful = both, true
		}
	}
	return done
}

func (s *Statuses) patch(ctx context.Context, object Object, wanted *pendingStatus) error {
	change, err := jsonpatch.CreateMergePatch(wanted.from, wanted.status)
	if err == nil && wanted.doubtful {
		change, err = jsonpatch.MergeMergePatches(change, wanted.status)
	}
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":%s}`, object.UID, change)
	client := s.client.Resource(object.Resource).Namespace(object.Namespace)
	if object.Inline {
		// Where there is a subresource after all, this write leaves the status as it was.
		written, err := client.Patch(ctx, object.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		if err != nil {
			return err
		}
		if encoded, err := written.MarshalJSON(); err == nil {
			if again, err := jsonpatch.MergePatch(encoded, patch); err == nil && jsonpatch.Equal(encoded, again) {
				return nil
			}
		}
	}
	_, err = client.Patch(ctx, object.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}
