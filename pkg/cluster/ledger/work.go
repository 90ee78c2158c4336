package ledger

import (
	"cmp"
	"iter"
	"reflect"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/policy/gang"
)

// Work is what is decided on as one: a gang, or a lone pod.
type Work struct {
	Key   gang.Key
	Group *gang.Group
	Pods  sets.Set[*Pod]
	Tally gang.Tally
	// Serial orders works that were made in the same second.
	Serial uint64

	// whole means that this start has been seen at its minimum.
	whole bool
	// starters, if not nil, are the members that waited when this start began.
	starters sets.Set[types.UID]
}

// groupEntry has the pods that name a group, whether or not it exists or makes a gang of them.
type groupEntry struct {
	group *gang.Group
	pods  sets.Set[*Pod]
}

// IsGang is false for a lone pod.
func (w *Work) IsGang() bool { return w.Key.Source != gang.Lone }

// At returns the pods at a stage, the oldest first.
func (w *Work) At(stage gang.Stage) []*Pod {
	var pods []*Pod
	for pod := range w.Pods {
		if pod.Stage == stage {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, func(a, b *Pod) int {
		return cmp.Or(a.Object.CreationTimestamp.Compare(b.Object.CreationTimestamp.Time),
			len(a.Object.Name)-len(b.Object.Name), cmp.Compare(a.Object.Name, b.Object.Name))
	})
	return pods
}

// Candidates returns the waiting members to plan for. Where tasks have minimums
// of their own, not any members will do, so it picks just enough: those of the
// tasks first, then the smallest. The rest follow as members above the minimum.
func (w *Work) Candidates(waiting []*Pod) []*Pod {
	missing := map[string]int{}
	for name, task := range w.Tally.Tasks {
		if task.Need > 0 {
			missing[name] = task.Need
		}
	}
	if len(missing) == 0 {
		return waiting
	}
	var required, others []*Pod
	for _, pod := range waiting {
		if missing[pod.Membership.Task]--; missing[pod.Membership.Task] >= 0 {
			required = append(required, pod)
		} else {
			others = append(others, pod)
		}
	}
	slices.SortStableFunc(others, func(a, b *Pod) int {
		return cmp.Or(len(a.Requests)-len(b.Requests), cmp.Compare(a.Requests[v1.ResourceCPU], b.Requests[v1.ResourceCPU]))
	})
	return append(required, others[:w.Tally.Need()-len(required)]...)
}

// Vital returns the placed members that their tasks' minimums cannot do without: the oldest.
func (w *Work) Vital() sets.Set[*Pod] {
	if len(w.Tally.Tasks) == 0 {
		return nil
	}
	vital, spared := sets.New[*Pod](), map[string]int{}
	for _, pod := range slices.Backward(w.At(gang.Placed)) {
		if task := w.Tally.Tasks[pod.Membership.Task]; task != nil {
			if spared[pod.Membership.Task]++; spared[pod.Membership.Task] > -task.Need {
				vital.Insert(pod)
			}
		}
	}
	return vital
}

// Starting notes that members are about to be bound. Timestamps are too coarse
// to tell those that wait now from a replacement made in the same second.
func (w *Work) Starting() {
	if w.IsGang() && w.Tally.Placed == 0 {
		w.starters = sets.New[types.UID]()
		for pod := range w.Pods {
			w.starters.Insert(pod.Object.UID)
		}
	}
}

// CutShort reports whether the gang's start was, and when its first member was bound.
func (w *Work) CutShort() (firstBind time.Time, cut bool) {
	if w.whole || w.Tally.Placed == 0 || w.Tally.Need() == 0 {
		return time.Time{}, false
	}
	firstBind, cut = gang.CutShort(members(w.Pods), w.Tally)
	return firstBind, cut && (w.starters == nil ||
		slices.ContainsFunc(w.At(gang.Waiting), func(pod *Pod) bool { return w.starters.Has(pod.Object.UID) }))
}

func (w *Work) count() {
	w.Tally = gang.Count(w.Key, members(w.Pods), w.Group)
	bound := w.Tally.Succeeded
	for pod := range w.Pods {
		if pod.Bound && pod.Stage == gang.Placed {
			bound++
		}
	}
	if w.whole = w.Tally.Placed > 0 && (w.whole || w.Tally.Minimum > 0 && bound >= w.Tally.Minimum && w.Tally.Need() == 0); w.whole {
		w.starters = nil
	}
}

func members(pods sets.Set[*Pod]) iter.Seq[*gang.Member] {
	return func(yield func(*gang.Member) bool) {
		for pod := range pods {
			if !yield(&pod.Member) {
				return
			}
		}
	}
}

// SetGroup adds or updates a group. initial means that it may have been there for long.
func (l *Ledger) SetGroup(group *gang.Group, initial bool) {
	entry := l.group(group.Key)
	if reflect.DeepEqual(entry.group, group) {
		return
	}
	if !initial && (entry.group == nil || entry.group.UID != group.UID) {
		// What had finished before the group was seen may have the same second on its clock.
		for pod := range entry.pods {
			pod.EarlierRun = pod.finished && !gang.EndedAt(pod.Object).After(group.Created)
		}
	}
	l.regroup(group.Key, group)
}

// DeleteGroup forgets a group. Its pods wait for another of its name.
func (l *Ledger) DeleteGroup(key gang.Key) { l.regroup(key, nil) }

// Group returns a group, or nil, and the pods that name it.
func (l *Ledger) Group(key gang.Key) (*gang.Group, iter.Seq[*gang.Member]) {
	if entry := l.groups[key]; entry != nil {
		return entry.group, members(entry.pods)
	}
	return nil, members(nil)
}

func (l *Ledger) group(key gang.Key) *groupEntry {
	if l.groups[key] == nil {
		l.groups[key] = &groupEntry{pods: sets.New[*Pod]()}
	}
	return l.groups[key]
}

func (l *Ledger) regroup(key gang.Key, group *gang.Group) {
	entry := l.group(key)
	entry.group = group
	l.changes.Groups.Insert(key)
	for pod := range entry.pods {
		l.file(pod)
		l.restage(pod)
	}
	l.pruneGroup(key)
}

func (l *Ledger) pruneGroup(key gang.Key) {
	if entry := l.groups[key]; entry != nil && entry.group == nil && entry.pods.Len() == 0 {
		delete(l.groups, key)
	}
}

func (l *Ledger) noteGroup(pod *Pod) {
	if key := pod.Membership.Key; key.HasGroup() {
		l.changes.Groups.Insert(key)
	}
}

// groupOf returns the group that the pod names, or nil.
func (l *Ledger) groupOf(pod *Pod) *gang.Group {
	group, _ := l.Group(pod.Membership.Key)
	return group
}

// file puts a pod under the group and the work that its labels name.
func (l *Ledger) file(pod *Pod) {
	membership := gang.Of(pod.Object)
	if l.InGangs != nil && !l.InGangs(pod.Object) {
		membership = gang.Membership{Key: gang.LoneKey(pod.Object)}
	}
	if membership.Key != pod.Membership.Key {
		l.unfile(pod)
	}
	pod.Membership = membership
	key := membership.Key
	if key.HasGroup() {
		l.group(key).pods.Insert(pod)
	}
	group := l.groupOf(pod)
	if group != nil && group.Minimum == 0 && membership.Minimum == 0 && group.Problem == "" {
		key = gang.LoneKey(pod.Object)
	}
	if pod.Work != nil && (pod.Work.Key != key || pod.finished && key.Source == gang.Lone) {
		l.leaveWork(pod)
	}
	if pod.finished && key.Source == gang.Lone {
		return
	}
	if pod.Work = l.works[key]; pod.Work == nil {
		l.lastSerial++
		pod.Work = &Work{Key: key, Pods: sets.New[*Pod](), Serial: l.lastSerial}
		l.works[key] = pod.Work
	}
	pod.Work.Pods.Insert(pod)
	pod.Work.Group = group
}

func (l *Ledger) unfile(pod *Pod) {
	if entry := l.groups[pod.Membership.Key]; entry != nil {
		entry.pods.Delete(pod)
		l.noteGroup(pod)
		l.pruneGroup(pod.Membership.Key)
	}
	l.leaveWork(pod)
}

func (l *Ledger) leaveWork(pod *Pod) {
	if work := pod.Work; work != nil {
		pod.Work = nil
		l.changes.Works.Insert(work)
		if work.Pods.Delete(pod).Len() == 0 {
			delete(l.works, work.Key)
		}
	}
}

// Touch makes the next Settle report a work as changed.
func (l *Ledger) Touch(work *Work) { l.changes.Works.Insert(work) }
