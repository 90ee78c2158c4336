package ledger

import (
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/policy/victim"
)

// VictimGangs ties the pods of a victim problem into their gangs and roles.
type VictimGangs struct {
	Problem   *victim.Problem
	Preemptor order.SortKey
	// Lost is true for a placed member that runs nothing any more. It protects nothing, and counts towards no minimum.
	Lost func(*Pod) bool

	gangs map[*Workload]int
	roles map[*gang.PodSet]int
	// segments numbers, from 1, those above a minimum.
	segments map[*gang.PodSet]int
	// outside counts, for each gang, the running members that are not in the problem.
	outside map[*Workload]int
}

// Add puts the pod with an index in the problem into its gang, if it has one.
func (v *VictimGangs) Add(index int, pod *Pod) {
	w := pod.Workload
	if !w.IsGang() {
		return
	}
	if _, known := v.gangs[w]; !known {
		v.addGang(w)
	}
	entry := &v.Problem.Pods[index]
	entry.Gang = v.gangs[w]
	for _, set := range pod.Path {
		entry.Roles = append(entry.Roles, v.roles[set])
	}
	entry.Segment = v.segments[pod.Segment()]
	v.outside[w]--
	v.Problem.Gangs[entry.Gang].Protected = v.outside[w] > 0 || v.Unbreakable(w)
}

// Unbreakable is true for a gang that may lose only members above its minimums. A job
// runs without a member above its own, so that is worth no job of its priority or higher.
func (v *VictimGangs) Unbreakable(w *Workload) bool {
	return v.Preemptor.Optional && w.Tally.HighestPriority >= v.Preemptor.Priority
}

func (v *VictimGangs) addGang(w *Workload) {
	if v.gangs == nil {
		v.gangs, v.roles, v.outside = map[*Workload]int{}, map[*gang.PodSet]int{}, map[*Workload]int{}
		v.segments = map[*gang.PodSet]int{}
	}
	lost, lostIn := 0, map[*gang.PodSet]int{}
	for pod := range w.Pods {
		if pod.Stage == gang.Placed && v.Lost(pod) {
			lost++
			for _, set := range pod.Path {
				lostIn[set]++
			}
		}
	}
	v.gangs[w], v.outside[w] = len(v.Problem.Gangs), w.Tally.Placed-lost
	var added victim.Gang
	// Without its group, a gang's minimum is unknown, so it is kept together.
	if w.Tally.Minimum > 0 && (w.Group == nil || !w.Group.Indivisible) {
		added.Surplus = max(0, w.Tally.Surplus()-lost)
	}
	v.Problem.Gangs = append(v.Problem.Gangs, added)
	for set := range w.Tally.Below() {
		v.roles[set] = len(v.Problem.Roles)
		v.Problem.Roles = append(v.Problem.Roles, max(0, set.Surplus()-lostIn[set]))
		if set.Optional() {
			v.Problem.Segments = append(v.Problem.Segments, set.Placed-lostIn[set])
			v.segments[set] = len(v.Problem.Segments)
		}
	}
}
