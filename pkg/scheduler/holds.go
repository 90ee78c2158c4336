package scheduler

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/scheduler/binder"
	"muster.dev/muster/pkg/scheduler/pending"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
	"muster.dev/muster/pkg/scheduler/wake"
)

// heldRetries is how often a failed bind keeps its room outside a started gang.
// A bind that timed out may yet arrive, and the watch has that long to say so.
const heldRetries = 2

// holds starts and ends holds, and tells the parts that each change concerns.
type holds struct {
	*hold.Book
	scheduler *Scheduler
}

// keepForPreemption holds a plan's places, and ends the holds that it takes from others.
func (h *holds) keepForPreemption(entry *pending.Entry, plan *preempt.Plan) {
	for _, taken := range plan.Taken {
		h.takeFrom(taken.Workload)
	}
	h.put(entry, &hold.Hold{Kind: hold.Preemption, Spots: h.spotsOf(plan.Places), Lineage: plan.Lineage})
}

// keepForRetries holds the room of pods whose binds failed, while they are in back-off.
func (h *holds) keepForRetries(failedBinds []binder.FailedBind) {
	s, spots := h.scheduler, map[*pending.Entry][]hold.Spot{}
	for _, failed := range failedBinds {
		entry := s.queue.Entry(failed.Pod.Workload)
		if entry == nil || !entry.InLine() || s.cluster.Node(failed.Node) == nil {
			continue
		}
		at := slices.Index(entry.Candidates, failed.Pod)
		if at >= 0 && (s.pods.Get(failed.Pod).Failures <= heldRetries || entry.SortKey.Standing == order.Started) {
			spot := h.spotOf(entry, at, failed.Node)
			spot.Room.Devices = failed.Devices
			spots[entry] = append(spots[entry], spot)
		}
	}
	for entry, kept := range spots {
		if own := h.Of(entry.Workload); own != nil {
			kept = append(kept, slices.DeleteFunc(slices.Clone(own.Spots), func(spot hold.Spot) bool { return spot.Pod.Stage != gang.Waiting })...)
		}
		h.put(entry, &hold.Hold{Kind: hold.Retry, Spots: kept})
	}
}

// followDevices makes a hold keep the devices that its members are now to get. They may be others
// than were planned, and a hold that was adopted from nominations has none yet.
func (h *holds) followDevices(entry *pending.Entry, places []placement.Place) {
	own, rooms := h.Of(entry.Workload), map[*ledger.Pod]hold.Room{}
	for _, spot := range h.spotsOf(places) {
		if len(spot.Room.Devices) > 0 {
			rooms[spot.Pod] = spot.Room
		}
	}
	if len(rooms) == 0 {
		return
	}
	updated := *own
	updated.Spots = slices.Clone(own.Spots)
	for i, spot := range updated.Spots {
		if room, planned := rooms[spot.Pod]; planned {
			updated.Spots[i].Room = room
		}
	}
	if !own.SameRoom(&updated) {
		h.drop(entry.Workload)
		h.Put(&updated)
		h.noteChange(&updated)
	}
}

// adoptNominations holds the nodes that an earlier leader nominated. The workload's first turn checks them.
func (h *holds) adoptNominations(entry *pending.Entry) {
	if !entry.InLine() {
		return
	}
	var spots []hold.Spot
	for i, pod := range entry.Candidates {
		if node := pod.Object.Status.NominatedNodeName; h.scheduler.cluster.Node(node) != nil {
			spots = append(spots, h.spotOf(entry, i, node))
		}
	}
	if len(spots) >= entry.Need() {
		h.put(entry, &hold.Hold{Kind: hold.Preemption, Spots: spots})
	}
}

func (h *holds) spotsOf(places []placement.Place) []hold.Spot {
	state, spots := h.scheduler.ledger, make([]hold.Spot, len(places))
	for i, place := range places {
		pod := state.Pod(place.Member.Pod().UID)
		spots[i] = hold.Spot{Pod: pod, Info: place.Member.Info, Node: place.Node.Name, Room: hold.Room{Amounts: place.Charge, Devices: place.Devices}}
	}
	return spots
}

// spotOf returns the spot of one of the workload's candidates on a node.
func (h *holds) spotOf(entry *pending.Entry, candidate int, node string) hold.Spot {
	s, pod := h.scheduler, entry.Candidates[candidate]
	return hold.Spot{Pod: pod, Info: s.planner.MemberOf(pod).Info, Node: node, Room: hold.Room{Amounts: entry.Charges[candidate]}}
}

// put starts a hold for a workload, in place of what it held.
func (h *holds) put(entry *pending.Entry, held *hold.Hold) {
	h.release(entry.Workload)
	held.Workload, held.Queue, held.User = entry.Workload, entry.Admission.Queue, entry.Admission.User
	h.Put(held)
	h.wakeReservers(h.positionOf(held))
	h.scheduler.logger().V(4).Info("Holding room", "workload", held.Workload, "kind", held.Kind, "spots", len(held.Spots), "until", held.Until)
	h.noteChange(held)
}

// release ends a workload's hold, if it has one, and calls off the evictions that have not begun.
func (h *holds) release(workload *ledger.Workload) {
	h.scheduler.preemptor.Withdraw(workload)
	h.drop(workload)
}

// releasePlaced ends the hold of a workload that binds, but for members above the minimum whose victims are still exiting.
func (h *holds) releasePlaced(entry *pending.Entry, places []placement.Place) {
	own := h.Of(entry.Workload)
	if own == nil || own.Kind != hold.Preemption || !entry.SortKey.Optional {
		h.release(entry.Workload)
		return
	}
	placed, rest := sets.New[types.UID](), *own
	for _, place := range places {
		placed.Insert(place.Member.Pod().UID)
	}
	rest.Spots = slices.DeleteFunc(slices.Clone(own.Spots), func(spot hold.Spot) bool { return spot.Pod.Stage != gang.Waiting || placed.Has(spot.Pod.Object.UID) })
	if len(rest.Spots) == 0 {
		h.release(entry.Workload)
		return
	}
	h.drop(entry.Workload)
	h.Put(&rest)
	h.noteChange(&rest)
}

// takeFrom ends another workload's hold, and has that one reviewed.
func (h *holds) takeFrom(workload *ledger.Workload) {
	h.release(workload)
	h.scheduler.ledger.Touch(workload)
}

// drop ends a hold, and wakes what it may have kept out.
func (h *holds) drop(workload *ledger.Workload) {
	s, ended := h.scheduler, h.Of(workload)
	if ended == nil {
		return
	}
	position := h.positionOf(ended)
	h.Drop(workload)
	h.wakeReservers(position)
	s.logger().V(4).Info("Releasing room", "workload", workload, "kind", ended.Kind)
	h.noteChange(ended)
	s.queue.WakeRefusedBy(wake.HeldRoom)
	if ended.Queue != "" {
		s.queue.WakeOnQuota(true)
	}
}

func (h *holds) noteChange(held *hold.Hold) {
	s := h.scheduler
	s.planner.Invalidate()
	s.status.Objects.NoteQueue(held.Queue)
	if held.Kind == hold.Reservation {
		s.estimates.noteChange()
	}
	if entry := s.queue.Entry(held.Workload); entry != nil {
		s.queue.SetHolding(entry, h.Of(held.Workload))
	}
}

// noteIntruder says that another scheduler has bound a pod. Through quota or affinity, that can break a hold on any node.
func (h *holds) noteIntruder(pod *v1.Pod) {
	repels := pod.Spec.Affinity != nil && pod.Spec.Affinity.PodAntiAffinity != nil
	dependsOnOthers := func(spot hold.Spot) bool { return placement.HasInterPodRules(spot.Pod.Object) }
	for held := range h.All() {
		if held.Queue != "" || repels || held.On(pod.Spec.NodeName) || slices.ContainsFunc(held.Spots, dependsOnOthers) {
			held.Intruded = true
			h.scheduler.queue.Wake(held.Workload)
		}
	}
}

func (h *holds) wakeHoldersOn(node string) {
	for held := range h.All() {
		if held.On(node) {
			h.scheduler.queue.Wake(held.Workload)
		}
	}
}

func (h *holds) wakeAllHolders() {
	for held := range h.All() {
		h.scheduler.queue.Wake(held.Workload)
	}
}
