// Package amount is resource arithmetic in the integers that kube-scheduler counts.
package amount

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

const (
	// Ceiling is the largest amount. Anything above is cut to it.
	Ceiling = 1 << 56
	// PodCeiling is the most that one pod counts for, 32 TiB, so that the sum over all of a cluster's pods cannot overflow.
	PodCeiling = 1 << 45
	// podCeilingOfExtended leaves 1 TiB for an extended resource that is in bytes.
	podCeilingOfExtended = 1 << 50

	// Whole is one core, or one of an extended resource.
	Whole = 1000
)

// Amounts holds CPU and extended resources in thousandths, since pods can have parts of both. All else is in whole units.
type Amounts map[v1.ResourceName]int64

func isExtended(name v1.ResourceName) bool { return strings.Contains(string(name), "/") }

// Unit is the value of a quantity of 1.
func Unit(name v1.ResourceName) int64 {
	if name == v1.ResourceCPU || isExtended(name) {
		return Whole
	}
	return 1
}

// InUnits converts a value to cores, devices or bytes.
func InUnits(name v1.ResourceName, value int64) float64 { return float64(value) / float64(Unit(name)) }

// FromScalar converts what kube-scheduler counts of a resource other than CPU.
func FromScalar(name v1.ResourceName, count int64) int64 {
	unit := Unit(name)
	return min(count, Ceiling/unit) * unit
}

// FromList converts quantities. It keeps zeros, because a limit of 0 is a limit.
func FromList(list v1.ResourceList) Amounts {
	amounts := make(Amounts, len(list))
	for name, quantity := range list {
		scale := resource.Scale(0)
		if Unit(name) == Whole {
			scale = resource.Milli
		}
		if quantity.Cmp(*resource.NewScaledQuantity(Ceiling, scale)) > 0 {
			amounts[name] = Ceiling
		} else {
			amounts[name] = max(0, quantity.ScaledValue(scale))
		}
	}
	return amounts
}

// OfPod returns what kube-scheduler counts for a pod: containers, sidecars,
// overhead, pod-level and resized requests, and one of the resource "pods".
func OfPod(pod *v1.Pod) Amounts {
	amounts := FromList(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{
		UseStatusResources: true,
		InPlacePodLevelResourcesVerticalScalingEnabled: true,
	}))
	maps.DeleteFunc(amounts, func(_ v1.ResourceName, value int64) bool { return value == 0 })
	for name, value := range amounts {
		if isExtended(name) {
			amounts[name] = min(value, podCeilingOfExtended)
		} else {
			amounts[name] = min(value, PodCeiling)
		}
	}
	amounts[v1.ResourcePods] = 1
	return amounts
}

// Add adds other, times a factor, and drops what becomes zero.
func (a Amounts) Add(other Amounts, times int64) {
	for name, value := range other {
		a[name] += value * times
		if a[name] == 0 {
			delete(a, name)
		}
	}
}

// LeastOf returns, for each resource, the least that any count of the amounts add up to.
func LeastOf(all []Amounts, count int) Amounts {
	values := map[v1.ResourceName][]int64{}
	for _, amounts := range all {
		for name, value := range amounts {
			values[name] = append(values[name], value)
		}
	}
	least := Amounts{}
	for name, present := range values {
		slices.Sort(present)
		absent := len(all) - len(present)
		for _, value := range present[:max(0, count-absent)] {
			least[name] = min(Ceiling, least[name]+value)
		}
	}
	return least
}

// RaiseTo raises each resource to at least its value in floor.
func (a Amounts) RaiseTo(floor Amounts) {
	for name, value := range floor {
		if value > a[name] {
			a[name] = value
		}
	}
}

// Names returns the resources in order.
func (a Amounts) Names() []v1.ResourceName {
	return slices.Sorted(maps.Keys(a))
}

// List converts back to quantities. It is nil for no amounts.
func (a Amounts) List() v1.ResourceList {
	if len(a) == 0 {
		return nil
	}
	list := make(v1.ResourceList, len(a))
	for name, value := range a {
		list[name] = *quantity(name, value)
	}
	return list
}

// Format writes a value as Kubernetes would.
func Format(name v1.ResourceName, value int64) string {
	return quantity(name, value).String()
}

func quantity(name v1.ResourceName, value int64) *resource.Quantity {
	switch {
	case Unit(name) == Whole:
		return resource.NewMilliQuantity(value, resource.DecimalSI)
	case name == v1.ResourceMemory, name == v1.ResourceEphemeralStorage, strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix):
		return resource.NewQuantity(value, resource.BinarySI)
	default:
		return resource.NewQuantity(value, resource.DecimalSI)
	}
}

// FromQuotaKeys converts a list whose keys may be spelled as in a
// ResourceQuota. It keeps requests and drops limits and object counts.
func FromQuotaKeys(list v1.ResourceList) Amounts {
	requests := v1.ResourceList{}
	for key, value := range list {
		if !strings.HasPrefix(string(key), "limits.") && !strings.HasPrefix(string(key), "count/") {
			requests[v1.ResourceName(strings.TrimPrefix(string(key), v1.DefaultResourceRequestsPrefix))] = value
		}
	}
	return FromList(requests)
}
