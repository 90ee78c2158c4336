package main

import "slices"

// surprise is a way in which a run differs from the list.
type surprise struct {
	testID
	what string
}

const (
	unlistedFailure = "failed, and is not in the list"
	listedPass      = "passed, but is in the list"
	listedAbsent    = "is in the list, but did not run"
)

func entryOf(list []entry, test testID) (entry, bool) {
	at := slices.IndexFunc(list, func(e entry) bool { return e.covers(test) })
	if at < 0 {
		return entry{}, false
	}
	return list[at], true
}

// wrongOutcomes returns the results that the list does not foresee.
func wrongOutcomes(list []entry, results []result) []surprise {
	var surprises []surprise
	for _, result := range results {
		_, listed := entryOf(list, result.testID)
		switch {
		case !listed && result.outcome == failed:
			surprises = append(surprises, surprise{result.testID, unlistedFailure})
		case listed && result.outcome == passed:
			surprises = append(surprises, surprise{result.testID, listedPass})
		}
	}
	return surprises
}

// absences returns the entries of which no test ran. A test that skipped itself did not.
func absences(list []entry, results []result) []surprise {
	var surprises []surprise
	for _, entry := range list {
		if !slices.ContainsFunc(results, func(r result) bool { return r.outcome != skipped && entry.covers(r.testID) }) {
			surprises = append(surprises, surprise{entry.testID, listedAbsent})
		}
	}
	return surprises
}

// amend gives each surprising test the outcome of its second run, and returns those whose outcome changed.
// A test that the second run missed or skipped keeps its first outcome.
func amend(first []result, surprises []surprise, second []result) (amended []result, flaky []testID) {
	amended = slices.Clone(first)
	for _, again := range second {
		at := slices.IndexFunc(amended, func(r result) bool { return r.testID == again.testID })
		retried := slices.ContainsFunc(surprises, func(s surprise) bool { return s.testID == again.testID })
		if retried && at >= 0 && again.outcome != skipped && again.outcome != amended[at].outcome {
			amended[at] = again
			flaky = append(flaky, again.testID)
		}
	}
	return amended, flaky
}
