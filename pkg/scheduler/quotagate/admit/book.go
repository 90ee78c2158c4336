package admit

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quota "k8s.io/apiserver/pkg/quota/v1"
)

// book is one quota's accounts during a decision.
type book struct {
	Quota
	resources []v1.ResourceName
	used      v1.ResourceList
	// promised is what admitted groups have yet to create.
	promised v1.ResourceList
	// idle has the admitted groups without pods here, in line order.
	idle []*entry
}

func newBook(q Quota) *book {
	return &book{Quota: q, resources: slices.Sorted(maps.Keys(q.Hard)), used: quota.Max(q.Counted, q.Reported)}
}

// applies says whether the group may ask for anything that the quota limits.
func (b *book) applies(e *entry) bool {
	if e.Started && !e.hasPodsIn(b) {
		return false
	}
	return slices.ContainsFunc(b.resources, func(name v1.ResourceName) bool {
		need := e.Need[name]
		return need.Sign() > 0 || e.leavesOut(name)
	})
}

// surelyCovers is false when the group's pods may turn out to be outside the scopes.
func (b *book) surelyCovers(e *entry) bool {
	return !b.Scoped || e.hasPodsIn(b)
}

func (b *book) promise(e *entry) {
	if b.neverFits(e) == nil {
		b.promised = quota.Add(b.promised, e.missing)
	}
}

// ample says that the group would leave half of the quota free, in each resource that it needs.
func (b *book) ample(e *entry) bool {
	taken := quota.Add(b.used, b.promised)
	return b.lacks(e, quota.Add(taken, e.missing), taken) == nil
}

// neverFits returns what the group would lack with the quota to itself, or nil.
func (b *book) neverFits(e *entry) *Shortfall {
	shortfall := b.lacks(e, e.UsedIn[b.Name], nil)
	if shortfall != nil {
		shortfall.Never = true
	}
	return shortfall
}

// shortfall returns what the group lacks, or nil, if the idle groups that
// yields accepts gave up their room.
func (b *book) shortfall(e *entry, yields func(Admission) bool) *Shortfall {
	promised := b.promised
	for _, other := range b.idle {
		if yields(other.Admissions[b.Name]) && b.neverFits(other) == nil {
			promised = quota.Subtract(promised, other.missing)
		}
	}
	return b.lacks(e, b.used, promised)
}

func (b *book) lacks(e *entry, used, promised v1.ResourceList) *Shortfall {
	for _, name := range b.resources {
		asked := e.missing[name]
		if asked.Sign() <= 0 {
			continue
		}
		var total resource.Quantity
		total.Add(asked)
		total.Add(used[name])
		total.Add(promised[name])
		if total.Cmp(b.Hard[name]) > 0 {
			return &Shortfall{
				Quota: b.Name, Resource: name, Unsure: !b.surelyCovers(e),
				Asked: asked, Used: used[name], Promised: promised[name], Hard: b.Hard[name],
			}
		}
	}
	return nil
}
