package engine

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/scheduler/pending/wake"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

const (
	// After another scheduler has taken a preemptor's room, it waits this long to
	// evict again, and four times as long each time after.
	intrusionBackoff        = 5 * time.Second
	longestIntrusionBackoff = time.Hour
)

// keep holds room for a job in place of what it held.
func (e *Engine) keep(j *job, kind hold.Kind, places []placement.Place, lineage *ledger.Lineage) {
	held := &hold.Hold{Work: j.work, Kind: kind, Queue: j.admission.Queue, Lineage: lineage}
	for _, place := range places {
		held.Spots = append(held.Spots, hold.Spot{Pod: e.podOf(place.Member), Member: place.Member, Node: place.Node.Name})
	}
	if old := e.holds.Of(j.work); kind == hold.Reservation && old != nil && old.SameRoom(held) {
		return
	}
	if kind != hold.Reservation {
		e.release(j.work)
	} else if old := e.holds.Drop(j.work); old != nil {
		e.wakeForRoom(old)
	}
	e.holds.Put(held)
	e.onHoldsChanged(held)
	e.reticket(j)
}

// release ends a work's hold, if it has one, and calls off the evictions that have not begun.
func (e *Engine) release(work *ledger.Work) {
	held := e.holds.Drop(work)
	if j := e.jobs[work]; j != nil {
		j.withdraw()
	}
	if held == nil {
		return
	}
	e.onHoldsChanged(held)
	e.wakeForRoom(held)
	if e.reservation != nil && e.reservation.job.work == work {
		e.reservation = nil
		e.wake(e.sleep.index.RefusedBy(reservationTaken)...)
	}
}

func (e *Engine) onHoldsChanged(held *hold.Hold) {
	e.verdicts = nil
	if held.Queue != "" {
		e.statuses.queuesStale = true
		e.scheduleStatuses()
	}
}

// stands reports whether a job's hold is still worth waiting for.
func (e *Engine) stands(a *attempt, held *hold.Hold, pinned *placement.Request) bool {
	j := a.job
	stands, recheckAt := e.finder.Stands(e.ctx, a.preemptor(pinned))
	if stands {
		e.reviewAt(j, recheckAt)
	} else if held.Intruded && held.Kind == hold.Preemption {
		j.evictNotBefore = a.now.Add(min(longestIntrusionBackoff, intrusionBackoff<<min(2*j.intrusions, 16)))
		j.intrusions++
	}
	return stands
}

// awaitRoom puts a job to sleep until its victims have gone.
func (e *Engine) awaitRoom(j *job) {
	e.sleep.index.Sleep(j, wake.Interest{Pod: j.waiting[0].Object, Plugins: sets.New(heldRoom), Room: true})
	e.setBlockedByLoad(j, nil)
	if e.holds.Of(j.work).Kind == hold.Preemption {
		subject := "the pod"
		if j.work.IsGang() {
			subject = "gang " + j.work.Key.String()
		}
		e.explain(j, fixed(v1.PodReasonUnschedulable, "room is held for "+subject+" while the pods that it preempts exit"))
	}
}

// onIntruder notes that another scheduler has bound a pod. Through quota or affinity, that can break a hold on any node.
func (e *Engine) onIntruder(pod *v1.Pod) {
	repels := pod.Spec.Affinity != nil && pod.Spec.Affinity.PodAntiAffinity != nil
	for held := range e.holds.All() {
		if held.Queue != "" || repels || held.On(pod.Spec.NodeName) || slices.ContainsFunc(held.Spots, func(spot hold.Spot) bool { return spot.Member.Sociable() }) {
			held.Intruded = true
			e.wake(e.jobs[held.Work])
		}
	}
}

// adoptNominations holds the nodes that an earlier leader nominated. The job's first turn checks them.
func (e *Engine) adoptNominations(j *job) {
	if j.request == nil {
		return
	}
	var places []placement.Place
	for i, pod := range j.planned {
		if node := e.cluster.Node(pod.Object.Status.NominatedNodeName); node != nil {
			places = append(places, placement.Place{Member: j.request.Members[i], Node: node})
		}
	}
	if len(places) >= j.request.Need {
		e.keep(j, hold.Preemption, places, nil)
		e.ready(j)
	}
}
