package gang

import (
	"cmp"
	"slices"

	"muster.dev/muster/pkg/policy/topology"
)

// KeepPosition is for a member that is about to be bound. It stays in its segment from now on.
func (m *Member) KeepPosition() { m.keptPosition = m.Position }

// fixedPosition is 0 for a member that has none yet, or that muster did not bind.
func (m *Member) fixedPosition() int {
	if m.Stage < Placed {
		return 0
	}
	return cmp.Or(m.keptPosition, m.Membership.Position)
}

// positioner numbers the members that are cut into segments together.
type positioner struct {
	size  int
	taken map[int]bool
	// last is the highest position so far.
	last int
	// gaps means that indexes were skipped, which members may yet come for.
	gaps bool
}

// position gives the members their Positions. Those that have a node keep theirs, and the others fill the gaps that their ranks point to.
func (c *counter) position(members []*Member, size int) {
	p, open := &positioner{size: size}, false
	for _, member := range members {
		member.Position = member.fixedPosition()
		open = open || member.Position == 0
	}
	if !open {
		return
	}
	c.rankMembers()
	slices.SortFunc(members, func(a, b *Member) int { return a.Rank.Compare(&b.Rank) })
	p.taken = make(map[int]bool, len(members))
	for _, member := range members {
		p.taken[member.Position] = true
	}
	for start, end := 0, 0; start < len(members); start = end {
		for end < len(members) && members[end].Rank.Series == members[start].Rank.Series {
			end++
		}
		if start > 0 && c.endsSegment(members[start-1], members[start], size) {
			p.last = (p.last + size - 1) / size * size
		}
		p.number(members[start:end])
	}
	c.Expecting = c.Expecting || p.gaps
}

// endsSegment reports whether a role must not share a segment with the next, because it has a topology or a minimum of whole segments.
func (c *counter) endsSegment(last, next *Member, size int) bool {
	path := c.paths[last.Membership.Role]
	return last.Membership.Role != next.Membership.Role && len(path) > 0 && path[0].Minimum%size == 0
}

func (p *positioner) number(series []*Member) {
	numbering := series[0].Rank.Numbering
	// offset leads from an index to a position, if the fixed members agree on it.
	offset, fixed, agree := p.last+1, 0, true
	for _, member := range series {
		if member.Position > 0 {
			own := member.Position - member.Rank.Index
			agree = agree && (fixed == 0 || own == offset)
			offset, fixed = own, fixed+1
		}
	}
	byIndex := agree && (numbering == topology.Gapless || numbering != topology.Unranked && fixed > 1)
	previous := p.last
	for _, member := range series {
		if member.Position == 0 {
			position := offset + member.Rank.Index
			if !byIndex || position < 1 || p.taken[position] {
				for position = previous + 1; p.taken[position]; {
					position++
				}
				p.gaps = p.gaps || numbering != topology.Unranked && fixed == 0 && position != offset+member.Rank.Index
			}
			member.Position, p.taken[position], previous = position, true, position
		} else if numbering != topology.Unranked {
			previous = member.Position
		}
		p.last = max(p.last, member.Position)
	}
}
