package steer

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/policy/quota"
)

// Pause keeps a queue from starting anything new.
func Pause(ctx context.Context, clients snapshot.Clients, queue string) (*Result, error) {
	changed, err := edit(ctx, clients, queue, func(c *controls) { c.Spec.Paused = new(true) })
	if err != nil {
		return nil, err
	} else if !changed {
		return &Result{queue, false, fmt.Sprintf("Queue %s was paused already.", queue)}, nil
	}
	return &Result{queue, true, fmt.Sprintf("Queue %s is paused. What runs goes on, and nothing new starts in or below it.", queue)}, nil
}

// Resume ends a queue's own pause.
func Resume(ctx context.Context, clients snapshot.Clients, queue string) (*Result, error) {
	changed, err := edit(ctx, clients, queue, func(c *controls) { c.Spec.Paused = nil })
	if err != nil {
		return nil, err
	}
	result := &Result{queue, changed, fmt.Sprintf("Queue %s is resumed.", queue)}
	if !changed {
		result.Message = fmt.Sprintf("Queue %s was not paused.", queue)
	}
	if above := pausedAbove(ctx, clients, queue); above != "" {
		result.Message += fmt.Sprintf(" It still starts nothing, because %s above it is paused.", above)
	}
	return result, nil
}

// pausedAbove is empty if no queue above is paused, or the user may not see that.
func pausedAbove(ctx context.Context, clients snapshot.Clients, name string) string {
	items, _ := snapshot.List[unstructured.Unstructured](ctx, clients.Dynamic.Resource(dialect.Queues.Resource).List, metav1.ListOptions{})
	tree := quota.NewTree()
	for _, item := range items {
		tree.Set(*dialect.Queues.Read(item).Queue)
	}
	tree.Settle()
	if paused := tree.Queue(name).PausedBy(); paused != nil {
		return paused.Name
	}
	return ""
}
