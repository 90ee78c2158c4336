package diagnosis

import (
	"encoding/json"
	"time"
)

// An estimate is written again once it is off by more than leastMove, and by more than one movePart of the wait that is left.
const (
	leastMove = time.Minute
	movePart  = 5
)

// Estimate is when work would start if all work ran to its time limit. Only its first waiting member has one.
type Estimate struct {
	// Start is zero for none.
	Start time.Time `json:"expectedStart,omitzero"`
	// Reserved means that the work keeps nodes for that time.
	Reserved bool `json:"reserved,omitempty"`
}

// Equal reports whether both say the same.
func (e Estimate) Equal(other Estimate) bool {
	return e.Start.Equal(other.Start) && e.Reserved == other.Reserved
}

// Near reports whether a fresh estimate is not worth a write in place of this one.
func (e Estimate) Near(fresh Estimate, now time.Time) bool {
	return e.Equal(fresh) || e.Start.After(now) && e.Reserved == fresh.Reserved && fresh.Start.Sub(e.Start).Abs() <= max(leastMove, e.Start.Sub(now)/movePart)
}

// With returns the status with an estimate in its annotation.
func (s Status) With(estimate Estimate) Status {
	var value stored
	if !estimate.Start.IsZero() && json.Unmarshal([]byte(s.Annotation), &value) == nil {
		value.Estimate = estimate
		s.Annotation = encode(value)
	}
	return s
}
