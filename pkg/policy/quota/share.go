package quota

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/policy/amount"
)

// Turn is a queue's claim to go before its siblings: first the one under its
// guarantee, then the one that has borrowed less for its weight, now and in the past.
type Turn struct {
	owed  bool
	share float64
}

// TurnOf returns the claim of a queue that would start ask. It holds until Moved names the queue, or one below it.
func (t *Tree) TurnOf(q *Queue, ask amount.Amounts) Turn {
	return Turn{q.owed(ask, (*Account).judged), t.shareOf(q.Total, q.judgedAbove) / float64(q.Weight)}
}

// TurnOfUser returns a user's claim to go before the queue's other users. It holds until Moved names the lane.
func (t *Tree) TurnOfUser(lane Lane) Turn {
	queue := t.queues[lane.Queue]
	if queue == nil || queue.turnKeeper() == nil {
		return Turn{}
	}
	account := queue.turnKeeper().accountOf(lane.User)
	return Turn{share: t.shareOf(account, account.judged)}
}

// Compare is negative if t goes first.
func (t Turn) Compare(other Turn) int {
	switch {
	case t.owed == other.owed:
		return cmp.Compare(t.share, other.share)
	case t.owed:
		return -1
	default:
		return 1
	}
}

// Moved returns the lanes whose use has changed since the last call. all means
// that the tree has, and with it every turn.
func (t *Tree) Moved() (lanes []Lane, all bool) {
	if len(t.moved) > 0 {
		lanes, t.moved = slices.Collect(maps.Keys(t.moved)), map[Lane]struct{}{}
	}
	all, t.allMoved = t.allMoved, false
	return lanes, all
}

// Drifted reports whether time or the cluster's size has moved every turn a little since the last call.
func (t *Tree) Drifted() (drifted bool) {
	drifted, t.drifted = t.drifted, false
	return drifted
}

// sides returns each queue's path up to, and without, the lowest common ancestor.
func sides(a, b *Queue) (sideA, sideB []*Queue) {
	sideA, sideB = a.path, b.path
	for len(sideA) > 0 && len(sideB) > 0 && sideA[len(sideA)-1] == sideB[len(sideB)-1] {
		sideA, sideB = sideA[:len(sideA)-1], sideB[:len(sideB)-1]
	}
	return sideA, sideB
}

// owed reports whether the queue is under its guarantee in something that it asks for.
func (q *Queue) owed(ask amount.Amounts, use func(*Account, v1.ResourceName) int64) bool {
	return slices.ContainsFunc(q.measureOf(ask), func(name v1.ResourceName) bool {
		under := func(account *Account) bool { return use(account, name) < account.Guaranteed[name] }
		return under(q.Total) || slices.ContainsFunc(q.ByFlavor, under)
	})
}

// shareOf is the largest part of the cluster that an account has borrowed of any resource, and its past.
func (t *Tree) shareOf(account *Account, borrowed func(v1.ResourceName) int64) float64 {
	var dominant float64
	for name := range account.Used {
		if capacity := t.capacity[name]; capacity > 0 && name != v1.ResourcePods {
			dominant = max(dominant, float64(borrowed(name))/float64(capacity))
		}
	}
	return dominant + t.Meters.pastShare(account)
}

// Borrowed is what the queue uses beyond its guarantee: the queue's own, or else its flavors'.
func (q *Queue) Borrowed(name v1.ResourceName) int64 {
	return q.above(name, func(account *Account) int64 { return account.Used[name] })
}

func (q *Queue) judgedAbove(name v1.ResourceName) int64 {
	return q.above(name, func(account *Account) int64 { return account.judged(name) })
}

func (q *Queue) above(name v1.ResourceName, use func(*Account) int64) int64 {
	within, named := q.Total.Guaranteed[name]
	if !named {
		for _, flavor := range q.ByFlavor {
			within += min(use(flavor), flavor.Guaranteed[name])
		}
	}
	return max(0, use(q.Total)-within)
}

// Guarantees reports whether the queue, or one above it, is guaranteed anything. A nil queue is not.
func (q *Queue) Guarantees() bool {
	return q != nil && slices.ContainsFunc(q.path, func(level *Queue) bool {
		return len(level.Guaranteed) > 0 || slices.ContainsFunc(level.ByFlavor, func(flavor *Account) bool { return len(flavor.Guaranteed) > 0 })
	})
}

// Entitled reports whether the queue, or one above it, would have ask within its guarantee. A nil queue would not.
func (q *Queue) Entitled(ask amount.Amounts) bool {
	return q != nil && slices.ContainsFunc(q.path, func(level *Queue) bool { return level.Within(ask) })
}

// EntitledAgainst is Entitled where it counts against the work of another queue, which may be nil: just below their common ancestor.
func (q *Queue) EntitledAgainst(other *Queue, ask amount.Amounts) bool {
	if q == nil || other == nil {
		return q.Entitled(ask)
	}
	own, _ := sides(q, other)
	return len(own) > 0 && own[len(own)-1].Within(ask)
}

// Within reports whether the queue itself is guaranteed something that it asks for and, given ask as well, stays within its guarantees.
func (q *Queue) Within(ask amount.Amounts) bool {
	measure := q.measureOf(ask)
	return measure != nil && !slices.ContainsFunc(measure, func(name v1.ResourceName) bool {
		promise, _ := q.promise(name)
		return q.Total.judged(name)+ask[name] > promise
	})
}

// Exposure names the queues, with "" for the root, whose children might reclaim ask from this queue.
// It ends below the first level that would protect it.
func (q *Queue) Exposure(ask amount.Amounts) (ancestors []string) {
	if q.Children > 0 {
		ancestors = append(ancestors, q.Name)
	}
	for _, level := range q.path {
		if !level.Reclaimable || level.Within(ask) && !level.Flavored() {
			break
		}
		ancestors = append(ancestors, level.Parent)
	}
	return ancestors
}

// Home says how well a flavor suits work whose queue has a guarantee in some.
type Home int

const (
	// Borrowed means that the work has no guarantee left there.
	Borrowed Home = iota
	// PartlyGuaranteed means that some of it would be within one.
	PartlyGuaranteed
	// Guaranteed means that all of it would.
	Guaranteed
)

// Homes returns what each node is to an ask, and the answers other than Borrowed that some flavor has, the best first.
// The nearest queue with a guarantee left in a flavor decides.
func (q *Queue) Homes(ask amount.Amounts) (homeOn func(nodeLabels map[string]string) Home, found []Home) {
	for _, level := range q.path {
		if len(level.ByFlavor) == 0 {
			continue
		}
		homes, measure := map[*Account]Home{}, level.measureOf(ask)
		for _, flavor := range level.ByFlavor {
			for _, name := range measure {
				if left := flavor.Guaranteed[name] - flavor.judged(name); left >= ask[name] {
					homes[flavor] = cmp.Or(homes[flavor], Guaranteed)
				} else if left > 0 {
					homes[flavor] = PartlyGuaranteed
				}
			}
		}
		if len(homes) > 0 {
			found = slices.Compact(slices.SortedFunc(maps.Values(homes), func(a, b Home) int { return int(b - a) }))
			return func(nodeLabels map[string]string) Home { return homes[level.FlavorOn(nodeLabels)] }, found
		}
	}
	return nil, nil
}

// CompareClaims orders the work of two queues as their turns would if no room were held, since holding some must not cost work its place.
// It is transitive. It is 0 if nothing but age tells them apart.
func (t *Tree) CompareClaims(a *Queue, askA amount.Amounts, b *Queue, askB amount.Amounts) int {
	return slices.CompareFunc(t.unheldTurns(a, askA), t.unheldTurns(b, askB), Turn.Compare)
}

// unheldTurns has one for each level from the top, and then the user's.
func (t *Tree) unheldTurns(q *Queue, ask amount.Amounts) (turns []Turn) {
	for _, level := range slices.Backward(q.path) {
		borrowed := func(name v1.ResourceName) int64 {
			return level.above(name, func(account *Account) int64 { return account.running(name) })
		}
		turns = append(turns, Turn{level.owed(ask, (*Account).running), t.shareOf(level.Total, borrowed) / float64(level.Weight)})
	}
	if lane := q.Lane(); lane.User != "" {
		account := q.turnKeeper().accountOf(lane.User)
		turns = append(turns, Turn{share: t.shareOf(account, account.running)})
	}
	return turns
}
