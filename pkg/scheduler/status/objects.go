package status

import (
	"bytes"
	"encoding/json"
	"iter"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/scheduler/inbox"
)

// statusInterval is the least time between two writes of one object's status.
const statusInterval = time.Second

// ObjectOptions are what the status of groups and queues is made from.
type ObjectOptions struct {
	Logger  klog.Logger
	Inbox   *inbox.Inbox
	Ledger  *ledger.Ledger
	Patcher *Patcher
	// Waiting yields the workloads that have waiting members.
	Waiting iter.Seq[*hooks.QueuedWorkload]
	// Ours is false for another scheduler's pod, whose group's status is that one's to keep.
	Ours func(*v1.Pod) bool
	// OnQueues is given what waits in and below each queue, whenever the queues' status is made.
	OnQueues func(pending map[*quota.Queue]amount.Amounts)
}

// Objects keeps the status of groups and queues. Use it on the scheduling goroutine only.
type Objects struct {
	options ObjectOptions
	// byKind has an entry for each kind that has any object.
	byKind map[*dialect.Kind]map[cache.ObjectName]*object
	// admitted has the ResourceQuota gate's word on groups, which may come before they do.
	admitted map[types.UID]bool

	// records has the GPU time that an earlier leader left on the queues that this one has not yet gone on from.
	records map[string]*v1alpha1.GPUTime

	staleGroups sets.Set[gang.Key]
	queuesStale bool
	// A timer is set while anything is stale, and makes the writes due.
	timerSet, due bool
	// leads is set by the first Flush.
	leads bool
}

// object has one object's status: as this leader last wrote it, or else as it was last seen.
// Another writer's changes are not answered, so two can never fight.
type object struct {
	ref     Ref
	status  json.RawMessage
	written bool
	// waiting is what a group's members were last told.
	waiting Waiting
}

// NewObjects returns a keeper that writes nothing until Flush.
func NewObjects(options ObjectOptions) *Objects {
	return &Objects{options: options, byKind: map[*dialect.Kind]map[cache.ObjectName]*object{}, admitted: map[types.UID]bool{}, staleGroups: sets.New[gang.Key](),
		records: map[string]*v1alpha1.GPUTime{}}
}

// Has reports whether any object of a kind exists.
func (o *Objects) Has(kind *dialect.Kind) bool { return o.byKind[kind] != nil }

// Set adds or updates a group or a queue.
func (o *Objects) Set(seen *dialect.Object) {
	kind, name := seen.Kind, cache.MetaObjectToName(seen)
	if old := o.byKind[kind][name]; old != nil && old.ref.UID == seen.UID {
		if !old.written {
			old.status = seen.Status
		}
		if !o.leads {
			o.noteRecord(seen)
		}
		return
	}
	o.Delete(kind, name)
	if o.byKind[kind] == nil {
		o.byKind[kind] = map[cache.ObjectName]*object{}
	}
	o.byKind[kind][name] = &object{status: seen.Status,
		ref: Ref{Resource: kind.Resource, Namespace: name.Namespace, Name: name.Name, UID: seen.UID, Inline: kind.InlineStatus}}
	o.queuesStale = o.queuesStale || !kind.IsGroup()
	o.noteRecord(seen)
}

func (o *Objects) noteRecord(seen *dialect.Object) {
	if seen.GPUTime != nil {
		o.records[seen.Name] = seen.GPUTime
	}
}

// Delete forgets a group or a queue.
func (o *Objects) Delete(kind *dialect.Kind, name cache.ObjectName) {
	old := o.byKind[kind][name]
	if old == nil {
		return
	}
	o.options.Patcher.Forget(old.ref)
	if kind == dialect.Queues {
		delete(o.records, name.Name)
	}
	delete(o.admitted, old.ref.UID)
	delete(o.byKind[kind], name)
	if len(o.byKind[kind]) == 0 {
		delete(o.byKind, kind)
	}
}

// SetAdmitted takes the ResourceQuota gate's word on a group, or nil when the group is gone.
func (o *Objects) SetAdmitted(key gang.Key, uid types.UID, admitted *bool) {
	delete(o.admitted, uid)
	if admitted != nil {
		o.admitted[uid] = *admitted
		o.staleGroups.Insert(key)
	}
}

// NoteChanges marks what a ledger's changes have made stale.
func (o *Objects) NoteChanges(changes ledger.Changes) {
	for key := range changes.Groups {
		o.staleGroups.Insert(key)
	}
	o.queuesStale = o.queuesStale || changes.Charged || changes.Refunded || changes.Nodes || changes.Devices.Published
	if changes.Rules {
		o.NoteAll() // a group's queue may have opened
	}
}

// NoteQueue says that what waits in a queue, or is held there, has changed. It ignores "".
func (o *Objects) NoteQueue(name string) { o.queuesStale = o.queuesStale || name != "" }

// NoteAll marks every status as stale.
func (o *Objects) NoteAll() {
	o.queuesStale = true
	for kind, objects := range o.byKind {
		if !kind.IsGroup() {
			continue
		}
		for name := range objects {
			o.staleGroups.Insert(kind.KeyOf(name))
		}
	}
}

func (o *Objects) noteWaiting(key gang.Key, waiting Waiting) {
	if _, group := o.group(key); group != nil && group.waiting.identity != waiting.identity {
		group.waiting = waiting
		o.staleGroups.Insert(key)
	}
}

// Flush writes what is stale if that is due, and otherwise sets the timer for it. The ledger must be settled.
func (o *Objects) Flush() {
	o.leads = true
	for name, record := range o.records {
		o.options.Ledger.Quotas.Meters.Restore(name, record)
		delete(o.records, name)
	}
	if o.due {
		o.writeGroups()
		if o.queuesStale {
			o.writeQueues()
		}
		o.staleGroups, o.queuesStale, o.due = sets.New[gang.Key](), false, false
	}
	if !o.timerSet && (o.staleGroups.Len() > 0 || o.queuesStale) {
		o.timerSet = true
		o.options.Inbox.After(statusInterval, func() { o.timerSet, o.due = false, true })
	}
}

// group returns the kind and the object behind a gang, or nil.
func (o *Objects) group(key gang.Key) (*dialect.Kind, *object) {
	for kind, objects := range o.byKind {
		if kind.IsGroup() && kind.Source == key.Source {
			return kind, objects[cache.NewObjectName(key.Namespace, key.Name)]
		}
	}
	return nil, nil
}

func (o *Objects) writeGroups() {
	for key := range o.staleGroups {
		group, members := o.options.Ledger.Group(key)
		if kind, own := o.group(key); group != nil && own != nil && o.ours(members) {
			o.write(kind, own, &dialect.View{Group: group, Members: members, Admitted: o.mayCreatePods(group), Waiting: own.waiting.Message, Now: time.Now()})
		}
	}
}

func (o *Objects) writeQueues() {
	pending := o.pendingByQueue()
	for kind, objects := range o.byKind {
		if kind.IsGroup() {
			continue
		}
		for objectName, own := range objects {
			name, origin := kind.QueueOf(objectName)
			if queue := o.options.Ledger.Quotas.Queue(name); queue != nil && queue.Origin == origin {
				o.write(kind, own, &dialect.View{Queue: queue, Pending: pending[queue], Warnings: o.options.Ledger.Warnings.OfQueue(queue)})
			}
		}
	}
	o.options.OnQueues(pending)
}

func (o *Objects) write(kind *dialect.Kind, own *object, view *dialect.View) {
	status, err := kind.Status(own.status, view)
	if err != nil {
		o.options.Logger.Error(err, "Cannot make a status", "kind", kind.Kind, "name", own.ref.Name)
	} else if !bytes.Equal(status, own.status) {
		o.options.Patcher.Set(own.ref, own.status, status)
		own.status, own.written = status, true
	}
}

// mayCreatePods is true if the gate has admitted the group and its queue is open. It is nil until the gate has spoken.
func (o *Objects) mayCreatePods(group *gang.Group) *bool {
	admitted, known := o.admitted[group.UID]
	if !known {
		return nil
	}
	if name, optional := gang.QueueOf(&v1.Pod{}, group); name != "" {
		queue := o.options.Ledger.Quotas.Queue(name)
		admitted = admitted && (queue == nil && optional || queue != nil && queue.Problem == nil)
	}
	return &admitted
}

// ours goes by any one member.
func (o *Objects) ours(members iter.Seq[*gang.Member]) bool {
	for member := range members {
		return o.options.Ours(member.Object)
	}
	return true
}

func (o *Objects) pendingByQueue() map[*quota.Queue]amount.Amounts {
	pending := map[*quota.Queue]amount.Amounts{}
	for w := range o.options.Waiting {
		// Work that a sound queue refuses does not wait for that queue.
		if w.Queue == nil || w.Admission.Refusal != "" && w.Queue.Problem == nil {
			continue
		}
		own, counted := amount.Amounts{}, sets.New[string]()
		for _, pod := range w.Waiting {
			own.Add(o.options.Ledger.Devices.Ask(pod, counted), 1)
		}
		for _, level := range w.Queue.Path() {
			if pending[level] == nil {
				pending[level] = amount.Amounts{}
			}
			pending[level].Add(own, 1)
		}
	}
	return pending
}
