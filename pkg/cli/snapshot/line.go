package snapshot

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/policy/quota"
)

var gpuResources = config.DefaultGPUResources()

// Waiter is a workload with members that wait for a node.
type Waiter struct {
	Workload *ledger.Workload
	ledger.Admission
	// Waiting has the oldest first. Starters are those of them that must be placed at once.
	Waiting, Starters []*ledger.Pod
	// Charges has what each of Starters would be charged.
	Charges []amount.Amounts
	SortKey order.SortKey
	// Pause, if not empty, names the paused queue that keeps it out of the line.
	Pause string
	// Place counts from 1 in the queue's line. It is 0 for work that is kept out of it.
	Place int
	// Estimate is what the scheduler last told it of its start and its reservation.
	Estimate diagnosis.Estimate
	// Nominated has the nodes that are held for it while its victims exit, and Reserved those that drain for it.
	Nominated, Reserved []string
}

// Waiter returns nil for a workload with no waiting member.
func (s *Snapshot) Waiter(workload *ledger.Workload) *Waiter { return s.waiters[workload] }

// Line returns, in order, the work in a queue's line. "" is the work in no queue.
func (s *Snapshot) Line(queue string) []*Waiter { return s.lines[queue] }

// Keepers returns the work that holds or reserves nodes, by name.
func (s *Snapshot) Keepers() []*Waiter { return s.keepers }

// Turns returns all the work in line, in the order that it would start in if each then ran.
func (s *Snapshot) Turns() []*Waiter { return s.turns }

// Pending returns what waits in and below each queue.
func (s *Snapshot) Pending() map[*quota.Queue]amount.Amounts {
	pending := map[*quota.Queue]amount.Amounts{}
	for queue := range s.Ledger.Quotas.Queues() {
		pending[queue] = (amount.Amounts{})
		if !s.Sees(OtherPods) {
			pending[queue] = amount.FromList(s.statuses[queue.Name].Pending)
		}
	}
	for _, waiter := range s.waiters {
		queue := s.Ledger.Quotas.Queue(waiter.Queue)
		if queue == nil || waiter.Refusal != "" && queue.Problem == nil || !s.Sees(OtherPods) {
			continue
		}
		counted := sets.New[string]()
		for _, pod := range waiter.Waiting {
			ask := s.Ledger.Devices.Ask(pod, counted)
			for _, level := range queue.Path() {
				pending[level].Add(ask, 1)
			}
		}
	}
	return pending
}

func (s *Snapshot) formLines() {
	s.waiters, s.lines = map[*ledger.Workload]*Waiter{}, map[string][]*Waiter{}
	var inLine []*Waiter
	for workload := range s.Ledger.Workloads() {
		if workload.Tally.Waiting == 0 {
			continue
		}
		waiter := s.newWaiter(workload)
		s.waiters[workload] = waiter
		if len(waiter.Nominated)+len(waiter.Reserved) > 0 {
			s.keepers = append(s.keepers, waiter)
		}
		if workload.Tally.Complete() && waiter.Refusal == "" && waiter.Pause == "" {
			inLine = append(inLine, waiter)
		}
	}
	// Users take turns, so a queue's order is not that of its keys.
	s.turns = slices.Collect(order.Starts(s.Ledger.Quotas, inLine, func(w *Waiter) (order.SortKey, quota.User) { return w.SortKey, w.User }))
	for _, waiter := range s.turns {
		s.lines[waiter.Queue] = append(s.lines[waiter.Queue], waiter)
		waiter.Place = len(s.lines[waiter.Queue])
	}
	slices.SortFunc(s.keepers, func(a, b *Waiter) int { return cmp.Compare(a.Workload.String(), b.Workload.String()) })
	for _, waiter := range s.keepers {
		for _, node := range waiter.Reserved {
			if room := s.rooms[node]; room != nil {
				room.Reservers = append(room.Reservers, waiter)
			}
		}
	}
}

// TurnsOf returns the waiter or, for a gang that has its minimum, one for each waiting member or segment.
func (s *Snapshot) TurnsOf(waiter *Waiter) []*Waiter {
	if !waiter.SortKey.Optional {
		return []*Waiter{waiter}
	}
	var turns []*Waiter
	for _, unit := range gang.Units(waiter.Workload.Startable(waiter.Waiting)) {
		turn := *waiter
		s.prepare(&turn, unit)
		turns = append(turns, &turn)
	}
	return turns
}

func (s *Snapshot) newWaiter(workload *ledger.Workload) *Waiter {
	w := &Waiter{Workload: workload, Admission: s.Ledger.Admit(workload), Waiting: workload.At(gang.Waiting)}
	nominated := sets.New[string]()
	for _, pod := range w.Waiting {
		nominated.Insert(pod.Object.Status.NominatedNodeName)
		if w.Estimate.Empty() {
			w.Estimate = diagnosis.EstimateOf(pod.Object)
		}
	}
	// The write that nominates may still carry the reservation that the preemption has replaced.
	if w.Nominated = sets.List(nominated.Delete("")); len(w.Nominated) == 0 {
		w.Reserved = slices.Sorted(maps.Keys(w.Estimate.ReservedNodes))
	}
	s.prepare(w, workload.Startable(w.Waiting))
	// Only the scheduler knows which other pods replace one that was lost.
	if pause := w.QueueOf(s.Ledger.Quotas).Pause(); pause != nil && w.SortKey.Standing != order.Started {
		if cause := diagnosis.Of(w.Waiting[0].Object).Cause; cause == "" || cause == diagnosis.QueuePaused || diagnosis.Stored(w.Waiting[0].Object) == nil {
			w.Pause = pause.Message
		}
	}
	return w
}

// startersOf takes the smallest members that meet the need, as they are the likeliest to fit.
func (s *Snapshot) startersOf(tally *gang.Tally, startable []*ledger.Pod) (starters []*ledger.Pod) {
	if tally.Need() == 0 {
		return gang.FirstUnits(startable, 1)
	}
	openings, gpus := tally.Openings(), make(map[*ledger.Pod]int64, len(startable))
	for _, pod := range startable {
		gpus[pod] = s.Needs(pod).GPUs(gpuResources, nil)
	}
	for _, pod := range slices.SortedStableFunc(slices.Values(startable), func(a, b *ledger.Pod) int {
		return cmp.Or(cmp.Compare(gpus[a], gpus[b]), cmp.Compare(a.Requests[v1.ResourceCPU], b.Requests[v1.ResourceCPU]))
	}) {
		if openings.Fill(pod.Path) {
			starters = append(starters, pod)
		}
	}
	if starters == nil {
		return startable[:1] // it lacks a role that has no pod
	}
	return starters
}

func (s *Snapshot) prepare(w *Waiter, startable []*ledger.Pod) {
	workload, tally := w.Workload, &w.Workload.Tally
	w.Starters, w.Charges = s.startersOf(tally, startable), nil
	ask, counted := amount.Amounts{}, sets.New[string]()
	for _, pod := range w.Starters {
		charge := s.Ledger.Devices.Ask(pod, counted)
		w.Charges = append(w.Charges, charge)
		ask.Add(charge, 1)
	}
	if minimum := workload.MinCharge(); minimum != nil {
		ask.RaiseTo(minimum)
		w.Charges[0] = ask
	}
	w.SortKey = workload.SortKeyOf(startable)
	w.SortKey.Queue, w.SortKey.Ask, w.SortKey.Optional = w.Queue, ask, tally.Need() == 0
	if queue := w.QueueOf(s.Ledger.Quotas); queue != nil {
		w.SortKey.Lane, w.SortKey.First = queue.Lane(), workload.FirstIn(queue, startable)
	}
	switch {
	case tally.Placed > 0 && tally.Need() > 0:
		w.SortKey.Standing = order.Started
	case len(w.Nominated) > 0:
		w.SortKey.Standing = order.Holding
	}
}

// AdmissionOf returns the queue and the user that a workload is charged to, or would be.
func (s *Snapshot) AdmissionOf(workload *ledger.Workload) ledger.Admission {
	if placed := workload.At(gang.Placed); len(placed) > 0 {
		admission := ledger.Admission{Queue: placed[0].Queue()}
		if charge := placed[0].FullCharge(); charge != nil {
			admission.User = charge.User
		}
		return admission
	}
	return s.Ledger.Admit(workload)
}

// Reserved returns what reservations keep in and below each queue. The scheduler counts it against limits.
// It is empty for a user who takes the queues' use from the scheduler, since that includes it.
func (s *Snapshot) Reserved() map[*quota.Queue]amount.Amounts {
	reserved := map[*quota.Queue]amount.Amounts{}
	for _, waiter := range s.keepers {
		queue := s.Ledger.Quotas.Queue(waiter.Queue)
		if queue == nil || len(waiter.Reserved) == 0 || s.trustsStatuses() {
			continue
		}
		for _, level := range queue.Path() {
			if reserved[level] == nil {
				reserved[level] = amount.Amounts{}
			}
			reserved[level].Add(waiter.SortKey.Ask, 1)
		}
	}
	return reserved
}
