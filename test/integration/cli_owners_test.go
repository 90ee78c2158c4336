package integration

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

func deploymentOf(name string, replicas int32, options ...with.PodOption) *appsv1.Deployment {
	pod := with.NewPod(name, append(options, with.App(name))...)
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: pod.Namespace}, Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: with.AppSelector(name),
		Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec},
	}}
}

func TestWhyTakesAnyOwner(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Controllers(controlplane.Jobs, controlplane.Deployments, controlplane.ResourceQuotas))
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	c.Apply(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: trainings.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Training, plural: trainings, shortNames: [tr]}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`)
	training := func(name string, suspend bool) []metav1.OwnerReference {
		object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Training",
			"metadata": map[string]any{"name": name, "namespace": "default"}, "spec": map[string]any{"suspend": suspend}}}
		c.Create(object)
		return []metav1.OwnerReference{*metav1.NewControllerRef(object, object.GroupVersionKind())}
	}
	c.Node("only", with.GPUs(8))
	c.Quota("tight", "gpus", quotaGPUs(1))
	c.Start()
	c.Create(deploymentOf("serve", 3, with.GPUs(4)), deploymentOf("fine", 2), deploymentOf("off", 0), deploymentOf("refused", 1, with.GPUs(2), with.Namespace("tight")))
	job, group := with.NewJob("workers", 1, with.GPUs(9)), with.NewGroup("early", 2)
	job.OwnerReferences, group.OwnerReferences = training("nested", false), training("podless", false)
	c.Create(job, group)
	training("parked", true)
	c.Binds("serve", 2)
	c.Binds("fine", 2)
	c.Says("workers", "Insufficient")
	c.Reports("refused", "exceeded quota")

	for _, typed := range []string{"deploy/serve", "Deployment/serve", "deployments.apps serve", "deployments.v1.apps/serve", "rs/" + c.Find("serve")[0].OwnerReferences[0].Name} {
		p.waitsFor(typed, why.NodesFull, "1 more node like only")
	}
	p.shows("why deploy/serve", "Deployment default/serve has waited", "2 of its 3 pods are on nodes")
	p.shows("why deploy/fine", "is scheduled", "2 pods on nodes")
	p.shows("why deploy/off", "has no pods")
	p.waitsFor("deploy/refused -n tight", why.PodsRefused, "room in ResourceQuota gpus")
	p.waitsFor("tr/nested", why.NoSuitableNode, "less nvidia.com/gpu")
	p.waitsFor("tr/podless", why.MembersMissing, "2 pods")
	p.waitsFor("training/parked", why.Suspended, "resume it")
	for typed, cause := range map[string]string{"deploy/absent": `deployment "absent" not found`, "vision/train-0": "give it with -n", "no/only": "a Node is in no namespace"} {
		_, err := p.try("why " + typed)
		require.ErrorContains(t, err, cause, typed)
	}

	// A user who may list only pods can still follow their references.
	researcher := plugin{t, c.Tenant("researcher", false)}
	researcher.waitsFor("job/workers", why.NoSuitableNode, "asks for less")
	_, err := researcher.try("why deploy/serve")
	assert.ErrorContains(t, err, "forbidden")
}

func TestWhyAfterADrain(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	c.Nodes("n", 2, with.GPUs(8))
	c.Start()
	c.Gang("train", 2, with.GPUs(8), with.ExitAfter(time.Hour))
	c.Binds("train", 2)
	lost := c.Find("train-1")[0]
	c.Patch(with.NewNode(lost.Spec.NodeName), `{"spec": {"unschedulable": true}}`)
	require.NoError(t, c.Client.PolicyV1().Evictions(lost.Namespace).Evict(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: lost.Name, Namespace: lost.Namespace}}))

	p.waitsFor("gang/train", why.MembersMissing, "1 more pod; these have no controller")
	p.shows("why gang/train", "has 1 member on nodes, and lacks 1 of its minimum of 2", "pod train-1", "Eviction API")
	p.shows("jobs", "below its minimum; members are missing")
	c.Remove("train-1")
	p.shows("why gang/train", "Gang default/train waits: members are missing.")

	c.Pod("train-2", with.GPUs(8), with.Gang("train"))
	c.Says("train-2", "unschedulable")
	answer := pluginJSON[why.Answer](p, "why gang/train")
	assert.Equal(t, []string{fmt.Sprintf("uncordon %s, or 1 more node like %s", lost.Spec.NodeName, c.Placed("train-0")[0])}, answer.Remedies,
		"and not to free the node that its own member has")
	c.Patch(with.NewNode(lost.Spec.NodeName), `{"spec": {"unschedulable": false}}`)
	c.Binds("train", 2)
}

func TestWhyNamesTheMemberWithAnotherMinimum(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	c.Gang("train", 2)
	c.Pod("odd", with.Gang("train"), with.MinMember(8))
	p.shows("why train-0", "its members disagree: pod odd gives 8, and others 2. The highest holds", "To start it: the same minimum on all members, or 8 members.")
}

func TestWhyLeavesOutTheEvictionOfAnEarlierJob(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	c.Create(&v1.Event{ObjectMeta: metav1.ObjectMeta{Name: "evicted", Namespace: "default"}, Reason: "Preempted", Message: "for another",
		InvolvedObject: v1.ObjectReference{Kind: "Pod", Namespace: "default", Name: "train-0-x7k2p", UID: "gone"}})
	evicted := time.Now()
	c.Group("train", 2)
	p.shows("why gang/train", "for another")
	c.Until("the clock has another second", func() bool { return time.Now().Unix() > evicted.Unix() })
	c.Job("train", 2)
	assert.NotContains(t, p.run("why job/train"), "for another")
}
