package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/pkg/sandbox/with"
)

// No volume controller runs, so the test completes each binding that the scheduler begins.
func TestGangWithLocalVolumes(t *testing.T) {
	c := newScenes(t)
	c.Apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: local}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}`)
	disk := func(node string) {
		c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {storageClassName: local, capacity: {storage: 1Gi},
  accessModes: [ReadWriteOnce], local: {path: /data}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[1]s]}]}]}}}}`, node))
		c.Patch(&v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: node}}, `{"status": {"phase": "Available"}}`, "status")
	}
	claimed := func() map[string]string {
		volumes, err := c.Client.CoreV1().PersistentVolumes().List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		byClaim := map[string]string{}
		for _, volume := range volumes.Items {
			if volume.Spec.ClaimRef != nil {
				byClaim[volume.Spec.ClaimRef.Name] = volume.Name
			}
		}
		return byClaim
	}
	c.Nodes("n", 3, with.GPUs(8))
	disk("n1")
	c.Group("train", 2)
	for _, name := range []string{"train-0", "train-1"} {
		c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, namespace: default},
  spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name))
		c.Pod(name, with.GPUs(1), with.Gang("train"), with.PodFunc(func(pod *v1.Pod) {
			pod.Spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}}
		}))
	}
	c.Start()
	c.refused("train", "Unschedulable", "1 of the 2", "persistent volumes")
	require.Empty(t, claimed())

	disk("n2")
	c.Until("both volumes are claimed", func() bool { return len(claimed()) == 2 })
	for claim, volume := range claimed() {
		c.Patch(&v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: claim, Namespace: "default"}},
			fmt.Sprintf(`{"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": %q}}`, volume))
	}
	for claim, volume := range claimed() {
		c.bindsOn(claim, volume)
	}
}
