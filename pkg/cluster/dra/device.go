package dra

import (
	"math"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"muster.dev/muster/pkg/policy/amount"
)

// levels has capacities or counters by name, in thousandths.
type levels map[string]int64

func milli(quantity resource.Quantity) int64 {
	if quantity.AsApproximateFloat64() > amount.Ceiling/1000 {
		return amount.Ceiling
	}
	return quantity.MilliValue()
}

// board is one physical device: a device by itself, or a counter set that partitions are cut from.
type board struct {
	// counters is nil for a device by itself.
	counters, consumed levels
	// taken adds up the shares of its takes, and held those of them that are only held. They may pass a whole.
	taken, held int64
}

func (b *board) free() int64 { return max(0, amount.Whole-b.taken) }

func newCounterSet(set resourceapi.CounterSet) *board {
	return &board{counters: countersOf(set.Counters), consumed: levels{}}
}

func countersOf(counters map[string]resourceapi.Counter) levels {
	all := make(levels, len(counters))
	for name, counter := range counters {
		all[name] = milli(counter.Value)
	}
	return all
}

// fractionOf is the largest part that a partition has of any counter. Counters
// of 1 mark places, as a MIG instance's memory slices do, so they count as one together.
func (b *board) fractionOf(partition levels) (fraction float64) {
	var places, taken float64
	for name, all := range b.counters {
		if all == amount.Whole {
			places, taken = places+amount.Whole, taken+float64(partition[name])
		} else if all > 0 {
			fraction = max(fraction, float64(partition[name])/float64(all))
		}
	}
	return max(fraction, taken/max(1, places))
}

type device struct {
	*resourceapi.Device
	pool    *pool
	reach   *reach
	classes []string
	// board is the one that it has the largest part of, which is size.
	board *board
	size  float64
	// cuts is what it consumes of each counter set while it has a user.
	cuts     map[*board]levels
	capacity levels

	owners, sharers int
	consumed        levels
}

// newDevice returns nil for a device that names a counter which does not exist.
func newDevice(p *pool, published *resourceapi.Device, counterSets map[string]*board) *device {
	d := &device{Device: published, pool: p, capacity: levels{}, consumed: levels{}, cuts: map[*board]levels{}}
	for name, capacity := range published.Capacity {
		d.capacity[string(name)] = milli(capacity.Value)
	}
	for _, consumption := range published.ConsumesCounters {
		set, cut := counterSets[consumption.CounterSet], countersOf(consumption.Counters)
		if set == nil {
			return nil
		}
		for name := range cut {
			if _, exists := set.counters[name]; !exists {
				return nil
			}
		}
		d.cuts[set] = cut
		if size := min(1, set.fractionOf(cut)); d.board == nil || size > d.size {
			d.board, d.size = set, size
		}
	}
	if d.board == nil {
		d.board, d.size = &board{}, 1
	}
	return d
}

// shareOf rounds down, so that the parts of one device never add up to more than it.
func (d *device) shareOf(take *Take) int64 {
	if take.admin {
		return 0
	}
	fraction, measured := 0.0, false
	for name, consumed := range take.consumes {
		if all := d.capacity[name]; all > 0 {
			fraction, measured = max(fraction, float64(consumed)/float64(all)), true
		}
	}
	if !measured {
		fraction = 1
	}
	const roundingError = 1e-6
	return max(1, int64(math.Floor(min(1, fraction)*d.size*amount.Whole+roundingError)))
}

func (d *device) inUse() bool { return d.owners+d.sharers > 0 }

func (d *device) use(take *Take, times int) {
	if take.admin {
		return
	}
	wasInUse := d.inUse()
	take.cut = take.cut || len(d.cuts) > 0
	if take.shared {
		d.sharers += times
	} else {
		d.owners += times
	}
	for name, consumed := range take.consumes {
		d.consumed[name] += int64(times) * consumed
	}
	d.board.taken += int64(times) * take.Share
	if take.of != nil && take.of.Held {
		d.board.held += int64(times) * take.Share
	}
	if wasInUse == d.inUse() {
		return
	}
	for set, cut := range d.cuts {
		for name, value := range cut {
			if wasInUse {
				value = -value
			}
			set.consumed[name] += value
		}
	}
}

func (d *device) hasRoom(take *Take) bool {
	switch {
	case take.admin:
		return true
	case d.owners > 0 || d.sharers > 0 && !take.shared:
		return false
	}
	for name, consumed := range take.consumes {
		if d.consumed[name]+consumed > d.capacity[name] {
			return false
		}
	}
	if d.inUse() {
		return true
	}
	for set, cut := range d.cuts {
		for name, value := range cut {
			if set.consumed[name]+value > set.counters[name] {
				return false
			}
		}
	}
	return true
}
