package main

import (
	"regexp"
	"slices"
	"strings"
)

// testID names a test or a subtest. A suite is a folder below suitesRoot.
type testID struct{ suite, name string }

func (id testID) String() string { return id.suite + " " + id.name }

// top is the test function that the test is part of.
func (id testID) top() testID {
	name, _, _ := strings.Cut(id.name, "/")
	return testID{id.suite, name}
}

// pattern is the argument of -test.run or -test.skip for this test. A * matches as it does in the list.
func (id testID) pattern() string {
	return "^" + strings.NewReplacer("/", "$/^", `\*`, ".*").Replace(regexp.QuoteMeta(id.name)) + "$"
}

type outcome string

const (
	passed  outcome = "PASS"
	failed  outcome = "FAIL"
	skipped outcome = "SKIP"
)

type result struct {
	testID
	outcome outcome
}

// With -test.v=test2json, the testing package begins its own lines with ^V.
var resultLine = regexp.MustCompile(`\x16 *--- (PASS|FAIL|SKIP): (\S+) \(`)

// parseResults reads a test binary's output. It leaves out each test that only sums up its subtests.
func parseResults(suite string, output []byte) []result {
	var all []result
	for _, match := range resultLine.FindAllSubmatch(output, -1) {
		all = append(all, result{testID{suite, string(match[2])}, outcome(match[1])})
	}
	return slices.DeleteFunc(slices.Clone(all), func(parent result) bool {
		return slices.ContainsFunc(all, func(child result) bool {
			return strings.HasPrefix(child.name, parent.name+"/") && (parent.outcome != failed || child.outcome == failed)
		})
	})
}
