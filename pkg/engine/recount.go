package engine

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/scheduler/metrics"
)

const recountInterval = 5 * time.Minute

// recount is the periodic check of the ledger against the informer's pods.
type recount struct {
	due bool
	// suspects had a version that the ledger disagreed with last time. The informer runs
	// ahead of the ledger, so only a difference that is still there is drift.
	suspects map[types.UID]string
}

func (e *Engine) recountLater() { e.after(recountInterval, func() { e.recount.due = true }) }

// recountNow needs a settled ledger.
func (e *Engine) recountNow() {
	var held []*quota.Charge
	for hold := range e.holds.All() {
		for _, spot := range hold.Spots {
			held = append(held, spot.Charge)
		}
	}
	if repairs := e.ledger.Recount(held) + e.repairPods(); repairs > 0 {
		e.logger.Error(nil, "The ledger had drifted, and is repaired", "repairs", repairs)
		metrics.Drift.Add(float64(repairs))
		e.unsettled = true
	}
	e.cluster.Sweep()
	e.recount.due = false
	e.recountLater()
}

func (e *Engine) repairPods() (repairs int) {
	objects, _ := e.pods.List(labels.Everything()) // an informer's store cannot fail
	earlier, listed := e.recount.suspects, make(map[types.UID]bool, len(objects))
	e.recount.suspects = map[types.UID]string{}
	check := func(pod *v1.Pod, repair func()) {
		if version, suspected := earlier[pod.UID]; suspected && version == pod.ResourceVersion {
			repairs++
			repair()
		} else {
			e.recount.suspects[pod.UID] = pod.ResourceVersion
		}
	}
	for _, object := range objects {
		listed[object.UID] = true
		switch pod := e.ledger.Pod(object.UID); {
		case object.Spec.NodeName != "" && (pod == nil || !pod.Bound || pod.Node != object.Spec.NodeName):
			check(object, func() { e.onBound(object) })
		case pod == nil && e.profiles[object.Spec.SchedulerName] != nil:
			check(object, func() { e.onPending(object) })
		}
	}
	for pod := range e.ledger.Pods() {
		if !listed[pod.Object.UID] && (pod.Stage != gang.Finished || pod.Node != "") {
			check(pod.Object, func() { e.onDeleted(pod.Object.UID, true) })
		}
	}
	return repairs
}
