// Command manager runs one operator's own controllers and webhooks against a
// sandbox. Operators keep state in globals, so each test gives one a process.
// It serves nothing but the webhooks, on loopback, and ends when its input does.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
)

// environment is what an operator starts with.
type environment struct {
	config *rest.Config
	// gangScheduler is the value of the operator's own setting for gang scheduling, or empty.
	gangScheduler string
	webhooks      *http.ServeMux
}

// operators return once they run, as each project's main would have wired them.
var operators = map[string]func(context.Context, environment) error{
	"volcano":           startVolcano,
	"training-operator": startTrainingOperator,
	"jobset":            startJobSet,
	"lws":               startLeaderWorkerSet,
	"kuberay":           startKubeRay,
}

func main() {
	if err := run(); err != nil {
		klog.Exit(err)
	}
}

func run() error {
	flags := flag.NewFlagSet("manager", flag.ExitOnError)
	name := flags.String("operator", "", "the operator to run")
	kubeconfig := flags.String("kubeconfig", "", "the sandbox's kubeconfig")
	gangScheduler := flags.String("gang-scheduler", "", "the operator's setting for gang scheduling")
	webhooks := flags.String("webhooks", "", "the operator's manifest that has its webhook configurations")
	if err := flags.Parse(os.Args[1:]); err != nil {
		return err
	}
	start := operators[*name]
	if start == nil {
		return fmt.Errorf("there is no operator %q", *name)
	}
	// Only the named file counts, so that no other cluster is ever reached.
	file, err := clientcmd.LoadFromFile(*kubeconfig)
	if err != nil {
		return fmt.Errorf("-kubeconfig: %w", err)
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return err
	}
	config.QPS = -1
	ctrl.SetLogger(klog.Background())

	ctx := context.Background()
	env := environment{config: config, gangScheduler: *gangScheduler, webhooks: http.NewServeMux()}
	if err := start(ctx, env); err != nil {
		return fmt.Errorf("starting %s: %w", *name, err)
	}
	if *webhooks != "" {
		if err := serveWebhooks(ctx, env, *webhooks); err != nil {
			return fmt.Errorf("serving the webhooks of %s: %w", *name, err)
		}
	}
	if _, err := fmt.Fprintln(os.Stdout, "ready"); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
