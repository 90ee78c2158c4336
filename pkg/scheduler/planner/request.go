package planner

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// preparedMember is a pod as it was at one revision.
type preparedMember struct {
	member   *placement.Member
	revision int
}

// MemberOf returns a waiting pod as package placement takes it. It is the same value until the pod changes.
func (p *Planner) MemberOf(pod *ledger.Pod) *placement.Member {
	prepared, known := p.members[pod]
	if !known || prepared.revision != pod.Revision {
		prepared = preparedMember{placement.NewMember(pod.Object, pod.Requests, p.profiles[pod.Object.Spec.SchedulerName]), pod.Revision}
		p.members[pod] = prepared
	}
	return prepared.member
}

// Forget drops what is remembered of a pod that no longer waits.
func (p *Planner) Forget(pod *ledger.Pod) { delete(p.members, pod) }

// TooManyShapes reports whether the pods differ in more ways than a plan can weigh.
func (p *Planner) TooManyShapes(pods []*ledger.Pod) bool {
	if len(pods) <= gang.MaxShapes {
		return false
	}
	shapes := sets.New[placement.Shape]()
	for _, pod := range pods {
		shapes.Insert(p.MemberOf(pod).Shape)
	}
	return shapes.Len() > gang.MaxShapes
}

// requestOf returns a request whose members match the workload's candidates.
func (p *Planner) requestOf(w *hooks.QueuedWorkload, now time.Time) *placement.Request {
	request := &placement.Request{Need: w.Need(), Queue: w.Queue, MinCharge: w.MinCharge, Topology: w.Tally.Topology,
		Anchors: p.snapshot.Ledger.Network.Anchors(w.Workload), Now: now, TimeLimit: p.snapshot.Ledger.TimeLimits.Longest(w.Candidates, w.Queue)}
	if w.Tally.Selective() {
		request.Sets = &w.Tally.PodSet
	}
	for i, pod := range w.Candidates {
		member := *p.MemberOf(pod)
		member.Charge, member.Path, member.Rank = w.Charges[i], pod.Path, pod.Rank
		request.Members = append(request.Members, &member)
	}
	p.snapshot.Cluster.ReadClaims(request)
	return request
}

// pinnedToOwnHold returns the request for the members that the workload's hold has room
// for, each on its node. It is nil if they are too few, or the hold is only a reservation.
func (a *attempt) pinnedToOwnHold() *placement.Request {
	if a.own == nil || a.own.Kind == hold.Reservation {
		return nil
	}
	members := make(map[*ledger.Pod]*placement.Member, len(a.request.Members))
	for i, pod := range a.Workload.Candidates {
		members[pod] = a.request.Members[i]
	}
	request := *a.request
	request.Members, request.Pins = nil, map[*placement.Member]string{}
	for _, spot := range a.own.Spots {
		if member := members[spot.Pod]; member != nil {
			request.Members, request.Pins[member] = append(request.Members, member), spot.Node
		}
	}
	if len(request.Members) < request.Need {
		return nil
	}
	return &request
}
