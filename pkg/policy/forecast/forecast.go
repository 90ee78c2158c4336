// Package forecast says when waiting jobs would start if all work ran to its time limit and no more came.
// Each job in turn gets the earliest time that delays none before it. It knows no client or clock.
package forecast

import (
	"math"
	"slices"
)

// Never is the start of a job that limits give none, and the duration of one with no limit. Two of it still add up.
const Never = math.MaxInt64 / 4

// Problem is a cluster and its line. Solving it uses up the timelines.
type Problem struct {
	Nodes []*Timeline
	Jobs  []Job
}

// Job is members that start together.
type Job struct {
	Shapes []Shape
	// Duration is at least 1.
	Duration, NotBefore int64
	// Refused means that it cannot start now. If it seems that it could, nothing here tells when it will, and it books nothing.
	Refused bool
	// After is a job before it that it may not pass, or nil.
	After *Job
	// Quotas bind every member. QuotasOn, if not nil, has by node those that bind a member there as well.
	Quotas   []*Timeline
	QuotasOn [][]*Timeline
	// DomainOf, if not nil, numbers each node's domain, or is negative for a node in none. The job stays inside one.
	DomainOf []int

	// Start is the answer.
	Start int64
}

// Shape is some members that are alike.
type Shape struct {
	Count int
	// Takes is what one member takes of a node, and Charge of a quota.
	Takes, Charge Vector
	// Nodes are those that would take one when empty, the preferred first.
	Nodes []int
	// DomainOf, if not nil, is like a job's. Each Together members then stay inside one domain.
	DomainOf []int
	Together int
}

// byDomain returns the nodes that each lot of members must be among, and the size of a lot.
func (s *Shape) byDomain() (domains [][]int, together int) {
	if s.DomainOf == nil {
		return [][]int{s.Nodes}, s.Count
	}
	for _, node := range s.Nodes {
		if domain := s.DomainOf[node]; domain >= 0 {
			domains = append(domains, make([][]int, max(0, domain+1-len(domains)))...)
			domains[domain] = append(domains[domain], node)
		}
	}
	return domains, s.Together
}

// booking is room that one member has taken on a timeline.
type booking struct {
	timeline *Timeline
	room     Vector
}

type solver struct {
	*Problem
	// effort is how many more looks at a timeline are allowed.
	effort int
}

// Solve gives each job its Start. Once it has looked at timelines effort times, the rest get Never.
func (p *Problem) Solve(effort int) {
	s := &solver{Problem: p, effort: effort}
	for i := range p.Jobs {
		job, from := &p.Jobs[i], p.Jobs[i].NotBefore
		if job.After != nil {
			from = max(from, job.After.Start)
		}
		job.Start = Never
		var best []Shape
		for _, shapes := range s.byDomain(job) {
			if start := s.earliest(job, shapes, from); start < job.Start {
				job.Start, best = start, shapes
			}
		}
		switch {
		case s.effort < 0:
			job.Start = Never // a better domain may not have been tried
		case job.Start == 0 && job.Refused:
			job.Start = Never
		case job.Start < Never:
			s.book(job, best, job.Start)
		}
	}
}

// byDomain returns the job's shapes once for each domain, with only its nodes.
func (s *solver) byDomain(job *Job) (domains [][]Shape) {
	if s.effort < 0 {
		return nil
	} else if len(job.DomainOf) == 0 {
		return [][]Shape{job.Shapes}
	}
	for range slices.Max(job.DomainOf) + 1 {
		shapes := slices.Clone(job.Shapes)
		for i := range shapes {
			shapes[i].Nodes = nil
		}
		domains = append(domains, shapes)
	}
	for i, shape := range job.Shapes {
		s.effort -= len(shape.Nodes)
		for _, node := range shape.Nodes {
			if domain := job.DomainOf[node]; domain >= 0 {
				domains[domain][i].Nodes = append(domains[domain][i].Nodes, node)
			}
		}
	}
	return domains
}

// earliest raises a time to what each shape and quota needs, until all agree. It gives up at the job's Start so far.
func (s *solver) earliest(job *Job, shapes []Shape, at int64) int64 {
	charge := make(Vector, len(shapes[0].Charge))
	for _, shape := range shapes {
		for i, value := range shape.Charge {
			charge[i] += value * int64(shape.Count)
		}
	}
	for at < job.Start && s.effort >= 0 {
		next := at
		for _, quota := range job.Quotas {
			next = quota.earliest(charge, 1, next, job.Duration)
		}
		for _, shape := range shapes {
			next = s.enoughSlots(job, shape, next)
		}
		if next > at {
			at = next
			continue
		}
		// Shapes may have counted on the same room, and nodes on the same quota.
		if len(shapes) == 1 && job.QuotasOn == nil {
			return at
		} else if booked := s.book(job, shapes, at); booked != nil {
			unbook(booked, at, job.Duration)
			return at
		}
		at = s.nextChange(job, shapes, at)
	}
	return Never
}

// enoughSlots is a time, from one on, before which the nodes cannot take all of a shape's members.
func (s *solver) enoughSlots(job *Job, shape Shape, from int64) int64 {
	if from >= Never {
		return Never
	} else if shape.DomainOf != nil {
		return s.enoughDomains(job, shape, from)
	}
	var later []int64
	missing := shape.Count
	for _, node := range shape.Nodes {
		for members := 1; members <= shape.Count; members++ {
			s.effort--
			at := s.Nodes[node].earliest(shape.Takes, int64(members), from, job.Duration)
			if at >= Never {
				break
			} else if at > from {
				later = append(later, at)
			} else if missing--; missing == 0 {
				return from
			}
		}
	}
	if len(later) < missing {
		return Never
	} else if missing == 1 {
		return slices.Min(later)
	}
	slices.Sort(later)
	return later[missing-1]
}

// enoughDomains is enoughSlots for members that go in lots.
func (s *solver) enoughDomains(job *Job, shape Shape, from int64) int64 {
	var lots []int64
	domains, together := shape.byDomain()
	for _, nodes := range domains {
		var slots []int64
		for _, node := range nodes {
			for members := 1; members <= shape.Count; members++ {
				s.effort--
				at := s.Nodes[node].earliest(shape.Takes, int64(members), from, job.Duration)
				if at >= Never {
					break
				}
				slots = append(slots, at)
			}
		}
		slices.Sort(slots)
		for last := together - 1; last < len(slots); last += together {
			lots = append(lots, slots[last])
		}
	}
	if len(lots) < shape.Count/together {
		return Never
	}
	slices.Sort(lots)
	return lots[shape.Count/together-1]
}

func (s *solver) nextChange(job *Job, shapes []Shape, at int64) int64 {
	next := int64(Never)
	for _, shape := range shapes {
		s.effort -= len(shape.Nodes)
		for _, node := range shape.Nodes {
			for _, b := range s.bookingsOn(job, shape, node) {
				next = min(next, b.timeline.changeAfter(at))
			}
		}
	}
	return next
}

// book takes the room of all members from a time on. If some have none, it takes nothing and returns nil.
func (s *solver) book(job *Job, shapes []Shape, at int64) (booked []booking) {
	for _, shape := range shapes {
		missing := shape.Count
		for domains, together := shape.byDomain(); missing > 0 && len(domains) > 0; {
			if lot := s.bookLot(job, shape, domains[0], together, at); lot != nil {
				booked, missing = append(booked, lot...), missing-together
			} else {
				domains = domains[1:]
			}
		}
		if missing > 0 {
			unbook(booked, at, job.Duration)
			return nil
		}
	}
	return booked
}

// bookLot is book for some members of a shape, on some nodes.
func (s *solver) bookLot(job *Job, shape Shape, nodes []int, missing int, at int64) (booked []booking) {
	lacks := func(b booking) bool { return b.timeline.earliest(b.room, 1, at, job.Duration) > at }
	for ; missing > 0 && len(nodes) > 0; s.effort-- {
		if lacks(booking{s.Nodes[nodes[0]], shape.Takes}) {
			nodes = nodes[1:]
			continue
		}
		member := s.bookingsOn(job, shape, nodes[0])
		if slices.ContainsFunc(member, lacks) {
			nodes = nodes[1:]
			continue
		}
		for _, b := range member {
			b.timeline.take(b.room, 1, at, at+job.Duration)
		}
		booked, missing = append(booked, member...), missing-1
	}
	if missing > 0 {
		unbook(booked, at, job.Duration)
		return nil
	}
	return booked
}

// bookingsOn lists all that one member takes if it goes to a node.
func (s *solver) bookingsOn(job *Job, shape Shape, node int) []booking {
	bookings, quotas := []booking{{s.Nodes[node], shape.Takes}}, job.Quotas
	if job.QuotasOn != nil {
		quotas = slices.Concat(quotas, job.QuotasOn[node])
	}
	for _, quota := range quotas {
		bookings = append(bookings, booking{quota, shape.Charge})
	}
	return bookings
}

func unbook(booked []booking, at, duration int64) {
	for _, b := range booked {
		b.timeline.take(b.room, -1, at, at+duration)
	}
}
