package ledger

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/policy/quota"
)

// Class is what a pod shares with the replacement that its controller would make.
type Class string

// ClassOf returns the class of a pod in a queue.
func ClassOf(pod *Pod, queue string) Class {
	return Class(fmt.Sprint(pod.Object.Namespace, " ", queue, " ", pod.Priority(), " ", pod.Requests))
}

// Lineage is the chain of evictions that gave a pod its room.
//
// Priority alone cannot evict in a loop, but priority and reclaim together can:
// a queue reclaims from a high priority, a pod in no queue outranks the
// reclaimer, and the high priority outranks that. Every such loop has a reclaim
// in it, so a reclaimer is safe from the classes that lost its room before.
type Lineage struct {
	Displaced sets.Set[Class]
	// ReclaimLevels are those of its queue's path on whose guarantees it reclaimed. It is empty if it did not.
	ReclaimLevels quota.Levels
	// FromOverrun means that it evicted an equal that was past its time limit.
	FromOverrun bool
}

// Inherit adds a victim's class and lineage, which may be nil.
func (l *Lineage) Inherit(class Class, victim *Lineage) {
	if l.Displaced == nil {
		l.Displaced = sets.New[Class]()
	}
	l.Displaced.Insert(class)
	if victim != nil {
		for earlier := range victim.Displaced {
			l.Displaced.Insert(earlier)
		}
	}
}

// Bars reports whether a preemptor of these classes would close a loop. l may be nil.
func (l *Lineage) Bars(classes []Class) bool {
	return l != nil && l.ReclaimLevels > 0 && l.Displaced.HasAny(classes...)
}
