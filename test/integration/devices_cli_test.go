package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"muster.dev/muster/pkg/cli/nodes"
	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// sharedGPUs returns a node of two GPUs, on which "whole" has one and "notebook" a quarter of the other. No scheduler runs.
func sharedGPUs(t *testing.T) *harness.Cluster {
	t.Helper()
	t.Parallel()
	c := harness.New(t, harness.Controllers(controlplane.ResourceClaims))
	c.Create(sandbox.DeviceNodes(1, 2)...)
	c.Create(with.NewDeviceTemplate("quarter", with.PartOfGPU(20)), with.NewDeviceTemplate("one", with.Devices(with.GPUDriver, 1)))
	c.Queue("team", with.Limit(2))
	c.Start()
	c.Pod("whole", with.DeviceTemplate("one"), with.Queue("team"))
	c.Pod("notebook", with.DeviceTemplate("quarter"), with.Queue("team"))
	c.Binds("whole", 1)
	c.Binds("notebook", 1)
	c.Stop()
	return c
}

// claiming makes a pod, and waits for its claim.
func claiming(c *harness.Cluster, name string, options ...with.PodOption) {
	pod := c.Pod(name, options...)
	c.Until("the claim is made", func() bool {
		c.Refresh(pod)
		return len(pod.Status.ResourceClaimStatuses) > 0
	})
}

func TestThePluginKnowsDevices(t *testing.T) {
	c := sharedGPUs(t)
	p := plugin{t, c.Sandbox.AdminKubeconfig}
	assert.Equal(t, nodes.GPUs{Used: 2, FreeInParts: 0.75}, pluginJSON[nodes.Report](p, "nodes").Total)
	p.shows("nodes", "node-0 ## 0/2", "0.75 more free in parts")
	p.shows("queues", "team nvidia.com/gpu 1250m - 2")

	c.Create(with.NewDeviceTemplate("absent", with.Devices(with.GPUDriver, 1).Where(`device.attributes["gpu.example.com"].index == 7`)))
	claiming(c, "limited", with.DeviceTemplate("one"), with.Queue("team"))
	claiming(c, "crowded", with.DeviceTemplate("one"))
	claiming(c, "picky", with.DeviceTemplate("absent"))
	c.Pod("extended", with.GPUs(1))
	p.waitsFor("limited", why.QueueLimit, "250m more nvidia.com/gpu")
	p.waitsFor("crowded", why.NodesFull, "nvidia.com/gpu")
	p.waitsFor("extended", why.NodesFull, "nvidia.com/gpu")
	p.waitsFor("picky", why.NoSuitableNode, "devices that match")

	claiming(c, "urgent", with.DeviceTemplate("one"), with.Priority(10))
	assert.Equal(t, map[string]string{"notebook": "priority"}, p.foreseen())
	c.Start()
	c.Binds("urgent", 1)
	assert.Equal(t, []string{"notebook"}, c.Evicted(""))
}

func TestWhatIfKnowsDevices(t *testing.T) {
	c := sharedGPUs(t)
	const dra = "/apis/resource.k8s.io/v1/"
	report, err := tryWhatIf(t, "", append(dumpOf(t, c, "/api/v1/pods", "/api/v1/nodes", "/apis/muster.dev/v1alpha1/queues",
		dra+"deviceclasses", dra+"resourceslices", dra+"resourceclaims"), `
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 10}
---
{apiVersion: v1, kind: Pod, metadata: {name: urgent}, spec: {priorityClassName: urgent, containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 1}}}]}}
`)...)
	require.NoError(t, err)
	require.Len(t, report.Evicted, 1)
	assert.Equal(t, "default/notebook", report.Evicted[0].Pod)
	assert.Len(t, report.Placed, 1)
	assert.Empty(t, report.Waiting)
}

func TestWhyAgreesWithTheSchedulerOnClaims(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Controllers(controlplane.ResourceClaims))
	p, researcher := plugin{t, c.Sandbox.AdminKubeconfig}, plugin{t, c.Tenant("researcher", true)}
	c.Create(sandbox.DeviceNodes(1, 2)...)
	c.Create(with.NewDeviceTemplate("most", with.PartOfGPU(50)), with.NewDeviceTemplate("huge", with.PartOfGPU(100)),
		with.NewDeviceTemplate("classless", with.Devices("absent.example.com", 1)))
	c.Queue("strict", with.StrictFIFO())
	c.Start()
	c.Pod("unclaimed", with.DeviceClaim("absent"), with.Queue("strict"))
	c.Pod("untemplated", with.DeviceTemplate("absent"))
	c.Pods("share", 2, with.DeviceTemplate("most"))
	c.Binds("share", 2)
	c.Pod("third", with.DeviceTemplate("most"), with.Queue("strict"))
	c.Pod("classless", with.DeviceTemplate("classless"))
	c.Pod("huge", with.DeviceTemplate("huge"))
	c.Says("third", "Insufficient")
	c.Says("classless", "does not exist")
	c.Says("huge", "too few devices")

	p.waitsFor("unclaimed", why.UnusableClaim, "create the ResourceClaim absent")
	p.waitsFor("classless", why.UnusableClaim, "DeviceClass")
	for _, asker := range []plugin{p, researcher} {
		asker.waitsFor("untemplated", why.UnusableClaim, "a ResourceClaimTemplate absent")
		asker.waitsFor("third", why.NodesFull, "node")
		asker.waitsFor("huge", why.NoSuitableNode, "a node")
	}
	p.shows("jobs --queue strict", "pod/third strict 0.625 1", "pod/unclaimed", "a DRA claim is missing")
}
