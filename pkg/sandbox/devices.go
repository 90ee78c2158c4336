package sandbox

import (
	resourceapi "k8s.io/api/resource/v1"

	"muster.dev/muster/pkg/sandbox/with"
)

// DeviceNodes returns nodes whose GPUs are DRA devices, with their classes and slices. The last of several
// nodes has partitions, and the others' GPUs can be shared by memory. Each rack has one device that all its nodes reach.
func DeviceNodes(nodes, gpus int) []Object {
	objects := []Object{with.NewDeviceClass(with.GPUDriver), with.NewDeviceClass(with.FabricDriver)}
	for i := range nodes {
		node := newNode(i)
		name, rack := node.Name, rackOf(i)
		objects = append(objects, node)
		if i%nodesPerRack == 0 {
			objects = append(objects, with.NewSlice(with.FabricDriver, rack, 1, with.Within(RackLabel, rack)))
		}
		if i > 0 && i == nodes-1 && 0 < gpus && gpus <= resourceapi.ResourceSliceMaxCounterSets {
			counters, devices := with.NewPartitions(name, gpus)
			objects = append(objects, counters, devices)
		} else {
			objects = append(objects, with.NewSlice(with.GPUDriver, name, gpus, with.Shareable()))
		}
	}
	return objects
}
