package forecast

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// busy is a node or a quota of 8 GPUs, of which some are taken until a time.
func busy(gpus, until int64) *Timeline {
	timeline := NewTimeline(Vector{8 - gpus})
	timeline.Release(Vector{gpus}, until)
	return timeline
}

func job(count int, gpus, duration int64, nodes ...int) Job {
	return Job{Duration: duration, Shapes: []Shape{{Count: count, Takes: Vector{gpus}, Charge: Vector{gpus}, Nodes: nodes}}}
}

func starts(p *Problem, effort int) (starts []int64) {
	p.Solve(effort)
	for _, job := range p.Jobs {
		starts = append(starts, job.Start)
	}
	return starts
}

func TestSolve(t *testing.T) {
	const ample = 1000
	nodes := func() []*Timeline { return []*Timeline{busy(0, 0), busy(8, 100), busy(4, 50), busy(1, Never)} }
	line := func(jobs ...Job) *Problem { return &Problem{Nodes: nodes(), Jobs: jobs} }

	assert.Equal(t, []int64{50, 100, Never}, starts(line(job(2, 8, 10, 0, 1, 2, 3), job(3, 8, 10, 0, 1, 2, 3), job(4, 8, 10, 0, 1, 2, 3)), ample))
	assert.Equal(t, []int64{100, 0, 110}, starts(line(job(2, 8, 10, 0, 1), job(1, 8, 100, 0), job(1, 8, 5, 0)), ample), "a gap takes only what ends in it")
	assert.Equal(t, []int64{0, Never}, starts(line(job(1, 8, Never, 0), job(1, 1, 10, 0)), ample), "nothing follows work with no limit")
	assert.Equal(t, []int64{Never}, starts(line(job(3, 8, 10, 0, 1, 2)), 2), "no guess once the effort is spent")

	strict := line(job(1, 8, 10, 1), job(1, 1, 10, 0))
	strict.Jobs[1].After = &strict.Jobs[0]
	assert.Equal(t, []int64{100, 100}, starts(strict, ample))

	racked := line(job(2, 8, 10, 0, 1, 2, 3))
	racked.Jobs[0].DomainOf = []int{1, 1, 2, 2}
	assert.Equal(t, []int64{100}, starts(racked, ample))

	paired := line(job(2, 8, 10, 0, 1, 2, 3))
	paired.Jobs[0].Shapes[0].DomainOf, paired.Jobs[0].Shapes[0].Together = []int{0, 0, 1, 1}, 2
	assert.Equal(t, []int64{100}, starts(paired, ample))

	limited, quota := line(job(1, 4, 10, 0), job(1, 8, 10, 0)), []*Timeline{busy(6, 70)}
	limited.Jobs[0].Quotas, limited.Jobs[1].Quotas = quota, quota
	assert.Equal(t, []int64{70, 80}, starts(limited, ample))

	flavored := line(job(1, 8, 10, 0, 2))
	flavored.Jobs[0].QuotasOn = [][]*Timeline{{busy(8, 500)}, nil, nil, nil}
	assert.Equal(t, []int64{50}, starts(flavored, ample))

	hopeless := line(job(2, 4, 10, 0), job(1, 8, 10, 1))
	hopeless.Jobs[0].QuotasOn = [][]*Timeline{{busy(4, Never)}, nil, nil, nil}
	assert.Equal(t, []int64{Never, 100}, starts(hopeless, ample), "a job that never fits its flavor spends little effort")

	refused := line(job(1, 8, 10, 0), job(2, 8, 10, 0, 2))
	refused.Jobs[0].Refused = true
	assert.Equal(t, []int64{Never, 50}, starts(refused, ample))

	mixed := line(job(1, 8, 10, 0, 1))
	mixed.Jobs[0].Shapes = append(mixed.Jobs[0].Shapes, job(1, 2, 10, 0, 1).Shapes...)
	assert.Equal(t, []int64{100}, starts(mixed, ample), "two shapes cannot count on the same room")
}

// The model tries every second in turn.
func TestEachJobGetsTheFirstTimeThatDelaysNoneBeforeIt(t *testing.T) {
	const horizon = 200
	rapid.Check(t, func(t *rapid.T) {
		var problem Problem
		var free [][horizon]int64
		var all []int
		for i := range rapid.IntRange(1, 4).Draw(t, "nodes") {
			gpus, until := rapid.Int64Range(0, 8).Draw(t, "taken"), rapid.Int64Range(1, 20).Draw(t, "until")
			problem.Nodes, free, all = append(problem.Nodes, busy(gpus, until)), append(free, [horizon]int64{}), append(all, i)
			for at := range int64(horizon) {
				if free[i][at] = 8; at < until {
					free[i][at] -= gpus
				}
			}
		}
		var want []int64
		for range rapid.IntRange(1, 8).Draw(t, "jobs") {
			count, gpus, duration := rapid.IntRange(1, 3).Draw(t, "count"), rapid.Int64Range(1, 8).Draw(t, "gpus"), rapid.Int64Range(1, 20).Draw(t, "duration")
			problem.Jobs = append(problem.Jobs, job(count, gpus, duration, all...))
			start := int64(Never)
			for at := int64(0); at+duration <= horizon && start == Never; at++ {
				trial, missing := slices.Clone(free), count
				for node := range trial {
					for window := trial[node][at : at+duration]; missing > 0 && slices.Min(window) >= gpus; missing-- {
						for i := range window {
							window[i] -= gpus
						}
					}
				}
				if missing == 0 {
					start, free = at, trial
				}
			}
			want = append(want, start)
		}
		require.Equal(t, want, starts(&problem, math.MaxInt))
	})
}
