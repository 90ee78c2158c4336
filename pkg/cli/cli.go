// Package cli is the command line of kubectl muster. It needs only the API
// server, and does not link kube-scheduler.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/version"
)

// completer is the name under which kubectl runs a plugin to complete its arguments.
const completer = "kubectl_complete-muster"

// Main runs the command and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	klog.SetLogger(klog.Logger{}) // client-go logs the errors that it also returns
	root := New()
	if strings.HasPrefix(filepath.Base(os.Args[0]), completer) {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	fmt.Fprintln(os.Stderr, "error:", term.Escape(snapshot.Describe(err)))
	return 1
}

// options are the flags that all commands have.
type options struct {
	kube   *genericclioptions.ConfigFlags
	format term.Format
}

// session is a connection and the namespace that the user chose.
type session struct {
	snapshot.Clients
	namespace string
}

// New returns the command.
func New() *cobra.Command {
	o := &options{kube: genericclioptions.NewConfigFlags(true)}
	o.kube.CacheDir = nil // nothing is cached
	root := &cobra.Command{
		Use:         "kubectl-muster",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl muster"},
		Short:       "See what the muster scheduler does, and why",
		Version:     version.String(),

		SilenceUsage: true, SilenceErrors: true,
		// The format is checked first, since some commands change the cluster before they write.
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if o.format == term.CSV && cmd.Annotations[hasCSV] == "" && cmd.Name() != cobra.ShellCompRequestCmd {
				return term.ErrNoCSV
			}
			return nil
		},
	}
	flags := root.PersistentFlags()
	o.kube.AddFlags(flags)
	// kubectl's other connection flags work, but would bury the help.
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = flag.Name != "kubeconfig" && flag.Name != "context" && flag.Name != "namespace"
	})
	flags.Lookup("kubeconfig").Usage = "path to the kubeconfig file"
	flags.Lookup("context").Usage = "the kubeconfig context to use"
	flags.Lookup("namespace").Usage = "the namespace, if not the context's"
	flags.VarP(&o.format, "output", "o", strings.Join(term.Formats(), ", "))
	root.AddCommand(o.jobs(), o.why(), o.queues(), o.usage(), o.gangs(), o.nodes(), o.ui(), o.pause(), o.resume(), o.bump(), o.preflight(), o.cleanup())
	o.completeFlags(root)
	return root
}

const hasCSV = "csv"

func withCSV(cmd *cobra.Command) *cobra.Command {
	cmd.Annotations = map[string]string{hasCSV: "true"}
	return cmd
}

func (o *options) connect() (session, error) {
	config, err := o.kube.ToRESTConfig()
	if err != nil {
		return session{}, err
	}
	namespace, _, err := o.kube.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return session{}, err
	}
	clients, err := snapshot.Connect(config)
	return session{Clients: clients, namespace: namespace}, err
}

// run makes a command of a function that reports. A report that comes with an error is written first.
func (o *options) run(report func(context.Context, session, []string) (term.Report, error)) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := o.connect()
		if err != nil {
			return err
		}
		made, err := report(cmd.Context(), s, args)
		if made == nil {
			return err
		}
		return errors.Join(o.format.Write(cmd.OutOrStdout(), made), err)
	}
}

// load reads the cluster, and fails if the user may not see what the command is about.
func (s session) load(ctx context.Context, needed ...snapshot.Sight) (*snapshot.Snapshot, error) {
	loaded, err := snapshot.Load(ctx, s.Clients, s.namespace)
	if err != nil {
		return nil, err
	}
	return loaded, needs(loaded, needed...)
}

// loadWork is load for a command that is about pods.
func (s session) loadWork(ctx context.Context, needed ...snapshot.Sight) (*snapshot.Snapshot, error) {
	loaded, err := s.load(ctx, needed...)
	if err != nil {
		return nil, err
	}
	return loaded, loaded.PodsRefusal
}

func needs(loaded *snapshot.Snapshot, needed ...snapshot.Sight) error {
	for _, sight := range needed {
		if !loaded.Sees(sight) {
			return fmt.Errorf("you may not list %s. `kubectl muster why` and `jobs` work with rights in one namespace, and the ClusterRole muster-viewer adds queues and nodes", sight)
		}
	}
	return nil
}
