package scheduler

import (
	"slices"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/scheduler/pending"
	"muster.dev/muster/pkg/scheduler/planner"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/wake"
)

// reservers returns the workloads that have reservations, the first in line first.
func (h *holds) reservers() (reservers []*hooks.QueuedWorkload) {
	for _, held := range h.Reservations() {
		reservers = append(reservers, &h.scheduler.queue.Entry(held.Workload).QueuedWorkload)
	}
	slices.SortFunc(reservers, planner.CompareReservers)
	return reservers
}

// reserve starts or moves a workload's reservation. Those behind it that had some of its room keep theirs until their turns.
func (h *holds) reserve(entry *pending.Entry, places []placement.Place, drain hold.Drain) {
	updated := &hold.Hold{Kind: hold.Reservation, Queue: entry.Admission.Queue, User: entry.Admission.User, Spots: h.spotsOf(places), Drain: drain}
	own := h.Of(entry.Workload)
	if own == nil || own.Kind != hold.Reservation || !own.SameRoom(updated) {
		h.put(entry, updated)
		return
	}
	if drain.Start.After(own.Start) {
		h.scheduler.queue.WakeRefusedBy(wake.HeldRoom)
	}
	own.Drain = drain
}

// wakeReservers has the reservations planned again that a hold's start or end may change. None depends on those behind it.
func (h *holds) wakeReservers(changed *hold.Hold) {
	queue := h.scheduler.queue
	holder := queue.Entry(changed.Workload)
	for _, held := range h.Reservations() {
		reserver := queue.Entry(held.Workload)
		if changed.Kind != hold.Reservation || holder == nil || planner.CompareReservers(&holder.QueuedWorkload, &reserver.QueuedWorkload) < 0 {
			queue.Wake(held.Workload)
		}
	}
}

// wakeReserversOn has the reservations planned again whose nodes are about to get other pods.
func (h *holds) wakeReserversOn(places []placement.Place) {
	if len(h.Reservations()) == 0 {
		return
	}
	for _, place := range places {
		for _, info := range h.scheduler.cluster.HeldOn(place.Node.Name) {
			if pod := h.scheduler.ledger.Pod(info.GetPod().UID); pod != nil {
				if held := h.Of(pod.Workload); held != nil && held.Kind == hold.Reservation {
					h.scheduler.queue.Wake(pod.Workload)
				}
			}
		}
	}
}
