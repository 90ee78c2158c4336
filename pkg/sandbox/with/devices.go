package with

import (
	"fmt"
	"strconv"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A simulated driver and its class have one name.
const (
	// GPUDriver publishes GPUs of 80Gi.
	GPUDriver = "gpu.example.com"
	// FabricDriver publishes what joins nodes, as NVLink does.
	FabricDriver = "fabric.example.com"
)

const gpuGibibytes = 80

// NewDeviceClass returns the class of all a driver's devices. That of GPUDriver provides the resource GPU.
func NewDeviceClass(driver string) *resourceapi.DeviceClass {
	class := &resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: driver}}
	class.Spec.Selectors = []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: fmt.Sprintf("device.driver == %q", driver)}}}
	if driver == GPUDriver {
		class.Spec.ExtendedResourceName = new(string(GPU))
	}
	return class
}

// SliceOption changes a slice that has its devices.
type SliceOption func(*resourceapi.ResourceSlice)

// NewSlice returns the devices device-0, device-1 and so on of the node that the pool is named after.
func NewSlice(driver, pool string, count int, options ...SliceOption) *resourceapi.ResourceSlice {
	slice := &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: pool + "." + driver}, Spec: resourceapi.ResourceSliceSpec{
		Driver: driver, NodeName: &pool, Pool: resourceapi.ResourcePool{Name: pool, Generation: 1, ResourceSliceCount: 1}}}
	for i := range count {
		device := resourceapi.Device{Name: "device-" + strconv.Itoa(i),
			Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{"index": {IntValue: new(int64(i))}}}
		if driver == GPUDriver {
			device.Capacity = memory(gpuGibibytes)
		}
		slice.Spec.Devices = append(slice.Spec.Devices, device)
	}
	for _, option := range options {
		option(slice)
	}
	return slice
}

func gibibytes(count int) resource.Quantity {
	return *resource.NewQuantity(int64(count)<<30, resource.BinarySI)
}

func memory(count int) map[resourceapi.QualifiedName]resourceapi.DeviceCapacity {
	return map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{"memory": {Value: gibibytes(count)}}
}

// EachDevice makes any change to every device of a slice.
func EachDevice(change func(*resourceapi.Device)) SliceOption {
	return func(slice *resourceapi.ResourceSlice) {
		for i := range slice.Spec.Devices {
			change(&slice.Spec.Devices[i])
		}
	}
}

// Shareable lets claims have parts of each device's capacity.
func Shareable() SliceOption {
	return EachDevice(func(device *resourceapi.Device) { device.AllowMultipleAllocations = new(true) })
}

// Within makes the devices belong to no one node, and serve all that have a label.
func Within(key, value string) SliceOption {
	return func(slice *resourceapi.ResourceSlice) {
		slice.Spec.NodeName, slice.Spec.NodeSelector = nil, &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{
			MatchExpressions: []v1.NodeSelectorRequirement{{Key: key, Operator: v1.NodeSelectorOpIn, Values: []string{value}}}}}}
	}
}

// NewPartitions returns the slices of a node whose GPUs can each be had whole, or as two halves. The attribute "profile" says which.
func NewPartitions(node string, gpus int) (counters, devices *resourceapi.ResourceSlice) {
	counters, devices = NewSlice(GPUDriver, node, 0), NewSlice(GPUDriver, node, 0)
	counters.Name += "-counters"
	counters.Spec.Pool.ResourceSliceCount, devices.Spec.Pool.ResourceSliceCount = 2, 2
	of := func(count int) map[string]resourceapi.Counter {
		return map[string]resourceapi.Counter{"memory": {Value: gibibytes(count)}}
	}
	for i := range gpus {
		gpu := "gpu-" + strconv.Itoa(i)
		counters.Spec.SharedCounters = append(counters.Spec.SharedCounters, resourceapi.CounterSet{Name: gpu, Counters: of(gpuGibibytes)})
		for j, profile := range []string{"whole", "half", "half"} {
			size := gpuGibibytes / min(2, j+1)
			devices.Spec.Devices = append(devices.Spec.Devices, resourceapi.Device{Name: fmt.Sprint(gpu, "-", profile, "-", j), Capacity: memory(size),
				Attributes:       map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{"profile": {StringValue: &profile}},
				ConsumesCounters: []resourceapi.DeviceCounterConsumption{{CounterSet: gpu, Counters: of(size)}}})
		}
	}
	return counters, devices
}

// DeviceRequest is what a claim asks for.
type DeviceRequest resourceapi.ExactDeviceRequest

// Devices asks for whole devices of a driver's.
func Devices(driver string, count int) DeviceRequest {
	return DeviceRequest{DeviceClassName: driver, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: int64(count)}
}

// PartOfGPU asks for so many of one GPU's 80Gi.
func PartOfGPU(count int) DeviceRequest {
	request := Devices(GPUDriver, 1)
	request.Capacity = &resourceapi.CapacityRequirements{Requests: map[resourceapi.QualifiedName]resource.Quantity{"memory": gibibytes(count)}}
	return request
}

// Where adds a selector in CEL.
func (r DeviceRequest) Where(expression string) DeviceRequest {
	r.Selectors = append([]resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: expression}}}, r.Selectors...)
	return r
}

// NewDeviceClaim returns a claim in the namespace "default". With several requests, it wants the first that is available.
func NewDeviceClaim(name string, alternatives ...DeviceRequest) *resourceapi.ResourceClaim {
	request := resourceapi.DeviceRequest{Name: "device"}
	if len(alternatives) == 1 {
		request.Exactly = new(resourceapi.ExactDeviceRequest(alternatives[0]))
	} else {
		for i, r := range alternatives {
			request.FirstAvailable = append(request.FirstAvailable, resourceapi.DeviceSubRequest{Name: "choice-" + strconv.Itoa(i),
				DeviceClassName: r.DeviceClassName, Selectors: r.Selectors, AllocationMode: r.AllocationMode, Count: r.Count, Capacity: r.Capacity})
		}
	}
	return &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec: resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{request}}}}
}

// NewDeviceTemplate is NewDeviceClaim for a template.
func NewDeviceTemplate(name string, alternatives ...DeviceRequest) *resourceapi.ResourceClaimTemplate {
	claim := NewDeviceClaim(name, alternatives...)
	return &resourceapi.ResourceClaimTemplate{ObjectMeta: claim.ObjectMeta, Spec: resourceapi.ResourceClaimTemplateSpec{Spec: claim.Spec}}
}

// DeviceClaim has a pod use a claim, which other pods may use too.
func DeviceClaim(name string) PodFunc {
	return func(pod *v1.Pod) {
		pod.Spec.ResourceClaims = append(pod.Spec.ResourceClaims, v1.PodResourceClaim{Name: name, ResourceClaimName: &name})
	}
}

// DeviceTemplate gives a pod a claim of its own.
func DeviceTemplate(name string) PodFunc {
	return func(pod *v1.Pod) {
		pod.Spec.ResourceClaims = append(pod.Spec.ResourceClaims, v1.PodResourceClaim{Name: name, ResourceClaimTemplateName: &name})
	}
}
