package adapter

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	declared "k8s.io/component-helpers/nodedeclaredfeatures/features"
	"k8s.io/kubernetes/pkg/features"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	schedulerqueue "k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"

	"muster.dev/muster/pkg/sandbox/with"
)

// reviewed compares a list of Kubernetes' names with the one in testdata, which someone has read with the question in mind.
func reviewed(t *testing.T, file string, names []string, question string) {
	t.Helper()
	content, err := os.ReadFile("testdata/" + file)
	require.NoError(t, err)
	known, current := sets.New(strings.Fields(string(content))...), sets.New(names...)
	assert.Empty(t, sets.List(current.Difference(known)), "%s Then add them to testdata/%s.", question, file)
	assert.Empty(t, sets.List(known.Difference(current)), "These are gone: see what relied on them, then drop them from testdata/%s.", file)
}

// With this gate on, kube-scheduler evicts for a running pod's resize, by a path that knows no gang or queue.
func TestPreemptionForResizesIsOffByDefault(t *testing.T) {
	assert.False(t, utilfeature.DefaultFeatureGate.Enabled(features.InPlacePodVerticalScalingSchedulerPreemption),
		"queueObserver.Add drops such pods, so users would expect evictions that muster does not make")
}

func TestEveryMethodOfTheCacheAndTheQueueIsReviewed(t *testing.T) {
	var methods []string
	for _, kind := range []reflect.Type{reflect.TypeFor[schedulercache.Cache](), reflect.TypeFor[schedulerqueue.SchedulingQueue]()} {
		for method := range kind.Methods() {
			methods = append(methods, kind.Name()+"."+method.Name)
		}
	}
	reviewed(t, "methods.txt", methods, "Do these change a node's pods, or queue a pod, without the adapter's knowledge?")
}

func TestEveryPluginOfKubernetesIsReviewed(t *testing.T) {
	names := sets.KeySet(plugins.NewInTreeRegistry())
	reviewed(t, "plugins.txt", sets.List(names), "Which of the sets in plugins.go do these belong in, and do they bind or evict?")
	assert.True(t, names.IsSuperset(knownPreFilters.Union(localScorers).Union(claimScorers)))
}

func fieldsOf(kind reflect.Type, found sets.Set[string]) {
	for kind.Kind() == reflect.Pointer || kind.Kind() == reflect.Slice {
		kind = kind.Elem()
	}
	if kind.Kind() != reflect.Struct || kind.PkgPath() != reflect.TypeFor[v1.Pod]().PkgPath() {
		return
	}
	for field := range kind.Fields() {
		found.Insert(kind.Name() + "." + field.Name)
		fieldsOf(field.Type, found)
	}
}

// NodeDeclaredFeatures may come to read any field, and a field that ShapeOf drops would then give one pod another's answer.
func TestEveryFieldThatShapesLeaveOutIsReviewed(t *testing.T) {
	found := sets.New[string]()
	for _, dropped := range []any{v1.ConfigMapVolumeSource{}, v1.SecretVolumeSource{}, v1.ProjectedVolumeSource{}, v1.DownwardAPIVolumeSource{},
		v1.PersistentVolumeClaimVolumeSource{}, v1.PodResourceClaim{}, v1.PodSchedulingGroup{}, v1.EnvVar{}, v1.EnvFromSource{}} {
		fieldsOf(reflect.TypeOf(dropped), found)
	}
	reviewed(t, "dropped-fields.txt", sets.List(found), "Does a node-local plugin read these? If so, ShapeOf must keep them.")
}

func TestEveryFeatureThatNodesDeclareIsReviewed(t *testing.T) {
	var names []string
	for _, feature := range declared.AllFeatures {
		names = append(names, feature.Name())
	}
	reviewed(t, "declared-features.txt", names, "Are these inferred from a field that ShapeOf drops?")
}

func TestWhichPodsShareAShape(t *testing.T) {
	container := func(change func(*v1.Container)) with.PodOption {
		return with.PodFunc(func(pod *v1.Pod) { change(&pod.Spec.Containers[0]) })
	}
	claim := func(name string) with.PodOption {
		return with.PodFunc(func(pod *v1.Pod) {
			pod.Spec.Volumes = []v1.Volume{{Name: name, VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}}
		})
	}
	alike := []string{"command", "environment", "label", "claim"}
	for name, option := range map[string]with.PodOption{
		"command":     container(func(c *v1.Container) { c.Command = []string{"train"} }),
		"environment": container(func(c *v1.Container) { c.Env = []v1.EnvVar{{Name: "RANK", Value: "1"}} }),
		"label":       with.Label("rank", "1"),
		"claim":       claim("other"),
		"port":        container(func(c *v1.Container) { c.Ports = []v1.ContainerPort{{HostPort: 80}} }),
		"request":     with.GPUs(1),
		"image":       with.Image("other"),
		"selector":    with.NodeSelector("model", "h100"),
		"toleration":  with.Toleration("reserved"),
		"namespace":   with.Namespace("other"),
		"controller":  with.Owner("DaemonSet", "agent"),
	} {
		same := ShapeOf(with.NewPod("a", claim("data"))) == ShapeOf(with.NewPod("b", claim("data"), option))
		assert.Equal(t, slices.Contains(alike, name), same, name)
	}
}
