// Package jobs lists running and waiting work in the order of the line, as Slurm's squeue does.
package jobs

import (
	"cmp"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cli/fit"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/subject"
	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
)

// Report has the running work, the oldest first, then the line, and then what waits outside it.
type Report struct {
	Items  []Job            `json:"items"`
	Hidden []snapshot.Sight `json:"hidden,omitempty"`

	filter Filter
	now    time.Time
}

// Job is a gang, a lone pod with GPUs, or a group that has no pods yet.
type Job struct {
	Namespace string `json:"namespace"`
	// Kind is "gang" or "pod", as why takes it.
	Kind  string `json:"kind"`
	Name  string `json:"name"`
	Queue string `json:"queue,omitempty"`
	// User is empty unless the queue has perUser.
	User     string `json:"user,omitempty"`
	Priority int32  `json:"priority"`
	// State is Placed once its minimum is on nodes. Further members may still wait, and have a Cause.
	State why.State `json:"state"`
	Cause why.Cause `json:"cause,omitempty"`
	// Place counts from 1 in its queue's line, and is 0 outside it.
	Place int `json:"place,omitempty"`
	// First means that its queue puts it before others of its priority.
	First       bool    `json:"first,omitempty"`
	Bound       int     `json:"bound"`
	Waiting     int     `json:"waiting"`
	GPUs        float64 `json:"gpus"`
	WaitingGPUs float64 `json:"waitingGPUs"`
	// ReservedNodes counts the nodes that drain for it.
	ReservedNodes int `json:"reservedNodes,omitempty"`
	// WaitingSince and Started are zero if no member waits, or runs. Ends is when the first reaches its time limit.
	WaitingSince  time.Time `json:"waitingSince,omitzero"`
	Started       time.Time `json:"started,omitzero"`
	Ends          time.Time `json:"ends,omitzero"`
	ExpectedStart time.Time `json:"expectedStart,omitzero"`
	// TimeLimitSeconds is that of the waiting members, or 0.
	TimeLimitSeconds int64 `json:"timeLimitSeconds,omitempty"`

	// turn counts from 1 in the line of the whole cluster.
	turn int
	// first is its place among those that its queue puts first, or 0.
	first int
	user  quota.User
}

// UserIn names its user as a queue that it is in or below does. If that has no users, it is User.
func (j *Job) UserIn(queue *quota.Queue) string { return cmp.Or(queue.For(j.user).UserName(), j.User) }

// Filter chooses work. The zero value takes all.
type Filter struct {
	Namespace string
	// Queue takes the queues below it too.
	Queue string
	// Labels, if not nil, must match one of the pods.
	Labels labels.Selector
}

func (f Filter) takesQueue(s *snapshot.Snapshot, name string) bool {
	queue := s.Ledger.Quotas.Queue(name)
	return f.Queue == "" || f.Queue == name || queue != nil && slices.Contains(queue.Path(), s.Ledger.Quotas.Queue(f.Queue))
}

func (f Filter) takesPods(workload *ledger.Workload) bool {
	for pod := range workload.Pods {
		if f.Labels == nil || f.Labels.Matches(labels.Set(pod.Object.Labels)) {
			return true
		}
	}
	return false
}

// New lists the work that the filter takes.
func New(e *why.Explainer, filter Filter) *Report {
	r := &Report{Items: []Job{}, Hidden: e.Hidden, filter: filter, now: e.Now}
	// The line goes first, because the explainer counts exactly only for the first that it is asked about.
	for i, waiter := range e.Turns() {
		r.add(e, waiter.Workload, i+1)
	}
	formed := sets.New[gang.Key]()
	for _, workload := range slices.SortedFunc(e.Ledger.Workloads(), func(a, b *ledger.Workload) int { return cmp.Compare(a.Serial, b.Serial) }) {
		formed.Insert(workload.Key)
		if waiter := e.Waiter(workload); waiter == nil || waiter.Place == 0 {
			r.add(e, workload, 0)
		}
	}
	for _, object := range e.Declared {
		if object.Group != nil && !formed.Has(object.Group.Key) && !object.Finished && !object.Failed {
			r.addGroup(e, object)
		}
	}
	slices.SortStableFunc(r.Items, func(a, b Job) int {
		if a.State == why.Placed && b.State == why.Placed {
			return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.Name, b.Name))
		}
		return cmp.Or(a.section()-b.section(), a.turn-b.turn, cmp.Compare(b.Priority, a.Priority), cmp.Or(a.first, math.MaxInt32)-cmp.Or(b.first, math.MaxInt32),
			a.WaitingSince.Compare(b.WaitingSince))
	})
	return r
}

// section orders what runs, what is in line, and the rest.
func (j *Job) section() int {
	switch {
	case j.State == why.Placed:
		return 0
	case j.turn > 0:
		return 1
	default:
		return 2
	}
}

func (r *Report) add(e *why.Explainer, workload *ledger.Workload, turn int) {
	named, tally := subject.Of(workload), &workload.Tally
	if r.filter.Namespace != "" && named.Namespace != r.filter.Namespace || tally.Placed+tally.Waiting+tally.Gated == 0 || !r.filter.takesPods(workload) {
		return
	}
	job := Job{Namespace: named.Namespace, Kind: named.Kind, Name: named.Name, Priority: tally.LowestPriority,
		State: why.Placed, Bound: tally.Placed, Waiting: tally.Waiting + tally.Gated, turn: turn}
	job.count(e.Snapshot, workload)
	admission := e.AdmissionOf(workload)
	// A claim that is missing may well be for GPUs.
	lacksClaim := slices.ContainsFunc(workload.At(gang.Gated), func(pod *ledger.Pod) bool { return e.MissingClaim(pod.Object) != nil })
	if !workload.IsGang() && job.GPUs+job.WaitingGPUs == 0 && !lacksClaim || !r.filter.takesQueue(e.Snapshot, admission.Queue) {
		return
	}
	queue := admission.QueueOf(e.Ledger.Quotas)
	if job.Queue = admission.Queue; queue != nil {
		job.User, job.user = queue.UserName(), admission.User
	}
	if job.Waiting > 0 || tally.Lacks() > 0 {
		answer := e.Listed(workload)
		job.Cause, job.ExpectedStart, job.WaitingSince = answer.Cause, answer.ExpectedStart, why.WaitingSince(workload)
		if tally.Placed == 0 || tally.Lacks() > 0 {
			job.State = answer.State
		}
	}
	if waiter := e.Waiter(workload); waiter != nil {
		job.Place, job.ReservedNodes = waiter.Place, len(waiter.Reserved)
		job.first, job.First = waiter.SortKey.First, waiter.SortKey.First > 0
		job.TimeLimitSeconds = int64(e.Ledger.TimeLimits.Longest(waiter.Waiting, queue).Seconds())
	}
	r.Items = append(r.Items, job)
}

// count adds the GPUs and the times of the members.
func (j *Job) count(s *snapshot.Snapshot, workload *ledger.Workload) {
	var used, asked int64
	claims := sets.New[string]()
	for pod := range workload.Pods {
		switch pod.Stage {
		case gang.Placed:
			used += GPUsOf(s, pod)
			started, _ := pod.StartedAt()
			j.Started, j.Ends = earlier(j.Started, started), earlier(j.Ends, pod.Ends())
		case gang.Waiting, gang.Gated:
			asked += fit.GPUs(s.Ledger.Devices.Ask(pod, claims), nil)
		case gang.Leaving, gang.Finished:
		}
	}
	j.GPUs, j.WaitingGPUs = float64(used)/amount.Whole, float64(asked)/amount.Whole
}

// GPUsOf is what a pod has of its node, in thousandths.
func GPUsOf(s *snapshot.Snapshot, pod *ledger.Pod) int64 {
	return fit.GPUs(s.Takes(pod), s.Ledger.Node(pod.Node).Labels)
}

// earlier takes the zero time for none.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (r *Report) addGroup(e *why.Explainer, object *dialect.Object) {
	group := object.Group
	admission, _ := ledger.AdmitGroup(e.Ledger, group)
	if group.Minimum == 0 || r.filter.Namespace != "" && object.Namespace != r.filter.Namespace || !r.filter.takesQueue(e.Snapshot, admission.Queue) ||
		r.filter.Labels != nil && !r.filter.Labels.Matches(labels.Set(object.Labels)) {
		return
	}
	r.Items = append(r.Items, Job{Namespace: object.Namespace, Kind: subject.Gang, Name: object.Name, Queue: admission.Queue, State: why.Waiting,
		Cause: e.Group(group).Cause, WaitingGPUs: float64(fit.GPUs(group.MinResources, nil)) / amount.Whole, WaitingSince: group.Created})
}
