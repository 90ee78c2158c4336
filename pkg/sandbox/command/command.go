// Package command is the command line of muster-sandbox.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/version"
)

// Main runs muster-sandbox and returns its exit status.
func Main() int {
	// Signals stay caught until the end, so that a second Ctrl-C does not cut the clean-up short.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Ignore(syscall.SIGPIPE) // a closed pipe is then an error like any other
	// Kubernetes' packages put flags there that do nothing here, and cobra would offer them.
	pflag.CommandLine = pflag.NewFlagSet("", pflag.ContinueOnError)

	err := controlplane.RedirectLogs(io.Discard)
	if err == nil {
		err = New().ExecuteContext(ctx)
	}
	if err == nil {
		return 0
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	for line := range strings.SplitSeq("muster-sandbox: "+err.Error(), "\n") {
		fmt.Fprintln(os.Stderr, term.Escape(line)) // it may quote a file
	}
	return 1
}

// New returns the command, which cleans up when its context ends.
func New() *cobra.Command {
	var options upOptions
	var whatIf fromOptions
	root := &cobra.Command{
		Use:   "muster-sandbox",
		Short: "Try muster on a simulated GPU cluster",
		Long: `Runs etcd, kube-apiserver, Kubernetes' controllers and muster in one process,
on loopback, with simulated GPU nodes. No container runs.

With no command it prints a kubeconfig for kubectl and stays up. Ctrl-C removes
everything.

With --from it loads a cluster's dump and any jobs or queues to try, schedules
until nothing changes, and reports what was placed, evicted and left waiting.`,
		Version: version.String(),
		Args: func(cmd *cobra.Command, args []string) error {
			if whatIf.format == term.CSV {
				return term.ErrNoCSV
			}
			if len(whatIf.files) > 0 {
				return nil // more files, as from a shell's pattern
			}
			if whatIf.format != "" {
				return errors.New("--output needs --from")
			}
			return cobra.NoArgs(cmd, args)
		},
		SilenceUsage: true, SilenceErrors: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			whatIf.files = append(whatIf.files, args...)
			if len(whatIf.files) > 0 {
				return from(cmd, whatIf, options.configFile)
			}
			return up(cmd.Context(), cmd.OutOrStdout(), options)
		},
	}
	root.Flags().Uint16Var(&options.nodes, "nodes", 8, "number of simulated nodes")
	root.Flags().Uint16Var(&options.gpus, "gpus", 8, "nvidia.com/gpu on each node")
	root.Flags().BoolVar(&options.dra, "dra", false, "publish the GPUs as DRA devices")
	root.Flags().StringVar(&options.configFile, "config", "", "KubeSchedulerConfiguration `file` for the scheduler")
	root.Flags().Bool("version", false, "print the version") // cobra cannot read the one that Kubernetes registers
	root.Flags().StringArrayVar(&whatIf.files, "from", nil, "YAML or JSON `files` to try; - is standard input")
	root.Flags().VarP(&whatIf.format, "output", "o", "with --from: json or yaml")
	root.MarkFlagsMutuallyExclusive("from", "nodes")
	root.MarkFlagsMutuallyExclusive("from", "gpus")
	root.MarkFlagsMutuallyExclusive("from", "dra")
	root.AddCommand(newPlay(), newBusy())
	return root
}
