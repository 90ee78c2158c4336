package status

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

func newRetryQueue[K comparable](ctx context.Context) workqueue.TypedRateLimitingInterface[K] {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[K](50*time.Millisecond, 20*time.Second))
	context.AfterFunc(ctx, queue.ShutDown)
	return queue
}

// drain runs workers until ctx ends. A key whose write is not done is tried again, with back-off.
func drain[K comparable](ctx context.Context, queue workqueue.TypedRateLimitingInterface[K], workers int, write func(K) (done bool)) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for key, closed := queue.Get(); !closed && ctx.Err() == nil; key, closed = queue.Get() {
				if write(key) {
					queue.Forget(key)
				} else {
					queue.AddRateLimited(key)
				}
				queue.Done(key)
			}
		})
	}
	running.Wait()
}
