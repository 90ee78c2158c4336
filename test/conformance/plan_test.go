package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMakePlan(t *testing.T) {
	tests := []testID{{"a", "TestA"}, {"a", "TestSlow"}, {"b", "TestB"}}
	list := listOf(t, "fails: [a TestA/x], failsSlowly: [a TestSlow], notRun: [b TestB/y]")
	for name, c := range map[string]struct {
		asked                               selection
		functions, leftOut, expected, fault string
	}{
		"all":            {functions: "[a TestA b TestB]", leftOut: "[a TestSlow b TestB/y]", expected: "[a TestA/x]"},
		"slow too":       {asked: selection{slow: true}, functions: "[a TestA a TestSlow b TestB]", leftOut: "[b TestB/y]", expected: "[a TestA/x a TestSlow]"},
		"one suite":      {asked: selection{suites: []string{"b"}}, functions: "[b TestB]", leftOut: "[b TestB/y]", expected: "[]"},
		"by name":        {asked: selection{run: "A$/x"}, functions: "[a TestA]", leftOut: "[]", expected: "[a TestA/x]"},
		"kube-scheduler": {asked: selection{kubeScheduler: true}, functions: "[a TestA b TestB]", leftOut: "[a TestSlow b TestB/y]", expected: "[]"},
		"unknown suite":  {asked: selection{suites: []string{"c"}}, fault: "there are a, b"},
		"nothing chosen": {asked: selection{run: "Slow"}, fault: "no test is chosen"},
		"bad pattern":    {asked: selection{run: "("}, fault: "-run"},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := makePlan(tests, list, c.asked)
			if c.fault != "" {
				require.ErrorContains(t, err, c.fault)
				return
			}
			require.NoError(t, err)
			require.Equal(t, []string{c.functions, c.leftOut, c.expected}, []string{fmt.Sprint(p.functions), fmt.Sprint(p.leftOut), fmt.Sprint(p.expected)})
		})
	}
}

func TestPlanRefusesAStaleList(t *testing.T) {
	_, err := makePlan([]testID{{"a", "TestA"}}, listOf(t, "notRun: [a TestGone]"), selection{})
	require.ErrorContains(t, err, "no such test")
}
