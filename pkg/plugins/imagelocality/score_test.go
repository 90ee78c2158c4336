package imagelocality

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/pkg/policy/imagename"
)

const gigabyte = 1_000_000_000

var digest = "@sha256:" + strings.Repeat("ab", 32)

func image(bytes int64, names ...string) v1.ContainerImage {
	return v1.ContainerImage{Names: names, SizeBytes: bytes}
}

func nodeWith(images ...v1.ContainerImage) *v1.Node {
	return &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}, Status: v1.NodeStatus{Images: images}}
}

func podWith(images ...string) *v1.Pod {
	pod := &v1.Pod{Status: v1.PodStatus{Phase: v1.PodPending}}
	for _, image := range images {
		pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Image: image})
	}
	return pod
}

func newPlugin() *Plugin { return &Plugin{index: newIndex(imagename.Normalizer{})} }

func score(t *testing.T, p *Plugin, pod *v1.Pod, node *v1.Node, placed ...*v1.Pod) int64 {
	t.Helper()
	info := framework.NewNodeInfo(placed...)
	info.SetNode(node)
	state := framework.NewCycleState()
	withoutPreScore, status := p.Score(t.Context(), state, pod, info)
	require.Nil(t, status)
	p.PreScore(t.Context(), state, pod, nil)
	points, status := p.Score(t.Context(), state, pod, info)
	require.Nil(t, status)
	require.Equal(t, points, withoutPreScore)
	return points
}

func TestScoreIsLinearInBytes(t *testing.T) {
	for bytes, want := range map[int64]int64{-1: 1, 0: 1, 50_000_000: 1, gigabyte: 7, 7.5 * gigabyte: 50, 15 * gigabyte: 100, 1 << 62: 100} {
		assert.Equal(t, want, score(t, newPlugin(), podWith("app"), nodeWith(image(bytes, "docker.io/library/app:latest"))), "%d bytes", bytes)
	}
}

func TestWhichImagesCount(t *testing.T) {
	node := nodeWith(image(5*gigabyte, "docker.io/library/app"+digest, "docker.io/library/app:1"), image(5*gigabyte, "model:1"), image(gigabyte, "<none>:<none>"))
	initContainer, volume := podWith("app:1"), podWith("app:1")
	initContainer.Spec.InitContainers = []v1.Container{{Image: "model:1"}}
	volume.Spec.Volumes = []v1.Volume{{}, {VolumeSource: v1.VolumeSource{Image: &v1.ImageVolumeSource{Reference: "model:1"}}}}
	for name, test := range map[string]struct {
		pod  *v1.Pod
		want int64
	}{
		"another tag":                     {podWith("app:2"), 0},
		"the tag with another digest":     {podWith("app:1@sha256:" + strings.Repeat("cd", 32)), 0},
		"another tag with the digest":     {podWith("app:2" + digest), 34},
		"tag and digest of one image":     {podWith("app:1", "app"+digest, "library/app:1"), 34},
		"an init container":               {initContainer, 67},
		"an image volume":                 {volume, 67},
		"a name that does not parse":      {podWith("<none>:<none>"), 0},
		"a good name beside a broken one": {podWith("NOT AN IMAGE", "app:1"), 34},
	} {
		assert.Equal(t, test.want, score(t, newPlugin(), test.pod, node), name)
	}
}

func TestPullInProgressCountsInPart(t *testing.T) {
	p, pulling := newPlugin(), podWith("docker.io/library/app:latest")
	assert.EqualValues(t, 1, score(t, p, podWith("app"), nodeWith(), pulling, pulling))
	assert.EqualValues(t, 0, score(t, p, podWith("other"), nodeWith(), pulling))
	assert.EqualValues(t, 7, score(t, p, podWith("app"), nodeWith(image(gigabyte, "app")), pulling), "the image is there already")

	deleted := pulling.DeepCopy()
	deleted.DeletionTimestamp = &metav1.Time{}
	assert.EqualValues(t, 0, score(t, p, podWith("app"), nodeWith(), deleted))

	for kind, want := range map[string]int64{"ReplicaSet": 0, "StatefulSet": 0, "Job": 1} {
		pod := podWith("app")
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Controller: new(true)}}
		assert.Equal(t, want, score(t, p, pod, nodeWith(), pulling), kind)
	}
}

func TestScoreGivesWayToPreferences(t *testing.T) {
	p, node := newPlugin(), nodeWith(image(15*gigabyte, "app"))
	spreads, attracts := podWith("app"), podWith("app")
	spreads.Spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{{WhenUnsatisfiable: v1.ScheduleAnyway}}
	attracts.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []v1.PreferredSchedulingTerm{{Weight: 1}}}}
	for _, pod := range []*v1.Pod{spreads, attracts} {
		assert.EqualValues(t, 2, score(t, p, pod, node))
		assert.EqualValues(t, 1, score(t, p, pod, nodeWith(image(1, "app"))))
		assert.EqualValues(t, 0, score(t, p, pod, nodeWith(), podWith("app")))
	}

	node.Spec.Taints = []v1.Taint{{Key: "spot", Effect: v1.TaintEffectPreferNoSchedule}}
	pod := podWith("app")
	assert.EqualValues(t, 0, score(t, p, pod, node))
	pod.Spec.Tolerations = []v1.Toleration{{Key: "spot", Operator: v1.TolerationOpExists}}
	assert.EqualValues(t, 100, score(t, p, pod, node))
}

func TestScoreFollowsTheNodeItIsHanded(t *testing.T) {
	p, before, after := newPlugin(), nodeWith(image(gigabyte, "old")), nodeWith(image(gigabyte, "new"))
	for _, indexed := range []*v1.Node{before, after} {
		p.index.set(indexed)
		assert.EqualValues(t, 7, score(t, p, podWith("old"), before))
		assert.EqualValues(t, 0, score(t, p, podWith("old"), after))
		assert.EqualValues(t, 7, score(t, p, podWith("new"), after))
	}
}

func TestIndexFollowsNodeEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, node := newPlugin(), nodeWith(image(gigabyte, "app"))
		client := fake.NewClientset(node)
		factory := informers.NewSharedInformerFactory(client, 0)
		require.NoError(t, p.index.follow(factory.Core().V1().Nodes().Informer()))
		factory.Start(t.Context().Done())
		synctest.Wait()
		assert.Zero(t, testing.AllocsPerRun(1, func() { p.index.imagesOf(node) }), "an indexed node is not read again")

		require.NoError(t, client.CoreV1().Nodes().Delete(t.Context(), node.Name, metav1.DeleteOptions{}))
		synctest.Wait()
		assert.EqualValues(t, 7, score(t, p, podWith("app"), node), "a snapshot may outlive the node")
		assert.Empty(t, p.index.nodes)
	})
}

func TestAnImageOnlyBreaksTiesOnANodeThatRunsASibling(t *testing.T) {
	replica := func(namespace, image string) *v1.Pod {
		pod := podWith(image)
		pod.Namespace, pod.OwnerReferences = namespace, []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}}
		return pod
	}
	p, pod, node := newPlugin(), replica("shop", "web:1"), nodeWith(image(4*gigabyte, "web:1"))
	assert.EqualValues(t, 27, score(t, p, pod, node, replica("other", "web:1"), replica("shop", "db:1")))
	assert.EqualValues(t, 1, score(t, p, pod, node, replica("shop", "docker.io/library/web:1")))
}
