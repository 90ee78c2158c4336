package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"

	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

const podGroupCRD = "podgroups.scheduling.x-k8s.io"

var definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// schedulerPluginsCRD is that project's own definition, from its module.
func schedulerPluginsCRD(t *testing.T) string {
	t.Helper()
	module := strings.TrimSpace(outputIn(t, checkout, "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/scheduler-plugins"))
	crd, err := os.ReadFile(filepath.Join(module, "config", "crd", "bases", "scheduling.x-k8s.io_podgroups.yaml"))
	require.NoError(t, err)
	return string(crd)
}

func (c chartCluster) podGroupCRD() *unstructured.Unstructured {
	c.t.Helper()
	crd, err := c.Dynamic.Resource(definitions).Get(c.t.Context(), podGroupCRD, metav1.GetOptions{})
	require.NoError(c.t, err)
	return crd
}

// liveOutRelease upgrades the release, rolls it back and removes it, and checks after each step.
func (c chartCluster) liveOutRelease(check func()) {
	c.t.Helper()
	check()
	c.helm("upgrade", releaseName, "./CHART", "--reuse-values", "--set", "logLevel=3")
	check()
	c.helm("rollback", releaseName)
	check()
	c.helm("uninstall", releaseName)
	check()
}

func (c chartCluster) policies() (names []string) {
	c.t.Helper()
	list, err := c.Client.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().List(c.t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=muster"})
	require.NoError(c.t, err)
	for _, binding := range list.Items {
		_, err := c.Client.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(c.t.Context(), binding.Spec.PolicyName, metav1.GetOptions{})
		require.NoError(c.t, err)
		names = append(names, binding.Spec.PolicyName)
	}
	return names
}

var shippedPolicies = []string{"muster-charging", "muster-quota-gate"}

func TestChartLeavesThePodGroupsOfSchedulerPluginsAlone(t *testing.T) {
	t.Parallel()
	c := newChartCluster(t)
	c.Apply(schedulerPluginsCRD(t))
	group := c.Group("theirs", 2)
	theirs := c.podGroupCRD()
	c.install()
	c.liveOutRelease(func() {
		assert.Equal(t, theirs, c.podGroupCRD())
		c.Refresh(group)
	})
}

func TestChartCreatesThePodGroupAndLetsSchedulerPluginsTakeItOver(t *testing.T) {
	t.Parallel()
	c := newChartCluster(t)
	c.install()
	c.Until("PodGroups are served", func() bool {
		_, err := c.Sandbox.Resource(schema.GroupVersionKind{Group: "scheduling.x-k8s.io", Kind: "PodGroup"}, "")
		return err == nil
	})
	group := c.Group("ours", 2)
	c.Apply(schedulerPluginsCRD(t))
	theirs := c.podGroupCRD().Object["spec"]
	c.liveOutRelease(func() {
		assert.Equal(t, theirs, c.podGroupCRD().Object["spec"])
		c.Refresh(group)
	})
}

func TestChartKeepsItsOwnPoliciesUntilItIsRemoved(t *testing.T) {
	t.Parallel()
	c := newChartCluster(t)
	for range 2 {
		c.install()
		assert.Equal(t, shippedPolicies, c.policies())
	}
	c.helm("uninstall", releaseName)
	assert.Empty(t, c.policies())
}

// The sandbox has the plain manifests, as does a cluster that moves from them to Helm.
func TestChartInstallsOnTheSandbox(t *testing.T) {
	t.Parallel()
	output, err := helm(t, os.DevNull, "version")
	require.NoError(t, err, output)
	c := chartCluster{harness.New(t, func(o *sandbox.Options) {
		o.SkipOpenAPI, o.Controllers = false, []controlplane.Controller{controlplane.Deployments}
	}), t}
	c.Nodes("n", 2, with.GPUs(8))
	c.Start()
	c.helm("install", releaseName, "./CHART", "--create-namespace", "--wait")
	assert.EqualValues(t, 2, c.deployment().Status.ReadyReplicas)
	c.liveOutRelease(func() { assert.Equal(t, shippedPolicies, c.policies()) })

	c.Queue("team")
	c.Gang("train", 2, with.GPUs(8), with.Queue("team"))
	c.Binds("train", 2)
}

func TestChartTemplateHasThePodGroupAsNoHook(t *testing.T) {
	t.Parallel()
	output, err := helm(t, os.DevNull, "template", "./CHART", "--no-hooks")
	require.NoError(t, err, output)
	assert.Contains(t, output, "name: "+podGroupCRD)
	output, err = helm(t, os.DevNull, "template", "./CHART", "--include-crds", "--set", "podGroupCRD.create=false")
	require.NoError(t, err, output)
	assert.NotContains(t, output, "name: "+podGroupCRD)
}

func TestTheShortNameOfQueueIsItsAlone(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	for _, other := range []struct{ group, kind, plural, shortNames string }{
		{"scheduling.volcano.sh", "Queue", "queues", "q, queue-v1beta1"},
		{"kueue.x-k8s.io", "LocalQueue", "localqueues", "queue, queues, lq"},
		{"kueue.x-k8s.io", "ClusterQueue", "clusterqueues", "cq"},
		{"scheduling.run.ai", "Queue", "queues", ""},
	} {
		crd := schemalessCRD(schema.GroupVersionResource{Group: other.group, Version: "v1", Resource: other.plural}, other.kind, "Cluster", "{}")
		c.Apply(strings.Replace(crd, "names: {", "names: {shortNames: ["+other.shortNames+"], ", 1))
	}
	// This is how kubectl reads a name.
	served := memory.NewMemCacheClient(c.Client.Discovery())
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(served), served, func(warning string) { t.Error(warning) })
	found, err := mapper.ResourcesFor(schema.GroupVersionResource{Resource: "mq"})
	require.NoError(t, err)
	assert.Equal(t, []schema.GroupVersionResource{{Group: "muster.dev", Version: "v1alpha1", Resource: "queues"}}, found)
}
