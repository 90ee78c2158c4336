package integration

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"muster.dev/muster/pkg/cli/steer"
	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

func TestBumpPauseAndResumeSteerTheScheduler(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Controllers(controlplane.Jobs, controlplane.Deployments))
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	c.Node("only", with.GPUs(8))
	c.Queue("lab")
	team := c.Queue("team", with.Parent("lab"), with.Limit(8))
	c.Pod("running", with.OnNode("only"), with.GPUs(8), with.Queue("team"))
	c.Start()
	c.Gang("older", 2, with.GPUs(4), with.Queue("team"))
	c.Says("older", "team")
	c.Job("deadline", 2, with.GPUs(4), with.Queue("team"), with.MinMember(2))
	c.Create(deploymentOf("serve", 2, with.GPUs(1), with.Queue("team")))
	c.Pod("queueless", with.GPUs(1))
	c.Says("deadline", "short of")
	c.Says("serve", "short of")
	first := func() []string {
		team.Spec.First = nil
		c.Refresh(team)
		return team.Spec.First
	}

	p.shows("bump deploy/serve", "Queue team puts deployment default/serve before other work")
	p.shows("bump job/deadline", "puts job default/deadline before")
	assert.False(t, pluginJSON[steer.Result](p, "bump gang/deadline").Changed)
	assert.Equal(t, []string{"default/deadline", "default/" + c.Find("serve")[0].OwnerReferences[0].Name}, first())
	p.shows("bump --undo deploy serve", "no longer puts")
	assert.Equal(t, []string{"default/deadline"}, first())
	assert.Equal(t, []string{"running", "deadline", "older"}, p.line("--queue team")[:3])
	c.Patch(team, `{"spec": {"first": ["default/deadline", "default/nightly-29000000", "default/nightly-report"]}}`)
	p.shows("bump --undo cj/nightly", "no longer puts")
	assert.Equal(t, []string{"default/deadline", "default/nightly-report"}, first())
	p.shows("bump --undo job/nightly-report", "no longer puts")
	for line, cause := range map[string]string{
		"bump running": "has no pod that waits", "bump queueless": "is in no queue", "bump gang/absent": "not found",
		"bump --undo gang/older": "no queue that you can see puts", "pause absent": `no Queue "absent"`,
	} {
		_, err := p.try(line)
		require.ErrorContains(t, err, cause, line)
	}

	p.shows("pause team", "Queue team is paused.")
	p.shows("pause team", "paused already")
	p.shows("pause lab", "Queue lab is paused.")
	p.shows("resume team", "Queue team is resumed. It still starts nothing, because lab above it is paused.")
	c.Says("deadline", `"lab", which is paused`)
	c.Remove("queueless")
	c.Finish("running")
	c.Waits("deadline")
	p.shows("resume lab", "Queue lab is resumed.")
	c.Binds("deadline", 2)
	assert.Equal(t, []string{"default/deadline"}, first(), "a pause leaves the rest of the spec alone")
}

func TestAnEditThatAnOldCRDDropsIsAnError(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	const fields = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/"
	crds := c.Sandbox.Dynamic.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	_, err := crds.Patch(t.Context(), "queues.muster.dev", types.JSONPatchType,
		[]byte(`[{"op": "remove", "path": "`+fields+`paused"}, {"op": "remove", "path": "`+fields+`first"}]`), metav1.PatchOptions{})
	require.NoError(t, err)
	c.Queue("team")
	c.Pod("waits", with.Queue("team"))
	c.Until("the old schema is in force", func() bool {
		_, err = p.try("pause team")
		return err != nil
	})
	require.ErrorContains(t, err, "dropped the edit")
	_, err = p.try("bump waits")
	assert.ErrorContains(t, err, "Its CRD is too old")
}

func TestAViewerGetsTrueAnswersAndSeesNoOtherTenant(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	drains, tainted := ownNodes(c, "drains", 2), ownNodes(c, "tainted", 1, with.Taint("theirs", v1.TaintEffectNoSchedule))
	open := ownNodes(c, "open", 1)
	team := c.Queue("team", with.Limit(8))
	secret := with.Namespace("other")
	c.Pod("secret-runs", secret, with.OnNode("drains0"), with.GPUs(6), with.Queue("team"))
	c.Start(harness.Args("Coscheduling", "reserveAfter: 1s"))
	c.Gang("secret-gang", 2, secret, with.GPUs(8), drains)
	admin, viewer := plugin{t, c.Sandbox.AdminKubeconfig}, plugin{t, c.Tenant("researcher", true)}
	c.Until("it has reserved", func() bool { return strings.Contains(admin.run("nodes"), "reserved for gang other/secret-gang") })
	c.Pod("limited", with.GPUs(4), with.Queue("team"), open)
	c.Pod("crowded", with.GPUs(1), drains)
	c.Pod("intolerant", with.GPUs(1), tainted)
	c.Pod("own", with.GPUs(2), open)
	c.Binds("own", 1)
	c.Until("the queue has its status", func() bool {
		c.Refresh(team)
		return team.Status.PendingPods == 1
	})
	c.Says("crowded", "held")
	c.Says("intolerant", "taint")

	for _, p := range []plugin{admin, viewer} {
		p.waitsFor("limited", why.QueueLimit, "2 more nvidia.com/gpu of quota in team (a limit of 10)")
		p.waitsFor("crowded", why.RoomHeld, "that work starts")
		p.waitsFor("intolerant", why.NoSuitableNode, "a toleration for the taint theirs")
		p.shows("queues", "team nvidia.com/gpu 6 - 8 4")
		p.shows("usage", "team 6")
	}
	admin.shows("why crowded", "reserved for gang other/secret-gang")
	c.Gang("wide", 3, with.GPUs(4), drains)
	c.Says("wide", "held")
	admin.shows("why gang/wide", "room for 2 of 3 pods", "reserved for gang other/secret-gang")
	admin.shows("why gang/secret-gang -n other", "nodes are kept for it while they drain: drains0 and drains1")
	admin.shows("nodes", "drains0 ######rr 0/8", "drains1 rrrrrrrr 0/8")
	viewer.shows("why crowded", "held for waiting work in another namespace")
	viewer.shows("queues -n other", "team nvidia.com/gpu 6")
	viewer.shows("nodes", "open0 ##??????", "may be used or free")
	for _, line := range []string{"jobs", "gangs", "queues team", "nodes", "usage", "why limited", "why crowded"} {
		assert.NotContains(t, viewer.run(line+" -o json"), "secret", line)
	}
	for line, cause := range map[string]string{
		"bump limited": "takes the rights to get and patch", "pause team": "cannot patch", "jobs -A": "you may not list pods in other namespaces",
		"why secret-runs -n other": "forbidden", "jobs -n other": "forbidden", "gangs -n other": "forbidden",
	} {
		_, err := viewer.try(line)
		assert.ErrorContains(t, err, cause, line)
	}
}
