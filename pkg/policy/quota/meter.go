package quota

import (
	"fmt"
	"maps"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
)

const (
	// longestHorizon is for how long present use is expected to go on, when it is weighed against the past.
	longestHorizon = time.Hour
	// turnsLast is how long a turn is good for though the past moves on.
	turnsLast = 10 * time.Second
)

// Meters count the GPU time of queues and users. They outlast edits of the tree.
type Meters struct {
	HalfLife time.Duration
	// configured means that SetHalfLife was called.
	configured bool

	tree          *Tree
	now, turnedAt time.Time
	all           map[meterKey]*meter
	// typicalRun is the GPU-seconds of the jobs that ended last, on average.
	typicalRun float64
}

type meterKey struct{ queue, user string }

// meter has GPU-seconds up to at. Its rates are in thousandths of a GPU.
type meter struct {
	*Meters
	at                              time.Time
	gpus, guaranteed                int64
	total, recent, recentGuaranteed float64
	// before is gpus up to at, and roseAt is when that last rose.
	before int64
	roseAt time.Time
}

func newMeters(t *Tree) *Meters {
	return &Meters{HalfLife: config.DefaultUsageHalfLife, tree: t, all: map[meterKey]*meter{}}
}

// SetHalfLife says how fast past use fades. Call it only before the first Advance.
func (m *Meters) SetHalfLife(halfLife time.Duration) error {
	if m.configured && halfLife != m.HalfLife {
		return fmt.Errorf("the profiles have a usageHalfLife of both %s and %s, but they share one ledger", m.HalfLife, halfLife)
	}
	m.HalfLife, m.configured = halfLife, true
	return nil
}

// Advance sets the time at which charges now come and go. It never goes back.
func (m *Meters) Advance(now time.Time) {
	if now.After(m.now) {
		m.now = now
	}
	if m.HalfLife > 0 && m.now.Sub(m.turnedAt) >= min(turnsLast, m.HalfLife) {
		m.turnedAt, m.tree.drifted = m.now, true
	}
}

func (m *Meters) of(key meterKey, guaranteed int64) *meter {
	if m.all[key] == nil {
		m.all[key] = &meter{Meters: m, at: m.now}
	}
	m.all[key].guaranteed = guaranteed
	return m.all[key]
}

// stop takes all GPUs off the meters, before they are charged afresh.
func (m *Meters) stop() {
	for _, own := range m.all {
		own.add(-own.gpus)
	}
}

func (m *Meters) forget(queue string) {
	maps.DeleteFunc(m.all, func(key meterKey, _ *meter) bool { return key.queue == queue })
}

func (m *Meters) sweep() {
	maps.DeleteFunc(m.all, func(key meterKey, own *meter) bool {
		queue := m.tree.queues[key.queue]
		return queue == nil || key.user != "" && queue.users[key.user] == nil && own.borrowed() < 1
	})
}

func (m *meter) add(gpus int64) {
	m.catchUp()
	m.gpus += gpus
}

func (m *meter) catchUp() {
	if !m.at.IsZero() && m.now.After(m.at) {
		m.noteChange()
		m.run(m.now.Sub(m.at), m.gpus)
	}
	m.at = m.now
}

// noteChange takes the GPUs that have ended to be those that started last. That is exact where it matters: for a queue with one large job.
func (m *meter) noteChange() {
	const averagedRuns = 8
	if m.gpus > m.before {
		m.roseAt = m.at
	} else if m.gpus < m.before {
		m.typicalRun += (float64(m.before-m.gpus)/amount.Whole*m.at.Sub(m.roseAt).Seconds() - m.typicalRun) / averagedRuns
	}
	m.before = m.gpus
}

// run counts GPUs that ran for a span of time.
func (m *meter) run(span time.Duration, gpus int64) {
	if span <= 0 {
		return
	}
	var kept, counted float64
	if m.HalfLife > 0 {
		life := m.HalfLife.Seconds() / math.Ln2
		lost := -math.Expm1(-span.Seconds() / life)
		kept, counted = 1-lost, life*lost/amount.Whole
	}
	m.total += float64(gpus) * span.Seconds() / amount.Whole
	m.recent = m.recent*kept + float64(gpus)*counted
	m.recentGuaranteed = m.recentGuaranteed*kept + float64(min(gpus, m.guaranteed))*counted
}

// borrowed is the recent GPU-seconds beyond the guarantee.
func (m *meter) borrowed() float64 {
	m.catchUp()
	return max(0, m.recent-m.recentGuaranteed)
}

// pastShare is the part of the cluster that would come to an account's past use within the horizon.
func (m *Meters) pastShare(account *Account) float64 {
	if m.HalfLife == 0 || m.tree.gpuCapacity == 0 {
		return 0
	}
	// A turn comes when the past has faded most, half a job below its mean. Uncorrected, that favours low weights.
	past := account.meter.borrowed()
	return (past + min(past, m.typicalRun)/2) * amount.Whole / float64(m.tree.gpuCapacity) / min(longestHorizon, m.HalfLife).Seconds()
}

func gpusOf(record *v1alpha1.GPUTime) int64 {
	if record.GPUs == nil {
		return 0
	}
	return max(0, record.GPUs.MilliValue())
}

// Restore goes on from the record, which may be nil, that a leader left on a queue. Its GPUs count as having run until now.
func (m *Meters) Restore(queue string, record *v1alpha1.GPUTime) {
	own := m.all[meterKey{queue: queue}]
	if record == nil || own == nil {
		return
	}
	own.total, own.recent, own.recentGuaranteed = float64(record.GPUSeconds), float64(record.RecentGPUSeconds), float64(record.RecentGuaranteedGPUSeconds)
	own.run(m.now.Sub(record.AsOf.Time), gpusOf(record))
	own.at, m.tree.allMoved = m.now, true
}

// GPUSeconds counts from when a queue was made. The queue must exist.
func (m *Meters) GPUSeconds(queue string) float64 {
	own := m.all[meterKey{queue: queue}]
	own.catchUp()
	return own.total
}

// record returns the previous one, which may be nil, for as long as that tells its readers the truth.
func (m *meter) record(previous *v1alpha1.GPUTime) *v1alpha1.GPUTime {
	m.catchUp()
	if previous == nil && m.gpus == 0 && m.total == 0 {
		return nil
	}
	asOf, gpus := m.now.Truncate(time.Second), float64(m.gpus)/amount.Whole
	// The time has whole seconds only, and readers add the rest.
	since := gpus * m.now.Sub(asOf).Seconds()
	whole := func(seconds float64) int64 { return int64(math.Round(max(0, min(amount.Ceiling, seconds)))) }
	record := &v1alpha1.GPUTime{AsOf: metav1.NewTime(asOf), GPUSeconds: whole(m.total - since), RecentGPUSeconds: whole(m.recent - since)}
	record.RecentGuaranteedGPUSeconds = max(0, record.RecentGPUSeconds-whole(m.borrowed()))
	if m.guaranteed == 0 && m.recentGuaranteed == 0 {
		record.RecentGuaranteedGPUSeconds = 0
	}
	if m.gpus > 0 {
		record.GPUs = resource.NewMilliQuantity(m.gpus, resource.DecimalSI)
	}
	if previous == nil {
		return record
	}
	age := m.now.Sub(previous.AsOf.Time)
	if read := float64(previous.GPUSeconds) + gpus*age.Seconds(); gpusOf(previous) == m.gpus && math.Abs(read-m.total) <= 1+gpus {
		return previous
	}
	record.GPUSeconds = max(record.GPUSeconds, min(previous.GPUSeconds, whole(m.total)))
	return record
}
