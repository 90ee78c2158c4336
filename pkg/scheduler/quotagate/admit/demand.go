package admit

import (
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// pool is one resource of one quota.
type pool struct {
	quota    string
	resource v1.ResourceName
}

// demand is what a group's missing members may take from a pool. Amounts are in thousandths, and may be infinite.
type demand struct {
	pool
	hard, free float64
	// used is what its pods have, and holds means that pausing the group would not leave the pool to others.
	used  float64
	holds bool
	// unknown means that the group leaves the resource out, or that its pods have proved it wrong.
	unknown bool
	// likely goes by its largest member, and most by perPod, the largest that any can be.
	likely, most, perPod float64
}

// demands is empty for a group that has all its members, or may create none.
func (e *entry) demands() []demand {
	lacking := float64(e.Minimum - e.Members)
	if e.Started || lacking <= 0 {
		return nil
	}
	var demands []demand
	for _, b := range e.books {
		if !e.holds(b) || !b.surelyCovers(e) && len(e.UsedIn) > 0 {
			continue
		}
		for _, name := range b.resources {
			d := demand{
				pool: pool{b.Name, name}, hard: milli(b.Hard[name]), used: milli(e.UsedIn[b.Name][name]),
				likely: milli(e.missing[name]), most: milli(e.missing[name]), perPod: math.Inf(1),
			}
			d.free, d.holds = d.hard-milli(b.used[name]), d.used > 0
			d.unknown = e.leavesOut(name) || e.Minimum > 1 && milli(e.Used[name]) > milli(e.Need[name])
			if d.unknown {
				if bound, known := b.PerPod[name]; known {
					d.perPod = milli(bound)
				}
				d.likely = max(d.likely, lacking*milli(e.Largest[name]))
				d.most = max(d.likely, lacking*d.perPod)
			}
			// Claims that were refused are made as soon as there is room, whoever has the turn.
			if e.Unclaimed && slices.Contains(b.Claimable, name) && d.free < d.hard {
				d.holds = true
				if d.unknown && d.used == 0 {
					d.likely = d.hard
				}
			}
			if d.hard > 0 && d.most > 0 {
				demands = append(demands, d)
			}
		}
	}
	return demands
}

// leavesOut is false for a minimum of 1, which cannot be half made.
func (e *entry) leavesOut(name v1.ResourceName) bool {
	return e.Minimum > 1 && !e.Stated.Has(name)
}

func milli(amount resource.Quantity) float64 {
	return math.Round(amount.AsApproximateFloat64() * 1000)
}
