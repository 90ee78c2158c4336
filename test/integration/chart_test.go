package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/pkg/version"
	"muster.dev/muster/test/harness"
)

const releaseName, releaseNamespace = "muster", "muster-system"

// helm runs Helm on a copy of the chart, which stands in its arguments as CHART.
func helm(t *testing.T, kubeconfig string, args ...string) (string, error) {
	t.Helper()
	if _, err := exec.LookPath("helm"); err != nil {
		require.NotEqual(t, "1", os.Getenv("MUSTER_REQUIRE_TOOLS"), "helm is not installed")
		t.Skip("helm is not installed: see https://helm.sh/docs/intro/install/")
	}
	home := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(home, "CHART"), os.DirFS(filepath.Join(checkout, "manifests", "chart"))))
	command := exec.CommandContext(t.Context(), "helm", append(args, "--namespace", releaseNamespace)...)
	command.Dir, command.Env = home, []string{"HOME=" + home, "KUBECONFIG=" + kubeconfig}
	output, err := command.CombinedOutput()
	return string(output), err
}

// chartCluster has none of muster's plain manifests.
type chartCluster struct {
	*harness.Cluster
	t *testing.T
}

func newChartCluster(t *testing.T) chartCluster {
	t.Helper()
	output, err := helm(t, os.DevNull, "version")
	require.NoError(t, err, output)
	c := harness.New(t, harness.NoManifests(), func(o *sandbox.Options) { o.SkipOpenAPI = false })
	c.Namespace(releaseNamespace, with.Label("pod-security.kubernetes.io/enforce", "restricted"))
	return chartCluster{c, t}
}

func (c chartCluster) helm(args ...string) {
	c.t.Helper()
	output, err := helm(c.t, c.Sandbox.AdminKubeconfig, args...)
	require.NoError(c.t, err, output)
}

func (c chartCluster) install(values ...string) {
	c.t.Helper()
	args := []string{"upgrade", "--install", releaseName, "./CHART"}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	c.helm(args...)
}

func (c chartCluster) deployment() *appsv1.Deployment {
	c.t.Helper()
	deployment, err := c.Client.AppsV1().Deployments(releaseNamespace).Get(c.t.Context(), releaseName, metav1.GetOptions{})
	require.NoError(c.t, err)
	return deployment
}

// admit returns a pod as the API server would store it.
func (c chartCluster) admit(pod *v1.Pod) *v1.Pod {
	c.t.Helper()
	pod, err := c.Client.CoreV1().Pods(pod.Namespace).Create(c.t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(c.t, err)
	return pod
}

func (c chartCluster) ownPod() *v1.Pod {
	template := c.deployment().Spec.Template
	template.Name, template.Namespace = "own", releaseNamespace
	return &v1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

// startReplica plays the kubelet for one of the Deployment's pods: its account, arguments, ConfigMap and probes.
func (c chartCluster) startReplica(program string) *schedulerProcess {
	c.t.Helper()
	pod := c.admit(c.ownPod()).Spec
	container := pod.Containers[0]
	kubeconfig, err := c.Sandbox.ServiceAccountKubeconfig(c.t.Context(), releaseNamespace, pod.ServiceAccountName)
	require.NoError(c.t, err)
	config, err := c.Client.CoreV1().ConfigMaps(releaseNamespace).Get(c.t.Context(), pod.Volumes[0].ConfigMap.Name, metav1.GetOptions{})
	require.NoError(c.t, err)
	mounted := filepath.Dir(configConnectingWith(c.t, []byte(config.Data["config.yaml"]), kubeconfig))
	args := []string{"--authentication-kubeconfig=" + kubeconfig, "--authorization-kubeconfig=" + kubeconfig}
	for _, arg := range container.Args {
		args = append(args, strings.Replace(arg, container.VolumeMounts[0].MountPath, mounted, 1))
	}
	replica := startSchedulerProcess(c.t, program, args...)
	replica.passesProbes(container)
	return replica
}

// besideStock installs the chart on six full nodes of inference, whose evicted pods the stock scheduler places again.
func besideStock(t *testing.T) (c chartCluster, startReplica func() *schedulerProcess) {
	t.Helper()
	muster, stock := schedulerPrograms(t)
	t.Parallel()
	c = newChartCluster(t)
	c.install("extraSchedulerNames={volcano}")
	prefersSmallNodes := with.PodFunc(func(pod *v1.Pod) {
		small := v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{{Key: "small", Operator: v1.NodeSelectorOpExists}}}
		pod.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []v1.PreferredSchedulingTerm{{Weight: 100, Preference: small}},
		}}
	})
	for _, node := range c.Nodes("n", 6, with.GPUs(8)) {
		c.Pods("inference-"+node, 2, with.GPUs(4), with.Priority(1_200_000), with.OnNode(node), prefersSmallNodes)
	}
	c.Control("inference")
	startSchedulerProcess(t, stock, "--kubeconfig="+c.Sandbox.SchedulerKubeconfig)
	c.Ready()
	return c, func() *schedulerProcess { return c.startReplica(muster) }
}

func TestChartBacksOffWhenTheStockSchedulerTakesTheRoom(t *testing.T) {
	c, startReplica := besideStock(t)
	// One victim lingers, so the other's replacement has only the cleared room to go to.
	c.Remove("inference-n0-0")
	c.Pod("lingers", with.GPUs(4), with.OnNode("n0"), with.ExitAfter(time.Hour))
	startReplica()
	c.Pod("train", with.GPUs(8), with.Priority(1_300_000), with.Scheduler("muster"), with.NodeSelector(v1.LabelHostname, "n0"))
	c.Until("the room is cleared a second time", func() bool { return len(c.Evicted("inference")) >= 2 })
	c.Stays(10*time.Second, "a third try waits for 20 s", func() bool { return len(c.Evicted("inference")) == 2 })

	c.Binds("inference", 11)
	c.Node("small", with.GPUs(4), with.Label("small", ""))
	c.Remove("lingers")
	c.Binds("train", 1)
	c.Binds("inference", 11)
	c.Evicts(4)
}

func TestChartPreemptsBesideTheStockScheduler(t *testing.T) {
	c, startReplica := besideStock(t)
	c.Nodes("small", 8, with.GPUs(4), with.Label("small", ""))
	leader := startReplica()
	leader.logs("acquired lease")
	standby := startReplica()

	c.Queue("training", with.Limit(32))
	c.Gang("train", 4, with.GPUs(8), with.Priority(1_300_000), with.Queue("training"), with.Scheduler("muster"))
	c.Binds("train", 4)
	c.Evicts(8)
	c.Binds("inference", 12)

	assert.Zero(t, leader.terminate())
	c.Pod("after-failover", with.Scheduler("volcano"))
	c.Binds("after-failover", 1)
	c.Evicts(8)
	for line := range strings.Lines(leader.log() + standby.log()) {
		// The cluster's own role has Kubernetes' PodGroups only where their gate is on.
		if !strings.Contains(line, "podgroups.scheduling.k8s.io") {
			assert.NotContains(t, line, "is forbidden")
		}
	}
	lease, err := c.Client.CoordinationV1().Leases(releaseNamespace).Get(t.Context(), releaseName, metav1.GetOptions{})
	require.NoError(t, err)
	assert.Positive(t, *lease.Spec.LeaseTransitions)
}

func TestChartRoutesChosenNamespaces(t *testing.T) {
	t.Parallel()
	c := newChartCluster(t)
	c.Namespace("listed")
	c.Namespace("selected", with.Label("team", "ml"))
	c.install(fmt.Sprintf("routing.namespaces={listed,kube-system,%s}", releaseNamespace), "routing.namespaceSelector.matchLabels.team=ml")
	schedulerOf := func(namespace string, options ...with.PodOption) string {
		return c.admit(with.NewPod("pod", append(options, with.Namespace(namespace))...)).Spec.SchedulerName
	}
	c.Until("both namespaces are routed", func() bool { return schedulerOf("listed") == "muster" && schedulerOf("selected") == "muster" })

	assert.Equal(t, "another", schedulerOf("listed", with.Scheduler("another")))
	assert.Equal(t, v1.DefaultSchedulerName, schedulerOf("listed", with.OnNode("n0")))
	assert.Equal(t, v1.DefaultSchedulerName, schedulerOf("default"))
	assert.Equal(t, v1.DefaultSchedulerName, schedulerOf("kube-system"))
	assert.Equal(t, v1.DefaultSchedulerName, c.admit(c.ownPod()).Spec.SchedulerName)

	c.helm("uninstall", releaseName)
	c.Until("routing has ended", func() bool { return schedulerOf("listed") == v1.DefaultSchedulerName })
}

func TestChartUpgradesRollsBackAndKeepsQueues(t *testing.T) {
	t.Parallel()
	c := newChartCluster(t)
	c.Apply(volcanoCRDs)
	migrated{c.Cluster, t}.volcanoQueue("default", "weight: 7")

	c.install("volcano.createQueues=true", "pluginArgs.GPUPreemption.dryRun=true")
	c.Queue("own")
	first := c.deployment().Spec.Template
	c.install("volcano.createQueues=true", "pluginArgs.GPUPreemption.dryRun=false")
	assert.NotEqual(t, first, c.deployment().Spec.Template, "a new configuration restarts the pods")
	c.helm("rollback", releaseName)
	assert.Equal(t, first, c.deployment().Spec.Template)
	c.helm("uninstall", releaseName)

	assert.EqualValues(t, 1, fieldOf(t, c.Cluster, volcanoQueues, "", "root", "spec", "weight"))
	assert.EqualValues(t, 7, fieldOf(t, c.Cluster, volcanoQueues, "", "default", "spec", "weight"))
	c.Refresh(with.NewQueue("own"))
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	for value, says := range map[string]string{
		"replica=3":                               "replica",
		"podGroupCRD.enabled=false":               "enabled",
		"schedulerName=Not A Name":                "schedulerName",
		"image.digest=latest":                     "digest",
		"config.leaderElection.leaderElect=false": "leaderElect",
		"extraSchedulerNames={default-scheduler}": "would place the same pods",
		"volcano.createQueues=true":               "needs Volcano's CRDs",
		"routing.namespaces={ml}":                 "needs MutatingAdmissionPolicy",
	} {
		output, err := helm(t, os.DevNull, "template", "./CHART", "--kube-version=1.35.2-gke.100", "--set", value)
		require.Error(t, err, value)
		assert.Contains(t, output, says)
	}
}

func TestChartNamesThisRelease(t *testing.T) {
	t.Parallel()
	output, err := helm(t, os.DevNull, "show", "chart", "./CHART")
	require.NoError(t, err, output)
	assert.Subset(t, slices.Collect(strings.Lines(output)), []string{"version: " + version.Release + "\n", "appVersion: " + version.Release + "\n"})
}
