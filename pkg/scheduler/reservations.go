package scheduler

import (
	"slices"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/scheduler/pending"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/wake"
)

// reservers returns the workloads that have reservations, in their order.
func (h *holds) reservers() (reservers []*hooks.QueuedWorkload) {
	for _, held := range h.Reservations() {
		reservers = append(reservers, &h.scheduler.queue.Entry(held.Workload).QueuedWorkload)
	}
	return reservers
}

// reserve starts or moves a workload's reservation. Those behind it that had some of its room keep theirs until their turns.
func (h *holds) reserve(entry *pending.Entry, places []placement.Place, drain hold.Drain) {
	updated := &hold.Hold{Kind: hold.Reservation, Queue: entry.Admission.Queue, User: entry.Admission.User, Spots: h.spotsOf(places), Drain: drain}
	own := h.Of(entry.Workload)
	if own == nil || own.Kind != hold.Reservation || !own.SameRoom(updated) || slices.Index(h.Reservations(), own) != drain.Position {
		h.put(entry, updated)
		return
	}
	if drain.Start.After(own.Start) {
		h.scheduler.queue.WakeRefusedBy(wake.HeldRoom)
	}
	own.Drain = drain
}

// wakeReservers has the reservations planned again that a hold's start or end may change: those from a position on.
func (h *holds) wakeReservers(position int) {
	for _, held := range h.Reservations()[position:] {
		h.scheduler.queue.Wake(held.Workload)
	}
}

// positionOf is 0 for a hold that is no reservation, since all of those keep off its room.
func (h *holds) positionOf(held *hold.Hold) int { return max(0, slices.Index(h.Reservations(), held)) }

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
