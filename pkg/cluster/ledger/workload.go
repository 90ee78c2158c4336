package ledger

import (
	"cmp"
	"iter"
	"reflect"
	"slices"
	"time"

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

	// run is nil for a lone pod.
	run *gang.Run
	// whole means that this start has been seen at its minimum.
	whole bool
	// overran means that a placed member is past its time limit.
	overran bool
	// starters, if not nil, are the members that waited when this start began.
	starters sets.Set[types.UID]
}

// groupEntry has the pods that name a group, whether or not it exists or makes a gang of them.
type groupEntry struct {
	// declared is the group as it was set, and group has its priority too.
	declared, group *gang.Group
	pods            sets.Set[*Pod]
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
		return cmp.Or(a.Age().Compare(b.Age()),
			len(a.Object.Name)-len(b.Object.Name), cmp.Compare(a.Object.Name, b.Object.Name))
	})
	return pods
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
		w.run.Start(members(w.Pods), &w.Tally)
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
	// Enough members may be bound while a role's or a lead is not. Only the leader that began the start can tell.
	cut = cut || !firstBind.IsZero() && w.starters != nil && w.Tally.Selective()
	return firstBind, cut && (w.starters == nil ||
		slices.ContainsFunc(w.At(gang.Waiting), func(pod *Pod) bool { return w.starters.Has(pod.Object.UID) }))
}

// Broken reports whether the gang has lost members of its minimum, and has others that wait to replace them.
func (w *Workload) Broken() bool { return w.IsGang() && w.run.Broken(members(w.Pods), &w.Tally) }

func (w *Workload) count() {
	w.Tally = gang.Count(w.Key, members(w.Pods), w.Group, w.run)
	w.overran = false
	for pod := range w.Pods {
		w.overran = w.overran || pod.Overran() && pod.Stage == gang.Placed
	}
	if !w.IsGang() {
		return
	}
	bound := w.Tally.Succeeded
	for pod := range w.Pods {
		if pod.Bound && pod.Stage == gang.Placed {
			bound++
		}
	}
	// Where it matters which members make the minimum, a count of some of them proves nothing.
	met := w.Tally.Minimum > 0 && w.Tally.Lacks() == 0 && bound >= w.Tally.Minimum && (len(w.Tally.Children) == 0 || bound == w.Tally.Placed+w.Tally.Succeeded)
	w.whole = w.Tally.Placed > 0 && (w.whole || met)
	w.run.NoteTally(&w.Tally, met && w.whole)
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
	if reflect.DeepEqual(entry.declared, group) {
		return
	}
	if !initial && (entry.group == nil || entry.group.UID != group.UID) {
		if run := l.History.runs[group.Key]; run != nil {
			run.ForgetCollected()
		}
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
	entry.declared, entry.group = group, l.PriorityClasses.resolve(group)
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
	group.Assign(pod.Object, &pod.Membership)
	l.prioritize(pod, group)
	if group != nil && group.Minimum+membership.Minimum+membership.RoleMinimum == 0 && group.Problem == "" {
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
		pod.Workload = &Workload{Key: key, Pods: sets.New[*Pod](), Serial: l.lastSerial, run: l.History.runOf(key)}
		l.workloads[key] = pod.Workload
	}
	pod.Workload.Pods.Insert(pod)
	pod.Workload.Group = group
	if pod.Workload.IsGang() {
		pod.Workload.run.NoteMember(&pod.Member)
	}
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
