// Package timelimit reads how long work says that it runs at most.
package timelimit

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

const (
	day = 24 * time.Hour
	// Longest stands for every limit beyond it, so that no sum of times overflows.
	Longest = 3650 * day

	number = `(?:([0-9]+(?:[.][0-9]+)?) *`
)

// Each form has days, hours, minutes and seconds, in that order.
var (
	withUnits  = regexp.MustCompile(`(?i)^` + number + `d *)?` + number + `h *)?` + number + `m *)?` + number + `s)?$`)
	withColons = regexp.MustCompile(`^(?:([0-9]+)-)?([0-9]+):([0-5][0-9]):([0-5][0-9])$`)
)

// Parse reads 90m, 1h30m, 2d, 4:00:00 or 1-12:00:00. It is false for anything else, and for no time at all.
// A bare number and 4:00 are refused because people read them in different units.
func Parse(text string) (time.Duration, bool) {
	text = strings.TrimSpace(text)
	parts := withUnits.FindStringSubmatch(text)
	if parts == nil {
		parts = withColons.FindStringSubmatch(text)
	}
	if parts == nil {
		return 0, false
	}
	var total float64
	for i, unit := range []time.Duration{day, time.Hour, time.Minute, time.Second} {
		count, _ := strconv.ParseFloat(parts[i+1], 64) // 0 for a part that is left out, and infinity for one that is too long
		total += count * float64(unit)
	}
	return time.Duration(min(total, float64(Longest))), total > 0
}

// Shortest ignores 0, which is no limit.
func Shortest(a, b time.Duration) time.Duration { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// Limit is what some objects say together.
type Limit struct {
	// Duration is 0 for none.
	Duration time.Duration
	// Warning, if not empty, names a value that is ignored.
	Warning string
}

// And returns the shorter limit, and the same warning in any order.
func (l Limit) And(other Limit) Limit {
	return Limit{Shortest(l.Duration, other.Duration), max(l.Warning, other.Warning)}
}

// Of reads the annotation. A label of the same name serves too.
func Of(object *metav1.ObjectMeta) Limit {
	text := cmp.Or(object.Annotations[v1alpha1.TimeLimitAnnotation], object.Labels[v1alpha1.TimeLimitAnnotation])
	if text == "" {
		return Limit{}
	}
	duration, ok := Parse(text)
	if !ok {
		return Limit{Warning: fmt.Sprintf("%s is %.100q and is ignored. It must be a time with a unit, such as 90m, 1h30m or 2d, or Slurm's 4:00:00 or 1-12:00:00.",
			v1alpha1.TimeLimitAnnotation, text)}
	}
	return Limit{Duration: duration}
}

// Deadline converts an activeDeadlineSeconds, which may be nil.
func Deadline(seconds *int64) time.Duration {
	if seconds == nil {
		return 0
	}
	return time.Duration(min(max(1, *seconds), int64(Longest/time.Second))) * time.Second
}

// OfPod reads a pod's annotation and deadline.
func OfPod(pod *v1.Pod) Limit {
	return Of(&pod.ObjectMeta).And(Limit{Duration: Deadline(pod.Spec.ActiveDeadlineSeconds)})
}

// JobFields are the paths that OfJob reads.
var JobFields = [][]string{{"spec", "activeDeadlineSeconds"}, {"metadata", "annotations", v1alpha1.TimeLimitAnnotation}, {"metadata", "labels"}}

// OfJob reads a Job's own annotation and deadline, which hold for each of its pods.
func OfJob(job *batchv1.Job) Limit {
	return Of(&job.ObjectMeta).And(Limit{Duration: Deadline(job.Spec.ActiveDeadlineSeconds)})
}

// End is a whole second, as a stored time is, and never before the limit has passed.
func End(start time.Time, limit time.Duration) time.Time {
	return start.Add(limit + time.Second - 1).Truncate(time.Second)
}
