package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// listOf parses one group of the kind gap with these further fields.
func listOf(t *testing.T, fields string) []entry {
	t.Helper()
	list, err := parseList([]byte("- {kind: gap, reason: why, " + fields + "}"))
	require.NoError(t, err)
	return list
}

func TestParseList(t *testing.T) {
	for name, c := range map[string]struct {
		list  string
		want  []string
		fault string
	}{
		"empty": {list: "# nothing"},
		"each treatment": {
			list: "[{kind: gap, reason: r, fails: [a TestA/*, a/b TestB]}, {kind: internals, reason: r, failsSlowly: [a TestC], notRun: [a TestD/x]}]",
			want: []string{"gap fails a TestA/*", "gap fails a/b TestB", "internals failsSlowly a TestC", "internals notRun a TestD/x"},
		},
		"unknown kind":       {list: "[{kind: other, reason: r, fails: [a TestA]}]", fault: `group 1: the kind "other"`},
		"unknown field":      {list: "[{kind: gap, reason: r, tests: [a TestA]}]", fault: "unknown field"},
		"no reason":          {list: "[{kind: gap, fails: [a TestA]}]", fault: "needs a reason and tests"},
		"no tests":           {list: "[{kind: gap, reason: r}]", fault: "needs a reason and tests"},
		"no suite":           {list: "[{kind: gap, reason: r, fails: [TestA]}]", fault: "not a suite and a test"},
		"a space in a name":  {list: "[{kind: gap, reason: r, fails: [a TestA/x y]}]", fault: "not a suite and a test"},
		"star in a function": {list: "[{kind: gap, reason: r, fails: [a Test*]}]", fault: "only a subtest's name"},
		"twice":              {list: "[{kind: gap, reason: r, fails: [a TestA]}, {kind: gap, reason: s, notRun: [a TestA]}]", fault: "listed twice"},
		"with its parent":    {list: "[{kind: gap, reason: r, fails: [a TestA/x, a TestA]}]", fault: "listed twice"},
	} {
		t.Run(name, func(t *testing.T) {
			list, err := parseList([]byte(c.list))
			if c.fault != "" {
				require.ErrorContains(t, err, c.fault)
				return
			}
			require.NoError(t, err)
			var got []string
			for _, entry := range list {
				got = append(got, fmt.Sprint(entry.kind, " ", entry.treatment, " ", entry.testID))
			}
			require.Equal(t, c.want, got)
		})
	}
}

func TestCovers(t *testing.T) {
	for _, c := range []struct {
		line string
		test testID
		want bool
	}{
		{"a TestA", testID{"a", "TestA"}, true},
		{"a TestA", testID{"a", "TestA/x/y"}, true},
		{"a TestA", testID{"a", "TestAB"}, false},
		{"a TestA", testID{"b", "TestA"}, false},
		{"a TestA/x", testID{"a", "TestA"}, false},
		{"a TestA/x_(*)", testID{"a", "TestA/x_(gate:_true)"}, true},
		{"a TestA/*/x", testID{"a", "TestA/one/x"}, true},
		{"a TestA/*/x", testID{"a", "TestA/one/two/x"}, false},
		{"a TestA/x.z", testID{"a", "TestA/xyz"}, false},
	} {
		entry, err := parseEntry(c.line, "gap", fails)
		require.NoError(t, err)
		require.Equal(t, c.want, entry.covers(c.test), "%s and %s", c.line, c.test)
	}
}

func TestTheListParses(t *testing.T) {
	content, err := os.ReadFile(filepath.Base(listFile))
	require.NoError(t, err)
	_, err = parseList(content)
	require.NoError(t, err)
}
