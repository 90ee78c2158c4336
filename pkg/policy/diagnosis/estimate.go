package diagnosis

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
)

// An estimate is written again once it is off by more than leastMove, and by more than one movePart of the wait that is left.
const (
	leastMove = time.Minute
	movePart  = 5
)

// longestNodeList is a quarter of what all of a pod's annotations may take.
const longestNodeList = 64 << 10

// Estimate is when work would start if all work ran to its time limit, and the nodes that it reserves. Only its first waiting member has one.
type Estimate struct {
	// Start is zero for none.
	Start time.Time `json:"expectedStart,omitzero"`
	// Reserved means that the work keeps nodes for that time.
	Reserved bool `json:"reserved,omitempty"`
	// ReservedNodes has the GPUs that it reserves on each node, whether or not its start is known.
	ReservedNodes map[string]float64 `json:"reservedNodes,omitempty"`
}

// Reserving returns the estimate with those of the nodes that an annotation has room for.
func (e Estimate) Reserving(gpusByNode map[string]float64) Estimate {
	e.ReservedNodes = map[string]float64{}
	size := 0
	for _, node := range slices.Sorted(maps.Keys(gpusByNode)) {
		if size += len(node) + len(`"":8,`); size > longestNodeList {
			break
		}
		e.ReservedNodes[node] = gpusByNode[node]
	}
	return e
}

// Empty reports whether it says nothing.
func (e Estimate) Empty() bool { return e.Start.IsZero() && len(e.ReservedNodes) == 0 }

// Equal reports whether both say the same.
func (e Estimate) Equal(other Estimate) bool {
	return e.Start.Equal(other.Start) && e.sameReservation(other)
}

func (e Estimate) sameReservation(other Estimate) bool {
	return e.Reserved == other.Reserved && maps.Equal(e.ReservedNodes, other.ReservedNodes)
}

// Near reports whether a fresh estimate is not worth a write in place of this one.
func (e Estimate) Near(fresh Estimate, now time.Time) bool {
	return e.Equal(fresh) || e.Start.After(now) && e.sameReservation(fresh) && fresh.Start.Sub(e.Start).Abs() <= max(leastMove, e.Start.Sub(now)/movePart)
}

// With returns the status with an estimate in its annotation.
func (s Status) With(estimate Estimate) Status {
	var value stored
	if !estimate.Empty() && json.Unmarshal([]byte(s.Annotation), &value) == nil {
		value.Estimate = estimate
		s.Annotation = encode(value)
	}
	return s
}

// EstimateOf returns the estimate that a pod carries, if any. Most have none, and their diagnoses are not parsed.
func EstimateOf(pod *v1.Pod) Estimate {
	if text := pod.Annotations[v1alpha1.DiagnosisAnnotation]; strings.Contains(text, `"expectedStart"`) || strings.Contains(text, `"reservedNodes"`) {
		if found := Stored(pod); found != nil {
			return found.Estimate
		}
	}
	return Estimate{}
}
