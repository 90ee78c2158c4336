package placement

import (
	"maps"
	"slices"

	"muster.dev/muster/pkg/policy/gang"
)

// fillRoles places the members that roles and leads need, before any that only make up the gang's number can take their room.
func (p *pass) fillRoles(groups [][]*Member) {
	p.openings = p.Openings()
	anyMembers := p.openings[nil]
	p.openings[nil] = 0
	p.goRound(groups, p.fillOpenings, p.Need-anyMembers)
	// A member may have to be near one of those others.
	if anyMembers > 0 && !p.broke() && (p.coupled || len(p.places) == p.Need-anyMembers) {
		p.openings[nil] = anyMembers
		p.goRound(groups, p.fillOpenings, p.Need)
	}
}

// fillOpenings places those of some alike members that there are openings for, and returns the rest.
func (p *pass) fillOpenings(members []*Member) (rest []*Member) {
	for {
		picked, others := pick(members, maps.Clone(p.openings))
		before := len(p.places)
		refused := p.placeGroup(picked)
		for _, place := range p.places[before:] {
			p.openings.Fill(place.Member.Path)
		}
		rest, members = append(rest, refused...), others
		// Members with their own volumes or claims may stand in for those that failed.
		if len(refused) == 0 || !refused[0].DiffersWithinShape() || p.broke() {
			return append(rest, others...)
		}
		if p.late() {
			p.failure = &Failure{Err: ErrTimeout}
			return append(rest, others...)
		}
	}
}

// pick fills openings with the first members that can.
func pick(members []*Member, openings gang.Openings) (picked, others []*Member) {
	for _, member := range members {
		if openings.Fill(member.Path) {
			picked = append(picked, member)
		} else {
			others = append(others, member)
		}
	}
	return picked, others
}

// easiestMinimum cuts groups, of which the hardest is first, down to the Need.
func (p *search) easiestMinimum(groups [][]*Member) [][]*Member {
	groups, openings := slices.Clone(groups), p.Openings()
	for i := range slices.Backward(groups) {
		groups[i], _ = pick(groups[i], openings)
	}
	return slices.DeleteFunc(groups, func(group []*Member) bool { return len(group) == 0 })
}
