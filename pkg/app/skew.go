package app

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/featuregate"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/features"
	"sigs.k8s.io/yaml"
)

const (
	// emulatedMinors is how far back Kubernetes keeps its feature gates.
	emulatedMinors = 3
	askTimeout     = 5 * time.Second
	remindInterval = 30 * time.Second
)

// skew is how this build of the scheduler relates to its API server. A scheduler
// that is newer watches APIs that are not served, and waits for them for ever.
type skew struct {
	client discovery.DiscoveryInterfaceWithContext
	// server is nil if it is not known.
	server *utilversion.Version
}

// matchServer sets --emulated-version to that of an older API server, unless the user has set it.
// It must come before the feature gates are set, because which values they allow depends on the version.
func matchServer(ctx context.Context, opts *options.Options, outOfTree outOfTreePlugins) (skew, error) {
	if opts.WriteConfigTo != "" {
		return skew{}, nil // that needs no server
	}
	restConfig, err := clientcmd.BuildConfigFromFlags(opts.Master, kubeconfigOf(opts))
	if err != nil {
		return skew{}, nil // setup reports it, after any fault in the configuration
	}
	restConfig.Timeout = askTimeout
	client, err := discovery.NewDiscoveryClientForConfig(restConfig)
	if err != nil {
		return skew{}, err
	}
	found, flags := skew{client: client}, opts.Flags.FlagSet("feature gate")
	found.server, err = found.ask(ctx)
	if flags.Changed("emulated-version") {
		return found, nil
	}
	if err != nil {
		// A mistake in the configuration is not kept waiting for the server.
		if _, err := checkFile(klog.FromContext(ctx), opts.ConfigFile, outOfTree); err != nil {
			return found, err
		}
		if found.server, err = found.await(ctx); err != nil {
			return found, err
		}
	}
	own := opts.ComponentGlobalsRegistry.EffectiveVersionFor(compatibility.DefaultKubeComponent).EmulationVersion()
	switch oldest := own.SubtractMinor(emulatedMinors); {
	case found.server.LessThan(oldest):
		return found, fmt.Errorf("the API server at %s is Kubernetes %s, and this muster needs %s or later: it is built from %s, which can emulate only %d minor versions back",
			restConfig.Host, found.server, oldest, own, emulatedMinors)
	case found.server.LessThan(own):
		return found, flags.Set("emulated-version", found.server.String())
	}
	return found, nil
}

// kubeconfigOf does not load the configuration the usual way, which would read feature gates too early.
func kubeconfigOf(opts *options.Options) string {
	if opts.ConfigFile == "" {
		return opts.Deprecated.Kubeconfig
	}
	var file struct {
		ClientConnection struct{ Kubeconfig string }
	}
	if content, err := os.ReadFile(opts.ConfigFile); err == nil {
		_ = yaml.Unmarshal(content, &file) // setup reports a bad file
	}
	return file.ClientConnection.Kubeconfig
}

// await outlasts refusals too: a control plane that is starting has no RBAC rules yet.
func (s skew) await(ctx context.Context) (server *utilversion.Version, err error) {
	var reminded time.Time
	err = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		var err error
		if server, err = s.ask(ctx); err != nil && time.Since(reminded) > remindInterval {
			reminded = time.Now()
			klog.FromContext(ctx).Error(err, "Waiting for the API server to tell its version; set --emulated-version to start without it")
		}
		return err == nil, nil
	})
	return server, err
}

func (s skew) ask(ctx context.Context) (*utilversion.Version, error) {
	info, err := s.client.ServerVersionWithContext(ctx)
	if err != nil {
		return nil, err
	}
	return servedVersion(info)
}

// servedVersion is the version that a server behaves as. Managed clusters report a minor such as "34+".
func servedVersion(info *apiversion.Info) (*utilversion.Version, error) {
	for _, text := range []string{info.EmulationMajor + "." + info.EmulationMinor, info.Major + "." + info.Minor, info.GitVersion} {
		if version, err := utilversion.ParseMajorMinor(strings.TrimSuffix(text, "+")); err == nil && version.Major() > 0 {
			return version, nil
		}
	}
	return nil, fmt.Errorf("the API server's version %q cannot be read", info.GitVersion)
}

// gatedAPIs are what kube-scheduler watches only when a gate is on.
var gatedAPIs = []struct {
	gate     featuregate.Feature
	resource schema.GroupVersionResource
}{
	{features.DynamicResourceAllocation, schema.GroupVersionResource{Group: "resource.k8s.io", Version: "v1", Resource: "resourceclaims"}},
	{features.DRADeviceTaintRules, schema.GroupVersionResource{Group: "resource.k8s.io", Version: "v1", Resource: "devicetaintrules"}},
	{features.GenericWorkload, schema.GroupVersionResource{Group: "scheduling.k8s.io", Version: "v1beta1", Resource: "podgroups"}},
	{features.CompositePodGroup, schema.GroupVersionResource{Group: "scheduling.k8s.io", Version: "v1alpha3", Resource: "compositepodgroups"}},
}

// check logs the outcome once the gates are set, and fails where the scheduler would hang.
func (s skew) check(ctx context.Context, registry compatibility.ComponentGlobalsRegistry) error {
	if s.server == nil {
		return nil
	}
	logger, effective := klog.FromContext(ctx), registry.EffectiveVersionFor(compatibility.DefaultKubeComponent)
	emulated := effective.EmulationVersion()
	switch {
	case s.server.LessThan(emulated):
		logger.Error(nil, "--emulated-version is newer than the API server, which Kubernetes does not support", "apiServer", s.server.String(), "emulatedVersion", emulated.String())
	case emulated.AddMinor(1).LessThan(s.server):
		logger.Error(nil, "The API server is more than one minor version ahead, and newer fields of pods are ignored; upgrade muster or drop --emulated-version", "apiServer", s.server.String(), "emulatedVersion", emulated.String())
	default:
		logger.Info("Matched the API server's version", "apiServer", s.server.String(), "emulatedVersion", emulated.String())
	}
	gates := registry.FeatureGateFor(compatibility.DefaultKubeComponent)
	for _, api := range gatedAPIs {
		if gates.Enabled(api.gate) && s.lacks(ctx, api.resource) {
			return fmt.Errorf("the feature gate %s is on and needs %s of %s, which the API server (Kubernetes %s) does not serve: give muster the API server's --feature-gates and --emulated-version, or enable that API",
				api.gate, api.resource.Resource, api.resource.GroupVersion(), s.server)
		}
	}
	return nil
}

// lacks is false when the server gives no answer: the informers then keep trying.
func (s skew) lacks(ctx context.Context, resource schema.GroupVersionResource) bool {
	served, err := s.client.ServerResourcesForGroupVersionWithContext(ctx, resource.GroupVersion().String())
	if err != nil {
		return apierrors.IsNotFound(err)
	}
	return !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource })
}
