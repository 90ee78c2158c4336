// Package queueroom tells the ResourceQuota gate which groups their queues would not start.
package queueroom

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/scheduler/inbox"
	"muster.dev/muster/pkg/scheduler/quotagate/admit"
)

// Room carries the gate's questions to the scheduling goroutine, which owns the ledger.
type Room struct {
	// Enforced says that every profile obeys the queues. Until it is set, no queue is full.
	Enforced bool

	inbox   *inbox.Inbox
	ledger  *ledger.Ledger
	changed chan struct{}
	// questions wait until the ledger has settled.
	questions []func()
}

// New returns a room that answers nothing until Update.
func New(events *inbox.Inbox, state *ledger.Ledger) *Room {
	return &Room{inbox: events, ledger: state, changed: make(chan struct{}, 1)}
}

// Full returns those of the groups that their queues would not start now. Never call it on the scheduling goroutine.
func (r *Room) Full(ctx context.Context, groups []*gang.Group) (map[types.UID]admit.QueueFull, error) {
	answered := make(chan map[types.UID]admit.QueueFull, 1)
	question := func() {
		answers, j := map[types.UID]admit.QueueFull{}, judge{r.ledger, map[rank]amount.Amounts{}}
		for _, group := range groups {
			if full := j.full(group); full != nil && r.Enforced {
				answers[group.UID] = *full
			}
		}
		answered <- answers
	}
	r.inbox.Post(func() { r.questions = append(r.questions, question) })
	select {
	case answers := <-answered:
		return answers, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Changed signals when an answer may be out of date.
func (r *Room) Changed() <-chan struct{} { return r.changed }

// Update answers what has been asked. Call it on the scheduling goroutine, each time that the ledger has settled.
func (r *Room) Update(changes ledger.Changes) {
	for _, answer := range r.questions {
		answer()
	}
	r.questions = nil
	if changes.Rules || changes.Charged || changes.Refunded || changes.Groups.Len() > 0 {
		select {
		case r.changed <- struct{}{}:
		default:
		}
	}
}

// judge answers for one moment of the ledger.
type judge struct {
	state *ledger.Ledger
	// below has the answers of outranked, which reads every workload.
	below map[rank]amount.Amounts
}

type rank struct {
	level    *quota.Queue
	priority int32
}

// full returns nil if the group's queue may start it.
func (j judge) full(group *gang.Group) *admit.QueueFull {
	state := j.state
	// Only the ledger's copy has a priority.
	if known, _ := state.Group(group.Key); known != nil && known.UID == group.UID {
		group = known
	}
	admission, named := ledger.AdmitGroup(state, group)
	why := admission.Refusal
	if queue := state.Quotas.Queue(admission.Queue); why == "" && queue != nil {
		why = j.shortage(queue, group)
	}
	if why == "" {
		return nil
	}
	// Only Volcano's groups speak for their pods, as they do to Volcano.
	sure := group.Key.Source == gang.ByVolcano && named && (group.PriorityClass == "" || group.Priority != nil)
	return &admit.QueueFull{Why: why, Unsure: !sure}
}

// shortage names a pause, or a limit that has no room for the group, whatever it might evict, or returns "".
func (j judge) shortage(queue *quota.Queue, group *gang.Group) string {
	if pause := queue.Pause(); pause != nil {
		return pause.Message
	}
	ask := group.MinResources
	if queue.Short(ask) == nil {
		return ""
	}
	for i, level := range queue.Path() {
		// Under an ancestor's limit, it can take its guarantee back from the other queues there.
		if i > 0 && queue.Path()[i-1].Within(ask) {
			break
		}
		for _, name := range level.Limit.Names() {
			lacks := level.Total.Used[name] + ask[name] - level.Limit[name]
			if ask[name] == 0 || lacks <= 0 {
				continue
			}
			if group.NeverPreempts || j.outranked(level, ptr.Deref(group.Priority, 0))[name] < lacks {
				return fmt.Sprintf("%s has no room for the group's %s %s under its limit of %s, and preemption would not make it",
					level.Total, amount.Format(name, ask[name]), name, amount.Format(name, level.Limit[name]))
			}
		}
	}
	return ""
}

// outranked adds up what work of a lower priority uses in and below a queue.
func (j judge) outranked(level *quota.Queue, priority int32) amount.Amounts {
	if freed, known := j.below[rank{level, priority}]; known {
		return freed
	}
	state, freed := j.state, amount.Amounts{}
	j.below[rank{level, priority}] = freed
	if lowest, found := state.LowestPriority(); !found || lowest >= priority {
		return freed
	}
	for workload := range state.Workloads() {
		if workload.Tally.HighestPriority >= priority || workload.Group != nil && workload.Group.Unpreemptable {
			continue
		}
		for pod := range workload.Pods {
			if own := state.Quotas.Queue(pod.Queue()); own != nil && !pod.Membership.Unpreemptable && slices.Contains(own.Path(), level) {
				freed.Add(pod.Footprint(), 1)
			}
		}
	}
	return freed
}
