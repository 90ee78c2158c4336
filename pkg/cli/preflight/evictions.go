package preflight

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/cli/fit"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
)

// Eviction is a pod that muster would evict on its first pass, with its default arguments.
type Eviction struct {
	Pod  string `json:"pod"`
	Node string `json:"node"`
	Rule string `json:"rule"`
	For  string `json:"for"`
}

// forecast plays the waiting work's turns on a snapshot.
type forecast struct {
	*fit.Calculator
	evictions []Eviction
	// hopeless has the kinds of work that found no plan.
	hopeless map[string]bool
}

func foresee(s *snapshot.Snapshot) []Eviction {
	f := &forecast{Calculator: fit.New(s), evictions: []Eviction{}, hopeless: map[string]bool{}}
	var evictions config.GPUPreemptionArgs
	evictions.Default()
	for _, pod := range slices.Collect(s.Ledger.Leaving()) {
		if ends := pod.Object.DeletionTimestamp; ends == nil || pod.Preempted() || ends.Sub(s.Now) <= evictions.VictimExitTimeout.Duration {
			f.remove(pod)
		}
	}
	s.Ledger.Settle()
	blocked, started := map[string]bool{}, map[*ledger.Workload]bool{}
	for _, waiter := range s.Turns() {
		// A gang that an earlier turn evicted has lost the members that its sort key counted on.
		if blocked[waiter.Queue] || waiter.SortKey.Optional && waiter.Workload.Tally.Need() > 0 {
			continue
		}
		started[waiter.Workload] = len(waiter.Nominated) > 0
		if !started[waiter.Workload] {
			for _, turn := range s.TurnsOf(waiter) {
				started[waiter.Workload] = f.turn(turn)
			}
		}
		if queue := s.Ledger.Quotas.Queue(waiter.Queue); queue != nil && queue.Strict && !started[waiter.Workload] && !waiter.SortKey.Optional {
			blocked[waiter.Queue] = true
		}
	}
	var gangs config.CoschedulingArgs
	gangs.Default()
	for _, workload := range slices.SortedFunc(s.Ledger.Workloads(), func(a, b *ledger.Workload) int { return int(a.Serial) - int(b.Serial) }) {
		if rule := overdue(s, workload, &gangs); rule != "" && !started[workload] {
			for _, pod := range workload.At(gang.Placed) {
				f.evict(pod, rule, workload.String())
			}
		}
	}
	return f.evictions
}

// overdue names the rule by which a gang that cannot reach its minimum is evicted, or returns "".
func overdue(s *snapshot.Snapshot, workload *ledger.Workload, args *config.CoschedulingArgs) string {
	switch firstBind, cut := workload.CutShort(); {
	case cut && s.Now.Sub(firstBind) > args.PartialGangTimeout.Duration:
		return "partial gang"
	case workload.Tally.RestartAfter.Timeout > 0 && workload.Broken() && s.Waiter(workload).Place > 0:
		return "broken gang, after " + workload.Tally.RestartAfter.Timeout.String()
	default:
		return ""
	}
}

// turn reports whether the waiter would start, with or without victims.
func (f *forecast) turn(waiter *snapshot.Waiter) bool {
	outcome := f.Try(waiter, false)
	spots := outcome.Spots
	// Only the search for victims keeps to the domains of roles and segments.
	if !outcome.Fits() || slices.ContainsFunc(waiter.Starters, func(pod *ledger.Pod) bool { return gang.Together(pod.Path, nil) != nil }) {
		if found := f.preempt(waiter); found != nil {
			spots = found
		} else if !outcome.Fits() {
			return false
		}
	}
	for _, spot := range spots {
		spot.Room.Used.Add(spot.Requests, 1)
		if queue := waiter.QueueOf(f.Ledger.Quotas); queue != nil {
			f.Ledger.Quotas.Add(queue.Charge(f.Ledger.Node(spot.Room.Name), spot.Charge))
		}
	}
	return true
}

func (f *forecast) preempt(waiter *snapshot.Waiter) []fit.Spot {
	queue, shapes := f.Ledger.Quotas.Queue(waiter.Queue), f.Shapes(waiter)
	kind := fmt.Sprintln(waiter.Queue, waiter.User, waiter.SortKey.Priority, waiter.SortKey.Optional, waiter.Workload.Tally.Placed)
	if waiter.Workload.Tally.HasTopology {
		kind += fmt.Sprintln(waiter.Workload.Serial, waiter.Starters[0].Object.Name)
	}
	never := waiter.Workload.Group != nil && waiter.Workload.Group.NeverPreempts
	for _, shape := range shapes {
		kind += fmt.Sprintln(shape.Key, len(shape.Charges))
		never = never || ptr.Deref(shape.Pod.Object.Spec.PreemptionPolicy, "") == v1.PreemptNever
	}
	lowest, anyPlaced := f.Ledger.LowestPriority()
	anyVictim := anyPlaced && lowest < waiter.SortKey.Priority || f.Ledger.TimeLimits.AnyOverrun(waiter.SortKey.Priority)
	if never || f.hopeless[kind] || !anyVictim && !queue.Entitled(waiter.SortKey.Ask) {
		return nil
	}
	search := newSearch(f.Calculator, waiter, shapes)
	plan := search.cheapest()
	f.hopeless[kind] = plan == nil
	if plan == nil {
		return nil
	}
	spots := make([]fit.Spot, len(plan.Placements))
	for i, placement := range plan.Placements {
		shape := shapes[placement.Shape]
		spots[i] = fit.Spot{Room: f.Rooms[placement.Node], Requests: shape.Needs, Charge: shape.Charges[0]}
	}
	rules := search.rulesOf(plan)
	for i, index := range plan.Victims {
		f.evict(search.candidates[index].pod, rules[i], waiter.Workload.String())
	}
	f.Ledger.Settle()
	return spots
}

func (f *forecast) evict(pod *ledger.Pod, rule, preemptor string) {
	f.evictions = append(f.evictions, Eviction{Pod: klog.KObj(pod.Object).String(), Node: pod.Node, Rule: rule, For: preemptor})
	f.remove(pod)
}

func (f *forecast) remove(pod *ledger.Pod) {
	if room := f.Room(pod.Node); room != nil {
		f.Vacate(room, pod)
	}
	f.Ledger.DeletePod(pod.Object.UID)
}
