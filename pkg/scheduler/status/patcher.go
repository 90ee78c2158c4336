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

	"muster.dev/muster/pkg/scheduler/traffic"
)

const statusWorkers = 4

// Ref names a custom resource whose status muster keeps.
type Ref struct {
	Resource        schema.GroupVersionResource
	Namespace, Name string
	UID             types.UID
	// Inline means that the resource may have no status subresource.
	Inline bool
}

// Patcher patches objects' status, and leaves other writers' fields alone. Of several for one object that wait, only the last is written.
type Patcher struct {
	client  dynamic.Interface
	traffic *traffic.Traffic
	queue   workqueue.TypedRateLimitingInterface[Ref]

	mutex   sync.Mutex
	pending map[Ref]*pendingStatus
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

// NewPatcher returns a writer that writes nothing until Run, and ends with ctx.
func NewPatcher(ctx context.Context, client dynamic.Interface, traffic *traffic.Traffic) *Patcher {
	return &Patcher{client: client, traffic: traffic, queue: newRetryQueue[Ref](ctx),
		pending: map[Ref]*pendingStatus{}, refused: map[schema.GroupVersionResource]bool{}}
}

// Set asks for muster's fields of an object's status to change from one value to another.
func (p *Patcher) Set(object Ref, from, status json.RawMessage) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	next := &pendingStatus{from: from, status: status, asked: time.Now()}
	if waiting := p.pending[object]; waiting != nil {
		next.from, next.asked, next.doubtful = waiting.from, waiting.asked, waiting.doubtful
	}
	p.pending[object] = next
	p.queue.Add(object)
}

// Forget drops what waits for an object that is gone.
func (p *Patcher) Forget(object Ref) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	delete(p.pending, object)
}

// Run writes until ctx ends.
func (p *Patcher) Run(ctx context.Context) {
	drain(ctx, p.queue, statusWorkers, func(object Ref) bool { return p.write(ctx, object) })
}

func (p *Patcher) waiting(object Ref) *pendingStatus {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.pending[object]
}

func (p *Patcher) write(ctx context.Context, object Ref) (done bool) {
	if first := p.waiting(object); first != nil {
		p.traffic.YieldToBinds(ctx, first.asked)
	}
	wanted := p.waiting(object)
	if wanted == nil {
		return true
	}
	err := p.patch(ctx, object, wanted)
	done = err == nil || apierrors.IsNotFound(err)

	p.mutex.Lock()
	defer p.mutex.Unlock()
	if !done && !p.refused[object.Resource] && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Cannot write status; retrying", "resource", object.Resource.Resource, "object", klog.KRef(object.Namespace, object.Name))
	}
	p.refused[object.Resource] = !done
	switch next := p.pending[object]; {
	case next == nil:
	case done && next == wanted:
		delete(p.pending, object)
	case done:
		next.from, next.doubtful = wanted.status, false
	default:
		if both, err := jsonpatch.MergePatch(next.from, wanted.status); err == nil {
			next.from, next.doubtful = both, true
		}
	}
	return done
}

func (p *Patcher) patch(ctx context.Context, object Ref, wanted *pendingStatus) error {
	change, err := jsonpatch.CreateMergePatch(wanted.from, wanted.status)
	if err == nil && wanted.doubtful {
		change, err = jsonpatch.MergeMergePatches(change, wanted.status)
	}
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":%s}`, object.UID, change)
	client := p.client.Resource(object.Resource).Namespace(object.Namespace)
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
