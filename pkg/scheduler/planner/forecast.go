package planner

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/forecast"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/policy/topology"
	"muster.dev/muster/pkg/policy/victim"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// forecasting is one call of Forecast.
type forecasting struct {
	*Planner
	ctx context.Context
	now time.Time
	// resources are the dimensions of every vector.
	resources []v1.ResourceName
	index     map[*placement.Node]int
	quotas    map[*quota.Account]*forecast.Timeline
	// These save work that alike workloads share.
	suitable map[placement.Shape][]int
	layouts  *ledger.Layouts
}

// Forecast puts a line into package forecast's terms, with one job for each workload, until it is out of time.
// The problem shares nothing with the snapshot, so any goroutine may solve it. Its times count from now, cut down to a second.
func (p *Planner) Forecast(ctx context.Context, line []*hooks.QueuedWorkload, now time.Time, outOfTime func() bool) *forecast.Problem {
	cluster := p.snapshot.Cluster
	defer cluster.Rollback(ctx, cluster.Checkpoint())
	// A reservation with a start is booked from then on, like any job. One with none keeps its room for good.
	for _, held := range p.snapshot.Holds.Reservations() {
		if !held.Start.IsZero() {
			cluster.Lift(ctx, held)
		}
	}
	f := &forecasting{Planner: p, ctx: ctx, now: now, index: map[*placement.Node]int{}, quotas: map[*quota.Account]*forecast.Timeline{},
		suitable: map[placement.Shape][]int{}, layouts: p.snapshot.Ledger.Network.Layouts(cluster.Hosts())}
	for i, node := range cluster.Nodes() {
		f.index[node] = i
	}

	requests, asked := make([]*placement.Request, len(line)), sets.New[v1.ResourceName]()
	for i, w := range line {
		requests[i] = p.requestOf(w, now)
		for _, member := range requests[i].Members {
			asked.Insert(member.Takes.Names()...).Insert(member.Charge.Names()...)
		}
	}
	f.resources = asked.UnsortedList()

	problem, lastInStrict := &forecast.Problem{Jobs: make([]forecast.Job, 0, len(line))}, map[string]*forecast.Job{}
	for i, w := range line {
		if i > 0 && outOfTime() {
			break
		}
		problem.Jobs = append(problem.Jobs, f.jobOf(w, requests[i]))
		if job := &problem.Jobs[i]; w.SortKey.Strict {
			job.After, lastInStrict[w.SortKey.Queue] = lastInStrict[w.SortKey.Queue], job
		}
	}
	for _, node := range cluster.Nodes() {
		problem.Nodes = append(problem.Nodes, f.timelineOf(node))
	}
	return problem
}

func (f *forecasting) vector(value func(v1.ResourceName) int64) forecast.Vector {
	vector := make(forecast.Vector, len(f.resources))
	for i, name := range f.resources {
		vector[i] = value(name)
	}
	return vector
}

func (f *forecasting) vectorOf(amounts amount.Amounts) forecast.Vector {
	return f.vector(func(name v1.ResourceName) int64 { return amounts[name] })
}

func (f *forecasting) secondsTo(at time.Time) int64 { return max(0, at.Unix()-f.now.Unix()) }

func (f *forecasting) jobOf(w *hooks.QueuedWorkload, request *placement.Request) forecast.Job {
	job := forecast.Job{Duration: forecast.Never}
	if request.TimeLimit > 0 {
		job.Duration = max(1, int64(request.TimeLimit.Seconds()))
	}
	var reserved []int
	if own := f.snapshot.Holds.Of(w.Workload); own != nil && !own.Start.IsZero() {
		job.NotBefore = f.secondsTo(own.Start)
		for _, spot := range own.Spots {
			if node := f.snapshot.Cluster.Node(spot.Node); node != nil {
				reserved = append(reserved, f.index[node])
			}
		}
		slices.Sort(reserved)
		reserved = slices.Compact(reserved)
	}
	openings, candidates := request.Openings(), request.Members
	if w.SortKey.Optional {
		candidates = slices.MinFunc(gang.Units(candidates), func(a, b []*placement.Member) int { return len(a) - len(b) })
	}
	var pods [][]*ledger.Pod
	for _, members := range placement.GroupByShape(candidates) {
		members = slices.DeleteFunc(members, func(member *placement.Member) bool { return !openings.Fill(member.Path) })
		if len(members) == 0 {
			continue
		}
		shape := forecast.Shape{Count: len(members), Takes: f.vectorOf(members[0].Takes), Charge: f.vectorOf(members[len(members)-1].Charge), Nodes: reserved}
		if reserved == nil {
			shape.Nodes = f.suitableFor(members[0], request)
		}
		job.Shapes, pods = append(job.Shapes, shape), append(pods, nil)
		for i := 0; i < len(members) && w.Tally.HasTopology; i++ {
			pods[len(pods)-1] = append(pods[len(pods)-1], f.snapshot.Ledger.Pod(members[i].Pod().UID))
		}
	}
	if w.Tally.HasTopology {
		layout := f.layouts.Of(w.Workload, pods, topology.MostLevels)
		job.Shapes, job.DomainOf = divide(&layout, job.Shapes, 1, nil), layout.DomainOf
	}
	if w.Queue.Limited() {
		f.addQuotas(&job, w.Queue)
	}
	return job
}

// suitableFor returns the nodes that would take a member when empty.
func (f *forecasting) suitableFor(member *placement.Member, request *placement.Request) []int {
	alike := !member.DiffersWithinShape() && !placement.HasInterPodRules(member.Pod())
	if nodes, known := f.suitable[member.Shape]; known && alike {
		return nodes
	}
	var nodes []int
	// An error leaves it no node and so no estimate. Its own turns report that error.
	if check, err := f.snapshot.Cluster.FitCheck(f.ctx, member, request.Members); err == nil {
		for _, node := range check.Nodes {
			nodes = append(nodes, f.index[node])
		}
	}
	if alike {
		f.suitable[member.Shape] = nodes
	}
	return nodes
}

// divide makes a shape of the members that each of a bundle's innermost domains must hold. outer is the domains that a bundle without its own has.
func divide(bundle *victim.Bundle, shapes []forecast.Shape, times int, outer []int) (divided []forecast.Shape) {
	for i, shape := range shapes {
		if members := bundle.Members[i]; members > 0 {
			shape.Count, shape.Together, shape.DomainOf = times*members, members, outer
			divided = append(divided, shape)
		}
	}
	for i := range bundle.Inner {
		inner, domainOf := &bundle.Inner[i], outer
		if inner.DomainOf != nil {
			domainOf = inner.DomainOf
		}
		divided = append(divided, divide(inner, shapes, times*inner.Count, domainOf)...)
	}
	return divided
}

func (f *forecasting) addQuotas(job *forecast.Job, queue *quota.Queue) {
	limits := func(labels map[string]string, ofFlavors bool) (timelines []*forecast.Timeline) {
		for account := range queue.AccountsOn(labels) {
			if len(account.Limit) == 0 || (account.Flavor != "") != ofFlavors {
				continue
			}
			if f.quotas[account] == nil {
				f.quotas[account] = forecast.NewTimeline(f.vector(account.Headroom))
			}
			timelines = append(timelines, f.quotas[account])
		}
		return timelines
	}
	job.Quotas = limits(nil, false)
	if queue.Flavored() {
		for _, node := range f.snapshot.Cluster.Nodes() {
			job.QuotasOn = append(job.QuotasOn, limits(node.Labels(), true))
		}
	}
}

// timelineOf also refunds the node's pods to the quotas that the jobs have named.
func (f *forecasting) timelineOf(node *placement.Node) *forecast.Timeline {
	timeline := forecast.NewTimeline(f.vector(func(name v1.ResourceName) int64 {
		if !node.Offers(name) {
			return amount.Ceiling
		}
		return node.Free(name)
	}))
	for _, info := range node.Info.Pods {
		pod := f.snapshot.Ledger.Pod(info.GetPod().UID)
		if pod == nil {
			continue
		}
		end := pod.Ends()
		if deleted := pod.Object.DeletionTimestamp; deleted != nil {
			end = deleted.Time
		}
		// Nothing says when a pod that has overrun will end.
		if !end.After(f.now) {
			continue
		}
		timeline.Release(f.vectorOf(f.snapshot.Cluster.Occupied(placement.Resident{Node: node, Pod: info}, pod)), f.secondsTo(end))
		if charge := pod.FullCharge(); charge != nil && len(f.quotas) > 0 {
			for account := range f.snapshot.Ledger.Quotas.AccountsOf(charge) {
				if limit := f.quotas[account]; limit != nil {
					limit.Release(f.vectorOf(charge.Amounts), f.secondsTo(end))
				}
			}
		}
	}
	return timeline
}
