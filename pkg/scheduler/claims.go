package scheduler

import (
	"context"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/lease"
	"muster.dev/muster/pkg/scheduler/pending"
	"muster.dev/muster/pkg/scheduler/wake"
)

const releaseRetry = 5 * time.Second

// claims passes changes of DRA's objects on to the parts, and frees the devices of starts that failed.
type claims struct {
	scheduler *Scheduler
	client    kubernetes.Interface
	// lease may be nil.
	lease *lease.Fence
}

// noteChanges needs a settled ledger.
func (c *claims) noteChanges(changes ledger.DeviceChanges) {
	s := c.scheduler
	s.cluster.NoteDevices(changes.Changes)
	if changes.Freed || changes.Published {
		s.queue.WakeOnDevices(changes.Nodes, names.DynamicResources, wake.FreedDevices)
	}
	if changes.CameOrWent {
		s.queue.WakeRefusedBy(wake.OtherClaims)
	}
	// Nothing else would free these before the pods' next turn, and a preemptor may be waiting for them.
	workloads := sets.New[*ledger.Workload]()
	for _, pod := range s.binder.TakeCalledOff() {
		if pod.Stage == gang.Waiting && !workloads.Has(pod.Workload) {
			workloads.Insert(pod.Workload)
			c.releaseOf(pod.Workload.At(gang.Waiting))
		}
	}
}

// sweep frees the claims that no turn will: those of no pod, and those of work that is kept out of the line.
func (c *claims) sweep() {
	c.release(c.scheduler.ledger.Devices.Orphans())
	for entry := range c.scheduler.queue.Entries() {
		if state := entry.State(); (state == pending.Inadmissible || state == pending.Blocked) && c.scheduler.holds.Of(entry.Workload) == nil {
			c.releaseOf(entry.At(gang.Waiting))
		}
	}
}

// releaseOf frees what failed starts have left to some waiting pods.
func (c *claims) releaseOf(pods []*ledger.Pod) { c.release(c.scheduler.ledger.Devices.Abandoned(pods)) }

// release frees claims in the background. No pod is placed with one meanwhile.
func (c *claims) release(abandoned []*resourceapi.ResourceClaim) {
	s := c.scheduler
	for _, claim := range abandoned {
		done := s.ledger.Devices.BeginRelease(claim)
		if done == nil {
			continue
		}
		go func() {
			freed, err := c.free(s.ctx, claim)
			if err != nil && s.ctx.Err() == nil {
				s.logger().Error(err, "Cannot release a claim that a failed start has left allocated", "claim", klog.KObj(claim))
			}
			s.inbox.Post(func() { done(freed, err) })
			if err != nil {
				s.inbox.After(releaseRetry, func() { c.reviewUsersOf(claim) })
			}
		}()
	}
}

// reviewUsersOf has the work that names a claim reviewed, which releases it again if it is still abandoned.
func (c *claims) reviewUsersOf(claim *resourceapi.ResourceClaim) {
	s := c.scheduler
	for entry := range s.queue.Entries() {
		if slices.ContainsFunc(s.ledger.Devices.Abandoned(entry.Waiting), func(other *resourceapi.ResourceClaim) bool { return other.UID == claim.UID }) {
			s.ledger.Touch(entry.Workload)
		}
	}
}

// free deallocates a claim, or deletes one that stands for extended resources, as kube-scheduler does.
// It returns the claim as it has left it, or nil if it is gone or going.
func (c *claims) free(ctx context.Context, seen *resourceapi.ResourceClaim) (freed *resourceapi.ResourceClaim, err error) {
	release, err := c.scheduler.traffic.Bind(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	ctx, done, err := c.lease.Pass(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	client := c.client.ResourceV1().ResourceClaims(seen.Namespace)
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		claim, err := client.Get(ctx, seen.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if claim.UID != seen.UID {
			return nil
		}
		if slices.ContainsFunc(claim.Status.ReservedFor, func(user resourceapi.ResourceClaimConsumerReference) bool {
			return !slices.Contains(seen.Status.ReservedFor, user)
		}) {
			freed = claim // another scheduler uses it now
			return nil
		}
		claim.Status = resourceapi.ResourceClaimStatus{}
		if freed, err = client.UpdateStatus(ctx, claim, metav1.UpdateOptions{}); err != nil || claim.Annotations[resourceapi.ExtendedResourceClaimAnnotation] != "true" {
			return err
		}
		// The claim controller takes the finalizer off.
		freed = nil
		return client.Delete(ctx, claim.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(claim.UID))})
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return freed, nil
}
