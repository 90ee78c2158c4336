package topology

import (
	"cmp"
	"math"
	"slices"
)

// spareEffort is how many domains one choice may look at, beyond twice for each at each level. It is a few milliseconds.
const spareEffort = 50_000

// Span is how many new domains a choice takes at each level. Then come the room of its largest new leaf, and of them all.
// The lesser by slices.Compare is the better.
type Span []int

// Fewest returns leaves with room for some members, or all that have any room. They include those with anchors, which cost
// nothing. They are in the order to fill them in, so that each domain gets one run of ranks.
//
// It takes the fewest domains of the widest level. Of those choices it takes the one with the fewest of the next level, and so on,
// and then the tightest. Where the choices are too many, it looks at the tightest and the roomiest of them.
func (d *Domain[N]) Fewest(members int) ([]*Domain[N], Span) {
	c := chooser[N]{members: min(members, d.Room), spare: spareEffort}
	best := c.among(d.Children)
	slices.SortFunc(best.leaves, fillOrder)
	return best.leaves, best.span
}

type chooser[N Node] struct {
	members, spare int
}

type choice[N Node] struct {
	leaves []*Domain[N]
	span   Span
}

// among chooses from domains of one level, which have room enough together.
func (c *chooser[N]) among(level []*Domain[N]) (best choice[N]) {
	var anchored, open []*Domain[N]
	missing, effort := c.members, 0
	for _, domain := range level {
		effort += 2 * len(domain.Children)
		if domain.firstAnchor > 0 {
			anchored, missing = append(anchored, domain), missing-domain.Room
		} else if domain.Room > 0 {
			open = append(open, domain)
		}
	}
	slices.SortStableFunc(open, Tighter)
	sums := make([]int, len(open)+1)
	for i, domain := range open {
		sums[i+1] = sums[i] + domain.Room
	}
	count := 0
	for sums[len(open)]-sums[len(open)-count] < missing {
		count++
	}

	// consider reports whether to go on.
	atLeaves := effort == 0
	consider := func(added []*Domain[N]) bool {
		chosen := slices.Concat(anchored, added)
		if atLeaves {
			best = choice[N]{chosen, tightness(added)}
			return false
		}
		below := childrenOf(chosen)
		if option := c.among(below); best.span == nil || slices.Compare(option.span, best.span) < 0 {
			best = option
		}
		if effort -= len(below); effort < 0 {
			c.spare -= len(below)
		}
		return effort >= 0 || c.spare > 0
	}
	if !eachEnough(open, sums, count, missing, nil, consider) && !atLeaves {
		consider(open[len(open)-count:])
	}
	best.span = slices.Insert(best.span, 0, count)
	return best
}

// eachEnough visits the ways to add count of the domains with room for the missing members, those that spare the largest first.
// The domains have the tightest first, and sums has the room before each. It is false if visit has stopped it.
func eachEnough[N Node](domains []*Domain[N], sums []int, count, missing int, added []*Domain[N], visit func([]*Domain[N]) bool) bool {
	if count == 0 {
		return visit(added)
	}
	largest := len(domains) - 1
	for largest >= count && sums[largest]-sums[largest-count] >= missing {
		largest--
	}
	for ; largest < len(domains); largest++ {
		if !eachEnough(domains[:largest], sums, count-1, missing-domains[largest].Room, append(added, domains[largest]), visit) {
			return false
		}
	}
	return true
}

func tightness[N Node](leaves []*Domain[N]) Span {
	var largest, sum int
	for _, leaf := range leaves {
		largest, sum = max(largest, leaf.Room), sum+leaf.Room
	}
	return Span{largest, sum}
}

// fillOrder keeps each domain's leaves together. Those with anchors are first, in the order of those, and then the roomiest.
func fillOrder[N Node](a, b *Domain[N]) int {
	if a.Parent != b.Parent {
		return fillOrder(a.Parent, b.Parent)
	}
	return cmp.Or(cmp.Compare(cmp.Or(a.firstAnchor, math.MaxInt), cmp.Or(b.firstAnchor, math.MaxInt)), b.Room-a.Room, cmp.Compare(a.Name, b.Name))
}
