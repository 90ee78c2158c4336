package integration

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/preflight"
	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// foreseen returns the pods that preflight says would be evicted, with the rule for each.
func (p plugin) foreseen() map[string]string {
	p.t.Helper()
	rules := map[string]string{}
	for _, eviction := range pluginJSON[preflight.Report](p, "preflight").Evictions {
		rules[strings.TrimPrefix(eviction.Pod, "default/")] = eviction.Rule
	}
	return rules
}

func TestRolesAndLeads(t *testing.T) {
	c := newScenes(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	serve, one := with.Gang("serve"), with.GPUs(1)

	c.scene("a gang waits for each role's members, and then for their room")
	c.Node("small", with.GPUs(4))
	c.Group("serve", 3)
	c.Pods("serve-prefill", 4, serve, one, with.Role("prefill", 1))
	c.Pod("serve-decode-0", serve, with.GPUs(4), with.Role("decode", 2))
	c.Start()
	c.refused("serve", "WaitingForGang", `role "decode" lacks 1`)
	p.waitsFor("pod/serve-prefill-0", why.MembersMissing, `1 more pod in role "decode"`)
	c.Pod("serve-decode-1", serve, with.GPUs(4), with.Role("decode", 2))
	c.refused("serve", "Unschedulable")
	p.shows("why pod/serve-prefill-0", `those must include 2 of role "decode" and 1 of role "prefill"`)
	c.Node("large", with.GPUs(6))
	c.Binds("serve-decode", 2)
	c.Binds("serve-prefill", 2)

	c.scene("only a role's spare members go singly, also after a restart")
	c.Node("n", with.GPUs(5))
	c.Group("serve", 2)
	c.running("serve-prefill-0", "n", 2, serve, with.Role("prefill", 1), with.StartedAgo(time.Hour))
	c.running("serve-prefill-1", "n", 2, serve, with.Role("prefill", 1))
	c.running("serve-decode", "n", 1, serve, with.Role("decode", 1))
	c.Pod("first", one, with.Priority(10))
	assert.Len(t, p.foreseen(), 1)
	assert.NotContains(t, p.foreseen(), "serve-decode")
	c.Start()
	c.Binds("first", 1)
	c.evicted("serve-prefill-1")
	c.Restart()
	c.Pod("second", with.GPUs(2), with.Priority(10))
	c.Binds("second", 1)
	c.evictsOnly("serve-prefill-0", "serve-prefill-1", "serve-decode")

	c.scene("a master that is made last is in the minimum, and goes only with its gang")
	c.Node("n", with.GPUs(3))
	c.Group("train", 2)
	c.Start()
	c.Pods("train-worker", 3, with.Gang("train"), one, with.Label("training.kubeflow.org/replica-type", "worker"))
	c.Pod("train-master", with.Gang("train"), one, with.Label("training.kubeflow.org/replica-type", "master"))
	c.Binds("train", 3)
	c.Binds("train-master", 1)
	c.Pod("first", one, with.Priority(10))
	c.Binds("first", 1)
	c.Binds("train-master", 1)
	c.Pod("second", one, with.Priority(10))
	c.Binds("second", 1)
	c.Binds("train", 0)
}

func TestMembersAboveTheMinimum(t *testing.T) {
	c := newScenes(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}

	c.scene("they preempt with their own priority")
	c.Node("n", with.GPUs(4))
	c.running("low", "n", 1)
	c.running("equal", "n", 1, with.Priority(10))
	c.Group("elastic", 2)
	c.Pods("elastic", 2, with.Gang("elastic"), with.GPUs(1), with.Priority(10), with.OnNode("n"))
	c.Pods("elastic-spare", 3, with.Gang("elastic"), with.GPUs(1), with.Priority(10))
	assert.Equal(t, map[string]string{"low": "priority"}, p.foreseen())
	c.Start()
	c.Binds("elastic", 3)
	c.evictsOnly("low")

	c.scene("queues take turns at the spare room")
	c.Node("n", with.GPUs(12))
	for _, name := range []string{"a", "b"} {
		c.Queue(name)
		c.Group(name, 2)
		c.Pods(name, 10, with.Gang(name), with.GPUs(1), with.Queue(name))
	}
	c.Start()
	c.Binds("a", 6)
	c.Binds("b", 6)
}

func TestAGroupsPriorityClass(t *testing.T) {
	t.Parallel()
	c := newMigrated(t)
	c.Apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: allowed}, value: 100}")
	c.Apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: guarded}, value: 1000}")
	c.Node("n", with.GPUs(2))
	c.Pod("resident", with.GPUs(2), with.Priority(10), with.OnNode("n"))
	c.Start(harness.Args("Coscheduling", "groupPriorityClasses: [allowed]"))
	submit := func(name, class string) {
		c.volcanoGroup(name, "minMember: 2, priorityClassName: "+class)
		c.Pods(name, 2, with.GPUs(1), with.Annotation("scheduling.k8s.io/group-name", name))
	}
	submit("cheat", "guarded")
	c.Reports("cheat", "PriorityClassIgnored", "groupPriorityClasses")
	c.Says("cheat", "Unschedulable")
	assert.Empty(t, c.Evicted(""))
	submit("train", "allowed")
	c.Binds("train", 2)

	c.Restart()
	c.Pod("below", with.GPUs(1), with.Priority(50))
	c.Waits("below")
	c.Pod("above", with.GPUs(1), with.Priority(500))
	c.Binds("above", 1)
	assert.Equal(t, []string{"resident", "train-0", "train-1"}, c.Evicted(""))
}

func TestVolcanosSubGroupsAreMinimums(t *testing.T) {
	t.Parallel()
	c := newMigrated(t)
	c.Node("n", with.GPUs(2))
	c.start()
	c.volcanoGroup("ray", "minMember: 2, subGroupPolicy: [{name: hosts, subGroupSize: 2, minSubGroups: 1, matchLabelKeys: [replica]}]")
	host := func(name, replica string) {
		c.Pod(name, with.GPUs(1), with.Label("replica", replica), inVolcanoGroup("ray", ""))
	}
	host("ray-a-0", "a")
	host("ray-b-0", "b")
	c.Says("ray", v1alpha1.ReasonWaitingForGang, "hosts")
	host("ray-b-1", "b")
	c.Binds("ray-b", 2)
	c.Says("ray-a", v1alpha1.ReasonWaitingForGang, `segment "hosts/a" lacks 1`)
	host("ray-a-1", "a")
	c.Says("ray-a", v1.PodReasonUnschedulable)
}
