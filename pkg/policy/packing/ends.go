package packing

import (
	"math"
	"time"
)

// A pod loses up to outlasting points for keeping a node busy after its other pods have ended, and up to
// leavingEarly for taking the place of a pod that would have run as long as they do.
const outlasting, leavingEarly = 40, 10

// Endless is the time left to a pod with no limit.
const Endless = time.Duration(math.MaxInt64)

// LossForEnds is what comes off a Score so that a node's pods end together. It compares the time left to the pod
// with the most that is left to those on the node, which is 0 for an empty one.
func LossForEnds(pod, node time.Duration) float64 {
	if pod > node {
		return outlasting * (1 - float64(max(0, node))/float64(pod))
	}
	return leavingEarly * (1 - float64(pod)/float64(node))
}
