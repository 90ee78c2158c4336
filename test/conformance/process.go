package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// runner runs each test function in a process of its own, with its own etcd.
// So a panic costs one function, and functions that set feature gates can run side by side.
type runner struct {
	kubeScheduler bool
	timeout       time.Duration
	logDir        string
	skip          []testID
}

func (r runner) logOf(test testID, suffix string) string {
	return filepath.Join(r.logDir, test.top().name+suffix+".log")
}

// run runs what pattern matches of one test function.
// An error means that the process panicked, timed out, leaked goroutines or did not start.
func (r runner) run(ctx context.Context, test testID, pattern, logFile string) ([]result, error) {
	bin, err := filepath.Abs(outputDir)
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "conformance")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	log, err := os.Create(logFile)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	command := exec.CommandContext(ctx, filepath.Join(bin, testBinary), "-test.v=test2json", "-test.run="+pattern, "-test.skip="+anyOf(r.skip),
		"-test.timeout="+r.timeout.String(), fmt.Sprint("-kube-scheduler=", r.kubeScheduler))
	command.Dir, command.Stdout, command.Stderr = scratch, log, log
	command.Env = append(os.Environ(), "TMPDIR="+scratch, "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	err = command.Start()
	if err != nil {
		return nil, err
	}
	ending := command.Wait()
	// A panic leaves etcd running. Otherwise the group is empty and this fails.
	_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)

	output, err := os.ReadFile(logFile)
	if err != nil {
		return nil, err
	}
	results := parseResults(test.suite, output)
	if ending == nil || command.ProcessState.ExitCode() == 1 && hasFailure(results) {
		return results, nil
	}
	return results, fmt.Errorf("panicked, timed out or leaked goroutines: %w", ending)
}

func hasFailure(results []result) bool {
	return slices.ContainsFunc(results, func(r result) bool { return r.outcome == failed })
}

func anyOf(tests []testID) string {
	var patterns []string
	for _, test := range tests {
		patterns = append(patterns, test.pattern())
	}
	return strings.Join(patterns, "|")
}
