package dra

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"pgregory.net/rapid"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/sandbox/with"
)

var node = with.NewNode("n")

func inventoryOf(published ...*resourceapi.ResourceSlice) *Inventory {
	i := NewInventory()
	i.SetClass(with.NewDeviceClass(with.GPUDriver))
	for _, slice := range published {
		i.SetSlice(slice)
	}
	i.Settle()
	return i
}

func specOf(alternatives ...with.DeviceRequest) *Spec {
	return NewSpec(with.NewDeviceClaim("claim", alternatives...).Spec.Devices)
}

func TestArithmeticAgreesWithKubernetesAllocator(t *testing.T) {
	request := rapid.Custom(func(t *rapid.T) with.DeviceRequest {
		r := with.Devices(with.GPUDriver, rapid.IntRange(1, 3).Draw(t, "count"))
		switch rapid.IntRange(0, 5).Draw(t, "kind") {
		case 0, 1, 2:
			r = with.PartOfGPU(10 * rapid.IntRange(1, 8).Draw(t, "part"))
		case 3:
			r = r.Where(fmt.Sprintf("device.capacity[%q].memory.isLessThan(quantity('80Gi'))", with.GPUDriver))
		}
		return r
	})
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.IntRange(1, 3).Draw(t, "gpus")
		counters, partitions := with.NewPartitions("n", count)
		i := inventoryOf(rapid.SampledFrom([][]*resourceapi.ResourceSlice{{with.NewSlice(with.GPUDriver, "n", count)},
			{with.NewSlice(with.GPUDriver, "n", count, with.Shareable())}, {counters, partitions}}).Draw(t, "slices")...)
		var live []*Allocation
		for range 8 {
			var specs []*Spec
			for range rapid.IntRange(1, 2).Draw(t, "claims") {
				specs = append(specs, specOf(rapid.SliceOfN(request, 1, 2).Draw(t, "alternatives")...))
			}
			_, expected := i.allocateIn(t.Context(), i.showAll(i.poolsFor(node)), node, specs)
			planned, err := i.Allocate(t.Context(), node, specs)
			require.Equal(t, expected, err)
			if err != nil {
				continue
			}
			require.Empty(t, i.Outlook("n", KeyOf(specs), specs).Lacks, "an outlook is never too pessimistic")
			confirmed, err := i.allocateIn(t.Context(), i.Show(planned), node, specs)
			require.NoError(t, err, "the planned devices are enough")
			for _, allocation := range confirmed {
				i.Add(allocation)
			}
			if live = append(live, confirmed...); rapid.Bool().Draw(t, "one ends") {
				i.Remove(live[0])
				live = live[1:]
			}
		}
		for _, allocation := range live {
			i.Remove(allocation)
		}
		supply := i.SupplyOf("n", with.GPUDriver)
		require.Equal(t, [2]int64{int64(count) * amount.Whole, int64(count)}, [2]int64{supply.Free, int64(supply.Untouched)})
	})
}

func TestOnlyWholePoolsAndToleratedDevicesAreOffered(t *testing.T) {
	counters, partitions := with.NewPartitions("n", 1)
	newer := with.NewSlice(with.GPUDriver, "n", 0)
	newer.Name, newer.Spec.Pool.Generation = "newer", 2
	tainted := with.NewSlice(with.GPUDriver, "n", 1, with.EachDevice(func(device *resourceapi.Device) {
		device.Taints = []resourceapi.DeviceTaint{{Key: "broken", Effect: resourceapi.DeviceTaintEffectNoSchedule}}
	}))
	for name, test := range map[string]struct {
		published []*resourceapi.ResourceSlice
		want      error
	}{
		"a whole pool":        {[]*resourceapi.ResourceSlice{counters, partitions}, nil},
		"a slice is missing":  {[]*resourceapi.ResourceSlice{partitions}, ErrNoRoom},
		"an older generation": {[]*resourceapi.ResourceSlice{with.NewSlice(with.GPUDriver, "n", 1), newer}, ErrNoRoom},
		"a taint":             {[]*resourceapi.ResourceSlice{tainted}, ErrNoRoom},
		"another rack's":      {[]*resourceapi.ResourceSlice{with.NewSlice(with.GPUDriver, "b", 1, with.Within("rack", "b"))}, ErrNoRoom},
	} {
		_, err := inventoryOf(test.published...).Allocate(t.Context(), node, []*Spec{SpecFor(with.GPUDriver, 1)})
		assert.Equal(t, test.want, err, name)
	}
}

func TestAnAllocationOutlastsItsSlice(t *testing.T) {
	slice := with.NewSlice(with.GPUDriver, "n", 1, with.Shareable())
	i := inventoryOf(slice)
	planned, err := i.Allocate(t.Context(), node, []*Spec{specOf(with.PartOfGPU(60))})
	require.NoError(t, err)
	i.Add(planned[0])
	i.DeleteSlice(slice.Name)
	i.Settle()
	i.SetSlice(slice)
	i.Settle()
	assert.EqualValues(t, amount.Whole/4, i.SupplyOf("n", with.GPUDriver).Free)
}
