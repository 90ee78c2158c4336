package integration

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// waitsFor checks the cause, and the change that would start the subject.
func (p plugin) waitsFor(subject string, cause why.Cause, remedy string) {
	p.t.Helper()
	answer := pluginJSON[why.Answer](p, "why "+subject)
	assert.Equal(p.t, cause, answer.Cause, "%s: %+v", subject, answer)
	assert.Contains(p.t, strings.Join(answer.Remedies, "\n"), remedy, "%s: %+v", subject, answer)
}

// ownNodes makes nodes that no other case in the test uses, and returns the option that selects them.
func ownNodes(c *harness.Cluster, name string, count int, options ...with.NodeOption) with.PodOption {
	c.Nodes(name, count, append(options, with.GPUs(8), with.Label("pool", name))...)
	return with.NodeSelector("pool", name)
}

func TestWhyPodsOrMembersAreMissing(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Controllers(controlplane.Jobs, controlplane.ResourceQuotas))
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	c.Nodes("n", 2, with.GPUs(8))
	c.Quota("tight", "gpus", quotaGPUs(2))
	c.Quota("turns", "gpus", quotaGPUs(2))
	c.Start()

	c.Job("refused", 4, with.GPUs(1), with.MinMember(4), with.Namespace("tight"))
	c.Group("big", 4, with.GPUs(4), with.Namespace("turns"))
	c.Reports("big", "ResourceQuota")
	c.Job("big", 4, with.GPUs(1), with.Gang("big"), with.Namespace("turns"))
	suspended := with.NewJob("paused", 1)
	suspended.Spec.Suspend = new(true)
	c.Create(suspended)
	c.Job("classless", 2, with.PodFunc(func(pod *v1.Pod) { pod.Spec.RuntimeClassName = new("absent") }))
	c.Pod("gated", with.PodFunc(func(pod *v1.Pod) { pod.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "example.com/approval"}} }))
	c.Group("short", 3)
	c.Pods("short", 2, with.Gang("short"))
	c.Pod("groupless", with.Gang("absent"))
	c.Pod("typo", with.Gang("typo"), with.Label(v1alpha1.MinMemberLabel, "four"))
	c.Pod("elsewhere", with.Scheduler("absent"))
	c.Job("fine", 2)
	c.Reports("refused", "exceeded quota")
	c.Reports("classless", "FailedCreate")
	c.Says("refused", "2 of the 4")
	c.Binds("fine", 2)

	p.waitsFor("job/refused -n tight", why.PodsRefused, "room in ResourceQuota gpus for 2 more pods of requests.nvidia.com/gpu=1")
	p.shows("why gang/refused -n tight", "2 of 4 pods were never created: the ResourceQuota refused them")
	p.waitsFor("job/big -n turns", why.NotAdmitted, "a larger ResourceQuota in turns")
	p.waitsFor("gang/big -n turns", why.NotAdmitted, "a larger ResourceQuota in turns")
	p.waitsFor("job paused", why.Suspended, "resume")
	p.waitsFor("job/classless", why.PodsRefused, "that refusal")
	p.waitsFor("gated", why.Gated, "example.com/approval")
	p.waitsFor("pod/short-1", why.MembersMissing, "1 more pod, or a minimum of 2")
	p.waitsFor("groupless", why.InvalidGang, "create the PodGroup absent")
	p.waitsFor("typo", why.InvalidGang, "correct that label")
	p.waitsFor("elsewhere", why.NoAnswer, `a profile named "absent"`)
	p.shows("why job/fine", "is scheduled", "2 pods on nodes")
	c.Fail("fine")
	c.Until("the Job has counted its failures", func() bool { return strings.Contains(p.run("why job/fine"), "the Job counts 2 as failed") })
	for _, subject := range []string{"nothing", "job/nothing", "gang/nothing"} {
		_, err := p.try("why " + subject)
		assert.ErrorContains(t, err, `"nothing" not found in namespace "default"`)
	}
}

func TestWhyAQueueKeepsWorkWaiting(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	c.Nodes("n", 6, with.GPUs(8), with.Label("model", "h100"))
	vision := c.Queue("vision", with.Guaranteed(16), with.Limit(24))
	c.Gang("running", 2, with.GPUs(8), with.Queue("vision"), with.Namespace("other"))
	c.Queue("lab", with.Limit(4))
	c.Queue("child", with.Parent("lab"))
	c.Queue("flavored", with.Flavor("h100", "model", with.Limit(2)))
	c.Queue("strict", with.StrictFIFO())
	c.Queue("loop", with.Parent("pool"))
	c.Queue("pool", with.Parent("loop"))
	c.Queue("private", func(spec *v1alpha1.QueueSpec) {
		spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": "a"}}
	})
	c.Start()
	c.Binds("running", 2)
	c.Gang("train", 2, with.GPUs(8), with.Queue("vision"))
	c.Pod("nested", with.GPUs(6), with.Queue("child"))
	c.Pod("picky", with.GPUs(5), with.Queue("flavored"))
	c.Pod("first", with.GPUs(9), with.Queue("strict"), with.Priority(5))
	c.Says("first", "Insufficient")
	c.Pod("second", with.Queue("strict"))
	for _, queue := range []string{"absent", "loop", "private"} {
		c.Pod(queue, with.Queue(queue))
	}
	for _, prefix := range []string{"train", "nested", "picky", "second", "absent", "loop", "private"} {
		c.Says(prefix, v1alpha1.ReasonWaitingForQueue)
	}

	p.waitsFor("train-0", why.QueueLimit, "8 more nvidia.com/gpu of quota in vision (a limit of 32)")
	p.waitsFor("nested", why.QueueLimit, "2 more nvidia.com/gpu of quota in lab")
	p.waitsFor("picky", why.QueueLimit, "3 more nvidia.com/gpu of quota in flavor h100 of flavored")
	p.waitsFor("second", why.StrictOrder, "a priority above 5")
	p.waitsFor("absent", why.QueueRefuses, "create queue absent")
	p.waitsFor("loop", why.QueueRefuses, "mends that queue")
	p.waitsFor("private", why.QueueRefuses, "team=a")

	c.Apply(`
{apiVersion: v1, kind: ServiceAccount, metadata: {name: researcher}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: pods}, rules: [{apiGroups: [""], resources: [pods], verbs: [list]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: pods}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pods}
subjects: [{kind: ServiceAccount, name: researcher, namespace: default}]`)
	kubeconfig, err := c.Sandbox.ServiceAccountKubeconfig(t.Context(), "default", "researcher")
	require.NoError(t, err)
	researcher := plugin{t, kubeconfig}
	c.Until("the role is in force", func() bool {
		_, err := researcher.try("why first")
		return err == nil
	})
	researcher.waitsFor("train-0", why.QueueLimit, "8 more nvidia.com/gpu of quota in queue vision")
	researcher.waitsFor("second", why.StrictOrder, "the work ahead")
	researcher.waitsFor("absent", why.QueueRefuses, "names another")
	researcher.waitsFor("first", why.NoSuitableNode, "asks for less")
	researcher.shows("why train-0", "Hidden: PodGroups, namespaces, nodes, pods in other namespaces, queues, events.")
	_, err = researcher.try("nodes")
	require.ErrorContains(t, err, "you may not list nodes")

	// The advice is enough.
	c.Patch(vision, `{"spec": {"limit": {"nvidia.com/gpu": 32}}}`)
	c.Binds("train", 2)
	p.shows("why gang/train", "is scheduled")
}

func TestWhyNodesKeepWorkWaiting(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	full, racked, ported := ownNodes(c, "full", 2), ownNodes(c, "racked", 0), ownNodes(c, "ported", 1)
	for _, rack := range []string{"a", "b"} {
		c.Node("rack-"+rack, with.GPUs(8), with.Label("pool", "racked"), with.Label("rack", rack))
	}
	tainted, hot := ownNodes(c, "tainted", 1, with.Taint("reserved", v1.TaintEffectNoSchedule)), ownNodes(c, "hot", 1)
	cordoned := ownNodes(c, "cordoned", 1, with.NodeFunc(func(node *v1.Node) { node.Spec.Unschedulable = true }))
	port := with.PodFunc(func(pod *v1.Pod) {
		pod.Spec.Containers[0].Ports = []v1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
	})
	c.Load("hot0", "63", "1Gi")
	c.Pod("resident", with.OnNode("full1"), with.GPUs(3))
	c.Pod("listener", with.OnNode("ported0"), port)
	c.Start(harness.Args("LoadAware", "{interval: 1s, thresholds: {cpu: 80}}"))

	c.Gang("wide", 2, with.GPUs(8), full)
	c.Gang("tied", 2, with.GPUs(8), racked, with.Annotation(v1alpha1.RequiredTopologyAnnotation, "rack"))
	c.Pod("huge", with.GPUs(9), full)
	c.Pod("intolerant", tainted)
	c.Pod("nowhere", with.NodeSelector("pool", "none"))
	c.Pod("drained", cordoned)
	c.Pod("web", hot)
	c.Pod("clash", ported, port)
	for _, prefix := range []string{"wide", "tied", "huge", "intolerant", "nowhere", "drained", "web", "clash"} {
		c.Says(prefix, v1.PodReasonUnschedulable)
	}
	p.waitsFor("gang/wide", why.NodesFull, "1 more node like full0, or 3 nvidia.com/gpu freed on full1")
	p.waitsFor("gang/tied", why.Topology, "1 more node like rack-a with rack=a")
	p.waitsFor("huge", why.NoSuitableNode, "a request for less nvidia.com/gpu")
	p.waitsFor("intolerant", why.NoSuitableNode, "a toleration for the taint reserved:NoSchedule")
	p.waitsFor("nowhere", why.NoSuitableNode, "node selector")
	p.waitsFor("drained", why.NoSuitableNode, "uncordon")
	p.waitsFor("web", why.NodesHot, "cools")
	p.waitsFor("clash", why.OtherFilter, "that filter")

	c.Remove("resident")
	c.Binds("wide", 2)
}

func TestWhyRoomIsHeldOrWasTaken(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	contested, draining := ownNodes(c, "contested", 1), ownNodes(c, "draining", 2)
	c.Pod("victim", with.OnNode("contested0"), with.GPUs(4), with.ExitAfter(time.Hour))
	c.Pod("stayer", with.OnNode("draining0"), with.GPUs(1))
	c.Start(harness.Args("Coscheduling", "reserveAfter: 1s"))

	c.Pod("urgent", with.GPUs(8), with.Priority(100), contested)
	c.Reports("victim", "Preempted")
	c.Pod("small", with.GPUs(2), contested)
	c.Says("small", "held")
	p.waitsFor("urgent", why.Preempting, "after the exit of default/victim")
	p.waitsFor("small", why.RoomHeld, "1 more node")
	p.shows("why small", "held for pod default/urgent")
	p.shows("nodes", "contested0 ####hhhh", "held for pod default/urgent")
	p.shows("why victim", "was evicted", "Preempted by pod default/urgent: priority 100 is above 0")
	c.Remove("victim")
	p.shows("why victim", "was evicted", "Preempted by pod default/urgent: priority 100 is above 0")

	c.Gang("starved", 2, with.GPUs(8), draining)
	c.Until("the reservation turns a pod away", func() bool {
		c.Pod("late", with.GPUs(1), draining)
		c.Until("late has an answer", func() bool { return c.Condition("late").Status != "" })
		if c.Condition("late").Status == v1.ConditionFalse {
			return true
		}
		c.Remove("late")
		return false
	})
	p.waitsFor("late", why.RoomHeld, "that work starts")
}
