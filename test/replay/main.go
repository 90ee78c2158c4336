// Command replay plays a trace of jobs to the real scheduler on a simulated clock. doc/replay.md explains it.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"runtime/pprof"
	"testing"

	"muster.dev/muster/pkg/app"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/test/simulation"
)

type options struct {
	trace, out, config, profile string
	nodes                       int
	noLimits                    bool
}

func main() {
	var o options
	flags := flag.NewFlagSet("replay", flag.ExitOnError)
	flags.StringVar(&o.trace, "trace", "", "CSV `file` with the columns id, submit, duration, gpus and, optionally, limit and scored")
	flags.IntVar(&o.nodes, "nodes", 0, "number of nodes with 8 GPUs")
	flags.StringVar(&o.out, "out", "", "CSV `file` to write the schedule to")
	flags.StringVar(&o.config, "config", "", "KubeSchedulerConfiguration `file` for the scheduler")
	flags.BoolVar(&o.noLimits, "no-limits", false, "hide the trace's time limits from the scheduler")
	flags.StringVar(&o.profile, "cpuprofile", "", "`file` to write a CPU profile to")
	_ = flags.Parse(os.Args[1:]) // it exits by itself

	debug.SetGCPercent(400) // its heap is small, and it makes much garbage

	// Only a test can have a simulated clock, so the replay runs as one, and exits before a verdict is printed.
	_ = flag.CommandLine.Parse(nil)
	testing.Main(func(string, string) (bool, error) { return true, nil }, []testing.InternalTest{{Name: "replay", F: func(t *testing.T) {
		if err := run(t, o, os.Stdout, os.Stderr); err != nil {
			fmt.Fprintln(os.Stderr, "replay:", term.Escape(err.Error()))
			os.Exit(1)
		} else if !t.Failed() {
			os.Exit(0)
		}
	}}}, nil, nil)
}

func run(t *testing.T, o options, out, progress io.Writer) error {
	p, err := prepare(o, progress)
	if err != nil {
		return err
	}
	if o.profile != "" {
		file, err := os.Create(o.profile)
		if err == nil {
			err = pprof.StartCPUProfile(file)
		}
		if err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	simulation.Run(t, func(t *testing.T, c *simulation.Cluster) { err = p.play(t, c) })
	if err != nil {
		return err
	}
	if o.out != "" {
		err = writeSchedule(o.out, p.jobs)
	}
	return errors.Join(err, report(out, p.jobs, o.nodes))
}

// prepare finds all that is wrong with the input before the replay takes its minutes.
func prepare(o options, progress io.Writer) (*player, error) {
	if o.trace == "" || o.nodes < 1 || o.nodes > mostNodes {
		return nil, fmt.Errorf("give a trace and from 1 to %d nodes: make replay TRACE=file NODES=n OUT=file", mostNodes)
	}
	p := &player{nodes: o.nodes, noLimits: o.noLimits, progress: progress}
	trace, err := os.Open(o.trace)
	if err != nil {
		return nil, err
	}
	defer trace.Close()
	if p.jobs, err = readTrace(trace, o.nodes); err != nil {
		return nil, fmt.Errorf("%s: %w", o.trace, err)
	}
	if o.config != "" {
		if p.config, err = os.ReadFile(o.config); err != nil {
			return nil, err
		}
		configuration, warnings, err := app.ReadConfig(p.config)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", o.config, err)
		}
		for _, warning := range warnings {
			fmt.Fprintln(progress, "replay: warning:", term.Escape(o.config+": "+warning))
		}
		p.schedulerName = configuration.Profiles[0].SchedulerName
	}
	return p, checkWritable(o.out, o.trace, o.config)
}

// checkWritable leaves an earlier schedule as it is, and refuses to overwrite an input.
func checkWritable(out string, inputs ...string) error {
	if out == "" {
		return nil
	}
	file, err := os.OpenFile(out, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	defer file.Close()
	target, err := file.Stat()
	for _, input := range inputs {
		if source, missing := os.Stat(input); err == nil && missing == nil && os.SameFile(source, target) {
			return fmt.Errorf("the schedule would overwrite %s", input)
		}
	}
	return err
}
