package operators

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/sandbox/with"
)

const (
	groupKey     = "leaderworkerset.sigs.k8s.io/group-key"
	revisionHash = "leaderworkerset.sigs.k8s.io/template-revision-hash"
)

// leaderWorkerSet is "llm". Each replica has a leader and two workers. Its texts are fields in YAML's flow style.
type leaderWorkerSet struct {
	replicas             int
	image, startupPolicy string
	// leader and worker are the metadata of the two templates, and pod is more of their specs.
	leader, worker, pod string
}

func (s leaderWorkerSet) String() string {
	return fmt.Sprintf(`
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: llm}
spec:
  replicas: %d
  startupPolicy: %s
  leaderWorkerTemplate:
    size: 3
    leaderTemplate: {metadata: {%s}, spec: {%[5]s, %[6]s}}
    workerTemplate: {metadata: {%[4]s}, spec: {%[5]s, %[6]s}}
`, s.replicas, cmp.Or(s.startupPolicy, "LeaderCreated"), s.leader, s.worker, podSpec("main", cmp.Or(s.image, "v1")), s.pod)
}

// replicaGang is the manual's metadata for a template.
func replicaGang(minimum int, moreAnnotations string) string {
	return fmt.Sprintf("labels: {muster.dev/min-member: '%d'}, annotations: {muster.dev/gang-by: '%s,%s', %s}", minimum, groupKey, revisionHash, moreAnnotations)
}

// gangedBy returns a set of one replica that is a gang, by labels or through the operator's Volcano provider.
func gangedBy(o operator) leaderWorkerSet {
	if o.gangScheduler == volcano.name {
		return leaderWorkerSet{replicas: 1, pod: "schedulerName: volcano"}
	}
	return leaderWorkerSet{replicas: 1, leader: replicaGang(3, ""), worker: replicaGang(3, "")}
}

var lwsProviders = []string{"", "volcano"}

func TestLeaderWorkerSet(t *testing.T) {
	withEachGangScheduler(t, lws, lwsProviders, func(t *testing.T, o operator) {
		c := newCluster(t, 2, o)
		spec := gangedBy(o)
		set := c.submit(spec.String())
		c.startsWhole("llm", 3)
		c.reports(set, "Available")
		c.yieldsAndResumes("llm", 3)
		c.restartsAfterLostMember("llm", "llm-0-2", 3)

		first := c.Sandbox.Placed("llm-0")
		c.addNodes(2)
		spec.replicas = 2
		c.submit(spec.String())
		c.startsWhole("llm-1", 3)
		c.stillRun(first)

		spec.image = "v2"
		c.submit(spec.String())
		c.runsImage("llm", 6, "v2")

		spec.replicas = 1
		c.shrinks("llm", 3, func() { c.submit(spec.String()) })
		c.reports(set, "Available")
		c.leavesNothing(set)
	})
}

// The old workers outlive their leader. If they counted for the new leader, it would take a node that its own workers cannot join.
func TestLeaderWorkerSetUpdateStartsEachRevisionWhole(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, lws)
	spec := gangedBy(lws)
	spec.worker = replicaGang(3, "sandbox.muster.dev/exit-after: 8s")
	c.submit(spec.String())
	c.Binds("llm", 3)

	spec.image = "v2"
	c.submit(spec.String())
	isNew := func(pod *v1.Pod) bool { return pod.Spec.Containers[0].Image == "example.com/v2" }
	c.Until("the new leader exists", func() bool { return slices.ContainsFunc(c.Find("llm"), isNew) })
	c.Until("the old workers are gone", func() bool {
		placed := slices.ContainsFunc(c.Sandbox.Placed("llm"), isNew)
		old := slices.ContainsFunc(c.Find("llm"), func(pod *v1.Pod) bool { return !isNew(pod) })
		require.False(t, placed && old, "the new leader was placed before its workers existed")
		return !old
	})
	c.runsImage("llm", 3, "v2")
}

func TestLeaderWorkerSetWhoseLeaderIsReadyFirst(t *testing.T) {
	withEachGangScheduler(t, lws, lwsProviders, func(t *testing.T, o operator) {
		c := newCluster(t, 2, o)
		spec := gangedBy(o)
		spec.startupPolicy = "LeaderReady"
		if o.gangScheduler == "" {
			spec.leader, spec.worker = "", replicaGang(2, "")
		}
		c.submit(spec.String())
		c.Until("the workers exist", func() bool { return len(c.Find("llm")) == 3 })
		c.Says("llm", "nvidia.com/gpu")
		// The provider's minimum is 1, so there each worker starts by itself.
		c.Binds("llm", map[string]int{"": 1, "volcano": 2}[o.gangScheduler])
		c.addNodes(1)
		c.Binds("llm", 3)
	})
}

func TestLeaderWorkerSetStaysInOneRack(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0, lws)
	c.addNodes(2, with.Label("rack", "a"))
	c.addNodes(2, with.Label("rack", "b"))

	// With its own setting, only the leader is made.
	exclusive := c.submit(strings.Replace(gangedBy(lws).String(),
		"{name: llm}", "{name: exclusive, annotations: {leaderworkerset.sigs.k8s.io/exclusive-topology: rack}}", 1))
	c.Says("exclusive", "WaitingForGang")
	c.Waits("exclusive")
	require.Len(t, c.Find("exclusive"), 1)
	c.Delete(exclusive)

	inOneRack := replicaGang(3, "muster.dev/required-topology: rack")
	c.submit(leaderWorkerSet{replicas: 1, leader: inOneRack, worker: inOneRack}.String())
	c.Waits("llm")
	c.addNodes(1, with.Label("rack", "b"))
	c.Binds("llm", 3)
	assert.Equal(t, []string{"n2", "n3", "n4"}, c.Placed("llm"))
}
