package engine

import (
	"bytes"
	"encoding/json"
	"iter"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
	report "muster.dev/muster/pkg/scheduler/status"
)

// statusInterval is the least time between two writes of one object's status.
const statusInterval = time.Second

// statuses keeps the status of groups and queues.
type statuses struct {
	writer *report.Statuses
	// objects has an entry for each kind that has any.
	objects map[*dialect.Kind]map[cache.ObjectName]*kept
	// admitted has the ResourceQuota gate's word on groups, which may come before they do.
	admitted map[types.UID]bool

	staleGroups sets.Set[gang.Key]
	queuesStale bool
	// A timer is scheduled while anything is stale, and makes the writes due.
	scheduled, due bool
}

// kept is one object's status: as this leader last wrote it, or else as it was last seen.
// Another writer's changes are not answered, so two can never fight.
type kept struct {
	object  report.Object
	status  json.RawMessage
	written bool
	// waiting is what a group's members were last told, and cause its cause.
	waiting, cause string
}

func newStatuses(writer *report.Statuses) statuses {
	return statuses{writer: writer, objects: map[*dialect.Kind]map[cache.ObjectName]*kept{}, admitted: map[types.UID]bool{}, staleGroups: sets.New[gang.Key]()}
}

func (e *Engine) onObject(object *dialect.Object, initial bool) {
	s, kind, name := &e.statuses, object.Kind, cache.MetaObjectToName(object)
	if object.Group != nil {
		e.ledger.SetGroup(object.Group, initial)
	} else {
		e.ledger.Quotas.Set(*object.Queue)
	}
	if old := s.objects[kind][name]; old != nil && old.object.UID == object.UID {
		if !old.written {
			old.status = object.Status
		}
		return
	}
	if s.forget(kind, name); s.objects[kind] == nil {
		s.objects[kind] = map[cache.ObjectName]*kept{}
	}
	s.objects[kind][name] = &kept{status: object.Status,
		object: report.Object{Resource: kind.Resource, Namespace: name.Namespace, Name: name.Name, UID: object.UID, Inline: kind.InlineStatus}}
	s.queuesStale = s.queuesStale || !kind.IsGroup()
}

func (e *Engine) onObjectDeleted(kind *dialect.Kind, name cache.ObjectName) {
	if kind.IsGroup() {
		e.ledger.DeleteGroup(kind.KeyOf(name))
	} else {
		e.ledger.Quotas.DeleteFrom(kind.QueueOf(name))
	}
	e.statuses.forget(kind, name)
}

func (s *statuses) forget(kind *dialect.Kind, name cache.ObjectName) {
	if old := s.objects[kind][name]; old != nil {
		s.writer.Forget(old.object)
		delete(s.admitted, old.object.UID)
		if delete(s.objects[kind], name); len(s.objects[kind]) == 0 {
			delete(s.objects, kind)
		}
	}
}

// group returns the kind and the status of the object behind a gang, or nil.
func (s *statuses) group(key gang.Key) (*dialect.Kind, *kept) {
	for kind, objects := range s.objects {
		if kind.IsGroup() && kind.Source == key.Source {
			return kind, objects[cache.NewObjectName(key.Namespace, key.Name)]
		}
	}
	return nil, nil
}

// Admit passes on the ResourceQuota gate's word on a group, or nil when the group is gone. Any goroutine may call it.
func (e *Engine) Admit(key gang.Key, uid types.UID, admitted *bool) {
	e.inbox.post(func() {
		if delete(e.statuses.admitted, uid); admitted != nil {
			e.statuses.admitted[uid] = *admitted
			e.statuses.staleGroups.Insert(key)
		}
	})
}

func (e *Engine) noteWaiting(key gang.Key, waiting report.Waiting) {
	if _, group := e.statuses.group(key); group != nil && group.cause != waiting.Cause {
		group.waiting, group.cause = waiting.Message, waiting.Cause
		e.statuses.staleGroups.Insert(key)
		e.scheduleStatuses()
	}
}

func (s *statuses) note(changes ledger.Changes) {
	for key := range changes.Groups {
		s.staleGroups.Insert(key)
	}
	if s.queuesStale = s.queuesStale || changes.Charged || changes.Refunded; changes.Rules {
		s.noteAll() // a group's queue may have opened
	}
}

func (s *statuses) noteAll() {
	s.queuesStale = true
	for kind, objects := range s.objects {
		for name := range objects {
			if kind.IsGroup() {
				s.staleGroups.Insert(kind.KeyOf(name))
			}
		}
	}
}

func (e *Engine) scheduleStatuses() {
	if s := &e.statuses; !s.scheduled && (s.staleGroups.Len() > 0 || s.queuesStale) {
		s.scheduled = true
		e.after(statusInterval, func() { s.scheduled, s.due = false, true })
	}
}

// writeStatuses needs a settled ledger.
func (e *Engine) writeStatuses() {
	s := &e.statuses
	for key := range s.staleGroups {
		group, members := e.ledger.Group(key)
		if kind, own := s.group(key); group != nil && own != nil && e.ours(members) {
			e.writeStatus(kind, own, &dialect.View{Group: group, Members: members, Admitted: e.admitted(group), Waiting: own.waiting})
		}
	}
	if s.queuesStale {
		e.writeQueueStatuses()
	}
	s.staleGroups, s.queuesStale, s.due = sets.New[gang.Key](), false, false
}

func (e *Engine) writeQueueStatuses() {
	pending := e.pendingByQueue()
	for kind, objects := range e.statuses.objects {
		if kind.IsGroup() {
			continue
		}
		for object, own := range objects {
			name, origin := kind.QueueOf(object)
			if queue := e.ledger.Quotas.Queue(name); queue != nil && queue.Origin == origin {
				e.writeStatus(kind, own, &dialect.View{Queue: queue, Pending: pending[queue]})
			}
		}
	}
	e.measureQueues(pending)
}

func (e *Engine) writeStatus(kind *dialect.Kind, own *kept, view *dialect.View) {
	status, err := kind.Status(own.status, view)
	if err != nil {
		e.logger.Error(err, "Cannot make a status", "kind", kind.Kind, "name", own.object.Name)
	} else if !bytes.Equal(status, own.status) {
		e.statuses.writer.Set(own.object, own.status, status)
		own.status, own.written = status, true
	}
}

// admitted says whether a group may create its pods: the gate has said so, and its queue is open.
func (e *Engine) admitted(group *gang.Group) *bool {
	admitted, known := e.statuses.admitted[group.UID]
	if !known {
		return nil
	}
	if name, optional := gang.QueueOf(&v1.Pod{}, group); name != "" {
		queue := e.ledger.Quotas.Queue(name)
		admitted = admitted && (queue == nil && optional || queue != nil && queue.Problem == nil)
	}
	return &admitted
}

// ours is false for a group that another scheduler places, and whose status is that one's to keep.
func (e *Engine) ours(members iter.Seq[*gang.Member]) bool {
	for member := range members {
		return e.profiles[member.Object.Spec.SchedulerName] != nil
	}
	return true
}

func (e *Engine) pendingByQueue() map[*quota.Queue]amount.Amounts {
	pending := map[*quota.Queue]amount.Amounts{}
	for _, j := range e.jobs {
		if queue := e.ledger.Quotas.Queue(j.admission.Queue); queue != nil && (j.admission.Refusal == "" || queue.Problem != nil) {
			own := j.pending()
			for _, level := range queue.Path() {
				if pending[level] == nil {
					pending[level] = amount.Amounts{}
				}
				pending[level].Add(own, 1)
			}
		}
	}
	return pending
}
