// Package packing scores a node by how usable its GPUs stay with a pod on it.
package packing

// Size is GPUs, and what they need around them.
type Size struct{ GPUs, MilliCPU, Memory int64 }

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

	// A pod without GPUs starts at noGPUs on a node that has some, and minds by aside whether they are all free or all used.
	noGPUs, aside = 50, 10

	// usableShare is the part of its node's CPU and memory per GPU that a GPU needs to be of use.
	usableShare = 0.5
	// A node with these for each GPU is half rich.
	commonMilliCPU, commonMemory = 12_000, 48 << 30
	leastRich                    = 0.3
)

// Score is from 0 to 100, for a pod that fits what a node has free.
func Score(pod, node, free Size) int64 {
	if node.GPUs == 0 {
		return 100
	}
	after := Size{free.GPUs - pod.GPUs, free.MilliCPU - pod.MilliCPU, free.Memory - pod.Memory}
	stranded, whole := Stranded(node, after)-Stranded(node, free), free.GPUs == node.GPUs
	var score float64
	if pod.GPUs == 0 {
		score = noGPUs
		if whole {
			score -= aside
		} else if free.GPUs == 0 {
			score += aside
		}
	} else {
		left := float64(max(0, after.GPUs))
		score = fullFit - looseFit*left/(left+halfLoose)
		if whole {
			score -= richness * (richnessOf(node) - leastRich)
			if left > 0 {
				score -= breaking
			}
		}
	}
	// Putting a stranded GPU to use earns a little, too.
	return int64(min(100, max(0, score-stranding*max(-0.5, stranded))))
}

// Stranded is how many of a node's free GPUs have too little CPU or memory left to be of use.
func Stranded(node, free Size) float64 {
	if node.GPUs <= 0 || free.GPUs <= 0 {
		return 0
	}
	usable := float64(free.GPUs)
	for _, resource := range [][2]int64{{free.MilliCPU, node.MilliCPU}, {free.Memory, node.Memory}} {
		if left, all := float64(max(0, resource[0])), float64(resource[1]); all > 0 {
			usable = min(usable, left/(all/float64(node.GPUs)*usableShare))
		}
	}
	return float64(free.GPUs) - usable
}

// richnessOf is from 0 to 1.
func richnessOf(node Size) float64 {
	cpu, memory := float64(node.MilliCPU)/float64(node.GPUs), float64(node.Memory)/float64(node.GPUs)
	return (cpu/(cpu+commonMilliCPU) + memory/(memory+commonMemory)) / 2
}
