package binder

import (
	"context"
	"math"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	fwk "k8s.io/kube-scheduler/framework"
)

var boundChecks = wait.Backoff{Steps: math.MaxInt, Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Cap: 5 * time.Second}

// Bind sends a Binding within the bound on those in flight, and fails only if the pod is not on the node.
// A bind that timed out may have worked, and its room would be given out twice if the watch were slow to say so.
// It is safe for concurrent use.
func (b *Binder) Bind(ctx context.Context, pod *v1.Pod, node string, send func(context.Context) *fwk.Status) *fwk.Status {
	release, err := b.options.Traffic.Bind(ctx)
	if err != nil {
		return fwk.AsStatus(err)
	}
	status := send(ctx)
	release()
	if status.IsError() && !apierrors.IsTooManyRequests(status.AsError()) && b.isBound(ctx, pod, node) {
		return nil
	}
	return status
}

// isBound asks the API server until it answers. The pod keeps its room meanwhile.
func (b *Binder) isBound(ctx context.Context, pod *v1.Pod, node string) (bound bool) {
	_ = boundChecks.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) { // it fails only when ctx ends
		release, err := b.options.Traffic.Bind(ctx)
		if err != nil {
			return false, err
		}
		defer release()
		current, err := b.options.Client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		bound = err == nil && current.UID == pod.UID && current.Spec.NodeName == node
		return err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err), nil
	})
	return bound
}
