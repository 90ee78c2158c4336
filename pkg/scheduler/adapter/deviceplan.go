package adapter

import (
	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/cluster/dra"
)

// DevicePlan is all that Kubernetes' DRA plugin sees when it confirms a pod's node.
type DevicePlan struct {
	View dra.View
	// Claims has the pod's, by name. Those in Awaited show an allocation that an earlier pod is yet to store.
	Claims  map[string]*resourceapi.ResourceClaim
	Awaited []string
}

// plannedManager shows a plan to the plugin's PreFilter.
type plannedManager struct {
	fwk.SharedDRAManager
	plan *DevicePlan
	node fwk.NodeInfo
}

func (m plannedManager) ResourceClaims() fwk.ResourceClaimTracker {
	return plannedClaims{m.SharedDRAManager.ResourceClaims(), m.plan}
}

func (m plannedManager) ResourceSlices() fwk.ResourceSliceLister { return m }

func (m plannedManager) ListWithDeviceTaintRules() ([]*resourceapi.ResourceSlice, error) {
	return m.plan.View.Slices, nil
}

func (m plannedManager) DeviceClassResolver() fwk.DeviceClassResolver { return m }

// GetDeviceClass hides the class of a resource that the node's device plugin provides, so that no claim is made for it.
func (m plannedManager) GetDeviceClass(name v1.ResourceName) *resourceapi.DeviceClass {
	if m.node.GetAllocatable().GetScalarResources()[name] > 0 {
		return nil
	}
	return m.SharedDRAManager.DeviceClassResolver().GetDeviceClass(name)
}

type plannedClaims struct {
	fwk.ResourceClaimTracker
	plan *DevicePlan
}

// List is asked only for a claim that an earlier attempt made of the pod's extended resources. A pod that has one gets no plan.
func (plannedClaims) List() ([]*resourceapi.ResourceClaim, error) { return nil, nil }

func (c plannedClaims) Get(_, name string) (*resourceapi.ResourceClaim, error) {
	if claim := c.plan.Claims[name]; claim != nil {
		return claim, nil
	}
	return nil, apierrors.NewNotFound(resourceapi.Resource("resourceclaims"), name)
}

func (plannedClaims) GetPendingAllocation(types.UID) *resourceapi.AllocationResult { return nil }

func (c plannedClaims) GatherAllocatedState() (*structured.AllocatedState, error) {
	return &c.plan.View.State, nil
}

func (c plannedClaims) ListAllAllocatedDevices() (sets.Set[structured.DeviceID], error) {
	return c.plan.View.State.AllocatedDevices, nil
}

// reportingManager passes on what the plugin's Reserve allocates.
type reportingManager struct {
	fwk.SharedDRAManager
	passage *passage
}

func (m reportingManager) ResourceClaims() fwk.ResourceClaimTracker {
	return reportingClaims{m.SharedDRAManager.ResourceClaims(), m.passage}
}

type reportingClaims struct {
	fwk.ResourceClaimTracker
	passage *passage
}

func (c reportingClaims) SignalClaimPendingAllocation(uid types.UID, allocated *resourceapi.ResourceClaim) error {
	c.passage.allocating = append(c.passage.allocating, allocated)
	if report := c.passage.allocated; report != nil {
		report(allocated)
	}
	return c.ResourceClaimTracker.SignalClaimPendingAllocation(uid, allocated)
}
