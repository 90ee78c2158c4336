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

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
)

// Workload is what is decided on as one: a gang, or a lone pod.
type Workload struct {
	Key   gang.Key
	Group *gang.Group
	Pods  sets.Set[*Pod]
	Tally gang.Tally
	// Serial orders workloads that were made in the same second.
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

type groupIndex map[gang.Key]*groupEntry

func (g groupIndex) entry(key gang.Key) *groupEntry {
	if g[key] == nil {
		g[key] = &groupEntry{pods: sets.New[*Pod]()}
	}
	return g[key]
}

func (g groupIndex) prune(key gang.Key) {
	if entry := g[key]; entry != nil && entry.group == nil && entry.pods.Len() == 0 {
		delete(g, key)
	}
}

// of returns the group that the pod names, or nil.
func (g groupIndex) of(pod *Pod) *gang.Group {
	if entry := g[pod.Membership.Key]; entry != nil {
		return entry.group
	}
	return nil
}

// IsGang is false for a lone pod.
func (w *Workload) IsGang() bool { return w.Key.Source != gang.Lone }

// At returns the pods at a stage, the oldest first.
func (w *Workload) At(stage gang.Stage) []*Pod {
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

// Candidates returns the waiting members to plan for. Where pod sets have minimums
// of their own, not any members will do, so it picks just enough: those of the
// sets first, then the smallest. The rest follow as members above the minimum.
func (w *Workload) Candidates(waiting []*Pod) []*Pod {
	if !slices.ContainsFunc(w.Tally.Children, func(set *gang.PodSet) bool { return set.Need() > 0 }) {
		return waiting
	}
	var required, others []*Pod
	taken := map[*gang.PodSet]int{}
	for _, pod := range waiting {
		needed := false
		for _, set := range w.Tally.PathOf(&pod.Member) {
			taken[set]++
			needed = needed || taken[set] <= set.Need()
		}
		if needed {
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

// Essential returns the placed members that the minimums of their pod sets cannot do without: the oldest.
func (w *Workload) Essential() sets.Set[*Pod] {
	if len(w.Tally.Children) == 0 {
		return nil
	}
	essential, counted := sets.New[*Pod](), map[*gang.PodSet]int{}
	for _, pod := range slices.Backward(w.At(gang.Placed)) {
		for _, set := range w.Tally.PathOf(&pod.Member) {
			counted[set]++
			if counted[set] > set.Surplus() {
				essential.Insert(pod)
			}
		}
	}
	return essential
}

// MinCharge is the room that the workload's queue must have, if that is more
// than its members ask. A driver, which is a gang with a minimum of 1, must not
// start unless there is room for the executors that it will make.
func (w *Workload) MinCharge() amount.Amounts {
	if w.IsGang() && w.Group != nil && w.Tally.Minimum == 1 && w.Tally.Need() == 1 {
		return w.Group.MinResources
	}
	return nil
}

// String reads like "gang vision/train" or "pod web/front-0".
func (w *Workload) String() string {
	if w.IsGang() {
		return "gang " + w.Key.String()
	}
	return "pod " + w.Key.String()
}

// Starting notes that members are about to be bound. Timestamps are too coarse
// to tell those that wait now from a replacement made in the same second.
func (w *Workload) Starting() {
	if w.IsGang() && w.Tally.Placed == 0 {
		w.starters = sets.New[types.UID]()
		for pod := range w.Pods {
			w.starters.Insert(pod.Object.UID)
		}
	}
}

// CutShort reports whether the gang's start was, and when its first member was bound.
func (w *Workload) CutShort() (firstBind time.Time, cut bool) {
	if w.whole || w.Tally.Placed == 0 || w.Tally.Need() == 0 {
		return time.Time{}, false
	}
	firstBind, cut = gang.CutShort(members(w.Pods), w.Tally)
	return firstBind, cut && (w.starters == nil ||
		slices.ContainsFunc(w.At(gang.Waiting), func(pod *Pod) bool { return w.starters.Has(pod.Object.UID) }))
}

func (w *Workload) count() {
	w.Tally = gang.Count(w.Key, members(w.Pods), w.Group)
	bound := w.Tally.Succeeded
	for pod := range w.Pods {
		if pod.Bound && pod.Stage == gang.Placed {
			bound++
		}
	}
	w.whole = w.Tally.Placed > 0 && (w.whole || w.Tally.Minimum > 0 && bound >= w.Tally.Minimum && w.Tally.Need() == 0)
	if w.whole {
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
	entry := l.groups.entry(group.Key)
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

func (l *Ledger) regroup(key gang.Key, group *gang.Group) {
	entry := l.groups.entry(key)
	entry.group = group
	l.changes.Groups.Insert(key)
	for pod := range entry.pods {
		l.file(pod)
		l.restage(pod)
	}
	l.groups.prune(key)
}

func (l *Ledger) noteGroup(pod *Pod) {
	if key := pod.Membership.Key; key.HasGroup() {
		l.changes.Groups.Insert(key)
	}
}

// file puts a pod under the group and the workload that its labels name.
func (l *Ledger) file(pod *Pod) {
	membership := l.MembershipOf(pod.Object)
	if membership.Key != pod.Membership.Key {
		l.unfile(pod)
	}
	pod.Membership = membership
	key := membership.Key
	if key.HasGroup() {
		l.groups.entry(key).pods.Insert(pod)
	}
	group := l.groups.of(pod)
	if group != nil && group.Minimum == 0 && membership.Minimum == 0 && group.Problem == "" {
		key = gang.LoneKey(pod.Object)
	}
	if pod.Workload != nil && (pod.Workload.Key != key || pod.finished && key.Source == gang.Lone) {
		l.leaveWorkload(pod)
	}
	if pod.finished && key.Source == gang.Lone {
		return
	}
	pod.Workload = l.workloads[key]
	if pod.Workload == nil {
		l.lastSerial++
		pod.Workload = &Workload{Key: key, Pods: sets.New[*Pod](), Serial: l.lastSerial}
		l.workloads[key] = pod.Workload
	}
	pod.Workload.Pods.Insert(pod)
	pod.Workload.Group = group
}

func (l *Ledger) unfile(pod *Pod) {
	if entry := l.groups[pod.Membership.Key]; entry != nil {
		entry.pods.Delete(pod)
		l.noteGroup(pod)
		l.groups.prune(pod.Membership.Key)
	}
	l.leaveWorkload(pod)
}

func (l *Ledger) leaveWorkload(pod *Pod) {
	if workload := pod.Workload; workload != nil {
		pod.Workload = nil
		l.changes.Workloads.Insert(workload)
		if workload.Pods.Delete(pod).Len() == 0 {
			delete(l.workloads, workload.Key)
		}
	}
}

// Touch makes the next Settle report a workload as changed.
func (l *Ledger) Touch(workload *Workload) { l.changes.Workloads.Insert(workload) }
