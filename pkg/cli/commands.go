package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"muster.dev/muster/pkg/cli/cleanup"
	"muster.dev/muster/pkg/cli/gangs"
	"muster.dev/muster/pkg/cli/nodes"
	"muster.dev/muster/pkg/cli/preflight"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/subject"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/policy/topology"
)

func (o *options) why() *cobra.Command {
	cmd := o.aboutSubject("why", "Say why work waits or was evicted, and what would start it",
		func(ctx context.Context, s session, loaded *snapshot.Snapshot, named subject.Subject) (term.Report, error) {
			return orNothing(why.Ask(ctx, s.Clients, loaded, named))
		})
	cmd.Example = `  kubectl muster why train-0 -n vision
  kubectl muster why job/train
  kubectl muster why deploy/serve
  kubectl muster why gang/train -o json`
	return cmd
}

// aboutSubject is a command that takes a pod, a gang or an owner of pods.
func (o *options) aboutSubject(name, short string, report func(context.Context, session, *snapshot.Snapshot, subject.Subject) (term.Report, error)) *cobra.Command {
	return &cobra.Command{
		Use: name + " (POD | gang/NAME | KIND/NAME)", Short: short,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name a pod, gang/NAME, or an owner such as job/NAME; `kubectl muster jobs` lists the work")
			}
			return nil
		},
		ValidArgsFunction: o.completeSubject,
		RunE: o.run(func(ctx context.Context, s session, args []string) (term.Report, error) {
			named, err := subject.Parse(s.namespace, args)
			if err != nil {
				return nil, err
			}
			loaded, err := s.loadWork(ctx)
			if err != nil {
				return nil, err
			}
			return report(ctx, s, loaded, named)
		}),
	}
}

// orNothing keeps a nil pointer from passing for a report.
func orNothing[R term.Report](report R, err error) (term.Report, error) {
	if err != nil {
		return nil, err
	}
	return report, nil
}

// listing is a command with no arguments.
func (o *options) listing(name, short string, report func(context.Context, session) (term.Report, error)) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: o.run(func(ctx context.Context, s session, _ []string) (term.Report, error) { return report(ctx, s) }),
	}
}

// clusterWide accepts -A and ignores it, as kubectl does for objects in no namespace.
func clusterWide(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolP("all-namespaces", "A", false, "")
	cmd.Flags().Lookup("all-namespaces").Hidden = true
	return cmd
}

func (o *options) gangs() *cobra.Command {
	var everywhere bool
	cmd := o.listing("gangs", "List gangs, and what keeps each waiting", func(ctx context.Context, s session) (term.Report, error) {
		namespace, needed := s.namespace, []snapshot.Sight(nil)
		if everywhere {
			namespace, needed = "", []snapshot.Sight{snapshot.OtherPods}
		}
		loaded, err := s.loadWork(ctx, needed...)
		if err != nil {
			return nil, err
		}
		explainer, err := why.NewExplainer(ctx, s.Clients, loaded, namespace)
		if err != nil {
			return nil, err
		}
		return gangs.New(explainer, namespace), nil
	})
	cmd.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "list the gangs of all namespaces")
	return cmd
}

const topologyUsage = "group by these node `labels`, the widest first, such as block,rack; by default the gangs' or the zone"

func (o *options) nodes() *cobra.Command {
	var levels, selector string
	cmd := o.listing("nodes", "Map the GPUs that are used, held, reserved, free and unusable", func(ctx context.Context, s session) (term.Report, error) {
		chosen, err := labels.Parse(selector)
		if err != nil {
			return nil, fmt.Errorf("--selector: %w", err)
		}
		loaded, err := s.load(ctx, snapshot.Nodes)
		if err != nil {
			return nil, err
		}
		return nodes.New(loaded, nodes.ReadLoad(ctx, s.Clients), topology.ParseLevels(levels), chosen), nil
	})
	cmd.Flags().StringVar(&levels, "topology", "", topologyUsage)
	cmd.Flags().StringVarP(&selector, "selector", "l", "", "show only nodes with these `labels`")
	return clusterWide(cmd)
}

func (o *options) preflight() *cobra.Command {
	var user string
	cmd := o.listing("preflight", "Check a cluster before installing muster", func(ctx context.Context, s session) (term.Report, error) {
		loaded, err := s.load(ctx, snapshot.Nodes, snapshot.OtherPods, snapshot.Queues, snapshot.Groups)
		if err != nil {
			return nil, err
		}
		report, err := preflight.Check(ctx, s.Clients, loaded, user)
		if err != nil {
			return nil, err
		}
		return report, report.Err()
	})
	cmd.Flags().StringVar(&user, "scheduler-user", "system:kube-scheduler", "the `user` that muster will run as")
	return clusterWide(cmd)
}

func (o *options) cleanup() *cobra.Command {
	var remove bool
	cmd := o.listing("cleanup", "List or remove muster's taints, annotations and policies", func(ctx context.Context, s session) (term.Report, error) {
		report, err := cleanup.Find(ctx, s.Clients)
		if err != nil {
			return nil, err
		}
		if remove {
			err = report.Remove(ctx)
		}
		return report, err
	})
	cmd.Flags().BoolVar(&remove, "yes", false, "remove them; stop muster first, or it writes them again")
	return clusterWide(cmd)
}
