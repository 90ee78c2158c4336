package evict

import (
	"context"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/pkg/policy/gang"
)

// claims counts, for each pod, the requests that are evicting it.
type claims struct {
	mutex sync.Mutex
	count map[types.UID]int
}

func (c *claims) add(victims []*target, change int) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, victim := range victims {
		c.count[victim.Pod.UID] += change
		if c.count[victim.Pod.UID] == 0 {
			delete(c.count, victim.Pod.UID)
		}
	}
}

func (c *claims) has(pod *v1.Pod) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.count[pod.UID] > 0
}

// HalfEvicted reports whether a pod may bear the writes of an eviction that never deleted it.
func HalfEvicted(pod *v1.Pod) bool {
	// The scheduler keeps no messages of finished pods.
	marked := signedMark(pod) != nil || pod.Status.Phase == v1.PodSucceeded && gang.Evicted(pod)
	return pod.DeletionTimestamp == nil && (marked || untracked(pod))
}

// Spare takes back what an earlier leader wrote on pods that it did not get to delete. It returns once that has worked.
func (e *Evictor) Spare(ctx context.Context, pods []*v1.Pod) {
	victims := make([]*target, len(pods))
	for i, pod := range pods {
		victims[i] = &target{Victim: Victim{Pod: pod}}
	}
	e.spareForever(ctx, victims)
}

func (e *Evictor) spareForever(ctx context.Context, victims []*target) {
	retryForever(ctx, e.spareUnclaimed(ctx, victims), e.spareUnclaimed)
}

// spare restores victims of the caller's own request, and returns those for which that failed.
func (e *Evictor) spare(ctx context.Context, victims []*target) []*target {
	refused := e.each(ctx, victims, func(ctx context.Context, victim *target) error {
		current, err := e.get(ctx, victim.Pod)
		if err != nil {
			return err
		}
		return e.restore(ctx, current)
	})
	return those(victims, refused.has)
}

// spareUnclaimed is spare for pods that a later plan may have chosen again. It leaves those for another time.
// A request that claims one after the check marks it before all else, which fails restore's precondition.
func (e *Evictor) spareUnclaimed(ctx context.Context, victims []*target) []*target {
	refused := e.each(ctx, victims, func(ctx context.Context, victim *target) error {
		current, err := e.get(ctx, victim.Pod)
		victim.claimed = e.claims.has(victim.Pod)
		if err != nil || victim.claimed {
			return err
		}
		return e.restore(ctx, current)
	})
	return those(victims, func(victim *target) bool { return victim.claimed || refused.has(victim) })
}
