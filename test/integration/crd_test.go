package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	scheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// repeated joins copies of a format, each with its number.
func repeated(count int, format string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ", ")
}

func TestQueueCRD(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	apply := func(name, spec string) error {
		return c.Sandbox.Apply(t.Context(), fmt.Appendf(nil, "apiVersion: muster.dev/v1alpha1\nkind: Queue\nmetadata: {name: %s}\nspec: {%s}", name, spec))
	}
	const badAmount, above = "must be a quantity that is not negative", "a guarantee must not be above its limit"

	for spec, words := range map[string][]string{
		`limit: {cpu: -1}`:                                                   {"spec.limit[cpu]", badAmount},
		`guaranteed: {cpu: "-500m"}`:                                         {"spec.guaranteed[cpu]", badAmount},
		`guaranteed: {memory: 4GB}, limit: {memory: 8Gi}`:                    {"spec.guaranteed[memory]", badAmount},
		`guaranteed: {cpu: 1}, limit: {cpu: "1e999999999"}`:                  {"spec.limit[cpu]", badAmount},
		`limit: {cpu: ""}`:                                                   {"spec.limit[cpu]", badAmount},
		`flavors: [{name: a, limit: {cpu: -1}}]`:                             {"spec.flavors[0].limit[cpu]", badAmount},
		`guaranteed: {nvidia.com/gpu: 9}, limit: {nvidia.com/gpu: 8}`:        {"spec.guaranteed", above + ": nvidia.com/gpu"},
		`guaranteed: {cpu: 2001m, pods: 1}, limit: {cpu: 2, pods: 1}`:        {above + ": cpu"},
		`guaranteed: {cpu: 10}, limit: {cpu: "9"}`:                           {above + ": cpu"},
		`guaranteed: {memory: 1Gi}, limit: {memory: 1G}`:                     {above + ": memory"},
		`flavors: [{name: a, guaranteed: {cpu: "2"}, limit: {cpu: 1}}]`:      {"spec.flavors[0].guaranteed", above + ": cpu"},
		`flavors: [{name: a}, {name: a}]`:                                    {"duplicate", `"a"`},
		`first: [train]`:                                                     {"spec.first[0]", "namespace/name"},
		`first: [a/b, a/b]`:                                                  {"spec.first", "uplicate"},
		`perUser: {label: "the user"}`:                                       {"spec.perUser.label", "key of a label"},
		`perUser: {limit: {cpu: -1}}`:                                        {"spec.perUser.limit[cpu]", badAmount},
		`weight: 0`:                                                          {"spec.weight", "greater than or equal to 1"},
		`policy: Fastest`:                                                    {"spec.policy", "StrictFIFO"},
		`namespaceSelector: {matchExpressions: [{key: a, operator: Equal}]}`: {"operator", "DoesNotExist"},
		`namespaceSelector: {matchExpressions: [{key: a, operator: In}]}`:    {"In and NotIn need values"},
	} {
		err := apply("refused", spec)
		for _, word := range words {
			assert.ErrorContains(t, err, word, spec)
		}
	}
	assert.ErrorContains(t, apply(strings.Repeat("q", 64), ""), "at most 63 characters")

	amounts := func(count int) string {
		return fmt.Sprintf("guaranteed: {%s}, limit: {%s}", repeated(count, "example.com/r%d: 1536Mi"), repeated(count, "example.com/r%d: 1536Gi"))
	}
	for name, spec := range map[string]string{
		"empty":        ``,
		"equal":        `guaranteed: {cpu: 2, memory: 1024Mi}, limit: {cpu: 2000m, memory: 1Gi}`,
		"zero":         `guaranteed: {cpu: 0}, limit: {cpu: "0"}`,
		"forms":        `guaranteed: {cpu: "0.5", memory: "1e9"}, limit: {cpu: ".75", memory: 9000000000000}`,
		"apart":        `guaranteed: {cpu: 8}, limit: {memory: 1}`,
		"steered":      `paused: true, first: [a/b.c], perUser: {label: example.com/user, limit: {cpu: 1}}`,
		"by-namespace": `perUser: {}`,
		"orphan":       `parent: nobody`,
		"itself":       `parent: itself`,
		"selector":     `namespaceSelector: {matchExpressions: [{key: a, operator: Exists}, {key: b, operator: NotIn, values: [c]}]}`,
		"largest":      amounts(64) + ", flavors: [" + repeated(64, "{name: f%d, "+amounts(64)+"}") + "]",
	} {
		require.NoError(t, apply(name, spec), name)
		// What the server accepts, the scheduler can read.
		queue := &v1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: name}}
		c.Refresh(queue)
		assert.Equal(t, new(int32(1)), queue.Spec.Weight)
		assert.Equal(t, new(true), queue.Spec.Reclaimable)
		assert.Equal(t, v1alpha1.BestEffortFIFO, queue.Spec.Policy)
	}
}

func TestPodGroupCRD(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	apply := func(spec string) error {
		return c.Sandbox.Apply(t.Context(), fmt.Appendf(nil, "apiVersion: scheduling.x-k8s.io/v1alpha1\nkind: PodGroup\nmetadata: {name: g}\nspec: {%s}", spec))
	}
	assert.NoError(t, apply(``))
	assert.NoError(t, apply(`minMember: 0`))
	assert.ErrorContains(t, apply(`minMember: -1`), "spec.minMember")
	for _, amount := range []string{`-1`, `"-1"`, `lots`, `"1e999999999"`} {
		assert.ErrorContains(t, apply(`minResources: {cpu: `+amount+`}`), "spec.minResources.cpu", amount)
	}

	// No field of scheduler-plugins' type is pruned.
	group := with.NewGroup("whole", 2, with.GPUs(8))
	group.Spec.ScheduleTimeoutSeconds = new(int32(10))
	spec := *group.Spec.DeepCopy()
	c.Create(group)
	c.Patch(group, `{"status": {"phase": "Running", "occupiedBy": "a", "running": 1, "succeeded": 2, "failed": 3,
		"scheduleStartTime": "2026-01-01T00:00:00Z"}}`, "status")
	assert.Equal(t, spec, group.Spec)
	assert.NotZero(t, group.Status.ScheduleStartTime)
	assert.Equal(t, scheduling.PodGroupStatus{
		Phase: scheduling.PodGroupRunning, OccupiedBy: "a", Running: 1, Succeeded: 2, Failed: 3, ScheduleStartTime: group.Status.ScheduleStartTime,
	}, group.Status)
}

func TestChargingPolicy(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Node("n")
	pods := c.Client.CoreV1().Pods(metav1.NamespaceDefault)
	c.Pod("pending", with.Queue("a"))
	c.Pod("foreign", with.Queue("a"), with.OnNode("n"))
	c.Pod("copied", with.Queue("a"), with.OnNode("n"), with.Annotation(v1alpha1.ChargedQueueAnnotation, "a/another-pod"))
	c.Pod("unlabelled", with.OnNode("n"))
	charged := c.Pod("charged", with.Queue("a"))
	require.NoError(t, pods.Bind(t.Context(), &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: charged.Name, Annotations: map[string]string{
			v1alpha1.ChargedQueueAnnotation: "a/" + string(charged.UID), v1alpha1.StartMinimumAnnotation: "2",
		}},
		Target: v1.ObjectReference{Kind: "Node", Name: "n"},
	}, metav1.CreateOptions{}))

	const relabel = `"labels": {"muster.dev/queue": "b"}`
	for _, test := range []struct{ pod, change, refusal string }{
		{"charged", `"annotations": {"muster.dev/charged-queue": "b"}`, "muster.dev/charged-queue"},
		{"charged", `"annotations": {"muster.dev/charged-queue": null}`, "muster.dev/charged-queue"},
		{"charged", `"annotations": {"muster.dev/start-minimum": "1"}`, "muster.dev/start-minimum"},
		{"charged", `"annotations": {"muster.dev/charged-user": "user=b"}`, "muster.dev/charged-user"},
		{"charged", `"annotations": null`, "set by the scheduler"},
		{"pending", `"annotations": {"muster.dev/charged-queue": ""}`, "muster.dev/charged-queue"},
		{"pending", `"annotations": {"muster.dev/start-minimum": "1"}`, "muster.dev/start-minimum"},
		{"foreign", relabel, "label muster.dev/queue"},
		{"foreign", `"labels": null`, "label muster.dev/queue"},
		{"copied", relabel, "label muster.dev/queue"},
		{"charged", relabel, ""},
		{"charged", `"annotations": {"note": "x"}`, ""},
		{"pending", relabel, ""},
		{"unlabelled", relabel, ""},
		{"foreign", `"labels": {"note": "x"}`, ""},
	} {
		for _, subresource := range [][]string{nil, {"status"}} {
			_, err := pods.Patch(t.Context(), test.pod, types.MergePatchType, []byte(`{"metadata": {`+test.change+`}}`),
				metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, subresource...)
			if test.refusal == "" {
				assert.NoError(t, err, test)
			} else {
				assert.ErrorContains(t, err, test.refusal, test)
			}
		}
	}
}
