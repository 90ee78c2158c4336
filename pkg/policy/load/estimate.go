package load

import (
	"slices"

	fwk "k8s.io/kube-scheduler/framework"
)

// Usage holds an amount for each Resource.
type Usage [len(Resources)]float64

// Estimate returns the readings plus the requests of the pods that they cannot
// have seen running. The leaving pods, which are among pods, are left out
// and take their share of the readings along.
func (n NodeReadings) Estimate(pods, leaving []fwk.PodInfo) Usage {
	var usage Usage
	for r, reading := range n {
		usage[r] = reading.Used
		if len(leaving) > 0 {
			usage[r] *= 1 - reading.shareOf(Resource(r), pods, leaving)
		}
	}
	for _, pod := range pods {
		start := startupOf(pod.GetPod())
		for r, reading := range n {
			if reading.Known() && start.missedBy(reading) && !contains(leaving, pod) {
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

// shareOf splits the reading by requests among the pods that ran something when it
// was taken. A pod with no request weighs the scheduler's nominal amount.
func (r Reading) shareOf(resource Resource, pods, leaving []fwk.PodInfo) float64 {
	var all, gone float64
	for _, pod := range pods {
		leaves := contains(leaving, pod)
		// With no time of placing, a pod that can leave is real; another may be only planned.
		start := startupOf(pod.GetPod())
		if ran := !start.began.IsZero() && !start.began.After(r.Taken) || start.bound.IsZero() && leaves; !ran {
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

func contains(pods []fwk.PodInfo, pod fwk.PodInfo) bool {
	return slices.ContainsFunc(pods, func(other fwk.PodInfo) bool { return other.GetPod().UID == pod.GetPod().UID })
}
