package forecast

import "slices"

// Vector has one entry for each resource of the forecast.
type Vector []int64

// Timeline is what a node or a quota has free, from now on. Times are seconds from now.
type Timeline struct {
	// free[i] holds from times[i] until the next.
	times []int64
	free  []Vector
}

// NewTimeline starts with what is free now, and keeps that vector.
func NewTimeline(free Vector) *Timeline { return &Timeline{times: []int64{0}, free: []Vector{free}} }

// Release gives room back from a time on.
func (t *Timeline) Release(room Vector, at int64) { t.take(room, -1, at, Never) }

// stepAt is the index of the step that holds at a time.
func (t *Timeline) stepAt(at int64) int {
	index, exact := slices.BinarySearch(t.times, at)
	if !exact {
		index--
	}
	return index
}

// split makes a step begin at a time, and returns its index.
func (t *Timeline) split(at int64) int {
	if at >= Never {
		return len(t.times)
	}
	index := t.stepAt(at)
	if t.times[index] == at {
		return index
	}
	t.times, t.free = slices.Insert(t.times, index+1, at), slices.Insert(t.free, index+1, slices.Clone(t.free[index]))
	return index + 1
}

func (t *Timeline) take(room Vector, times, from, until int64) {
	first := t.split(from)
	last := t.split(until)
	for _, free := range t.free[first:last] {
		for i, value := range room {
			free[i] -= value * times
		}
	}
	t.join(last)
	t.join(first)
}

// join drops a step that changes nothing. Else a booking that was taken back would leave a later time to try, for ever.
func (t *Timeline) join(step int) {
	if 0 < step && step < len(t.times) && slices.Equal(t.free[step], t.free[step-1]) {
		t.times, t.free = slices.Delete(t.times, step, step+1), slices.Delete(t.free, step, step+1)
	}
}

// earliest is the first time, from one on, at which some copies of room stay free for a duration. It may be Never.
func (t *Timeline) earliest(room Vector, times, from, duration int64) int64 {
	for step := t.stepAt(from); step < len(t.times) && t.times[step] < from+duration; step++ {
		for i, value := range room {
			if value > 0 && t.free[step][i]/times < value {
				from = t.changeAfter(t.times[step])
				break
			}
		}
	}
	return from
}

// changeAfter is when the next step begins, or Never.
func (t *Timeline) changeAfter(at int64) int64 {
	if next := t.stepAt(at) + 1; next < len(t.times) {
		return t.times[next]
	}
	return Never
}
