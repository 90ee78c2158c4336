package ledger

import (
	"time"

	"muster.dev/muster/pkg/policy/amount"
)

// Payer is a namespace's work in one queue, or in none.
type Payer struct{ Queue, Namespace string }

// GPUTime counts the GPU-seconds of each payer, and keeps the time for the queues' own meters.
type GPUTime struct {
	ledger *Ledger
	now    time.Time
	uses   map[Payer]*gpuUse
}

type gpuUse struct {
	// gpus is in thousandths.
	gpus    int64
	since   time.Time
	seconds float64
}

type metered struct {
	payer Payer
	gpus  int64
}

func newGPUTime(l *Ledger) *GPUTime { return &GPUTime{ledger: l, uses: map[Payer]*gpuUse{}} }

// Advance sets the time at which the next changes happen.
func (g *GPUTime) Advance(now time.Time) {
	g.now = now
	g.ledger.Quotas.Meters.Advance(now)
}

func (g *GPUTime) meter(pod *Pod) {
	var current metered
	if pod.Node != "" {
		current = metered{Payer{pod.Queue(), pod.Object.Namespace}, pod.GPUs(g.ledger.Quotas.GPUs)}
	}
	if current != pod.metered {
		g.add(pod.metered.payer, -pod.metered.gpus)
		g.add(current.payer, current.gpus)
		pod.metered = current
	}
}

func (g *GPUTime) add(payer Payer, gpus int64) {
	if gpus == 0 {
		return
	}
	if g.uses[payer] == nil {
		g.uses[payer] = &gpuUse{}
	}
	g.uses[payer].runTo(g.now)
	g.uses[payer].gpus += gpus
}

func (u *gpuUse) runTo(now time.Time) {
	u.seconds += float64(u.gpus) / amount.Whole * now.Sub(u.since).Seconds()
	u.since = now
}

// Collect returns the GPU-seconds since the last call, of each payer that has had GPUs since then.
func (g *GPUTime) Collect() map[Payer]float64 {
	seconds := make(map[Payer]float64, len(g.uses))
	for payer, use := range g.uses {
		use.runTo(g.now)
		if seconds[payer], use.seconds = use.seconds, 0; use.gpus == 0 {
			delete(g.uses, payer)
		}
	}
	return seconds
}
