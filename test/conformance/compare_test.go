package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// resultsOf reads words such as FAIL:TestA/x, which are all of the suite a.
func resultsOf(words string) []result {
	results := []result{}
	for word := range strings.FieldsSeq(words) {
		ended, name, _ := strings.Cut(word, ":")
		results = append(results, result{testID{"a", name}, outcome(ended)})
	}
	return results
}

func surpriseOf(name, what string) []surprise { return []surprise{{testID{"a", name}, what}} }

func TestSurprises(t *testing.T) {
	for name, c := range map[string]struct {
		list, results, subtests string
		broken, want            []surprise
	}{
		"as listed":           {list: "fails: [a TestA]", results: "FAIL:TestA/x FAIL:TestA/y PASS:TestB SKIP:TestC"},
		"another failure":     {list: "fails: [a TestA]", results: "FAIL:TestA FAIL:TestB", want: surpriseOf("TestB", unlistedFailure)},
		"a listed one passes": {list: "fails: [a TestA]", results: "PASS:TestA", want: surpriseOf("TestA", listedPass)},
		"one subtest passes":  {list: "fails: [a TestA/*]", results: "FAIL:TestA/x PASS:TestA/y", want: surpriseOf("TestA/y", listedPass)},
		"a slow one passes":   {list: "failsSlowly: [a TestA]", results: "PASS:TestA", want: surpriseOf("TestA", listedPass)},
		"did not run":         {list: "fails: [a TestA/x]", results: "PASS:TestA/y", want: surpriseOf("TestA/x", listedAbsent)},
		"skipped itself":      {list: "fails: [a TestA]", results: "SKIP:TestA", want: surpriseOf("TestA", listedAbsent)},
		"left out by -run":    {list: "fails: [a TestA/x]", results: "PASS:TestA/y", subtests: "/y"},
		"a listed one panics": {list: "fails: [a TestA]", results: "FAIL:TestA", broken: surpriseOf("TestA", "panicked"), want: surpriseOf("TestA", "panicked")},
	} {
		t.Run(name, func(t *testing.T) {
			sum := report{results: resultsOf(c.results), broken: c.broken}
			require.Equal(t, c.want, sum.surprises(plan{expected: listOf(t, c.list), subtests: c.subtests}))
		})
	}
}

func TestAmend(t *testing.T) {
	const first = "FAIL:TestA/x PASS:TestA/y"
	for name, c := range map[string]struct {
		second, want string
		flaky        []testID
	}{
		"fails again":         {second: "FAIL:TestA/x", want: first},
		"passes":              {second: "PASS:TestA/x", want: "PASS:TestA/x PASS:TestA/y", flaky: []testID{{"a", "TestA/x"}}},
		"is not reached":      {second: "PASS:TestA", want: first},
		"skips itself":        {second: "SKIP:TestA/x", want: first},
		"others do not count": {second: "FAIL:TestA/x FAIL:TestA/y", want: first},
	} {
		t.Run(name, func(t *testing.T) {
			amended, flaky := amend(resultsOf(first), surpriseOf("TestA/x", unlistedFailure), resultsOf(c.second))
			require.Equal(t, resultsOf(c.want), amended)
			require.Equal(t, c.flaky, flaky)
		})
	}
}
