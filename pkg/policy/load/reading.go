// Package load works out how loaded a node is, and whether that passes a limit.
// It knows no client and no clock.
package load

import (
	"math"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Resource is something whose use is measured. Amounts are millicores or bytes.
type Resource int

// The measured resources.
const (
	CPU Resource = iota
	Memory
)

// Resources lists every Resource.
var Resources = [...]Resource{CPU, Memory}

// Name returns the resource's name in a Node or a Pod.
func (r Resource) Name() v1.ResourceName {
	if r == CPU {
		return v1.ResourceCPU
	}
	return v1.ResourceMemory
}

// Amount converts a quantity of the resource.
func (r Resource) Amount(quantity resource.Quantity) float64 {
	if r == CPU {
		return math.Round(quantity.AsApproximateFloat64() * 1000) // MilliValue can overflow
	}
	return quantity.AsApproximateFloat64()
}

// Capacity returns what the whole machine has, since readings include the
// system's own daemons. It is 0 for a node that does not say.
func (r Resource) Capacity(node *v1.Node) float64 {
	quantity, ok := node.Status.Capacity[r.Name()]
	if !ok {
		quantity = node.Status.Allocatable[r.Name()]
	}
	return r.Amount(quantity)
}

// Reading is one node's measured use of one resource. The zero value is no reading.
type Reading struct {
	Used float64
	// Taken is the reading's own timestamp, and the end of its window.
	Taken  time.Time
	Window time.Duration
}

// Known reports whether there is a reading.
func (r Reading) Known() bool { return !r.Taken.IsZero() }

// NodeReadings holds a reading for each Resource.
type NodeReadings [len(Resources)]Reading

// Readings holds the current readings by node name. It is never changed once shared.
type Readings map[string]NodeReadings
