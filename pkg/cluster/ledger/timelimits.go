package ledger

import (
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/minheap"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/policy/timelimit"
)

// TimeLimits knows when the pods that have a node are to end, and which have overrun.
type TimeLimits struct {
	ledger *Ledger
	// jobs has the Jobs that say something of a limit, and podsOf the pods of every Job.
	jobs   map[types.NamespacedName]jobLimit
	podsOf map[types.NamespacedName]sets.Set[*Pod]
	// A pod with an end is in one of these.
	running minheap.Heap[*Pod]
	overrun sets.Set[*Pod]
}

type jobLimit struct {
	timelimit.Limit
	uid types.UID
}

// timing is a pod's part in TimeLimits.
type timing struct {
	own timelimit.Limit
	// job is zero unless a Job controls the pod.
	job    types.NamespacedName
	jobUID types.UID
	// assumed is when this leader gave it its node.
	assumed, ends time.Time
	overran       bool
	heapIndex     int
}

func newTimeLimits(l *Ledger) *TimeLimits {
	t := &TimeLimits{ledger: l, jobs: map[types.NamespacedName]jobLimit{}, podsOf: map[types.NamespacedName]sets.Set[*Pod]{}, overrun: sets.New[*Pod]()}
	t.running.Less = func(a, b *Pod) bool { return a.timing.ends.Before(b.timing.ends) }
	t.running.Moved = func(pod *Pod, index int) { pod.timing.heapIndex = index }
	return t
}

// Ends is when the time limit of a pod with a node is over. It is zero without one.
func (p *Pod) Ends() time.Time { return p.timing.ends }

// Overran reports whether the pod was past its end at the last Advance.
func (p *Pod) Overran() bool { return p.timing.overran }

// Overran reports whether some placed member had at the last Advance.
func (w *Workload) Overran() bool { return w.overran }

// EndRecord is the value of the annotation that records a pod's end when it is bound.
func EndRecord(pod *v1.Pod, end time.Time) string {
	return ChargeRecord(pod, end.UTC().Format(time.RFC3339))
}

// SetJob notes a Job's limit. It is empty for a Job that is gone.
func (t *TimeLimits) SetJob(name types.NamespacedName, uid types.UID, limit timelimit.Limit) {
	if old := t.jobs[name]; old.Limit == limit && (old.uid == uid || limit == timelimit.Limit{}) {
		return
	}
	if t.jobs[name] = (jobLimit{limit, uid}); limit == (timelimit.Limit{}) {
		delete(t.jobs, name)
	}
	for pod := range t.podsOf[name] {
		t.ledger.restage(pod)
	}
}

// Of returns the shortest limit of a pod, its group, its Job and a queue, which may be nil.
func (t *TimeLimits) Of(pod *Pod, queue *quota.Queue) timelimit.Limit {
	limit := pod.timing.own
	if group := t.ledger.groups.of(pod); group != nil {
		limit = limit.And(group.TimeLimit)
	}
	if job := t.jobs[pod.timing.job]; job.uid == pod.timing.jobUID {
		limit = limit.And(job.Limit)
	}
	// A DaemonSet's pod would only come back to the same node.
	if queue != nil && !pod.OfDaemonSet() {
		for _, level := range queue.Path() {
			limit.Duration = timelimit.Shortest(limit.Duration, level.TimeLimit)
		}
	}
	return limit
}

// Longest returns the longest limit among some waiting pods, or 0 if one of them has none.
func (t *TimeLimits) Longest(pods []*Pod, queue *quota.Queue) (longest time.Duration) {
	for _, pod := range pods {
		limit := t.Of(pod, queue).Duration
		if limit == 0 {
			return 0
		}
		longest = max(longest, limit)
	}
	return longest
}

// Warning names a limit of some waiting pods that cannot be read, or is empty.
func (t *TimeLimits) Warning(pods []*Pod) (warning string) {
	for _, pod := range pods {
		warning = max(warning, t.Of(pod, nil).Warning)
	}
	return warning
}

// Any reports whether some pod with a node has an end.
func (t *TimeLimits) Any() bool { return t.running.Len() > 0 || t.overrun.Len() > 0 }

// AnyOverrun reports whether some pod of at most this priority has overrun.
func (t *TimeLimits) AnyOverrun(priority int32) bool {
	for pod := range t.overrun {
		if pod.Priority() <= priority {
			return true
		}
	}
	return false
}

// Advance marks the pods whose end has come, and returns them. The ledger must be settled.
func (t *TimeLimits) Advance(now time.Time) (overrun []*Pod) {
	for t.running.Len() > 0 && !now.Before(t.running.Top().Ends()) {
		pod := t.running.Pop()
		pod.timing.overran, overrun = true, append(overrun, pod)
		t.overrun.Insert(pod)
		pod.Workload.overran = pod.Workload.overran || pod.Stage == gang.Placed
	}
	return overrun
}

// Next is when Advance will next have a pod, or zero.
func (t *TimeLimits) Next() time.Time {
	if t.running.Len() == 0 {
		return time.Time{}
	}
	return t.running.Top().Ends()
}

// read notes what a pod says of its limit, and whose Job it is.
func (t *TimeLimits) read(pod *Pod) {
	t.unfile(pod)
	pod.timing.own = timelimit.OfPod(pod.Object)
	if owner := metav1.GetControllerOfNoCopy(pod.Object); owner != nil && owner.Kind == "Job" {
		job := types.NamespacedName{Namespace: pod.Object.Namespace, Name: owner.Name}
		if t.podsOf[job] == nil {
			t.podsOf[job] = sets.New[*Pod]()
		}
		t.podsOf[job].Insert(pod)
		pod.timing.job, pod.timing.jobUID = job, owner.UID
	}
}

func (t *TimeLimits) unfile(pod *Pod) {
	if job := pod.timing.job; job.Name != "" && t.podsOf[job].Delete(pod).Len() == 0 {
		delete(t.podsOf, job)
	}
	pod.timing.job, pod.timing.jobUID = types.NamespacedName{}, ""
}

// follow brings a pod's end up to date. It must be charged already.
func (t *TimeLimits) follow(pod *Pod) {
	own, ends := &pod.timing, t.endOf(pod)
	if ends.Equal(own.ends) {
		return
	}
	if own.overran {
		t.overrun.Delete(pod)
		if pod.Workload != nil {
			t.ledger.Touch(pod.Workload)
		}
	} else if !own.ends.IsZero() {
		t.running.Remove(own.heapIndex)
	}
	if own.ends, own.overran = ends, false; !ends.IsZero() {
		t.running.Push(pod)
	}
}

func (t *TimeLimits) endOf(pod *Pod) time.Time {
	if pod.Node == "" || pod.finished {
		return time.Time{}
	}
	after := func(start time.Time, limit time.Duration) time.Time {
		if limit == 0 {
			return time.Time{}
		}
		return timelimit.End(start, limit)
	}
	queue := t.ledger.Quotas.Queue(pod.Queue())
	if !pod.Bound {
		return after(pod.timing.assumed, t.Of(pod, queue).Duration)
	}
	// The time of a bind is cut down to a whole second.
	bound, _ := gang.BoundAt(pod.Object)
	bound = bound.Add(time.Second)
	if record, found := recorded(pod.Object, v1alpha1.EndsAnnotation); found {
		if ends, err := time.Parse(time.RFC3339, record); err == nil {
			// The kubelet enforces a deadline, which may be added or lowered later.
			if deadline := after(bound, timelimit.Deadline(pod.Object.Spec.ActiveDeadlineSeconds)); !deadline.IsZero() && deadline.Before(ends) {
				return deadline
			}
			return ends
		}
	}
	// Its queue had no limit when it started, and one that came later is no reason to evict it.
	if pod.recorded {
		queue = nil
	}
	return after(bound, t.Of(pod, queue).Duration)
}
