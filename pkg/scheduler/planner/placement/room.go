package placement

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// Free is what the node has left of a resource. It is negative if the node is overcommitted.
func (n *Node) Free(name v1.ResourceName) int64 {
	if name == v1.ResourcePods {
		return int64(n.Info.Allocatable.AllowedPodNumber - len(n.Info.Pods))
	}
	return valueOf(n.Info.Allocatable, name) - valueOf(n.Info.Requested, name)
}

// Offers reports whether the node has any of a resource. One that it does not
// offer may still come from DRA or an extender, which arithmetic cannot see.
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
		return resources.ScalarResources[name]
	}
}

// slots is how many such members the node has room for, by arithmetic alone.
func (n *Node) slots(member *Member) int {
	slots := n.Free(v1.ResourcePods)
	for name, value := range member.Requests {
		if n.Offers(name) {
			slots = min(slots, n.Free(name)/value)
		}
	}
	return int(max(0, slots))
}

// Allocatable is how much of a resource the node has in all.
func (n *Node) Allocatable(name v1.ResourceName) int64 {
	if name == v1.ResourcePods {
		return int64(n.Info.Allocatable.AllowedPodNumber)
	}
	return valueOf(n.Info.Allocatable, name)
}
