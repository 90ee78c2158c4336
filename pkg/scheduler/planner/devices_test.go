package planner_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/pkg/scheduler/planner"
	"muster.dev/muster/test/fixture"
)

func gpus(count int) with.DeviceRequest { return with.Devices(with.GPUDriver, count) }

// deviceNodes makes n0, n1 and so on, whose GPUs can be shared.
func deviceNodes(t *testing.T, counts ...int) *fixture.Cluster {
	c := fixture.New(t, fixture.Options{})
	for i, count := range counts {
		c.Node(fmt.Sprint("n", i))
		c.Publish(with.NewSlice(with.GPUDriver, fmt.Sprint("n", i), count, with.Shareable()))
	}
	return c
}

func claiming(c *fixture.Cluster, name string, request with.DeviceRequest, extra ...with.PodOption) *ledger.Pod {
	return c.Pod(name, append(extra, c.Claim(name, request))...)
}

func start(t *testing.T, c *fixture.Cluster, pod *ledger.Pod) planner.Decision {
	t.Helper()
	decision := c.Plan(pod)
	require.Equal(t, planner.Place, decision.Action, "%s: %+v", pod.Object.Name, decision.Diagnosis)
	c.Bind(c.Queued(pod.Workload), decision.Places)
	return decision
}

func victimNames(decision planner.Decision) (names []string) {
	if decision.Preemption != nil {
		for _, pod := range decision.Preemption.Pods() {
			names = append(names, pod.Object.Name)
		}
	}
	slices.Sort(names)
	return names
}

func onDevice(request with.DeviceRequest, index int) with.DeviceRequest {
	return request.Where(fmt.Sprintf("device.attributes[%q].index == %d", with.GPUDriver, index))
}

func TestAClaimIsChargedWhatItGets(t *testing.T) {
	all := gpus(0)
	all.AllocationMode = resourceapi.DeviceAllocationModeAll
	for name, test := range map[string]struct {
		alternatives []with.DeviceRequest
		want         int64
	}{
		"whole GPUs":          {[]with.DeviceRequest{gpus(2)}, 2000},
		"a part":              {[]with.DeviceRequest{with.PartOfGPU(20)}, 250},
		"all of a node's":     {[]with.DeviceRequest{all}, 4000},
		"the first that fits": {[]with.DeviceRequest{gpus(8), gpus(3), gpus(1)}, 3000},
	} {
		t.Run(name, func(t *testing.T) {
			c := deviceNodes(t, 4)
			c.Queue("team")
			decision := start(t, c, c.Pod("pod", c.Claim("claim", test.alternatives...), with.Queue("team")))
			c.Sync()
			assert.Equal(t, test.want, decision.Places[0].Charge[with.GPU], "planned")
			assert.Equal(t, test.want, c.Ledger.Quotas.Queue("team").Total.Used[with.GPU], "charged")
		})
	}
}

func TestAPartitionIsChargedItsPart(t *testing.T) {
	c := fixture.New(t, fixture.Options{})
	c.Node("n0")
	c.Publish(with.NewPartitions("n0", 2))
	profile := func(name string) with.DeviceRequest {
		return gpus(1).Where(fmt.Sprintf("device.attributes[%q].profile == %q", with.GPUDriver, name))
	}
	for _, name := range []string{"a", "b"} {
		assert.EqualValues(t, amount.Whole/2, start(t, c, claiming(c, name, profile("half"))).Places[0].Charge[with.GPU])
	}
	assert.EqualValues(t, amount.Whole, start(t, c, claiming(c, "whole", profile("whole"))).Places[0].Charge[with.GPU], "the halves share a GPU")
	assert.Equal(t, planner.Wait, c.Plan(claiming(c, "more", profile("half"))).Action)
}

func TestAnEarlierAlternativeIsWorthMoreThanPacking(t *testing.T) {
	c := deviceNodes(t, 2, 8)
	assert.Equal(t, []string{"n1"}, nodesOf(c.Plan(c.Pod("pod", c.Claim("claim", gpus(4), gpus(2))))))
}

func TestAClaimThatCannotBeMetSaysWhy(t *testing.T) {
	for want, request := range map[string]with.DeviceRequest{
		"device class nonesuch does not exist": with.Devices("nonesuch", 1),
		"a selector fails":                     gpus(1).Where("device.attributes['x'].y == 1"),
		"at most 32":                           gpus(33),
		"Insufficient nvidia.com/gpu":          gpus(5),
		"too few devices that suit":            onDevice(gpus(1), 7),
	} {
		c := deviceNodes(t, 4)
		start(t, c, claiming(c, "low", gpus(1)))
		decision := c.Plan(claiming(c, "pod", request, with.Priority(10)))
		require.Equal(t, planner.Wait, decision.Action, want)
		assert.Contains(t, decision.Diagnosis.Message(), want)
	}
}

// The cheapest victims for a whole GPU are those of the GPU that has least on it.
func TestAWholeGPUIsClearedAtTheLeastCost(t *testing.T) {
	for seed := range uint64(20) {
		random, c, least := rand.New(rand.NewPCG(seed, 0)), deviceNodes(t, 8), 80
		for device := range 8 {
			used := 0
			for part := range 1 + random.IntN(4) {
				size := 4 * (1 + random.IntN(5))
				start(t, c, claiming(c, fmt.Sprint("part-", device, "-", part), onDevice(with.PartOfGPU(size), device)))
				used += size
			}
			least = min(least, used)
		}
		decision := c.Plan(claiming(c, "urgent", gpus(1), with.Priority(10)))
		require.Equal(t, planner.Preempt, decision.Action, "seed %d", seed)
		assert.EqualValues(t, least*amount.Whole/80, decision.Preemption.Cost.GPUs, "seed %d", seed)
	}
}

func TestASharedClaimIsFreedOnlyWithItsLastPod(t *testing.T) {
	for priority, want := range map[int32][]string{0: {"a", "b"}, 20: nil} {
		c := deviceNodes(t, 1)
		shared := c.Claim("shared", gpus(1))
		start(t, c, c.Pod("a", shared))
		start(t, c, c.Pod("b", shared, with.Priority(priority)))
		assert.Equal(t, want, victimNames(c.Plan(claiming(c, "urgent", gpus(1), with.Priority(10)))))
	}
}

func TestHeldDevicesAreKeptFromOthers(t *testing.T) {
	c := deviceNodes(t, 2)
	shared := c.Claim("shared", gpus(1))
	low := c.Pod("low", shared)
	start(t, c, low)
	urgent := claiming(c, "urgent", gpus(2), with.Priority(10))
	c.Hold(c.Queued(urgent.Workload), hold.Preemption, c.Plan(urgent))
	c.Ledger.SetEviction(low, ledger.Evicting)
	assert.True(t, c.Plan(claiming(c, "small", with.PartOfGPU(10))).Diagnosis.Nodes.Held, "the GPU that is free")
	assert.True(t, c.Plan(c.Pod("replacement", shared)).Diagnosis.Nodes.Held, "the victim's claim")

	c.Remove(low)
	assert.Equal(t, planner.KeepHold, c.Plan(urgent).Action, "until the claim controller has freed it")
	late := c.Turn(c.Queued(urgent.Workload))
	late.Now = late.Now.Add(time.Hour)
	assert.Equal(t, planner.Wait, c.Planner.Plan(t.Context(), late).Action, "but not for ever")
	c.Claim("shared", gpus(1))
	assert.Equal(t, planner.Place, c.Plan(urgent).Action)
}

// racks has one fabric device for each rack, whose nodes have 8 GPUs from a device plugin.
func racks(t *testing.T, sizes ...int) *fixture.Cluster {
	c := fixture.New(t, fixture.Options{})
	for i, size := range sizes {
		rack := string(rune('a' + i))
		for node := range size {
			c.Node(fmt.Sprint(rack, node), with.GPUs(8), with.Label("rack", rack))
		}
		c.Publish(with.NewSlice(with.FabricDriver, rack, 1, with.Within("rack", rack)))
	}
	return c
}

func TestMembersGoWhereTheirSharedClaimReachesThemAll(t *testing.T) {
	fabric := with.Devices(with.FabricDriver, 1)
	apart := with.AwayFrom("job", v1.LabelHostname)
	t.Run("the tightest rack", func(t *testing.T) {
		c := racks(t, 2, 4, 3)
		assert.Equal(t, []string{"c0", "c1", "c2"}, nodesOf(start(t, c, gangOf(c, "job", 3, 3, with.GPUs(8), c.Claim("domain", fabric)))))
	})
	t.Run("where arithmetic promises too much", func(t *testing.T) {
		c := racks(t, 1, 2, 3)
		assert.Equal(t, []string{"c0", "c1", "c2"}, nodesOf(start(t, c, gangOf(c, "job", 3, 3, with.App("job"), apart, c.Claim("domain", fabric)))))
	})
	t.Run("a claim for each pair", func(t *testing.T) {
		c := racks(t, 1, 2, 2)
		pairs := options{c.Claim("x", fabric), c.Claim("y", fabric)}
		var member *ledger.Pod
		for i := range 4 {
			member = c.Pod(fmt.Sprint("job-", i), with.Gang("job"), with.MinMember(4), with.GPUs(8), pairs[i%2])
		}
		assert.Equal(t, []string{"b0", "b1", "c0", "c1"}, nodesOf(start(t, c, member)))
	})
	t.Run("by preemption", func(t *testing.T) {
		c := racks(t, 2, 3)
		c.Pod("low", with.GPUs(8), with.OnNode("b1"))
		decision := c.Plan(gangOf(c, "job", 3, 3, with.GPUs(8), with.Priority(10), c.Claim("domain", fabric)))
		assert.Equal(t, []string{"low"}, victimNames(decision))
		assert.Equal(t, []string{"b0", "b1", "b2"}, nodesOf(decision))
	})
	t.Run("from a pod on another node", func(t *testing.T) {
		c := racks(t, 3)
		start(t, c, claiming(c, "low", fabric))
		assert.Equal(t, []string{"low"}, victimNames(c.Plan(gangOf(c, "job", 2, 2, with.GPUs(8), with.Priority(10), c.Claim("domain", fabric)))))
	})
}

func TestAClaimHasAtMost256Pods(t *testing.T) {
	const most = resourceapi.ResourceClaimReservedForMaxSize
	c := racks(t, 2)
	decision := c.Plan(gangOf(c, "rigid", most+1, most+1, c.Claim("rigid", with.Devices(with.FabricDriver, 1))))
	assert.Contains(t, decision.Diagnosis.Message(), "at most 256 pods")
	assert.Len(t, c.Plan(gangOf(c, "elastic", most+9, 2, c.Claim("elastic", with.Devices(with.FabricDriver, 1)))).Places, most)
}

func TestAClaimThatAFailedStartLeftIsReleasedBeforeAnyEviction(t *testing.T) {
	c := deviceNodes(t, 1, 1)
	first := claiming(c, "first", gpus(1))
	node := nodesOf(start(t, c, first))[0]
	left := c.Ledger.Devices.Claim("default", "first").Object.DeepCopy()
	left.Status.ReservedFor = nil
	c.Remove(first)
	c.Ledger.Devices.SetClaim(left)
	c.Pod("low", with.OnNode(node), with.CPU("64"))
	decision := c.Plan(c.Pod("again", with.DeviceClaim("first"), with.Priority(10)))
	assert.Equal(t, planner.Wait, decision.Action)
	assert.Equal(t, []*resourceapi.ResourceClaim{left}, decision.Abandoned)
}

func TestTimeSlicesAreNotPiledOnOneGPUsWorth(t *testing.T) {
	c := fixture.New(t, fixture.Options{})
	for _, name := range []string{"n0", "n1"} {
		c.Node(name, with.GPUs(8), with.Label("nvidia.com/gpu.replicas", "4"))
	}
	var nodes []string
	for i := range 4 {
		nodes = append(nodes, nodesOf(start(t, c, c.Pod(fmt.Sprint("slice-", i), with.GPUs(1))))...)
	}
	assert.Equal(t, []string{"n0", "n0", "n1", "n1"}, nodes)
}
