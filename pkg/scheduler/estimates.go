package scheduler

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/forecast"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/scheduler/pending"
)

const (
	// A forecast follows a change by forecastDelay. It follows the last by forecastGap, by gapForEach of the starts that
	// that one found, or by forecastRest times what it took.
	forecastDelay, forecastGap, gapForEach = time.Second, 3 * time.Second, 100 * time.Millisecond
	forecastRest                           = 20
	// It covers the first forecastDepth in line, as far as forecastBudget on the scheduling goroutine and forecastEffort beside it reach.
	forecastDepth  = 1000
	forecastBudget = 50 * time.Millisecond
	forecastEffort = 20_000_000
)

// estimates tells waiting work when it is expected to start, and what it reserves. It costs nothing while there is no time limit or reservation.
type estimates struct {
	*Scheduler
	// told has what the first waiting member of each workload says, if that is anything.
	told map[*ledger.Pod]diagnosis.Estimate
	// busy lasts from a forecast's timer to its answers, and stale means that the cluster has changed since it was posed.
	busy, due, stale bool
	notBefore        time.Time
}

// adopt takes over what an earlier leader has told.
func (e *estimates) adopt() {
	for entry := range e.queue.Entries() {
		for _, pod := range entry.Waiting {
			if stored := diagnosis.EstimateOf(pod.Object); !stored.Empty() {
				e.told[pod] = stored
			}
		}
	}
}

// noteChange has a forecast made soon.
func (e *estimates) noteChange() {
	e.stale = true
	if !e.busy && (e.ledger.TimeLimits.Any() || len(e.told) > 0 || len(e.holds.Reservations()) > 0) {
		e.busy = true
		e.inbox.After(max(forecastDelay, time.Until(e.notBefore)), func() { e.due = true })
	}
}

// flush begins a forecast that is due. The ledger must be settled.
func (e *estimates) flush() {
	if !e.due {
		return
	}
	began, found := time.Now(), e.ofReservers()
	e.due, e.stale = false, false
	var line []*hooks.QueuedWorkload
	if e.ledger.TimeLimits.Any() {
		line = e.line()
	}
	if len(line) == 0 {
		e.finish(began, found)
		return
	}
	problem := e.planner.Forecast(e.ctx, line, began, func() bool { return time.Since(began) > forecastBudget })
	pods := make([]*ledger.Pod, len(problem.Jobs))
	for i, w := range line[:len(pods)] {
		// Work that would fit now waits for something that arithmetic does not show. Starts that counted on it would move with the clock.
		pods[i], problem.Jobs[i].Refused = w.Waiting[0], true
	}
	go func() {
		problem.Solve(forecastEffort)
		for i, job := range problem.Jobs {
			if estimate := found[pods[i]]; !estimate.Reserved && job.Start < forecast.Never {
				estimate.Start = time.Unix(began.Unix()+job.Start, 0).UTC()
				found[pods[i]] = estimate
			}
		}
		e.inbox.Post(func() { e.finish(began, found) })
	}()
}

// ofReservers gives a reservation its own start, if it has one, since that is what backfill keeps to.
func (e *estimates) ofReservers() map[*ledger.Pod]diagnosis.Estimate {
	found := map[*ledger.Pod]diagnosis.Estimate{}
	for _, held := range e.holds.Reservations() {
		gpus := map[string]float64{}
		for _, spot := range held.Spots {
			gpus[spot.Node] += float64(spot.Room.Amounts.GPUs(e.ledger.Quotas.GPUs, nil)) / amount.Whole
		}
		found[e.queue.Entry(held.Workload).Waiting[0]] = diagnosis.Estimate{Start: held.Start.UTC(), Reserved: !held.Start.IsZero()}.Reserving(gpus)
	}
	return found
}

// line returns the first workloads that have found no room, in the order that they would start in if each then ran.
func (e *estimates) line() (line []*hooks.QueuedWorkload) {
	lanes := sets.New[quota.Lane]()
	for entry := range e.queue.Entries() {
		held := e.holds.Of(entry.Workload)
		if entry.Tried && entry.InLine() && entry.State() != pending.Binding && !entry.SortKey.Optional && (held == nil || held.Kind == hold.Reservation) {
			line = append(line, &entry.QueuedWorkload)
			lanes.Insert(entry.SortKey.Lane)
		}
	}
	if lanes.Len() > 1 {
		return e.takingTurns(line)
	}
	slices.SortFunc(line, func(a, b *hooks.QueuedWorkload) int {
		return cmp.Or(a.SortKey.CompareUnheld(&b.SortKey), a.SortKey.CompareAge(&b.SortKey))
	})
	return line[:min(len(line), forecastDepth)]
}

func (e *estimates) takingTurns(waiting []*hooks.QueuedWorkload) []*hooks.QueuedWorkload {
	// A reservation is charged to its queue, which puts that behind the very work that the reservation keeps out.
	line := slices.DeleteFunc(e.holds.reservers(), func(w *hooks.QueuedWorkload) bool { return !slices.Contains(waiting, w) })
	others := slices.DeleteFunc(waiting, func(w *hooks.QueuedWorkload) bool { return e.holds.Of(w.Workload) != nil })
	for w := range order.Starts(e.ledger.Quotas, others, func(w *hooks.QueuedWorkload) (order.SortKey, quota.User) { return w.SortKey, w.Admission.User }) {
		if line = append(line, w); len(line) == forecastDepth {
			break
		}
	}
	return line
}

// finish writes the estimates that have come, gone or moved by much.
func (e *estimates) finish(began time.Time, found map[*ledger.Pod]diagnosis.Estimate) {
	now := time.Now()
	for pod := range e.told {
		if _, stays := found[pod]; !stays {
			delete(e.told, pod)
			e.status.Pods.SetEstimate(pod.Object.UID, diagnosis.Estimate{})
		}
	}
	for pod, estimate := range found {
		if !e.told[pod].Near(estimate, now) && e.status.Pods.SetEstimate(pod.Object.UID, estimate) {
			e.told[pod] = estimate
		}
	}
	e.busy, e.notBefore = false, now.Add(max(forecastGap, gapForEach*time.Duration(len(found)), forecastRest*now.Sub(began)))
	if e.stale {
		e.noteChange()
	}
}
