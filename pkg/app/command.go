package app

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/tools/cache"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/featuregate"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/component-base/term"
	"k8s.io/component-base/version/verflag"
	upstream "k8s.io/kubernetes/cmd/kube-scheduler/app"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"

	"muster.dev/muster/pkg/version"
)

// NewCommand returns muster-scheduler, which has kube-scheduler's flags. extra registers further plugins.
func NewCommand(extra ...upstream.Option) *cobra.Command {
	opts := options.NewOptions()
	command := &cobra.Command{
		Use: "muster-scheduler",
		Long: `muster-scheduler is kube-scheduler with gangs, queues, GPU-aware preemption,
packing, real load and image locality. It takes kube-scheduler's flags and
configuration, and schedules every pod of the cluster.`,
		Args: func(_ *cobra.Command, args []string) error {
			if at := slices.IndexFunc(args, func(arg string) bool { return arg != "" }); at >= 0 {
				return fmt.Errorf("unexpected argument %q: muster-scheduler takes only flags", args[at])
			}
			return nil
		},
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flag("version").Value.String() == "true" {
				_, err := fmt.Fprintln(command.OutOrStdout(), command.Name(), "version", version.String())
				return err
			}
			verflag.PrintAndExitIfRequested()
			ctx := server.SetupSignalContext()
			outOfTree := collectPlugins(extra...)
			skew, err := matchServer(ctx, opts, outOfTree)
			if ctx.Err() != nil {
				return nil
			}
			if err == nil {
				err = opts.ComponentGlobalsRegistry.Set()
			}
			if err != nil {
				return err
			}
			gates := opts.ComponentGlobalsRegistry.FeatureGateFor(compatibility.DefaultKubeComponent)
			if err := logsapi.ValidateAndApply(opts.Logs, gates); err != nil {
				return err
			}
			cliflag.PrintFlags(command.Flags())
			if err := skew.check(ctx, opts.ComponentGlobalsRegistry); err != nil {
				return err
			}
			return run(ctx, opts, gates, outOfTree)
		},
	}
	global := opts.Flags.FlagSet("global")
	verflag.AddFlags(global)
	globalflag.AddGlobalFlags(global, command.Name(), logs.SkipLoggingConfigurationFlags())
	for _, set := range opts.Flags.FlagSets {
		command.Flags().AddFlagSet(set)
	}
	columns, _, _ := term.TerminalSize(command.OutOrStdout()) // 0 off a terminal, which does not wrap
	cliflag.SetUsageAndHelpFunc(command, *opts.Flags, columns)
	return command
}

func run(ctx context.Context, opts *options.Options, gates featuregate.FeatureGate, outOfTree outOfTreePlugins) (err error) {
	if opts.InformerName, err = cache.NewInformerName("kube-scheduler"); err != nil {
		return err
	}
	completed, sched, err := setup(ctx, opts, outOfTree)
	if err != nil {
		return err
	}
	gates.(featuregate.MutableFeatureGate).AddMetrics()
	opts.ComponentGlobalsRegistry.AddMetrics()
	return upstream.Run(ctx, completed, sched)
}
