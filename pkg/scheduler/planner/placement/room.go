package placement

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/policy/amount"
)

// Free is what the node has left of a resource, or of the devices of a class by its implicit name. It is negative if the node is overcommitted.
func (n *Node) Free(name v1.ResourceName) int64 {
	if name == v1.ResourcePods {
		return int64(n.Info.Allocatable.AllowedPodNumber - len(n.Info.Pods))
	}
	if class, implicit := dra.ClassOfImplicit(name); implicit {
		return n.devices.SupplyOf(n.Name, class).Free
	}
	return valueOf(n.Info.Allocatable, name) - valueOf(n.Info.Requested, name)
}

// Allocatable is how much of a resource the node has in all.
func (n *Node) Allocatable(name v1.ResourceName) int64 {
	if name == v1.ResourcePods {
		return int64(n.Info.Allocatable.AllowedPodNumber)
	}
	if class, implicit := dra.ClassOfImplicit(name); implicit {
		return n.devices.SupplyOf(n.Name, class).Total
	}
	return valueOf(n.Info.Allocatable, name)
}

// Offers reports whether the node has any of a resource. One that it does not
// offer may still come from DRA or an extender, which arithmetic on that name cannot see.
func (n *Node) Offers(name v1.ResourceName) bool {
	return name == v1.ResourcePods || n.Allocatable(name) > 0
}

func valueOf(resources *framework.Resource, name v1.ResourceName) int64 {
	switch name {
	case v1.ResourceCPU:
		return resources.MilliCPU
	case v1.ResourceMemory:
		return resources.Memory
	case v1.ResourceEphemeralStorage:
		return resources.EphemeralStorage
	default:
		return amount.FromScalar(name, resources.ScalarResources[name])
	}
}

// slots is how many such members the node has room for, by arithmetic alone.
func (n *Node) slots(member *Member) int {
	slots := n.Free(v1.ResourcePods)
	for name, value := range member.Takes {
		if n.Offers(name) {
			slots = min(slots, n.Free(name)/value)
		}
	}
	return int(max(0, slots))
}
