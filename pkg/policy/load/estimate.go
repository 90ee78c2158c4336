package load

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// Usage holds an amount for each Resource.
type Usage [len(Resources)]float64

// Estimate returns the readings plus the requests of the pods that are too
// recent to show in them. The leaving pods, which are among pods, are left out
// and take their share of the readings along.
func (n NodeReadings) Estimate(pods, leaving []fwk.PodInfo) Usage {
	var usage Usage
	var windowStart [len(Resources)]int64
	for r, reading := range n {
		usage[r] = reading.Used
		if len(leaving) > 0 {
			usage[r] *= 1 - reading.shareOf(Resource(r), pods, leaving)
		}
		// Whole seconds, like the time of a condition.
		windowStart[r] = reading.Taken.Add(-reading.Window).Unix()
	}
	for _, pod := range pods {
		placed, bound := placedAt(pod.GetPod())
		for r, reading := range n {
			recent := !bound || placed.Unix() >= windowStart[r]
			if recent && reading.Known() && !contains(leaving, pod) {
				usage[r] += Resource(r).Of(pod.CalculateResource().Resource)
			}
		}
	}
	return usage
}

// Of picks the resource from what the scheduler has summed.
func (r Resource) Of(amounts fwk.Resource) float64 {
	if r == CPU {
		return float64(amounts.GetMilliCPU())
	}
	return float64(amounts.GetMemory())
}

// shareOf splits the reading by requests among the pods that were there when it
// was taken. A pod with no request weighs the scheduler's nominal amount.
func (r Reading) shareOf(resource Resource, pods, leaving []fwk.PodInfo) float64 {
	var all, gone float64
	for _, pod := range pods {
		leaves := contains(leaving, pod)
		// With no time of placing, a pod that can leave is real; another may be only planned.
		if placed, bound := placedAt(pod.GetPod()); placed.After(r.Taken) || !bound && !leaves {
			continue
		}
		requests := pod.CalculateResource()
		weight := float64(max(requests.Non0CPU, 1))
		if resource == Memory {
			weight = float64(max(requests.Non0Mem, 1))
		}
		all += weight
		if leaves {
			gone += weight
		}
	}
	if all == 0 {
		return 0
	}
	return gone / all
}

func placedAt(pod *v1.Pod) (time.Time, bool) {
	for i := range pod.Status.Conditions {
		if condition := &pod.Status.Conditions[i]; condition.Type == v1.PodScheduled && condition.Status == v1.ConditionTrue {
			return condition.LastTransitionTime.Time, true
		}
	}
	return time.Time{}, false
}

func contains(pods []fwk.PodInfo, pod fwk.PodInfo) bool {
	return slices.ContainsFunc(pods, func(other fwk.PodInfo) bool { return other.GetPod().UID == pod.GetPod().UID })
}
