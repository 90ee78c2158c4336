package quotagate

import (
	"context"
	"fmt"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/scheduler/quotagate/admit"
)

const (
	reasonWaiting  = "WaitingForResourceQuota"
	reasonAdmitted = "AdmittedToResourceQuota"
	// kubectl muster tells the causes of waiting apart by these.
	actionAdmit = "Admit"
	actionYield = "YieldToOtherQueues"
	actionTurns = "TakeTurns"

	unsureSuffix = " (if the quota's scopes cover these pods)"

	// A long line is told in batches, so that no admission waits behind its events.
	eventsPerSync = 20
	eventPause    = time.Second
)

// cause is the part of a shortfall that is worth a new event. The numbers are not.
type cause struct {
	quota    string
	resource v1.ResourceName
	never    bool
	turns    bool
	queue    string
}

// announce tells each group that has begun or ceased to wait, and notes that in
// told. It reports whether there is more to tell.
func (g *Gate) announce(ctx context.Context, groups []group, decision admit.Decision, told map[types.UID]cause) bool {
	exists := make(map[types.UID]bool, len(groups))
	for _, each := range groups {
		exists[each.UID] = true
	}
	maps.DeleteFunc(told, func(uid types.UID, _ cause) bool { return !exists[uid] })

	sent := 0
	for _, each := range groups {
		if sent == eventsPerSync {
			return true
		}
		last, waited := told[each.UID]
		shortfall, waits := decision.Shortfalls[each.UID]
		current := cause{shortfall.Quota, shortfall.Resource, shortfall.Never, shortfall.Turns, shortfall.QueueFull}
		switch {
		case waits && current != last:
			g.emit(ctx, each, v1.EventTypeWarning, reasonWaiting, actionOf(shortfall), describe(shortfall))
			told[each.UID] = current
			sent++
		case !waits && waited && decision.Verdicts[last.quota][each.UID].LetsIn():
			g.emit(ctx, each, v1.EventTypeNormal, reasonAdmitted, actionAdmit, "The group may create its pods")
			delete(told, each.UID)
			sent++
		}
	}
	return false
}

func actionOf(s admit.Shortfall) string {
	switch {
	case s.QueueFull != "":
		return actionYield
	case s.Turns:
		return actionTurns
	default:
		return actionAdmit
	}
}

func describe(s admit.Shortfall) string {
	switch {
	case s.QueueFull != "":
		return fmt.Sprintf("Leaving ResourceQuota %s to groups that can run: %s", s.Quota, s.QueueFull)
	case s.Turns:
		return fmt.Sprintf("Waiting for a turn at ResourceQuota %s: groups create their pods one at a time while the minResources of any leaves out %s",
			s.Quota, s.Resource)
	}
	text := fmt.Sprintf("Waiting for ResourceQuota %s: the group needs %s more %s; of %s, %s are used and %s are kept for admitted groups",
		s.Quota, &s.Asked, s.Resource, &s.Hard, &s.Used, &s.Promised)
	if s.Never {
		total := s.Asked.DeepCopy()
		total.Add(s.Used)
		text = fmt.Sprintf("The group can never fit ResourceQuota %s: it needs %s %s, and the quota is %s", s.Quota, &total, s.Resource, &s.Hard)
	}
	if s.Unsure {
		text += unsureSuffix
	}
	return text
}

// emit writes the event itself, because a recorder would fold a new cause into
// the series of the last one and drop its text. A lost event holds nothing up.
func (g *Gate) emit(ctx context.Context, about group, eventType, reason, action, note string) {
	now := metav1.NowMicro()
	_, err := g.client.EventsV1().Events(about.reference.Namespace).Create(ctx, &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: util.GenerateEventName(about.reference.Name, now.UnixNano())},
		EventTime:  now, Regarding: about.reference,
		ReportingController: "muster.dev/quota-gate", ReportingInstance: "leader",
		Type: eventType, Reason: reason, Action: action, Note: note,
	}, metav1.CreateOptions{})
	if err != nil && ctx.Err() == nil && !apierrors.HasStatusCause(err, v1.NamespaceTerminatingCause) {
		klog.FromContext(ctx).Error(err, "Could not write an event", "group", klog.KRef(about.reference.Namespace, about.Name), "note", note)
	}
}
