package admit

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Turn is a group's right to create pods while an admitted group's need is unknown.
type Turn struct {
	// Paused groups keep their admissions, and are told to create no pod.
	Paused bool
	// PausedAt is set until the pause has settled. Unwritten means that it has not been made known.
	PausedAt  time.Time
	Unwritten bool
	// Since is when the turn began, or last brought a new member.
	Since   time.Time
	Members int
	// Wasted counts the turns that brought no member, and room is the most that was free in them.
	Wasted int
	room   map[pool]float64
	// barred means that the last decision kept something from the group, so that its turns prove nothing.
	barred bool
}

// length is short at first, so that a group that needs none of what is scarce soon gets its turn.
func (t *Turn) length() time.Duration {
	if t.Wasted == 0 {
		return FirstTurn
	}
	return IdleTimeout << min(t.Wasted-1, maxDoublings)
}

func (t *Turn) pause(now time.Time) {
	if !t.Paused {
		t.Paused, t.PausedAt = true, now
	}
}

// contender is an admitted group that lacks members.
type contender struct {
	*entry
	demands []demand
	// holdings counts the demands that its pods already have a part of.
	holdings int
	// keepsTurn means that it may create pods now, and its time is not up.
	keepsTurn bool
}

// takeTurns pauses admitted groups, so that no two of them create pods at once
// that might share out what is enough for only one.
func takeTurns(now time.Time, entries []*entry) {
	var line []*contender
	unknown := false
	for _, e := range entries {
		c := &contender{entry: e, demands: e.demands()}
		if len(c.demands) == 0 {
			e.Turn = Turn{}
			continue
		}
		for _, d := range c.demands {
			unknown = unknown || d.unknown
			if d.holds {
				c.holdings++
			}
		}
		line = append(line, c)
	}
	if !unknown {
		for _, c := range line {
			c.Turn = Turn{}
		}
		return
	}
	for _, c := range line {
		c.advance(now)
	}
	slices.SortFunc(line, func(a, b *contender) int {
		return cmp.Or(cmp.Compare(a.Turn.Wasted, b.Turn.Wasted), cmp.Compare(b.holdings, a.holdings),
			trueFirst(a.keepsTurn, b.keepsTurn), byAge(a.entry, b.entry))
	})
	handOut(now, line)
	barPaused(line)
	keepForHolders(line)
}

// advance ends a turn whose time is up, and forgets wasted turns once they say nothing about the next.
func (c *contender) advance(now time.Time) {
	t := &c.Turn
	if t.Since.IsZero() {
		t.Since, t.Paused = now, !c.wasAdmitted
	}
	switch {
	case t.Unwritten:
		t.PausedAt, t.Unwritten = now, false
	case now.Sub(t.PausedAt) >= SettleTime:
		t.PausedAt = time.Time{}
	}
	c.keepsTurn = !t.Paused
	switch {
	case c.Members > t.Members:
		t.Since, t.Wasted, t.room = now, 0, nil
	case slices.ContainsFunc(c.demands, c.gainedRoom):
		t.Since, t.Wasted, t.room = now, 0, nil
		// An operator whose pods were refused sleeps until its group changes, which a short pause brings about.
		t.pause(now)
	}
	t.Members = c.Members
	if t.Paused || c.rests() || now.Sub(t.Since) < t.length() {
		return
	}
	room := map[pool]float64{}
	maps.Copy(room, t.room)
	for _, d := range c.demands {
		if t.barred {
			room[d.pool] = 0
		} else {
			room[d.pool] = max(room[d.pool], d.free)
		}
	}
	t.Since, t.Wasted, t.room, c.keepsTurn = now, t.Wasted+1, room, false
}

// gainedRoom says that a pod which did not fit in the wasted turns may fit now.
func (c *contender) gainedRoom(d demand) bool {
	before, tried := c.Turn.room[d.pool]
	return tried && !c.Turn.barred && d.unknown && d.free > before && before < d.perPod
}

// rests says that passing the turn on would only cost writes: the group has had a long one, and the quota is full.
func (c *contender) rests() bool {
	return c.Turn.Wasted > 1 && slices.ContainsFunc(c.demands, func(d demand) bool { return d.unknown && d.free <= 0 })
}

// handOut gives a turn to each group that cannot get in the way of those before it.
func handOut(now time.Time, line []*contender) {
	var chosen []*contender
	turns, inFlight := crowd{}, crowd{}
	for _, c := range line {
		switch clash := turns.clash(c); {
		case c.settling():
		case clash == nil:
			turns.join(c)
			chosen = append(chosen, c)
			if !c.Turn.Paused {
				inFlight.join(c)
			}
			continue
		default:
			c.blame(&Shortfall{Quota: clash.quota, Resource: clash.resource, Turns: true})
			c.Turn.pause(now)
		}
		if c.settling() || !c.Turn.PausedAt.IsZero() {
			inFlight.join(c)
		}
	}
	for _, c := range chosen {
		if c.Turn.Paused && c.Turn.PausedAt.IsZero() && inFlight.clash(c) == nil {
			c.Turn.Paused, c.Turn.Since = false, now
			inFlight.join(c)
		}
		if !c.Turn.Paused && !c.rests() {
			c.turnEnds = c.Turn.Since.Add(c.Turn.length())
		}
	}
}

// crowd is what the groups that create pods at the same time may take.
type crowd map[pool]struct {
	most    float64
	unknown bool
}

func (all crowd) join(c *contender) {
	for _, d := range c.demands {
		if !c.stuckWith(d) {
			all.add(d)
		}
	}
}

func (all crowd) add(d demand) {
	sum := all[d.pool]
	sum.most, sum.unknown = sum.most+d.most, sum.unknown || d.unknown
	all[d.pool] = sum
}

// clash returns a pool that may be too small for the crowd and the group, or nil. Known needs have their room promised.
func (all crowd) clash(c *contender) *pool {
	for _, d := range c.demands {
		if sum, taken := all[d.pool]; taken && !c.stuckWith(d) && (sum.unknown || d.unknown) && sum.most+d.most > d.free {
			return &d.pool
		}
	}
	return nil
}

// stuckWith says that the group has a part of the pool and gets no further. It keeps nobody from a turn, since the rest is kept for it.
func (c *contender) stuckWith(d demand) bool { return d.holds && c.Turn.Wasted > 0 }

// barPaused bars paused groups from what may be too little for all. Their other pods need no turn.
func barPaused(line []*contender) {
	all := crowd{}
	for _, c := range line {
		for _, d := range c.demands {
			all.add(d)
		}
	}
	for _, c := range line {
		for _, d := range c.demands {
			if sum := all[d.pool]; c.Turn.Paused && sum.unknown && sum.most > d.free {
				c.barred = append(c.barred, d.pool)
			}
		}
	}
}

// keepForHolders bars groups from what a half-made group needs to become whole. Their other pods are let in.
func keepForHolders(line []*contender) {
	held := map[pool]float64{}
	for _, c := range line {
		for _, d := range c.demands {
			held[d.pool] += d.used
		}
	}
	// Only earlier groups bar later ones, so no two can bar each other.
	slices.SortFunc(line, func(a, b *contender) int {
		return cmp.Or(cmp.Compare(b.holdings, a.holdings), byAge(a.entry, b.entry))
	})
	type holders struct {
		lack, largest float64
		// hopeful means that one of them has not yet wasted a long turn.
		hopeful bool
	}
	ahead := map[pool]holders{}
	for _, c := range line {
		c.Turn.barred = false
		for _, d := range c.demands {
			// Holders that may be abandoned must not bar all others for ever, so then the group is taken to be as large as they are.
			before, found := ahead[d.pool]
			takes := max(d.likely, before.largest-d.used)
			if before.hopeful {
				takes = d.most
			}
			if found && d.unknown && before.lack+takes > d.free {
				c.barred, c.Turn.barred = append(c.barred, d.pool), true
			}
			if d.holds && d.likely+held[d.pool] <= d.hard {
				ahead[d.pool] = holders{before.lack + d.likely, max(before.largest, d.used+d.likely), before.hopeful || c.Turn.Wasted <= 1}
			}
		}
	}
}

func byAge(a, b *entry) int {
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
