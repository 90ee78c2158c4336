// conformance runs Kubernetes' own integration tests of the scheduler against
// muster, and compares the outcome with expected.yaml. Run it from the module's root.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

// The tests mostly wait, but each process has an API server and takes some hundred megabytes.
const jobsPerCore, mostJobs = 3, 12

type options struct {
	selection
	jobs    int
	timeout time.Duration
}

func main() {
	var opts options
	flag.StringVar(&opts.run, "run", "", "run only the tests that match, as in go test")
	flag.BoolVar(&opts.slow, "slow", false, "also run the tests that the list has under failsSlowly")
	flag.BoolVar(&opts.kubeScheduler, "kube-scheduler", false, "test the unchanged kube-scheduler, and expect no failure")
	flag.IntVar(&opts.jobs, "jobs", min(jobsPerCore*runtime.GOMAXPROCS(0), mostJobs), "test functions to run at once")
	flag.DurationVar(&opts.timeout, "timeout", time.Hour, "the longest that one test function may take; -slow makes it four times as long")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "Usage: conformance [flags] [suites]\nA suite is a folder in Kubernetes' %s, or %s for that folder itself.\n", suitesRoot, rootSuite)
		flag.PrintDefaults()
	}
	flag.Parse()
	opts.suites = flag.Args()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, opts)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options) error {
	if opts.jobs < 1 {
		return errors.New("-jobs must be 1 or more")
	}
	content, err := os.ReadFile(listFile)
	if err != nil {
		return err
	}
	list, err := parseList(content)
	if err != nil {
		return fmt.Errorf("%s: %w", listFile, err)
	}
	upstream, err := loadSources(ctx)
	if err != nil {
		return err
	}
	p, err := makePlan(upstream.tests, list, opts.selection)
	if err != nil {
		return err
	}
	fmt.Println("Building etcd and the tests.")
	err = build(ctx, upstream.files)
	if err != nil {
		return err
	}
	logDir, err := emptyLogDir(opts.kubeScheduler)
	if err != nil {
		return err
	}

	if opts.slow {
		opts.timeout *= 4
	}
	fmt.Printf("Running %d test functions, %d at once.\n", len(p.functions), opts.jobs)
	sum := runAll(ctx, runner{kubeScheduler: opts.kubeScheduler, timeout: opts.timeout, logDir: logDir, skip: p.leftOut}, p, opts.jobs)
	if ctx.Err() != nil {
		return fmt.Errorf("interrupted; the logs so far are in %s", logDir)
	}
	sum.print(os.Stdout, p)
	fmt.Println("The logs of failures are in", logDir)
	if len(sum.surprises(p)) > 0 {
		return fmt.Errorf("the outcome is not as expected; %s has the known failures", listFile)
	}
	return nil
}

// emptyLogDir keeps the other scheduler's logs, so that the two can be compared.
func emptyLogDir(kubeScheduler bool) (string, error) {
	dir := filepath.Join(outputDir, "muster")
	if kubeScheduler {
		dir = filepath.Join(outputDir, "kube-scheduler")
	}
	return dir, errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o750))
}
