// Package packing scores a node by how usable its GPUs stay with a pod on it.
package packing

import v1 "k8s.io/api/core/v1"

// Size is GPUs, and what they need around them.
type Size struct {
	GPUs             float64
	MilliCPU, Memory int64
}

// Devices is a node's DRA devices of one resource, and where on them a pod would go.
type Devices struct {
	Resource           v1.ResourceName
	Total, Free, Asked float64
	// Untouched devices have no user, and the pod would be the first on Opened of them.
	Untouched, Opened int
	// InParts means that it takes less than a whole of some device. Rest is the most that then stays free on one that it uses.
	InParts bool
	Rest    float64
}

// The terms of a score, in points. They were set on orders of arrival other than those that doc/performance.md reports.
const (
	fullFit = 95
	// looseFit is lost as more GPUs stay free, half of it at halfLoose. The last few matter most.
	looseFit, halfLoose = 45, 4
	// breaking is lost for leaving a whole node partly used.
	breaking = 15
	// richness is lost for taking a whole node that has much CPU and memory for each GPU, which some pods cannot do without.
	richness = 40
	// stranding is lost for each GPU that is left without CPU or memory.
	stranding = 30

	// A pod that takes a part of a GPU loses opening for a GPU that was whole, and looseRest for a GPU's worth left beside it.
	// The rest of a GPU is of use only to other parts, so stranding it costs more.
	opening, looseRest, strandingParts = 10, 30, 60

	// A pod without GPUs starts at noGPUs on a node that has some, and minds by aside whether they are all free or all used.
	noGPUs, aside = 50, 10

	// usableShare is the part of its node's CPU and memory per GPU that a GPU needs to be of use.
	usableShare = 0.5
	// A node with these for each GPU is half rich.
	commonMilliCPU, commonMemory = 12_000, 48 << 30
	leastRich                    = 0.3
)

// Score is from 0 to 100, for a pod that fits what a node has free, where GPUs are had only whole.
func Score(pod, node, free Size) int64 {
	return score(pod, node, free, free.GPUs-pod.GPUs, 0, stranding)
}

// ScoreDevices is Score for DRA devices. The sizes' own GPUs are ignored.
func ScoreDevices(pod, node, free Size, devices Devices) int64 {
	pod.GPUs, node.GPUs, free.GPUs = devices.Asked, devices.Total, devices.Free
	wholeLeft := float64(devices.Untouched - devices.Opened)
	if !devices.InParts {
		return score(pod, node, free, wholeLeft, 0, stranding)
	}
	return score(pod, node, free, wholeLeft, opening*float64(min(1, devices.Opened))+looseRest*devices.Rest, strandingParts)
}

// ScoreTimeSlices is Score for slices that share each GPU's time, in sizes that count slices. The device plugin
// hands them out evenly over a node's GPUs, so a node comes first the fewer neighbours a slice would have there.
func ScoreTimeSlices(pod, node, free Size, replicas int64) int64 {
	gpus := max(1, int64(node.GPUs)/replicas)
	last := max(0, int64(node.GPUs-free.GPUs+pod.GPUs)-1)
	neighbours, left := last/gpus, gpus-1-last%gpus
	node.GPUs, free.GPUs, pod.GPUs = float64(gpus), min(float64(gpus), float64(left)+pod.GPUs), min(float64(gpus), pod.GPUs)
	return (100 + Score(pod, node, free)) / 2 >> neighbours
}

func score(pod, node, free Size, wholeLeft, loss, strandingCost float64) int64 {
	if node.GPUs == 0 {
		return 100
	}
	after := Size{free.GPUs - pod.GPUs, free.MilliCPU - pod.MilliCPU, free.Memory - pod.Memory}
	stranded, whole := Stranded(node, after)-Stranded(node, free), free.GPUs == node.GPUs
	var points float64
	if pod.GPUs == 0 {
		points = noGPUs
		if whole {
			points -= aside
		} else if free.GPUs == 0 {
			points += aside
		}
	} else {
		left := max(0, wholeLeft)
		points = fullFit - loss - looseFit*left/(left+halfLoose)
		if whole {
			points -= richness * (richnessOf(node) - leastRich)
			if left > 0 {
				points -= breaking
			}
		}
	}
	// Putting a stranded GPU to use earns a little, too.
	return int64(min(100, max(0, points-strandingCost*max(-0.5, stranded))))
}

// Stranded is how many of a node's free GPUs have too little CPU or memory left to be of use.
func Stranded(node, free Size) float64 {
	if node.GPUs <= 0 || free.GPUs <= 0 {
		return 0
	}
	usable := free.GPUs
	for _, resource := range [][2]int64{{free.MilliCPU, node.MilliCPU}, {free.Memory, node.Memory}} {
		if left, all := float64(max(0, resource[0])), float64(resource[1]); all > 0 {
			usable = min(usable, left/(all/node.GPUs*usableShare))
		}
	}
	return free.GPUs - usable
}

// richnessOf is from 0 to 1.
func richnessOf(node Size) float64 {
	cpu, memory := float64(node.MilliCPU)/node.GPUs, float64(node.Memory)/node.GPUs
	return (cpu/(cpu+commonMilliCPU) + memory/(memory+commonMemory)) / 2
}
