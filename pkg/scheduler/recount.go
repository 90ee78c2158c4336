package scheduler

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"

	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/scheduler/metrics"
)

// recount is the periodic check of the ledger against the informer's pods.
type recount struct {
	events observer
	pods   corelisters.PodLister
	due    bool
	// suspects had a version that the ledger disagreed with last time. The informer runs
	// ahead of the ledger, so only a difference that is still there is drift.
	suspects map[types.UID]string
}

// run needs a settled ledger.
func (r *recount) run() {
	s := r.events.s
	var held []*quota.Charge
	for hold := range s.holds.All() {
		for _, spot := range hold.Spots {
			held = append(held, spot.Charge)
		}
	}
	if repairs := s.ledger.Recount(held) + r.repairPods(); repairs > 0 {
		s.logger().Error(nil, "The ledger had drifted, and is repaired", "repairs", repairs)
		metrics.Drift.Add(float64(repairs))
	}
	s.cluster.Sweep()
	s.ledger.Sweep()
	r.due = false
}

func (r *recount) repairPods() (repairs int) {
	s := r.events.s
	objects, _ := r.pods.List(labels.Everything()) // an informer's store cannot fail
	earlier, listed := r.suspects, make(map[types.UID]bool, len(objects))
	r.suspects = map[types.UID]string{}
	check := func(pod *v1.Pod, repair func(*v1.Pod)) {
		if version, suspected := earlier[pod.UID]; suspected && version == pod.ResourceVersion {
			repairs++
			repair(pod)
		} else {
			r.suspects[pod.UID] = pod.ResourceVersion
		}
	}
	for _, object := range objects {
		listed[object.UID] = true
		switch pod := s.ledger.Pod(object.UID); {
		case object.Spec.NodeName != "" && (pod == nil || !pod.Bound || pod.Node != object.Spec.NodeName):
			check(object, r.events.PodBound)
		case pod == nil && s.profiles.ours(object):
			check(object, r.events.PodPending)
		}
	}
	for pod := range s.ledger.Pods() {
		if !listed[pod.Object.UID] && (pod.Stage != gang.Finished || pod.Node != "") {
			check(pod.Object, func(gone *v1.Pod) { r.events.PodDeleted(gone.UID) })
		}
	}
	return repairs
}
