package quota

import (
	"maps"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/policy/amount"
)

// Cover is what comes with a pod's GPUs: as much of each other resource as their share of the node.
// Where those GPUs are guaranteed, it counts against no guarantee of its own. It still counts against limits.
type Cover struct {
	// GPU is empty for a pod that has none.
	GPU     v1.ResourceName
	Amounts amount.Amounts
}

// CoverOf returns the cover of a pod that costs so much, with its claims, on the node.
func (t *Tree) CoverOf(footprint amount.Amounts, node Node) Cover {
	gpus := footprint.GPUs(t.GPUs, node.Labels)
	if gpus == 0 {
		return Cover{}
	}
	// A node shows fewer GPUs than it runs while its device plugin restarts.
	share, cover := float64(gpus)/float64(max(gpus, node.Capacity.GPUs(t.GPUs, node.Labels))), Cover{Amounts: amount.Amounts{}}
	for name, value := range footprint {
		if !t.GPUs.Has(name) {
			cover.Amounts[name] = min(value, int64(math.Ceil(share*float64(node.Capacity[name]))))
		} else if cover.GPU == "" || name < cover.GPU {
			cover.GPU = name
		}
	}
	return cover
}

func (c Cover) equal(other Cover) bool {
	return c.GPU == other.GPU && maps.Equal(c.Amounts, other.Amounts)
}

// covered is at most the charge's own amount, since a pod's claims are charged apart from it.
func (c *Charge) covered(name v1.ResourceName) int64 {
	return min(c.Amounts[name], c.Cover.Amounts[name])
}

func (c *Charge) addCovered(to amount.Amounts, times int64) {
	for name := range c.Cover.Amounts {
		to[name] += times * c.covered(name)
	}
}

// covers reports whether the account judges a charge of the queue's by its GPUs: if its own queue guarantees them, or one on the way there does.
func (a *Account) covers(queue *Queue, charge *Charge) bool {
	if charge.Cover.GPU == "" || a.User != "" {
		return false
	}
	return slices.ContainsFunc(queue.path[:len(queue.path)-len(a.Queue.path)+1], func(level *Queue) bool {
		return level.promising(charge.NodeLabels, charge.Cover.GPU) != nil
	})
}

// Covered is the part of a charge that counts against no guarantee of the account's.
func (a *Account) Covered(charge *Charge, name v1.ResourceName) int64 {
	if !a.covers(a.Queue.tree.queues[charge.Queue], charge) {
		return 0
	}
	return charge.covered(name)
}

// judged is the use that counts against the guarantee.
func (a *Account) judged(name v1.ResourceName) int64 { return a.Used[name] - a.covered[name] }

// running is judged without the room that is only held.
func (a *Account) running(name v1.ResourceName) int64 {
	return a.judged(name) - a.Held[name] + a.coveredHeld[name]
}

// measureOf returns the resources by which a queue judges an ask while its nodes are unknown: its GPUs, if they are guaranteed.
func (q *Queue) measureOf(ask amount.Amounts) []v1.ResourceName {
	var all, gpus []v1.ResourceName
	for name := range ask {
		if promise, named := q.promise(name); promise > 0 && q.tree.GPUs.Has(name) {
			gpus = append(gpus, name)
		} else if named {
			all = append(all, name)
		}
	}
	if gpus != nil {
		return gpus
	}
	return all
}

// promise is the queue's own guarantee, or else that of its flavors together.
func (q *Queue) promise(name v1.ResourceName) (promise int64, named bool) {
	if promise, named = q.Guaranteed[name]; named {
		return promise, true
	}
	for _, flavor := range q.ByFlavor {
		promise += flavor.Guaranteed[name]
	}
	return promise, promise > 0
}

func (q *Queue) guaranteedGPUs() int64 {
	promised := amount.Amounts{}
	for _, name := range q.QuotaNames() {
		promised[name], _ = q.promise(name)
	}
	return promised.GPUs(q.tree.GPUs, nil)
}
