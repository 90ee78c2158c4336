package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	apiservercompatibility "k8s.io/apiserver/pkg/util/compatibility"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/compatibility"
	serverconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler"
	"sigs.k8s.io/yaml"
)

// embedding keeps set-ups apart, because each touches process-wide state.
var embedding sync.Mutex

// Embedded runs the scheduler in this process until ctx ends, with no leader
// election and no serving port. configFile may be empty. Several may run at once.
func Embedded(ctx context.Context, kubeconfig, configFile string) error {
	completed, sched, err := setupEmbedded(ctx, kubeconfig, configFile)
	if err != nil {
		return err
	}
	completed.EventBroadcaster.StartRecordingToSink(ctx.Done())
	defer completed.EventBroadcaster.Shutdown()
	completed.InformerFactory.Start(ctx.Done())
	completed.DynInformerFactory.Start(ctx.Done())
	completed.InformerFactory.WaitForCacheSync(ctx.Done())
	if sched.WaitForHandlersSync(ctx) == nil {
		sched.Run(ctx)
	}
	return nil
}

func setupEmbedded(ctx context.Context, kubeconfig, configFile string) (*serverconfig.CompletedConfig, *scheduler.Scheduler, error) {
	embedding.Lock()
	defer embedding.Unlock()
	// A registry of its own keeps the scheduler from resetting the gates of an API server in this process.
	registry := compatibility.NewComponentGlobalsRegistry()
	if err := registry.Register(compatibility.DefaultKubeComponent, apiservercompatibility.DefaultBuildEffectiveVersion(), utilfeature.DefaultMutableFeatureGate.DeepCopy()); err != nil {
		return nil, nil, err
	}
	opts := options.NewOptionsWithComponentGlobalsRegistry(registry)
	opts.SecureServing.BindPort = 0
	if err := errors.Join(opts.Flags.FlagSet("leader election").Set("leader-elect", "false"), opts.Flags.FlagSet("deprecated").Set("kubeconfig", kubeconfig)); err != nil {
		return nil, nil, err
	}
	if configFile != "" {
		var err error
		if opts.ConfigFile, err = withKubeconfig(configFile, kubeconfig); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", configFile, err)
		}
		defer os.Remove(opts.ConfigFile) //nolint:errcheck // a temporary file
	}
	return setup(ctx, opts, collectPlugins())
}

// withKubeconfig writes a copy of a configuration that connects with kubeconfig, since a file overrides the flag.
func withKubeconfig(configFile, kubeconfig string) (string, error) {
	content, err := os.ReadFile(configFile)
	if err != nil {
		return "", err
	}
	document := map[string]any{}
	if err := yaml.UnmarshalStrict(content, &document); err != nil {
		return "", err
	}
	if err := unstructured.SetNestedField(document, kubeconfig, "clientConnection", "kubeconfig"); err != nil {
		return "", err
	}
	if content, err = yaml.Marshal(document); err != nil {
		return "", err
	}
	copied, err := os.CreateTemp("", "muster-config-*.yaml")
	if err != nil {
		return "", err
	}
	_, err = copied.Write(content)
	return copied.Name(), errors.Join(err, copied.Close())
}
