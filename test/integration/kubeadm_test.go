package integration

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeadmapi "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm"
	kubeadmplane "k8s.io/kubernetes/cmd/kubeadm/app/phases/controlplane"
	"k8s.io/kubernetes/cmd/kubeadm/app/util/staticpod"

	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/pkg/version"
	"muster.dev/muster/test/harness"
)

func TestKubeadmPatchTakesOverFromTheStockScheduler(t *testing.T) {
	muster, stock := schedulerPrograms(t)
	t.Parallel()
	shipped := filepath.Join(checkout, "manifests", "kubeadm")
	original := kubeadmplane.GetStaticPodSpecs(&kubeadmapi.ClusterConfiguration{
		KubernetesVersion: "v1.37.2",
		Scheduler:         kubeadmapi.ControlPlaneComponent{ExtraArgs: []kubeadmapi.Arg{{Name: "profiling", Value: "false"}}},
	}, &kubeadmapi.APIEndpoint{AdvertiseAddress: "127.0.0.1"}, nil)["kube-scheduler"]
	patched, err := staticpod.PatchStaticPod(&original, filepath.Join(shipped, "patches"), io.Discard)
	require.NoError(t, err)
	require.Len(t, patched.Spec.Containers, 1)
	container := patched.Spec.Containers[0]
	assert.Equal(t, "localhost/muster-scheduler:"+version.Release, container.Image)
	assert.Subset(t, container.Command, original.Spec.Containers[0].Command)
	assert.Subset(t, container.VolumeMounts, original.Spec.Containers[0].VolumeMounts)

	c := harness.New(t)
	patched.Spec.Priority = nil // admission fills it in
	_, err = c.Client.CoreV1().Pods(patched.Namespace).Create(t.Context(), patched, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(t, err)
	config, err := os.ReadFile(filepath.Join(shipped, "config.yaml"))
	require.NoError(t, err)
	onThisMachine := strings.NewReplacer("/etc/kubernetes/scheduler.conf", c.Sandbox.SchedulerKubeconfig, "/etc/kubernetes/muster", t.TempDir())
	require.NoError(t, os.WriteFile(onThisMachine.Replace("/etc/kubernetes/muster/config.yaml"), []byte(onThisMachine.Replace(string(config))), 0o600))
	start := func(program string, command []string) *schedulerProcess {
		var args []string
		for _, arg := range command[1:] {
			args = append(args, onThisMachine.Replace(arg))
		}
		return startSchedulerProcess(t, program, args...)
	}

	c.Nodes("n", 2, with.GPUs(8))
	before := start(stock, original.Spec.Containers[0].Command)
	c.Ready()
	after := start(muster, container.Command)
	after.passesProbes(container)
	c.Pod("by-name-volcano", with.Scheduler("volcano"))
	c.Pod("by-name-plugins", with.Scheduler("scheduler-plugins-scheduler"))
	c.Stays(harness.Moment, "nothing is bound, since the two share a lease", func() bool { return len(c.Placed("by-name")) == 0 })
	before.terminate()
	c.Binds("by-name", 2)
	c.Gang("train", 3, with.GPUs(8))
	c.Says("train", "nvidia.com/gpu")
	assert.Empty(t, c.Placed("train"))
}
