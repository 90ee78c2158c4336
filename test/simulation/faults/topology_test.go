package faults

import (
	"fmt"
	"maps"
	"slices"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/sandbox/with"
)

// layout is what a gang asks of the network.
type layout string

const (
	anywhere layout = ""
	fewRacks layout = "few racks"
	oneRack  layout = "one rack"
	// The pods of the job's role stay in one rack, and the others go anywhere.
	roleInRack layout = "role in a rack"
	// Each two ranks are a segment. The job's role then stands for the lowest ranks, which are its minimum.
	inPairs layout = "pairs"

	// Racks' names repeat in each block.
	levels = "block,rack"
)

func (w *world) drawRack() string { return pick(w.random, "Aa", "Aa", "Ab", "Ab", "Ba") }

func (w *world) drawLayout(j *job) {
	if !w.networked || !j.gang {
		return
	}
	switch j.layout = pick(w.random, anywhere, fewRacks, oneRack, oneRack, roleInRack, inPairs, inPairs, inPairs); j.layout {
	case inPairs:
		j.size = pick(w.random, 2, 4, 4, 6)
		w.setMinimum(j, min(j.size, pick(w.random, 2, 2, 4)))
		j.role = role{size: j.minimum.latest(), minimum: j.minimum.latest(), byRank: true}
	case roleInRack:
		if j.role.size < 2 {
			j.layout = oneRack
		}
	}
}

// wire gives a new pod the lowest index that is open, and returns its options.
func (w *world) wire(p *pod) []with.PodOption {
	j := p.job
	if j.layout == inPairs && !p.inRole {
		p.index = j.role.size
	}
	for slices.ContainsFunc(j.pods, func(other *pod) bool { return other != p && other.index == p.index && other.present() }) {
		p.index++
	}
	switch {
	case j.layout == fewRacks:
		return []with.PodOption{with.Index(p.index), with.Annotation(v1alpha1.PreferredTopologyAnnotation, levels)}
	case j.layout == oneRack:
		return []with.PodOption{with.Annotation(v1alpha1.RequiredTopologyAnnotation, levels)}
	case j.layout == roleInRack && p.inRole:
		return []with.PodOption{with.Annotation(v1alpha1.RoleTopologyAnnotation, levels)}
	case j.layout == inPairs:
		return []with.PodOption{with.Index(p.index), with.Segments(2, levels)}
	}
	return nil
}

// unit is the same for a job's pods that must share a rack, and negative for one that need not.
func (p *pod) unit() int {
	switch {
	case p.job.layout == inPairs:
		return p.index / 2
	case p.job.layout == oneRack, p.job.layout == roleInRack && p.inRole:
		return 0
	}
	return -1
}

func (p *pod) mates() []*pod {
	return filter(p.job.pods, func(other *pod) bool { return other != p && p.unit() >= 0 && other.unit() == p.unit() })
}

// partners are the pods that have had the other rank of its segment.
func (p *pod) partners() []*pod {
	return filter(p.mates(), func(other *pod) bool { return p.job.layout == inPairs && other.index != p.index })
}

// breaksTopology judges a bind. A mate on a node that has been lost says nothing of the rack.
func (w judge) breaksTopology(p *pod, view span) string {
	sent, later := view.to, span{view.from, 2*view.to - view.from}
	known := filter(p.mates(), func(mate *pod) bool {
		// Without faults, the scheduler also knows of the binds that it sends at the same instant.
		together := w.failures == 0 && mate.bound == p.bound && min(mate.doomed, mate.leaving, mate.ended) > sent
		return (together || mate.surelyRuns(view)) && mate.node.steady(view)
	})
	near := func(mate *pod) bool {
		return slices.ContainsFunc(mate.mayRunOn(view), func(on *node) bool { return on.rack == p.node.rack })
	}
	if len(known) > 0 && !slices.ContainsFunc(p.mates(), near) {
		return fmt.Sprintf("is in the rack %s, and %s in %s", p.node.rack, known[0].name, known[0].node.rack)
	}
	// A segment of the minimum may go on without a member that does not exist. One whose successes were collected may lack any.
	partners := p.partners()
	excused := p.doomed <= p.bound+w.bindDelay() || slices.ContainsFunc(p.job.pods, func(other *pod) bool { return other.succeeded && other.ended <= sent }) ||
		p.inRole && !slices.ContainsFunc(partners, func(other *pod) bool { return other.surelyExists(view) })
	if p.job.layout == inPairs && !excused && !slices.ContainsFunc(partners, func(other *pod) bool { return other.mayRun(later) || other.prepared <= later.to }) {
		return "starts half a segment"
	}
	return ""
}

// splitsSegment reports whether a victim's partner stays. A new leader does not finish the eviction of a segment.
func (w judge) splitsSegment(victim *pod, view span) bool {
	return w.failures == 0 && slices.ContainsFunc(victim.partners(), func(p *pod) bool {
		return p.bound < view.from && p.node.steady(view) && min(p.leaving, p.ended) > victim.eviction.at
	})
}

// judgeRacks checks, at rest, that each unit is in one rack. Only a node that comes back, or a bind of a dead leader, may split one.
func (w judge) judgeRacks() {
	for _, p := range filter(w.pods, (*pod).runs) {
		lost := slices.ContainsFunc(p.job.pods, func(other *pod) bool { return other.node != nil && !other.node.steady(span{0, w.now()}) })
		if !lost && w.failures == 0 && slices.ContainsFunc(p.mates(), func(mate *pod) bool { return mate.runs() && mate.node.rack != p.node.rack }) {
			w.t.Errorf("%s runs in another rack than its mates", p.name)
		}
	}
}

// fits reports whether the pods that a job needs next surely have room beside those that stay.
func (w judge) fits(j *job, stays func(*pod) bool) bool {
	if j.layout == anywhere || j.layout == fewRacks {
		return w.room(j, stays) >= j.need()
	}
	path, _ := w.trees.latest().path(j.queue)
	if j.layout == roleInRack || j.constraint == spread || slices.ContainsFunc(path, func(q *queue) bool { return len(q.quotas) > 1 }) {
		return false
	}
	units := map[int][]*pod{}
	for _, p := range filter(j.pods, func(p *pod) bool { return p.waits() && (j.layout != inPairs || p.inRole != j.whole()) }) {
		units[p.unit()] = append(units[p.unit()], p)
	}
	if j.layout == oneRack {
		return w.unitsFit(j, stays, units[0][:j.need()])
	} else if j.whole() {
		return slices.ContainsFunc(slices.Collect(maps.Values(units)), func(unit []*pod) bool {
			return (len(unit) == 2 || slices.ContainsFunc(unit[0].partners(), (*pod).runs)) && w.unitsFit(j, stays, unit)
		})
	}
	return len(units) > 0 && w.unitsFit(j, stays, slices.Collect(maps.Values(units))...)
}

func (w judge) unitsFit(j *job, stays func(*pod) bool, units ...[]*pod) bool {
	room := map[string]int{}
	for _, n := range w.nodes {
		room[n.rack] += w.roomOn(n, j, stays)
	}
	for _, unit := range units {
		homes := map[string]bool{}
		for _, mate := range filter(unit[0].mates(), func(p *pod) bool { return p.runs() && p.node.exists() }) {
			homes[mate.node.rack] = true
		}
		racks := filter(slices.Sorted(maps.Keys(room)), func(rack string) bool { return room[rack] >= len(unit) && (len(homes) == 0 || homes[rack]) })
		if len(racks) == 0 || len(homes) > 1 {
			return false
		}
		room[racks[0]] -= len(unit)
	}
	return w.room(j, stays) >= len(slices.Concat(units...))
}
