package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"muster.dev/muster/pkg/cli/queues"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/steer"
	"muster.dev/muster/pkg/cli/subject"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cli/why"
)

func (o *options) queues() *cobra.Command {
	return clusterWide(&cobra.Command{
		Use: "queues [NAME]", Aliases: []string{"queue"}, Short: "Show the tree of queues with their use, guarantee and limit, or one in detail",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: o.completeQueue,
		RunE: o.run(func(ctx context.Context, s session, args []string) (term.Report, error) {
			loaded, err := s.load(ctx, snapshot.Queues)
			if err != nil {
				return nil, err
			} else if len(args) == 0 {
				return queues.New(loaded), nil
			}
			queue, err := queues.Find(loaded, queueName(args[0]))
			if err != nil {
				return nil, err
			}
			return queues.NewDetail(why.WithoutEvents(loaded), queue), nil
		}),
	})
}

// queueName also takes what `kubectl get -o name` prints.
func queueName(typed string) string {
	if kind, name, found := strings.Cut(typed, "/"); found && slices.Contains([]string{"queue", "queues"}, strings.TrimSuffix(strings.ToLower(kind), ".muster.dev")) {
		return name
	}
	return typed
}

func (o *options) usage() *cobra.Command {
	return withCSV(clusterWide(o.listing("usage", "Show the GPU-hours of each queue", func(ctx context.Context, s session) (term.Report, error) {
		loaded, err := s.load(ctx, snapshot.Queues)
		if err != nil {
			return nil, err
		}
		return queues.New(loaded).Accounts(loaded), nil
	})))
}

func (o *options) editQueue(name, short string, edit func(context.Context, snapshot.Clients, string) (*steer.Result, error)) *cobra.Command {
	return &cobra.Command{
		Use: name + " QUEUE", Short: short, ValidArgsFunction: o.completeQueue,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one queue; `kubectl muster queues` lists them")
			}
			return nil
		},
		RunE: o.run(func(ctx context.Context, s session, args []string) (term.Report, error) {
			return orNothing(edit(ctx, s.Clients, queueName(args[0])))
		}),
	}
}

func (o *options) pause() *cobra.Command {
	return o.editQueue("pause", "Start nothing new in or below a queue", steer.Pause)
}

func (o *options) resume() *cobra.Command {
	return o.editQueue("resume", "End a queue's pause", steer.Resume)
}

func (o *options) bump() *cobra.Command {
	var undo bool
	cmd := o.aboutSubject("bump", "Put waiting work first among its priority in its queue",
		func(ctx context.Context, s session, loaded *snapshot.Snapshot, named subject.Subject) (term.Report, error) {
			if undo {
				return orNothing(steer.Unbump(ctx, s.Clients, loaded, named))
			}
			return orNothing(steer.Bump(ctx, s.Clients, loaded, named))
		})
	cmd.Flags().BoolVar(&undo, "undo", false, "take it off the queue's list again")
	return cmd
}
