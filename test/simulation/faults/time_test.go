package faults

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/test/simulation"
)

const (
	longestLimit = 4 * time.Minute
	// promiseSlack covers times that are rounded to seconds, and the age of the estimate that was written.
	promiseSlack = 5 * time.Second
)

// promise is an expected start that a reserver was told.
type promise struct{ made, start moment }

// In calm histories only jobs come and go, so few of the promises to reservers are excused.
func TestCalmHistoriesKeepThePromisesToReservers(t *testing.T) {
	var backfilled int
	playHistories(t, func(s *settings) {
		s.failures, s.reserveAfter, s.minRuntime, s.timed, s.calm = 0, 5*time.Second, 0, true, true
	}, func(w *world) { backfilled += w.keptDespiteBackfill })
	t.Logf("%d promises were kept with work backfilled", backfilled)
	if *histories >= 50 {
		assert.Positive(t, backfilled)
	}
}

// limitTime draws a time limit. Outside calm histories, a job runs until the director ends it, so most overrun.
func (w *world) limitTime(j *job) {
	if !w.timed {
		return
	}
	j.limit = pick(w.random, 0, 5*time.Second, 20*time.Second, 20*time.Second, time.Minute, longestLimit, longestLimit)
	if w.calm && !w.oneIn(12) {
		j.priority, j.queue, j.user, j.model, j.neverPreempts = 0, "", "", "", false
		j.limit, j.cpus, j.exitAfter = cmp.Or(j.limit, time.Minute), 1, min(j.exitAfter, 10*time.Second)
		j.runsFor = j.limit * pick[time.Duration](w.random, 5, 9, 9, 9, 30) / 10
		if j.limit >= time.Minute {
			j.gpus = pick(w.random, 3, 6, 8) // long work drains slowly, and leaves gaps
		}
	}
}

// noteStart has a job of a calm history finish by itself.
func (w *world) noteStart(p *pod) {
	if p.job.runsFor > 0 {
		w.later(p.job.runsFor, func() {
			if p.runs() && w.leader != nil && !w.leader.dead {
				w.finish(p.job)
			}
		})
	}
}

func (w *world) notePromise(p *pod, object *v1.Pod) {
	if told := diagnosis.Stored(object); told != nil && told.Reserved {
		w.logf("  %s reserves, to start at %.0f", p.job.name, told.Start.Sub(w.began).Seconds())
		p.job.promises = append(p.job.promises, promise{w.now(), told.Start.Sub(w.began)})
	}
}

// awaitLastOverrun returns once every limit has been over for a while. Each start may bring another overrun, and that an eviction.
func (w director) awaitLastOverrun() {
	for round := 0; w.timed; round++ {
		var recent bool
		w.locked(func() {
			recent = slices.ContainsFunc(w.pods, func(p *pod) bool {
				return p.bound != never && p.bound+max(p.job.limit, p.job.runsFor)+settling > w.now()
			})
		})
		if !recent || !assert.Less(w.t, round, 2*steps, "time limits make evictions go on") {
			return
		}
		simulation.Pass(longestLimit)
	}
}

// mayHaveOverrun goes by when the bind was sent, from which the limit counts.
func (p *pod) mayHaveOverrun(view span) bool {
	return p.job.limit > 0 && p.mayRun(view) && (p.job.foreign && p.bound+p.job.limit <= view.to ||
		slices.ContainsFunc(p.binds, func(b *bind) bool { return min(b.from, p.prepared)+p.job.limit <= view.to+slowestWrite }))
}

// afterOverrun reports whether the job may have lost its right to evict equals.
func (w judge) afterOverrun(j *job, before moment) bool {
	evicted := func(p *pod) bool { return p.eviction != nil && p.eviction.at < before }
	return slices.ContainsFunc(j.pods, evicted) && slices.ContainsFunc(filter(w.pods, evicted), func(p *pod) bool {
		return p.eviction.overrun && (p.job == j || p.eviction.preemptor == j)
	})
}

func (w judge) breaksOverrun(victim *pod, view span) string {
	j := victim.eviction.preemptor
	switch {
	case !slices.ContainsFunc(victim.job.pods, func(p *pod) bool { return p.mayHaveOverrun(view) }):
		return "is for an overrun, within the time limit"
	case j.priority < victim.job.priority:
		return "is for an overrun, by a lower priority"
	// A new leader does not know a replacement.
	case j.priority == victim.job.priority && w.failures == 0 && !j.gang && len(j.pods) > 1 && j.onlyEvictedForOverrun(view):
		return "is for an overrun, by an equal that replaces one"
	}
	return ""
}

// onlyEvictedForOverrun reports whether a lone pod's job has waited since such an eviction.
func (j *job) onlyEvictedForOverrun(view span) bool {
	last := slices.IndexFunc(j.pods, func(p *pod) bool { return p.mayWait(view) }) - 1
	return last >= 0 && j.pods[last].eviction != nil && j.pods[last].eviction.overrun && j.pods[last].eviction.at < view.from &&
		count(j.pods, func(p *pod) bool { return p.mayWait(view) }) == 1
}

// judgePromises checks that each reserver has started by the time that it was told, and its victims' exit.
func (w judge) judgePromises() {
	for _, j := range w.jobs {
		for _, p := range j.promises {
			started := never
			for _, member := range filter(j.pods, func(member *pod) bool { return member.bound >= p.made }) {
				started = min(started, member.bound)
			}
			// The write that announces the victims may still carry an estimate that has passed.
			due := max(p.start, p.made) + simulation.GracePeriod + promiseSlack
			wait := span{p.made - promiseSlack, min(started, due)}
			switch {
			case w.failures > 0 || w.excuses(j, wait):
			case started > due:
				w.t.Errorf("%s was told at %s that it would start at %s, and nothing but backfill came between", j.name, p.made, p.start)
			case slices.ContainsFunc(w.pods, func(other *pod) bool { return other.job != j && other.bound > p.made && other.bound < started }):
				w.keptDespiteBackfill++
			}
		}
	}
}

// excuses reports whether something other than later work of no higher priority may have kept a reserver waiting.
func (w judge) excuses(j *job, wait span) bool {
	if j.neverPreempts || w.afterOverrun(j, wait.to) || w.minRuntime > 0 || j.constraint != unconstrained ||
		!slices.ContainsFunc(j.pods, func(p *pod) bool { return p.mayWait(at(wait.to)) }) ||
		slices.ContainsFunc(w.upheavals, func(when moment) bool { return wait.overlaps(at(when)) }) {
		return true
	}
	return slices.ContainsFunc(w.pods, func(p *pod) bool {
		other := p.job
		stronger := other.priority > j.priority || other.queue != j.queue && other.queue != "" || other.user != j.user
		switch {
		case other == j:
			return false
		case p.mayWait(wait):
			// It may be ahead in the line, or a member that a started gang lacks.
			return stronger || other.queue != j.queue || other.pods[0].created <= j.pods[0].created+time.Second || j.queue != "" && w.steered ||
				other.gang && other.mayHaveStarted(span{0, p.created})
		case p.bound <= wait.to && p.ended >= wait.from:
			return stronger && p.mayHaveOverrun(wait) || p.leaving <= wait.to && other.exitAfter > simulation.GracePeriod
		}
		return false
	})
}
