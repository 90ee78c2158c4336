package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseResults(t *testing.T) {
	for name, c := range map[string]struct{ printed, want string }{
		"no subtests":              {"PASS:TestA FAIL:TestAB SKIP:TestC", "PASS:TestA FAIL:TestAB SKIP:TestC"},
		"a parent only sums up":    {"PASS:TestA/x FAIL:TestA/y/z FAIL:TestA/y FAIL:TestA", "PASS:TestA/x FAIL:TestA/y/z"},
		"a parent fails by itself": {"PASS:TestA/x FAIL:TestA", "PASS:TestA/x FAIL:TestA"},
	} {
		t.Run(name, func(t *testing.T) {
			output := []byte("a log that quotes --- FAIL: TestZ (0.00s)\n")
			for _, r := range resultsOf(c.printed) {
				output = fmt.Appendf(output, "\x16--- %s: %s (0.10s)\n", r.outcome, r.name)
			}
			require.Equal(t, resultsOf(c.want), parseResults("a", output))
		})
	}
}

func TestPatternNamesJustTheTests(t *testing.T) {
	require.Equal(t, `^TestA$|^TestB$/^x_\(1\|2\).*$`, anyOf([]testID{{"a", "TestA"}, {"a", "TestB/x_(1|2)*"}}))
}
