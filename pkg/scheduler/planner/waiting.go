package planner

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/wake"
)

// holdStands reports whether the workload's hold is still worth waiting for.
func (a *attempt) holdStands(pinned *placement.Request) bool {
	places, recheckAt := a.finder.Stands(a.ctx, a.preemptor(pinned))
	stands := places != nil
	if stands {
		a.decision.Places = places
		a.retryAt(recheckAt)
	}
	a.decision.RoomTaken = !stands && a.own.Intruded && a.own.Kind == hold.Preemption
	return stands
}

// hold completes a decision to wait until held room is free.
func (a *attempt) hold(action Action) Decision {
	d, w := &a.decision, a.Workload
	d.Action = action
	d.WakeOn = wake.Interest{Pods: []*v1.Pod{w.Waiting[0].Object}, Plugins: sets.New(wake.HeldRoom, wake.FreedDevices), Room: true}
	if action == Preempt || a.own.Kind == hold.Preemption {
		d.Diagnosis = w.Diagnosis(diagnosis.Preempting, "")
	}
	return *d
}

// releaseFirst completes a decision to wait until abandoned claims are free again.
func (a *attempt) releaseFirst(abandoned []*resourceapi.ResourceClaim, holding bool, f *failure) Decision {
	d := &a.decision
	d.Abandoned, d.RoomTaken = abandoned, false
	if holding {
		a.hold(KeepHold)
	} else {
		d.Action, d.WakeOn, d.Diagnosis = Wait, a.interestIn(f), a.diagnose(f)
	}
	d.WakeOn.Plugins.Insert(wake.FreedDevices, wake.OtherClaims)
	return *d
}

// wait completes a decision for a workload that does not fit, and evicts nothing.
func (a *attempt) wait(f *failure) Decision {
	d := &a.decision
	d.Action, d.WakeOn = Wait, a.interestIn(f)
	if plan := f.victims.Plan; plan != nil && len(plan.Victims) > 0 {
		d.Preemption = plan
	}
	if f.onlyLoad {
		d.HotNodes = f.Hot
	} else {
		a.planReservation(f)
	}
	d.Diagnosis = a.diagnose(f)
	return *d
}

// interestIn lists what may end a failure.
func (a *attempt) interestIn(f *failure) wake.Interest {
	w := a.Workload
	interest := wake.Interest{Plugins: f.Plugins.Clone(), Shortfalls: f.Shortfalls, AnyQuota: f.victims.DependsOnQuota}
	for _, member := range f.Refused {
		// A shared failure has another workload's members.
		if pod := member.Pod(); w.Pods.Has(a.snapshot.Ledger.Pod(pod.UID)) && !slices.Contains(interest.Pods, pod) {
			interest.Pods = append(interest.Pods, pod)
		}
	}
	if interest.Pods == nil {
		interest.Pods = []*v1.Pod{w.Waiting[0].Object}
	}
	// Hints speak of one pod, and cannot know what its siblings would do with the room.
	interest.Room = !f.BeyondQueue && (len(w.Waiting) > 1 || f.Plugins.Len() == 0 || f.Misfit != nil || f.OnlyQuota)
	if interest.Room && slices.ContainsFunc(a.request.Members, (*placement.Member).UsesDevices) {
		interest.Plugins.Insert(wake.FreedDevices)
	}
	if f.Refusal != "" && f.Plugins.Has(names.DynamicResources) {
		interest.Plugins.Insert(wake.OtherClaims)
	}
	if f.victims.Hot {
		interest.Plugins.Insert(a.request.Members[0].Profile.LoadFilterNames()...)
	}
	if f.victims.Protected {
		interest.Plugins.Insert(wake.ProtectedVictim)
	}
	if holds := a.snapshot.Holds.Len(); holds > 1 || holds == 1 && a.own == nil {
		interest.Plugins.Insert(wake.HeldRoom)
	}
	return interest
}
