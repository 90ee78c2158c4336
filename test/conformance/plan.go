package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// selection is what the command line asks for.
type selection struct {
	// suites is empty for all of them.
	suites []string
	// run is like go test's -run. A / must come after any | among the functions' names.
	run           string
	slow          bool
	kubeScheduler bool
}

// plan is what a run does, and what it expects.
type plan struct {
	functions []testID
	// subtests is the part of -run from its first /, or empty.
	subtests string
	leftOut  []testID
	expected []entry
}

func makePlan(tests []testID, list []entry, asked selection) (plan, error) {
	for _, suite := range asked.suites {
		if !slices.ContainsFunc(tests, func(test testID) bool { return test.suite == suite }) {
			return plan{}, fmt.Errorf("no suite %q; there are %s", suite, strings.Join(suitesOf(tests), ", "))
		}
	}
	top, _, _ := strings.Cut(asked.run, "/")
	names, err := regexp.Compile(top)
	if err != nil {
		return plan{}, fmt.Errorf("-run: %w", err)
	}
	chosen := func(test testID) bool {
		return (len(asked.suites) == 0 || slices.Contains(asked.suites, test.suite)) && names.MatchString(test.top().name)
	}

	p := plan{subtests: strings.TrimPrefix(asked.run, top)}
	for _, entry := range list {
		switch {
		case !slices.Contains(tests, entry.top()):
			return plan{}, fmt.Errorf("%s is in %s, but Kubernetes has no such test", entry, listFile)
		case !chosen(entry.testID):
		case entry.treatment == notRun || entry.treatment == failsSlowly && !asked.slow:
			p.leftOut = append(p.leftOut, entry.testID)
		case !asked.kubeScheduler:
			p.expected = append(p.expected, entry)
		}
	}
	for _, test := range tests {
		if chosen(test) && !slices.Contains(p.leftOut, test) {
			p.functions = append(p.functions, test)
		}
	}
	if len(p.functions) == 0 {
		return plan{}, fmt.Errorf("no test is chosen, or %s leaves out all that are", listFile)
	}
	return p, nil
}

func suitesOf(tests []testID) []string {
	var suites []string
	for _, test := range tests {
		suites = append(suites, test.suite)
	}
	slices.Sort(suites)
	return slices.Compact(suites)
}
