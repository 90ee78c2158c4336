package main

import (
	"fmt"
	"io"
)

// report is the sum of a run.
type report struct {
	results []result
	flaky   []testID
	// broken has the functions whose process ended badly.
	broken []surprise
}

func (r report) surprises(p plan) []surprise {
	surprises := append(wrongOutcomes(p.expected, r.results), r.broken...)
	// A pattern for subtests may leave out any listed one.
	if p.subtests == "" {
		surprises = append(surprises, absences(p.expected, r.results)...)
	}
	return surprises
}

func (r report) print(out io.Writer, p plan) {
	outcomes, byKind := map[outcome]int{}, map[kind]int{}
	for _, result := range r.results {
		outcomes[result.outcome]++
		entry, listed := entryOf(p.expected, result.testID)
		if listed && result.outcome == failed {
			byKind[entry.kind]++
		}
	}
	fmt.Fprintf(out, "\n%d tests: %d passed, %d failed, %d skipped themselves.\n", len(r.results), outcomes[passed], outcomes[failed], outcomes[skipped])
	for _, kind := range kinds {
		if byKind[kind] > 0 {
			fmt.Fprintf(out, "Expected failures of the kind %s: %d\n", kind, byKind[kind])
		}
	}
	if len(p.leftOut) > 0 {
		fmt.Fprintf(out, "Lines of the list that were left out: %d. -slow runs those under failsSlowly.\n", len(p.leftOut))
	}
	for _, test := range r.flaky {
		fmt.Fprintf(out, "FLAKY %s did as expected only when it was run again\n", test)
	}
	for _, surprise := range r.surprises(p) {
		fmt.Fprintf(out, "UNEXPECTED %s %s\n", surprise.testID, surprise.what)
	}
}
