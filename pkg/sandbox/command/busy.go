package command

import (
	"context"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/ui"
	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/busy"
	"muster.dev/muster/pkg/sandbox/screen"
)

func newBusy() *cobra.Command {
	var port uint16
	cmd := &cobra.Command{
		Use: "busy", Short: "Start a busy cluster, and serve the page of kubectl muster ui for it", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runBusy(cmd.Context(), screen.New(cmd.OutOrStdout()), port)
		},
	}
	cmd.Flags().Uint16Var(&port, "port", ui.DefaultPort, "the page's `port` on 127.0.0.1, or 0 for any free one")
	return cmd
}

func runBusy(ctx context.Context, out *screen.Screen, port uint16) error {
	listener, address, err := ui.Listen(ctx, port)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }() // ui.Serve closes it, unless the start fails
	return stayUp(ctx, out, busy.SchedulerConfig, func(ctx context.Context, cluster *sandbox.Cluster) error {
		work, err := busy.Start(ctx, cluster)
		if err != nil {
			return err
		}
		clients, err := snapshot.Connect(cluster.Config)
		if err != nil {
			return err
		}
		out.Say("Five teams share 768 simulated GPUs. Open the page:")
		out.Verbatim("%s", address)
		out.Say("Or ask, in another terminal:")
		out.Verbatim("export KUBECONFIG=%s", cluster.AdminKubeconfig)
		out.Verbatim("kubectl muster jobs -A")
		out.Say("Ctrl-C stops the sandbox and removes its files.")
		if err := out.Err(); err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return work.Renew(ctx) })
		group.Go(func() error {
			return ui.Serve(ctx, listener, ui.Options{Clients: clients, Context: "sandbox", Levels: busy.Levels})
		})
		return group.Wait()
	})
}
