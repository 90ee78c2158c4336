package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// deviceNode makes a node with devices of a class. Each case has a class, and so a driver, of its own.
func (c *scenes) deviceNode(name, class string, count int) {
	c.t.Helper()
	c.Node(name)
	devices := make([]string, count)
	for i := range devices {
		devices[i] = fmt.Sprintf("{name: gpu%d}", i)
	}
	c.Apply(fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: %[1]s-%[2]s}, spec: {driver: %[2]s.example.com,
  nodeName: %[1]s, pool: {name: %[1]s, generation: 1, resourceSliceCount: 1}, devices: [%[3]s]}}`, name, class, strings.Join(devices, ", ")))
}

// deviceClass makes a class whose devices count as example.com/<class>, or as nothing.
func (c *scenes) deviceClass(class string, named bool) {
	c.t.Helper()
	resource := ""
	if named {
		resource = "extendedResourceName: example.com/" + class + ", "
	}
	c.Apply(fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: %[1]s},
  spec: {%[2]sselectors: [{cel: {expression: 'device.driver == "%[1]s.example.com"'}}]}}`, class, resource))
}

// ownClaim gives each pod a claim from a template. how is "count: 2" or "allocationMode: All".
func (c *scenes) ownClaim(class, how string) with.PodFunc {
	c.t.Helper()
	c.Apply(fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: %[1]s, namespace: default},
  spec: {spec: {devices: {requests: [{name: gpus, exactly: {deviceClassName: %[1]s, %[2]s}}]}}}}`, class, how))
	return func(pod *v1.Pod) {
		pod.Spec.ResourceClaims = []v1.PodResourceClaim{{Name: "gpus", ResourceClaimTemplateName: &class}}
	}
}

// sharedClaim gives all pods one claim.
func (c *scenes) sharedClaim(class, how string) with.PodFunc {
	c.t.Helper()
	c.Apply(fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: %[1]s, namespace: default},
  spec: {devices: {requests: [{name: gpus, exactly: {deviceClassName: %[1]s, %[2]s}}]}}}`, class, how))
	return func(pod *v1.Pod) {
		pod.Spec.ResourceClaims = []v1.PodResourceClaim{{Name: "gpus", ResourceClaimName: &class}}
	}
}

func (c *scenes) deviceQueue(resource v1.ResourceName, limit string) {
	c.t.Helper()
	queue := with.NewQueue("team")
	queue.Spec.Limit = v1.ResourceList(with.Resource(resource, limit))
	c.Create(queue)
}

func TestGangsWithDeviceClaims(t *testing.T) {
	c := newScenes(t, harness.Controllers(controlplane.ResourceClaims))

	c.scene("siblings do not count on the same devices, and a waiting gang allocates none")
	c.deviceClass("own", false)
	c.deviceNode("n0", "own", 4)
	c.Gang("train", 3, c.ownClaim("own", "count: 2"))
	c.Start()
	c.refused("train", "Unschedulable", "2 of the 3")
	claims, err := c.Client.ResourceV1().ResourceClaims("default").List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.Len(t, claims.Items, 3)
	for _, claim := range claims.Items {
		require.Nil(t, claim.Status.Allocation, claim.Name)
	}
	c.deviceNode("n1", "own", 2)
	c.bindsOn("train", "n0", "n0", "n1")

	c.scene("members share a claim, which is charged once")
	c.deviceClass("shared", true)
	c.deviceNode("n0", "shared", 2)
	c.Node("n1")
	c.deviceQueue("example.com/shared", "2")
	c.Gang("train", 3, c.sharedClaim("shared", "count: 2"), with.Queue("team"))
	c.Start()
	c.bindsOn("train", "n0", "n0", "n0")
	c.queueUses("team", "example.com/shared", "2")
	c.Remove("train-0")
	c.queueUses("team", v1.ResourcePods, "2")
	c.queueUses("team", "example.com/shared", "2")
	c.Remove("train")
	c.queueUses("team", "example.com/shared", "0")
}

func TestQueuesChargeDeviceClaims(t *testing.T) {
	c := newScenes(t, harness.Controllers(controlplane.ResourceClaims))

	c.scene("under a configured name, also after a restart")
	c.deviceClass("plain", false)
	c.deviceNode("n0", "plain", 8)
	c.deviceQueue(with.GPU, "4")
	c.Pods("job", 3, c.ownClaim("plain", "count: 2"), with.Queue("team"))
	c.Start(harness.Args("QueueCapacity", "deviceClasses: {plain: nvidia.com/gpu}"))
	c.Binds("job", 2)
	c.Says("job", "WaitingForQueue", "asked 2", "used 4")
	c.Restart()
	c.Ready()
	require.Len(t, c.Placed("job"), 2)
	c.Finish("job")
	c.Binds("job", 1)

	c.scene("all of a node's devices, which only the allocation can count")
	c.deviceClass("all", true)
	c.deviceNode("n0", "all", 4)
	c.deviceNode("n1", "all", 4)
	c.deviceQueue("example.com/all", "6")
	c.Gang("train", 2, c.ownClaim("all", "allocationMode: All"), with.Queue("team"))
	c.Start()
	c.refused("train", "WaitingForQueue", "example.com/all", "limit 6")
	c.queueUses("team", "example.com/all", "0")
	c.Patch(with.NewQueue("team"), `{"spec": {"limit": {"example.com/all": 8}}}`)
	c.bindsOn("train", "n0", "n1")
	c.queueUses("team", "example.com/all", "8")

	c.scene("an extended resource that DRA provides is charged once")
	c.deviceClass("extended", true)
	c.deviceNode("n0", "extended", 8)
	c.deviceQueue("example.com/extended", "4")
	c.Gang("train", 2, with.Resource("example.com/extended", "2"), with.Queue("team"))
	c.Start()
	c.Binds("train", 2)
	c.queueUses("team", "example.com/extended", "4")
}

func (c *scenes) deviceClaims() []resourceapi.ResourceClaim {
	claims, err := c.Client.ResourceV1().ResourceClaims("default").List(c.t.Context(), metav1.ListOptions{})
	require.NoError(c.t, err)
	return claims.Items
}

// allocated lists the devices that the claims of a prefix have, as pool/device.
func (c *scenes) allocated(prefix string) (devices []string) {
	for _, claim := range c.deviceClaims() {
		if allocation := claim.Status.Allocation; allocation != nil && sandbox.Named(claim.Name, prefix) {
			for _, result := range allocation.Devices.Results {
				devices = append(devices, result.Pool+"/"+result.Device)
			}
		}
	}
	return devices
}

func TestPreemptionForDevices(t *testing.T) {
	c := newScenes(t, harness.Controllers(controlplane.ResourceClaims))

	c.scene("the devices are held while the victims exit, also across a restart")
	c.deviceClass("gpu", true)
	c.deviceNode("n0", "gpu", 4)
	claim := c.ownClaim("gpu", "count: 2")
	c.Start()
	c.Pods("low", 2, claim, untilRemoved())
	c.Binds("low", 2)
	c.Gang("urgent", 2, claim, with.Priority(10))
	c.evicted("low-0", "low-1")
	c.nominated("urgent", "n0", "n0")
	c.Restart()
	c.Remove("low-0")
	c.Pod("replacement", claim)
	c.Waits("replacement")
	c.Remove("low-1")
	c.bindsOn("urgent", "n0", "n0")
	c.evictsOnly("low-0", "low-1")

	c.scene("a queue reclaims devices that are asked for as an extended resource")
	c.deviceClass("lent", true)
	c.deviceNode("lender", "lent", 2)
	for _, name := range []string{"owner", "guest"} {
		queue := with.NewQueue(name)
		queue.Spec.Guaranteed = v1.ResourceList(with.Resource("example.com/lent", "1"))
		c.Create(queue)
	}
	c.Start()
	c.Pods("guest", 2, with.Resource("deviceclass.resource.kubernetes.io/lent", "1"), with.Queue("guest"))
	c.Binds("guest", 2)
	c.Pod("owner", with.Resource("example.com/lent", "1"), with.Queue("owner"))
	c.Binds("owner", 1)
	require.Len(t, c.victims(), 1)

	c.scene("a gang reserves devices as they drain")
	c.deviceClass("drained", true)
	c.deviceNode("draining", "drained", 2)
	claim = c.ownClaim("drained", "count: 1")
	c.Start(harness.Args("Coscheduling", "reserveAfter: 1s"))
	c.Pods("small", 2, claim)
	c.Binds("small", 2)
	c.Gang("big", 2, claim)
	c.Waits("big")
	c.Finish("small-0")
	c.Pod("late", claim)
	c.refused("late", "held")
	c.Finish("small-1")
	c.Binds("big", 2)
}

func TestDevicesThatComeWithConditions(t *testing.T) {
	c := newScenes(t, harness.Controllers(controlplane.ResourceClaims))
	c.Create(with.NewDeviceClass(with.GPUDriver), with.NewDeviceTemplate("gpu", with.Devices(with.GPUDriver, 1)))
	attached := with.EachDevice(func(device *resourceapi.Device) {
		device.BindingConditions, device.BindingFailureConditions = []string{"Attached"}, []string{"Failed"}
	})
	for _, node := range c.Nodes("n", 3) {
		c.Create(with.NewSlice(with.GPUDriver, node, 1, attached))
	}
	report := func(pool, condition string) {
		c.Until("a claim has the device of "+pool, func() bool {
			for _, claim := range c.deviceClaims() {
				if allocation := claim.Status.Allocation; allocation != nil && allocation.Devices.Results[0].Pool == pool {
					c.Patch(&claim, fmt.Sprintf(`{"status": {"devices": [{"driver": %q, "pool": %q, "device": "device-0", "conditions":
  [{"type": %q, "status": "True", "reason": "Test", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}]}}`, with.GPUDriver, pool, condition), "status")
					return true
				}
			}
			return false
		})
	}
	c.Start()
	c.Gang("train", 2, with.DeviceTemplate("gpu"))
	c.Until("both members have a device", func() bool { return len(c.allocated("train")) == 2 })
	first := c.allocated("train")
	good, bad := first[0][:2], first[1][:2]
	report(good, "Attached")
	report(bad, "Failed")
	var second []string
	c.Until("the gang is planned around the device that failed", func() bool {
		require.Empty(t, c.Placed("train"), "no member is bound alone")
		second = c.allocated("train")
		return len(second) == 2 && second[0][:2] != bad && second[1][:2] != bad
	})
	for _, device := range second {
		report(device[:2], "Attached")
	}
	c.Binds("train", 2)
}

func TestManyMembersShareAClaim(t *testing.T) {
	const members = 40
	c := newScenes(t, harness.Controllers(controlplane.ResourceClaims))
	c.Create(sandbox.DeviceNodes(4, 1)...)
	c.Create(with.NewDeviceClaim("fabric", with.Devices(with.FabricDriver, 1)))
	c.Gang("train", members, with.DeviceClaim("fabric"), with.CPU("3"))
	c.Start()
	c.Binds("train", members)
	require.Len(t, c.deviceClaims()[0].Status.ReservedFor, members)
	require.Len(t, c.allocated("fabric"), 1)
}

func TestADeviceTaintRuleIsObeyed(t *testing.T) {
	c := newScenes(t, harness.Controllers(controlplane.ResourceClaims))
	c.Create(sandbox.DeviceNodes(1, 1)...)
	rule := &resourceapi.DeviceTaintRule{ObjectMeta: metav1.ObjectMeta{Name: "repair"}, Spec: resourceapi.DeviceTaintRuleSpec{
		DeviceSelector: &resourceapi.DeviceTaintSelector{Pool: new("node-0")}, Taint: resourceapi.DeviceTaint{Key: "repair", Effect: resourceapi.DeviceTaintEffectNoSchedule}}}
	c.Create(rule)
	c.Start()
	c.Pod("pod", with.GPUs(1))
	c.refused("pod", "tolerations")
	c.Delete(rule)
	c.Binds("pod", 1)
}

func TestDeviceExamplesRun(t *testing.T) {
	c := newScenes(t, harness.Controllers(controlplane.Jobs, controlplane.ResourceClaims))
	c.Create(sandbox.DeviceNodes(4, 8)...)
	c.Start()
	c.Install("examples/devices/*.yaml")
	for job, pods := range map[string]int{"whole": 2, "notebook": 4, "partition": 2, "flexible": 1, "joined": 2} {
		c.Binds(job, pods)
	}
	notebooks, halves := c.allocated("notebook"), c.allocated("partition")
	require.Equal(t, slices.Repeat(notebooks[:1], 4), notebooks)
	require.Equal(t, strings.Split(halves[0], "-half")[0], strings.Split(halves[1], "-half")[0])
	require.Len(t, c.allocated("flexible"), 4)
}
