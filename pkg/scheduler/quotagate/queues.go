package quotagate

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/quotagate/admit"
)

// queuePeriod is the least time between two decisions that only the queues cause.
const queuePeriod = time.Second

// Queues is the scheduler's view of the queues. It is safe for concurrent use.
type Queues interface {
	// Full returns those of the groups that their queues would not start now, even by preemption.
	Full(context.Context, []*gang.Group) (map[types.UID]admit.QueueFull, error)
	// Changed signals when an answer may be out of date.
	Changed() <-chan struct{}
}

// askQueues marks the groups that have no pods yet and whose queues are full. counted matches groups.
func (g *Gate) askQueues(ctx context.Context, namespace string, groups []group, counted []admit.Group) error {
	var asked []*gang.Group
	for i, each := range counted {
		if len(each.Need) > 0 && each.Outcome == admit.Undecided && len(each.Used) == 0 {
			asked = append(asked, groups[i].declared)
		}
	}
	if g.Queues == nil || len(asked) == 0 {
		g.followsQueues.Delete(namespace)
		return nil
	}
	g.followsQueues.Store(namespace, struct{}{})
	answers, err := g.Queues.Full(ctx, asked)
	for i := range counted {
		if answer, full := answers[counted[i].UID]; full {
			counted[i].QueueFull = &answer
		}
	}
	return err
}

// followQueues wakes the namespaces that asked about the queues, whenever those change, until ctx ends.
func (g *Gate) followQueues(ctx context.Context, wake func(namespace string)) {
	for g.Queues != nil {
		select {
		case <-ctx.Done():
			return
		case <-g.Queues.Changed():
		}
		for namespace := range g.followsQueues.Range {
			wake(namespace.(string))
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(queuePeriod):
		}
	}
}
