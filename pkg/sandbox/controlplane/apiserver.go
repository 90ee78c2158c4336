package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/apiserver/pkg/util/feature"
	basecompatibility "k8s.io/component-base/compatibility"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
)

const readyTimeout = 3 * time.Minute

// building lets one API server be put together at a time, because that touches
// registries of the whole process.
var building sync.Mutex

func (p *Plane) startAPIServer(ctx context.Context, etcd string, o Options) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", anyLoopbackPort)
	if err != nil {
		return err
	}
	// kube-apiserver ends the process if it is stopped before it is ready, so
	// it does not hear of ctx.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	p.Defer(func() {
		stopServing()
		_ = listener.Close() // a server that ran has closed it
	})
	p.url = "https://" + listener.Addr().String()
	credentialFlags, err := p.writeCredentials()
	if err != nil {
		return err
	}
	auditFlags, err := p.writeAuditPolicy()
	if err != nil {
		return err
	}
	if err := p.connect(); err != nil {
		return err
	}
	flags := slices.Concat([]string{
		"--etcd-servers=" + etcd,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.0.0.0/24",
		"--authorization-mode=RBAC",
		// These two wait for controllers that a plane does not run.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
		"--enable-priority-and-fairness=false", "--profiling=false",
		// Otherwise a client's open watch holds up the stop for a minute.
		"--shutdown-send-retry-after=true", "--shutdown-watch-termination-grace-period=1s",
	}, credentialFlags, auditFlags, o.APIServerFlags)
	run, err := buildAPIServer(serving, listener, flags, o.SkipOpenAPI)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}

	running, ended := context.WithCancelCause(serving)
	done := make(chan error, 1)
	go func() {
		err := run(serving)
		ended(errors.Join(errors.New("the server ended"), err))
		done <- err
	}()
	p.onStop(func() error {
		stopServing()
		return <-done
	})
	return p.waitUntilReady(running)
}

func buildAPIServer(ctx context.Context, listener net.Listener, flags []string, skipOpenAPI bool) (run func(context.Context) error, err error) {
	building.Lock()
	defer building.Unlock()
	completed, err := parseFlags(ctx, listener, flags)
	if err != nil {
		return nil, err
	}
	config, err := app.NewConfig(completed)
	if err != nil {
		return nil, err
	}
	if skipOpenAPI {
		config.KubeAPIs.ControlPlane.Generic.SkipOpenAPIInstallation = true
		config.ApiExtensions.GenericConfig.SkipOpenAPIInstallation = true
		config.Aggregator.GenericConfig.SkipOpenAPIInstallation = true
	}
	completedConfig, err := config.Complete()
	if err != nil {
		return nil, err
	}
	server, err := app.CreateServerChain(completedConfig)
	if err != nil {
		return nil, err
	}
	prepared, err := server.PrepareRun()
	if err != nil {
		return nil, err
	}
	return prepared.Run, nil
}

func parseFlags(ctx context.Context, listener net.Listener, flags []string) (options.CompletedOptions, error) {
	var none options.CompletedOptions
	// The process's own registry would be shared with other planes and the scheduler.
	registry := basecompatibility.NewComponentGlobalsRegistry()
	if err := registry.Register(basecompatibility.DefaultKubeComponent,
		compatibility.DefaultBuildEffectiveVersion(), feature.DefaultMutableFeatureGate.DeepCopy()); err != nil {
		return none, err
	}
	server := options.NewServerRunOptions()
	server.GenericServerRunOptions.ComponentGlobalsRegistry = registry
	server.SecureServing.Listener = listener

	set := pflag.NewFlagSet("kube-apiserver", pflag.ContinueOnError)
	for _, group := range server.Flags().FlagSets {
		set.AddFlagSet(group)
	}
	if err := set.Parse(flags); err != nil {
		return none, err
	}
	if set.Changed("feature-gates") {
		return none, errors.New("--feature-gates would not take effect: set the process's DefaultMutableFeatureGate before the start")
	}
	if err := registry.Set(); err != nil {
		return none, err
	}
	completed, err := server.Complete(ctx)
	if err != nil {
		return none, err
	}
	return completed, errors.Join(completed.Validate()...)
}

func (p *Plane) waitUntilReady(ctx context.Context) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, readyTimeout, true, func(ctx context.Context) (bool, error) {
		last = p.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
		if last == nil {
			_, last = p.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		}
		return last == nil, nil
	})
	if err != nil {
		return fmt.Errorf("not ready: %w", errors.Join(context.Cause(ctx), last))
	}
	return nil
}
