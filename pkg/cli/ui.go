package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cli/ui"
	"muster.dev/muster/pkg/policy/topology"
)

func (o *options) ui() *cobra.Command {
	var port uint16
	var levels string
	cmd := &cobra.Command{
		Use: "ui", Short: "Serve a read-only page of GPUs, queues and jobs on this machine", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := o.connect()
			if err != nil {
				return err
			}
			listener, address, err := ui.Listen(cmd.Context(), port)
			if err != nil {
				return err
			}
			kubeconfig, _ := o.kube.ToRawKubeConfigLoader().RawConfig() // connect has read it
			term.New(cmd.OutOrStdout()).Line(term.Span{Text: "The page is at "}, term.Span{Style: term.Bold, Text: address}, term.Span{Text: " until you press Ctrl-C."})
			return ui.Serve(cmd.Context(), listener, ui.Options{Clients: s.Clients, Context: cmp.Or(*o.kube.Context, kubeconfig.CurrentContext),
				Namespace: s.namespace, Levels: topology.ParseLevels(levels)})
		},
	}
	cmd.Flags().Uint16Var(&port, "port", ui.DefaultPort, "the `port` on 127.0.0.1, or 0 for any free one")
	cmd.Flags().StringVar(&levels, "topology", "", topologyUsage)
	return clusterWide(cmd)
}
