// Package wake finds the waiting items that a cluster event may help, by the
// queueing hints of the plugins that refused them.
package wake

import (
	"context"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/pkg/policy/quota"
)

// These stand among an interest's plugins, for causes of muster's own.
const (
	// HeldRoom is woken when any hold ends, or a reservation has more time for backfill.
	HeldRoom = "muster.dev/held-room"
	// ProtectedVictim is woken when a bound pod changes, which may end its protection from eviction.
	ProtectedVictim = "muster.dev/protected-victim"
	// FreedDevices is woken when DRA devices are freed or published.
	FreedDevices = "muster.dev/freed-devices"
	// OtherClaims is woken when any DRA claim comes or goes.
	OtherClaims = "muster.dev/other-claims"
)

type refuser struct{ profile, plugin string }

// Hints has the events that each plugin of each profile registered.
type Hints map[refuser][]fwk.ClusterEventWithHint

// Add asks a profile's plugins.
func (h Hints) Add(ctx context.Context, profile string, plugins []fwk.EnqueueExtensions) error {
	// Extenders have no hints, and some keep their devices in nodes' annotations.
	h[refuser{profile, framework.ExtenderName}] = []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add | fwk.Update}}, {Event: framework.EventAssignedPodDelete}}
	for _, plugin := range plugins {
		events, err := plugin.EventsToRegister(ctx)
		if err != nil {
			return fmt.Errorf("events of plugin %s: %w", plugin.Name(), err)
		}
		h[refuser{profile, plugin.Name()}] = events
	}
	return nil
}

// OnlyOfNodes returns a copy in which a plugin hears of nothing but nodes. The caller wakes what it refused at its other events.
func (h Hints) OnlyOfNodes(plugin string) Hints {
	fewer := maps.Clone(h)
	for key, events := range h {
		if key.plugin == plugin {
			fewer[key] = slices.DeleteFunc(slices.Clone(events), func(hint fwk.ClusterEventWithHint) bool { return hint.Event.Resource != fwk.Node })
		}
	}
	return fewer
}

// Event is a change in the cluster, with its objects as the framework gives them.
type Event struct {
	fwk.ClusterEvent
	Old, New any
}

// makesRoom reports whether the event is a pod's leaving or shrinking, or a node's arrival or a change in what it offers.
func (e Event) makesRoom() bool {
	return e.Resource == fwk.Node && e.ActionType&^(fwk.Delete|fwk.UpdateNodeAnnotation|fwk.UpdateNodeCondition) != 0 ||
		e.Resource == fwk.AssignedPod && e.ActionType&(fwk.Delete|fwk.UpdatePodScaleDown) != 0
}

// FreedNode names the node where the event may have made room, or is empty.
func (e Event) FreedNode() string {
	if !e.makesRoom() {
		return ""
	}
	if node, ok := e.New.(*v1.Node); ok && node != nil {
		return node.Name
	}
	if pod, ok := e.Old.(*v1.Pod); ok && pod != nil {
		return pod.Spec.NodeName
	}
	return ""
}

// Concerns reports whether the event is about this pod.
func (e Event) Concerns(uid types.UID) bool {
	old, _ := e.Old.(*v1.Pod)
	updated, _ := e.New.(*v1.Pod)
	return old != nil && old.UID == uid || updated != nil && updated.UID == uid
}

// IsPlugin is false for muster's own causes.
func IsPlugin(name string) bool {
	return !slices.Contains([]string{HeldRoom, ProtectedVictim, FreedDevices, OtherClaims}, name)
}

// Registered reports whether the plugin has asked for any event.
func (h Hints) Registered(profile, plugin string) bool { return len(h[refuser{profile, plugin}]) > 0 }

// Interest is what an item waits for.
type Interest struct {
	// Pods, of which there is at least one, were refused by Plugins.
	Pods    []*v1.Pod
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
		key := refuser{interest.Pods[0].Spec.SchedulerName, plugin}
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
		x.byRefuser[refuser{interest.Pods[0].Spec.SchedulerName, plugin}].Delete(item)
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
			if framework.MatchClusterEvents(hint.Event, event.ClusterEvent) {
				woken = x.wake(woken, items, func(interest Interest) bool { return interest.accepts(logger, hint, event) })
			}
		}
	}
	return woken
}

// Helps reports whether the hints of an item's plugins would wake it at the event.
func (x *Index[T]) Helps(logger klog.Logger, item T, event Event) bool {
	interest := x.interests[item]
	for plugin := range interest.Plugins {
		for _, hint := range x.hints[refuser{interest.Pods[0].Spec.SchedulerName, plugin}] {
			if framework.MatchClusterEvents(hint.Event, event.ClusterEvent) && interest.accepts(logger, hint, event) {
				return true
			}
		}
	}
	return false
}

func (i Interest) accepts(logger klog.Logger, hint fwk.ClusterEventWithHint, event Event) bool {
	return hint.QueueingHintFn == nil || i.Unhinted || slices.ContainsFunc(i.Pods, func(pod *v1.Pod) bool {
		verdict, err := hint.QueueingHintFn(logger, pod, event.Old, event.New)
		return err != nil || verdict == fwk.Queue
	})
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
