package planner

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// placeAsPreferred tries the nodes that come before all others: those that
// have not failed the workload, those held for it, and those that another component nominated.
// pinned may be nil.
func (a *attempt) placeAsPreferred(pinned *placement.Request, yielding reservations) []placement.Place {
	if a.FailedNodes.Len() > 0 || pinned != nil {
		a.liftOnly(yielding)
	}
	if a.FailedNodes.Len() > 0 {
		if places := a.placeOn(func(node *placement.Node) bool { return !a.FailedNodes.Has(node.Name) && !a.Contested.Has(node.Name) }); places != nil {
			return places
		}
	}
	if pinned != nil {
		return a.snapshot.Cluster.Place(a.ctx, pinned).Places
	}
	nominated := sets.New[string]()
	for _, pod := range a.Workload.Candidates {
		node := pod.Object.Status.NominatedNodeName
		if node == "" || a.Contested.Has(node) {
			return nil
		}
		nominated.Insert(node)
	}
	a.liftOnly(yielding)
	return a.placeOn(func(node *placement.Node) bool { return nominated.Has(node.Name) })
}

// unlessContested keeps a workload out of freed room that is not its to take yet.
func (a *attempt) unlessContested(places []placement.Place) Decision {
	if slices.ContainsFunc(places, func(place placement.Place) bool { return a.Contested.Has(place.Node.Name) }) {
		places = a.placeOn(func(node *placement.Node) bool { return !a.Contested.Has(node.Name) })
	}
	if places == nil {
		return Decision{Action: Defer}
	}
	return a.place(places)
}

func (a *attempt) placeOn(usable func(*placement.Node) bool) []placement.Place {
	request := *a.request
	request.Usable, request.OutOfTime = usable, a.StartBudget()
	return a.snapshot.Cluster.Place(a.ctx, &request).Places
}
