package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// trial is what came of one test function.
type trial struct {
	results []result
	err     error
}

// runAll runs the plan, and then once more each test that surprised. It keeps the logs that have a failure or a surprise.
func runAll(ctx context.Context, r runner, p plan, jobs int) report {
	trials := make([]trial, len(p.functions))
	var group errgroup.Group
	group.SetLimit(jobs)
	for i, test := range p.functions {
		group.Go(func() error {
			trials[i] = runAndTell(ctx, r, test, test.pattern()+p.subtests, r.logOf(test, ""))
			return nil
		})
	}
	_ = group.Wait() // each error is in its trial

	var sum report
	for i, test := range p.functions {
		results, err := trials[i].results, trials[i].err
		surprises := wrongOutcomes(p.expected, results)
		switch {
		case err != nil:
		case len(surprises) > 0:
			// Now nothing runs beside it, which is what a test with a short timeout needs.
			again := runAndTell(ctx, r, test, anyOf(testsOf(surprises)), r.logOf(test, ".again"))
			var flaky []testID
			results, flaky = amend(results, surprises, again.results)
			sum.flaky, err = append(sum.flaky, flaky...), again.err
		case !hasFailure(results):
			_ = os.Remove(r.logOf(test, "")) // a log too many does no harm
		}
		if err != nil {
			sum.broken = append(sum.broken, surprise{test, err.Error()})
		}
		sum.results = append(sum.results, results...)
	}
	return sum
}

func runAndTell(ctx context.Context, r runner, test testID, pattern, logFile string) trial {
	if ctx.Err() != nil {
		return trial{err: ctx.Err()}
	}
	began := time.Now()
	results, err := r.run(ctx, test, pattern, logFile)
	failures := slices.DeleteFunc(slices.Clone(results), func(r result) bool { return r.outcome != failed })
	fmt.Printf("%4.0f s  %3d run, %3d failed  %s\n", time.Since(began).Seconds(), len(results), len(failures), test)
	return trial{results, err}
}

func testsOf(surprises []surprise) []testID {
	var tests []testID
	for _, surprise := range surprises {
		tests = append(tests, surprise.testID)
	}
	return tests
}
