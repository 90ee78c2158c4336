package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/screen"
	"muster.dev/muster/pkg/sandbox/story"
)

func newPlay() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "play [STORY...]",
		Short: "Play the stories, and fail if one does",
		Long:  "Plays stories, by name or number, each on a fresh cluster. The default is all.\n",
		RunE: func(cmd *cobra.Command, names []string) error {
			stories, err := story.Choose(names)
			if err != nil {
				return err
			}
			return play(cmd.Context(), screen.New(cmd.OutOrStdout()), stories)
		},
	}
	for _, s := range story.All() {
		cmd.Long += fmt.Sprintf("\n  %d  %-11s %s", s.Number, s.Name, s.Title)
		cmd.ValidArgs = append(cmd.ValidArgs, cobra.CompletionWithDesc(s.Name, s.Title))
	}
	return cmd
}

func play(ctx context.Context, out *screen.Screen, stories []story.Story) error {
	out.Heading("muster's sandbox")
	out.Say("Each story gets its own etcd, kube-apiserver, Job and ResourceQuota controllers and muster, all real. " +
		"Nodes and their load are simulated. Lines with a bar are quoted from the API server.")
	var failed []string
	for _, s := range stories {
		err := s.Play(ctx, out, controlplane.Options{SkipOpenAPI: true, KeepLog: true})
		if stopped := errors.Join(ctx.Err(), out.Err()); stopped != nil {
			return stopped
		}
		if err != nil {
			out.Styled(term.Red, "Story %d failed: %v", s.Number, err)
			failed = append(failed, s.Name)
		}
	}
	out.Heading("%d of %d stories passed.", len(stories)-len(failed), len(stories))
	if len(failed) > 0 {
		return fmt.Errorf("failed: %s", strings.Join(failed, ", "))
	}
	out.NextSteps(os.Args[0])
	return out.Err()
}
