package gang

import (
	"cmp"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

// CutShort reports, from the pods alone, whether a gang below its minimum was
// never whole: a member from before its first bind is still unplaced, and fewer
// were bound than the minimum of that time. It also returns when that bind was.
func CutShort(members iter.Seq[*Member], tally Tally) (firstBind time.Time, cut bool) {
	bound, startMinimum := tally.Succeeded, tally.Size()
	for member := range members {
		if at, confirmed := BoundAt(member.Object); confirmed && member.Stage == Placed {
			bound++
			if firstBind.IsZero() || at.Before(firstBind) {
				firstBind = at
			}
			if recorded, ok := startMinimumOf(member); ok {
				startMinimum = min(startMinimum, recorded)
			}
		}
	}
	if firstBind.IsZero() || bound >= startMinimum {
		return firstBind, false
	}
	for member := range members {
		if member.Stage == Waiting && !member.Object.CreationTimestamp.After(firstBind) {
			return firstBind, true
		}
	}
	return firstBind, false
}

func startMinimumOf(member *Member) (int, bool) {
	recorded, err := strconv.Atoi(member.Object.Annotations[v1alpha1.StartMinimumAnnotation])
	return recorded, err == nil
}

// Broken reports whether a gang runs with less than a minimum that it has had, and
// members exist to restore it. A gang that shrank has none, and one whose minimum was raised has lost nothing.
func (r *Run) Broken(members iter.Seq[*Member], tally *Tally) bool {
	if tally.Placed == 0 || tally.Need() == 0 || tally.Need() < tally.Lacks() || !tally.Complete() {
		return false
	}
	below := func(set *PodSet, had int) bool { return set.Placed+set.Succeeded < min(had, set.Minimum) }
	if r.met == nil {
		// After a restart, the pods tell what they were bound with, but not of their roles.
		had := 0
		for member := range members {
			if recorded, ok := startMinimumOf(member); ok && member.Stage == Placed {
				had = max(had, recorded)
			}
		}
		return tally.Placed+tally.Succeeded < min(cmp.Or(had, tally.Size()), tally.Size())
	}
	for set := range tally.Below() {
		if below(set, r.met[set.Name]) {
			return true
		}
	}
	return below(&tally.PodSet, r.met[tally.Name])
}

// RestartAfter is how long a gang asks to stay broken at most.
type RestartAfter struct {
	// Timeout is 0 for no limit.
	Timeout time.Duration
	// Warning, if not empty, names a value that is ignored.
	Warning string
}

// restartAfterOf reads the annotation. A label of the same name serves too.
func restartAfterOf(object *metav1.ObjectMeta) RestartAfter {
	value := strings.TrimSpace(cmp.Or(object.Annotations[v1alpha1.RestartAfterAnnotation], object.Labels[v1alpha1.RestartAfterAnnotation]))
	if value == "" {
		return RestartAfter{}
	}
	timeout, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(value), "")))
	if err != nil || timeout < 0 {
		return RestartAfter{Warning: fmt.Sprintf("%s is %s and is ignored. It must be a duration with a unit, such as 90s, 10m or 1h30m.", v1alpha1.RestartAfterAnnotation, quote(value))}
	}
	return RestartAfter{Timeout: timeout}
}

// Or returns the shorter limit, and the same warning in any order.
func (r RestartAfter) Or(other RestartAfter) RestartAfter {
	return RestartAfter{Timeout: min(cmp.Or(r.Timeout, other.Timeout), cmp.Or(other.Timeout, r.Timeout)), Warning: max(r.Warning, other.Warning)}
}
