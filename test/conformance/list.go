package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

const listFile = "test/conformance/expected.yaml"

// kind says whose doing a failure is. The list's header explains each.
type kind string

var kinds = []kind{"gap", "deliberate", "internals", "unsuitable"}

// treatment says what a run does with a listed test.
type treatment string

const (
	// fails is run and must fail.
	fails treatment = "fails"
	// failsSlowly is run only with -slow, and must fail.
	failsSlowly treatment = "failsSlowly"
	// notRun is never run.
	notRun treatment = "notRun"
)

// entry is one line of the list. Its name covers the subtests too, and a * in it matches anything but a /.
type entry struct {
	testID
	kind      kind
	treatment treatment
	names     *regexp.Regexp
}

func (e entry) covers(test testID) bool {
	return test.suite == e.suite && e.names.MatchString(test.name)
}

type group struct {
	Kind        kind     `json:"kind"`
	Reason      string   `json:"reason"`
	Fails       []string `json:"fails"`
	FailsSlowly []string `json:"failsSlowly"`
	NotRun      []string `json:"notRun"`
}

func parseList(content []byte) ([]entry, error) {
	var groups []group
	err := yaml.UnmarshalStrict(content, &groups)
	if err != nil {
		return nil, err
	}
	var list []entry
	for i, group := range groups {
		entries, err := group.entries()
		if err != nil {
			return nil, fmt.Errorf("group %d: %w", i+1, err)
		}
		for _, next := range entries {
			if slices.ContainsFunc(list, func(earlier entry) bool { return earlier.covers(next.testID) || next.covers(earlier.testID) }) {
				return nil, fmt.Errorf("%s is listed twice", next)
			}
			list = append(list, next)
		}
	}
	return list, nil
}

func (g group) entries() ([]entry, error) {
	if !slices.Contains(kinds, g.Kind) {
		return nil, fmt.Errorf("the kind %q is not one of %v", g.Kind, kinds)
	}
	var entries []entry
	for _, part := range []struct {
		treatment treatment
		lines     []string
	}{{fails, g.Fails}, {failsSlowly, g.FailsSlowly}, {notRun, g.NotRun}} {
		for _, line := range part.lines {
			parsed, err := parseEntry(line, g.Kind, part.treatment)
			if err != nil {
				return nil, err
			}
			entries = append(entries, parsed)
		}
	}
	if strings.TrimSpace(g.Reason) == "" || len(entries) == 0 {
		return nil, fmt.Errorf("a group of kind %s needs a reason and tests", g.Kind)
	}
	return entries, nil
}

func parseEntry(line string, kind kind, treatment treatment) (entry, error) {
	fields := strings.Fields(line)
	if len(fields) != 2 {
		return entry{}, fmt.Errorf("%q is not a suite and a test", line)
	}
	test := testID{fields[0], fields[1]}
	if strings.Contains(test.top().name, "*") {
		return entry{}, fmt.Errorf("%s: only a subtest's name may have a *", test)
	}
	names := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(test.name), `\*`, "[^/]*") + "(/|$)")
	return entry{test, kind, treatment, names}, nil
}
