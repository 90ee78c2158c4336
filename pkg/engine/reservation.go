package engine

import (
	"time"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/policy/victim"
)

const (
	// A reservation that comes no closer for reservationPatience is given up for as long.
	reservationPatience = 10 * time.Minute
	// reservationTaken stands among the plugins that refused a job which would reserve, but for another.
	reservationTaken = "muster.dev/reservation"
)

// reservation is the one gang that keeps nodes as they drain, so that small pods cannot starve it.
type reservation struct {
	job *job
	// nearest is the least that was ever left to drain, and progressed when that was.
	nearest    victim.Cost
	progressed time.Time
}

// reservationYieldsTo reports whether a job may use reserved room: one of higher
// priority, a started gang, or one that its queue is owed while the reserver borrows.
func (e *Engine) reservationYieldsTo(j *job) bool {
	if e.reservation == nil || e.reservation.job == j {
		return false
	}
	reserver := e.reservation.job
	if j.ticket.Priority > reserver.ticket.Priority || j.ticket.Standing == order.Started {
		return true
	}
	if own := e.holds.Of(j.work); own != nil {
		return true // its room was settled first, or by one of these rules
	}
	if j.ticket.Queue == reserver.ticket.Queue || !j.request.Queue.Entitled(j.ticket.Ask) {
		return false
	}
	defer e.cluster.Rollback(e.ctx, e.cluster.Checkpoint())
	e.holds.Lift(e.ctx, e.holds.Of(reserver.work))
	return !e.ledger.Quotas.Queue(reserver.ticket.Queue).Entitled(reserver.ticket.Ask)
}

// reservesFrom is when a job may begin to reserve. It is false for one that never may.
func (j *job) reservesFrom() (time.Time, bool) {
	need := j.work.Tally.Need()
	if !j.work.IsGang() || need == 0 || j.profile.gangs == nil || j.profile.gangs.ReserveAfter.Duration == 0 {
		return time.Time{}, false
	}
	// The gang has waited since the member that completed it was made, which a restart does not forget.
	from := j.waiting[need-1].Object.CreationTimestamp.Add(time.Second + j.profile.gangs.ReserveAfter.Duration)
	if j.reserveNotBefore.After(from) {
		from = j.reserveNotBefore
	}
	return from, true
}

// planReservation picks the nodes to keep, if it is this job's turn to. It runs in the attempt's trial.
func (e *Engine) planReservation(a *attempt) {
	j := a.job
	from, may := j.reservesFrom()
	if !may {
		return
	}
	if a.now.Before(from) {
		e.reviewAt(j, from)
		return
	}
	if current := e.reservation; current != nil && current.job != j {
		// Standing is left out, or the reserver would stay first for having reserved.
		mine, theirs := j.ticket, current.job.ticket
		if theirs.Standing == order.Holding {
			theirs.Standing = order.Ordinary
		}
		if a.outreserved = !mine.Before(&theirs); a.outreserved {
			return
		}
		e.holds.Lift(e.ctx, e.holds.Of(current.job.work))
	}
	var err error
	if a.drain, err = e.finder.Drain(e.ctx, a.preemptor(j.request)); err != nil {
		e.logger.Error(err, "Cannot plan a reservation", "gang", j.work.Key.String())
	}
}

// reserve starts, moves or ends the job's reservation, and ends any other hold that it had.
func (e *Engine) reserve(a *attempt) {
	j := a.job
	if own := e.holds.Of(j.work); own != nil && (a.drain == nil || own.Kind != hold.Reservation) {
		e.release(j.work)
		e.reticket(j)
	}
	if a.drain == nil {
		return
	}
	if e.reservation != nil && e.reservation.job != j {
		displaced := e.reservation.job.work
		e.release(displaced)
		e.ledger.Touch(displaced)
		e.unsettled = true
	}
	if e.reservation == nil || a.drain.Cost.Compare(e.reservation.nearest) < 0 {
		e.reservation = &reservation{job: j, nearest: a.drain.Cost, progressed: a.now}
	}
	e.keep(j, hold.Reservation, a.drain.Places, nil)
	givenUp := e.reservation.progressed.Add(reservationPatience)
	if !a.now.Before(givenUp) {
		e.release(j.work)
		e.reticket(j)
		givenUp = a.now.Add(reservationPatience)
		j.reserveNotBefore = givenUp
	}
	e.reviewAt(j, givenUp)
}
