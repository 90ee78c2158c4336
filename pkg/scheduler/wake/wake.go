// Package wake finds the waiting items that a cluster event may help, by the
// queueing hints of the plugins that refused them.
package wake

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/pkg/policy/quota"
)

// These stand among an interest's plugins, for causes of muster's own.
const (
	// HeldRoom is woken when any hold ends.
	HeldRoom = "muster.dev/held-room"
	// ReservationTaken is woken when another workload's reservation ends.
	ReservationTaken = "muster.dev/reservation"
	// ProtectedVictim is woken when a bound pod changes, which may end its protection from eviction.
	ProtectedVictim = "muster.dev/protected-victim"
)

type refuser struct{ profile, plugin string }

// Hints has the events that each plugin of each profile registered.
type Hints map[refuser][]fwk.ClusterEventWithHint

// Add asks a profile's plugins.
func (h Hints) Add(ctx context.Context, profile string, plugins []fwk.EnqueueExtensions) error {
	for _, plugin := range plugins {
		events, err := plugin.EventsToRegister(ctx)
		if err != nil {
			return fmt.Errorf("events of plugin %s: %w", plugin.Name(), err)
		}
		h[refuser{profile, plugin.Name()}] = events
	}
	return nil
}

// Event is a change in the cluster, with its objects as the framework gives them.
type Event struct {
	fwk.ClusterEvent
	Old, New any
}

// makesRoom reports whether the event is a pod's leaving or shrinking, or any change of a node but its deletion.
func (e Event) makesRoom() bool {
	return e.Resource == fwk.Node && e.ActionType != fwk.Delete ||
		e.Resource == fwk.AssignedPod && e.ActionType&(fwk.Delete|fwk.UpdatePodScaleDown) != 0
}

// Interest is what an item waits for.
type Interest struct {
	// Pod was refused by Plugins.
	Pod     *v1.Pod
	Plugins sets.Set[string]
	// Room wakes the item at every event that makesRoom, whatever the hints say.
	Room bool
	// Unhinted wakes it at every event that the plugins registered.
	Unhinted bool
	// Shortfalls wake it when a refund gives one of them room, and AnyQuota at every change in a queue's use.
	Shortfalls []quota.Shortfall
	AnyQuota   bool
}

// Index has the items that sleep. Waking one removes it.
type Index[T comparable] struct {
	hints             Hints
	interests         map[T]Interest
	byRefuser         map[refuser]sets.Set[T]
	forRoom, forQuota sets.Set[T]
}

// NewIndex returns an empty index.
func NewIndex[T comparable](hints Hints) *Index[T] {
	return &Index[T]{hints: hints, interests: map[T]Interest{}, byRefuser: map[refuser]sets.Set[T]{}, forRoom: sets.New[T](), forQuota: sets.New[T]()}
}

// Sleep adds an item, or changes its interest.
func (x *Index[T]) Sleep(item T, interest Interest) {
	x.Remove(item)
	x.interests[item] = interest
	if interest.Room {
		x.forRoom.Insert(item)
	}
	if interest.AnyQuota || len(interest.Shortfalls) > 0 {
		x.forQuota.Insert(item)
	}
	for plugin := range interest.Plugins {
		key := refuser{interest.Pod.Spec.SchedulerName, plugin}
		if x.byRefuser[key] == nil {
			x.byRefuser[key] = sets.New[T]()
		}
		x.byRefuser[key].Insert(item)
	}
}

// Remove takes an item out, if it is in.
func (x *Index[T]) Remove(item T) {
	interest := x.interests[item]
	for plugin := range interest.Plugins {
		x.byRefuser[refuser{interest.Pod.Spec.SchedulerName, plugin}].Delete(item)
	}
	x.forRoom.Delete(item)
	x.forQuota.Delete(item)
	delete(x.interests, item)
}

// On wakes the items that the event may help.
func (x *Index[T]) On(logger klog.Logger, event Event) []T {
	var woken []T
	if event.makesRoom() {
		woken = x.wake(woken, x.forRoom, nil)
	}
	for key, items := range x.byRefuser {
		if items.Len() == 0 {
			continue
		}
		for _, hint := range x.hints[key] {
			if !framework.MatchClusterEvents(hint.Event, event.ClusterEvent) {
				continue
			}
			woken = x.wake(woken, items, func(interest Interest) bool {
				if hint.QueueingHintFn == nil || interest.Unhinted {
					return true
				}
				verdict, err := hint.QueueingHintFn(logger, interest.Pod, event.Old, event.New)
				return err != nil || verdict == fwk.Queue
			})
		}
	}
	return woken
}

// RefusedBy wakes the items that any of these plugins refused.
func (x *Index[T]) RefusedBy(plugins ...string) []T {
	var woken []T
	for key, items := range x.byRefuser {
		if slices.Contains(plugins, key.plugin) {
			woken = x.wake(woken, items, nil)
		}
	}
	return woken
}

// OnQuota wakes the items that a change in some queue's use may help.
func (x *Index[T]) OnQuota(refunded bool) []T {
	return x.wake(nil, x.forQuota, func(interest Interest) bool {
		return interest.AnyQuota || refunded && slices.ContainsFunc(interest.Shortfalls, quota.Shortfall.Resolved)
	})
}

// All wakes every item.
func (x *Index[T]) All() []T { return x.wake(nil, sets.KeySet(x.interests), nil) }

func (x *Index[T]) wake(woken []T, items sets.Set[T], helps func(Interest) bool) []T {
	for item := range items {
		if helps == nil || helps(x.interests[item]) {
			x.Remove(item)
			woken = append(woken, item)
		}
	}
	return woken
}
