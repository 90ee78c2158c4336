package cli

import (
	"context"
	"fmt"
	"io"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/spf13/cobra"

	"muster.dev/muster/pkg/cli/jobs"
	"muster.dev/muster/pkg/cli/queues"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cli/why"
)

type jobsOptions struct {
	*options
	everywhere, watch bool
	selector, queue   string
}

func (o *options) jobs() *cobra.Command {
	j := &jobsOptions{options: o}
	cmd := o.listing("jobs", "List running and waiting work in the order of the line", func(ctx context.Context, s session) (term.Report, error) {
		loaded, err := s.load(ctx)
		if err != nil {
			return nil, err
		}
		return orNothing(j.report(ctx, s, loaded))
	})
	once := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if j.watch {
			return j.follow(cmd)
		}
		return once(cmd, args)
	}
	flags := cmd.Flags()
	flags.BoolVarP(&j.everywhere, "all-namespaces", "A", false, "list the work of all namespaces")
	flags.BoolVarP(&j.watch, "watch", "w", false, "keep the list up to date")
	flags.StringVarP(&j.selector, "selector", "l", "", "show only work that has a pod with these `labels`")
	flags.StringVar(&j.queue, "queue", "", "show only work in or below this `queue`")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("queue", o.completeQueue))
	return withCSV(cmd)
}

func (j *jobsOptions) report(ctx context.Context, s session, loaded *snapshot.Snapshot) (*jobs.Report, error) {
	chosen, err := labels.Parse(j.selector)
	if err != nil {
		return nil, fmt.Errorf("--selector: %w", err)
	}
	filter := jobs.Filter{Namespace: s.namespace, Queue: queueName(j.queue), Labels: chosen}
	if j.everywhere {
		if err := needs(loaded, snapshot.OtherPods); err != nil {
			return nil, err
		}
		filter.Namespace = metav1.NamespaceAll
	} else if loaded.PodsRefusal != nil {
		return nil, loaded.PodsRefusal
	}
	explainer := why.WithoutEvents(loaded)
	// Events only refine why pods are missing, which is not worth a list at each change.
	if !j.watch {
		if explainer, err = why.NewExplainer(ctx, s.Clients, loaded, filter.Namespace); err != nil {
			return nil, err
		}
	}
	report := jobs.New(explainer, filter)
	if len(report.Items) == 0 && filter.Queue != "" && loaded.Sees(snapshot.Queues) {
		_, err = queues.Find(loaded, filter.Queue)
	}
	return report, err
}

// follow redraws a terminal. Elsewhere it writes the list again when more than the time has changed.
func (j *jobsOptions) follow(cmd *cobra.Command) error {
	s, err := j.connect()
	if err != nil {
		return err
	}
	var last *jobs.Report
	var outage bool
	out := cmd.OutOrStdout()
	return snapshot.Follow(cmd.Context(), s.Clients, s.namespace, func(loaded *snapshot.Snapshot, err error) error {
		if err != nil && last != nil {
			if !outage {
				cmd.PrintErrln("The list is out of date, and is tried again:", term.Escape(snapshot.Describe(err)))
			}
			outage = true
			return nil
		} else if err != nil {
			return err
		}
		report, err := j.report(cmd.Context(), s, loaded)
		if err != nil {
			return err
		}
		previous, afterOutage := last, outage
		last, outage = report, false
		switch {
		case j.format.IsText() && term.New(out).Clear(), previous == nil:
		case slices.Equal(previous.Items, report.Items) && !afterOutage:
			return nil
		default:
			if _, err := io.WriteString(out, j.format.Separator()); err != nil {
				return err
			}
		}
		return j.format.Write(out, report)
	})
}
