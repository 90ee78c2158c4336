package gang

import (
	"iter"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// KeptSweeps is how many sweeps outlast what no object speaks of any more.
const KeptSweeps = 3

// Run is what a gang's pods no longer show: who has run in it, and what has succeeded. The zero value knows of nothing.
type Run struct {
	// owners has each controller by its UID, and the pods without one under "".
	owners map[types.UID]*owner
	// met has, by name, the minimum that each set last had in full. It is nil until the gang has been seen whole.
	met map[string]int
}

type owner struct {
	// firstBind is zero until one of its pods has been bound.
	firstBind time.Time
	// earlier means that the gang has started whole without it since.
	earlier bool
	// collected counts, by role, the pods that succeeded and were deleted, of which the last ended at lastEnd.
	collected map[string]int
	lastEnd   time.Time
	job       *Job
	// idle counts the sweeps that found nothing left of it.
	idle int
}

func (r *Run) owner(uid types.UID) *owner {
	if r.owners == nil {
		r.owners = map[types.UID]*owner{}
	}
	if r.owners[uid] == nil {
		r.owners[uid] = &owner{}
	}
	return r.owners[uid]
}

// SetJob notes a Job whose pods are in the gang, or nil once it is gone.
func (r *Run) SetJob(uid types.UID, job *Job) { r.owner(uid).job = job }

// NoteMember notes when a member was bound, if it has been.
func (r *Run) NoteMember(member *Member) {
	if at, bound := BoundAt(member.Object); bound {
		if own := r.owner(ownerOf(member.Object)); own.firstBind.IsZero() || at.Before(own.firstBind) {
			own.firstBind = at
		}
	}
}

// Collect notes that a finished member has been deleted. The group may be nil.
func (r *Run) Collect(member *Member, group *Group) {
	if !member.succeeded(group) {
		return
	}
	own := r.owner(ownerOf(member.Object))
	if own.collected == nil {
		own.collected = map[string]int{}
	}
	own.collected[member.Membership.Role]++
	if ended := EndedAt(member.Object); ended.After(own.lastEnd) {
		own.lastEnd = ended
	}
}

// ForgetCollected is for a gang whose group has been made again.
func (r *Run) ForgetCollected() {
	for _, own := range r.owners {
		own.collected = nil
	}
}

// Start notes that a gang with no member placed is about to be bound. If it needs all of its minimum, that is a new run.
func (r *Run) Start(members iter.Seq[*Member], tally *Tally) {
	if tally.Need() < tally.Size() {
		return
	}
	r.ForgetCollected()
	live := liveOwners(members)
	for uid, own := range r.owners {
		own.earlier = !live.Has(uid)
	}
}

// NoteTally remembers the minimums of a gang that is whole, until no member is placed.
func (r *Run) NoteTally(tally *Tally, whole bool) {
	if tally.Placed == 0 {
		r.met = nil
	}
	if !whole {
		return
	}
	if r.met == nil {
		r.met = map[string]int{}
	}
	r.met[tally.Name] = tally.Minimum
	for set := range tally.Below() {
		r.met[set.Name] = set.Minimum
	}
}

// Sweep forgets the owners that have long had no pod, Job or success that counts. It reports whether none is left.
func (r *Run) Sweep(members iter.Seq[*Member]) (empty bool) {
	current, present := r.current(members), sets.New[types.UID]()
	for member := range members {
		present.Insert(ownerOf(member.Object))
	}
	for uid, own := range r.owners {
		own.idle++
		if present.Has(uid) || own.job != nil || own.collected != nil && current.counts(uid, own.lastEnd) {
			own.idle = 0
		}
		if own.idle > KeptSweeps {
			delete(r.owners, uid)
		}
	}
	return len(r.owners) == 0
}

func liveOwners(members iter.Seq[*Member]) sets.Set[types.UID] {
	live := sets.New[types.UID]()
	for member := range members {
		if member.live() {
			live.Insert(ownerOf(member.Object))
		}
	}
	return live
}

// currentRun tells the successes of this run from those of earlier ones.
type currentRun struct {
	*Run
	live sets.Set[types.UID]
	// since is the first bind of a controller that has live members. It is zero if there was none.
	since time.Time
}

func (r *Run) current(members iter.Seq[*Member]) currentRun {
	current := currentRun{Run: r, live: liveOwners(members)}
	for uid := range current.live {
		if own := r.owners[uid]; uid != "" && own != nil && !own.firstBind.IsZero() && (current.since.IsZero() || own.firstBind.Before(current.since)) {
			current.since = own.firstBind
		}
	}
	return current
}

// counts reports whether a success is of an owner with live members, or of a sibling that ran at the same time as one.
// The zero time has not come yet. Timestamps are whole seconds from different clocks, so one second apart is the same time.
func (c currentRun) counts(uid types.UID, ended time.Time) bool {
	if c.live.Has(uid) {
		return true
	}
	own := c.owners[uid]
	return uid != "" && !c.since.IsZero() && (own == nil || !own.earlier) && (ended.IsZero() || !c.since.After(ended.Add(time.Second)))
}
