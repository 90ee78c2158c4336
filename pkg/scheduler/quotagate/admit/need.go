package admit

import (
	"math"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	requestsPrefix                 = "requests."
	limitsPrefix                   = "limits."
	podObjects     v1.ResourceName = "count/pods"
)

// Need spells out what a number of pods use under every name that a quota may
// give it. The keys of amounts are plain or start with "requests." or "limits.".
func Need(pods int32, amounts v1.ResourceList) v1.ResourceList {
	need := v1.ResourceList{}
	atLeast := func(amount resource.Quantity, names ...v1.ResourceName) {
		for _, name := range names {
			if amount.Cmp(need[name]) > 0 {
				need[name] = amount.DeepCopy()
			}
		}
	}
	atLeast(*resource.NewQuantity(int64(pods), resource.DecimalSI), v1.ResourcePods, podObjects)
	for key, amount := range amounts {
		if amount.Sign() <= 0 {
			continue
		}
		// Comparing an amount such as 1e999999999 would take minutes.
		if amount.AsApproximateFloat64() > math.MaxInt64 {
			amount = *resource.NewQuantity(math.MaxInt64, resource.DecimalSI)
		}
		name, isLimit := PlainName(key)
		switch {
		case name == v1.ResourcePods || name == podObjects:
			atLeast(amount, v1.ResourcePods, podObjects)
		case isLimit && mayExceedRequest(name):
			atLeast(amount, limitsPrefix+name)
		case name == v1.ResourceCPU || name == v1.ResourceMemory:
			// A quota on these limits makes pods set them, and no limit is below its request.
			atLeast(amount, name, requestsPrefix+name, limitsPrefix+name)
		default:
			// Devices and huge pages have a limit equal to their request.
			atLeast(amount, name, requestsPrefix+name)
		}
	}
	return need
}

// Stated returns the names that Need is right for. A request says only the least that a limit can be.
func Stated(amounts v1.ResourceList) sets.Set[v1.ResourceName] {
	stated := sets.New(v1.ResourcePods, podObjects)
	for key := range amounts {
		if name, isLimit := PlainName(key); isLimit && mayExceedRequest(name) {
			stated.Insert(limitsPrefix + name)
		} else {
			stated.Insert(name, requestsPrefix+name)
		}
	}
	return stated
}

// PlainName returns a quota's resource as a container spells it, and whether the quota counts limits.
func PlainName(key v1.ResourceName) (name v1.ResourceName, isLimit bool) {
	plain, isLimit := strings.CutPrefix(strings.TrimPrefix(string(key), requestsPrefix), limitsPrefix)
	return v1.ResourceName(plain), isLimit
}

func mayExceedRequest(name v1.ResourceName) bool {
	return name == v1.ResourceCPU || name == v1.ResourceMemory || name == v1.ResourceEphemeralStorage
}
