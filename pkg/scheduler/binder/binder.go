// Package binder carries out a decision to place a workload. It hands the
// members to kube-scheduler's cycle back to back, so nothing else can take
// their room in between, and deals with those that come back.
package binder

import (
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/timelimit"
	"muster.dev/muster/pkg/scheduler/adapter"
	"muster.dev/muster/pkg/scheduler/metrics"
	"muster.dev/muster/pkg/scheduler/pending"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/status"
	"muster.dev/muster/pkg/scheduler/traffic"
)

// Options are the parts that a binder works with.
type Options struct {
	Logger  klog.Logger
	Ledger  *ledger.Ledger
	Pods    *pending.Pods
	Status  *status.Pods
	Client  kubernetes.Interface
	Lister  corelisters.PodLister
	Traffic *traffic.Traffic
	// Forget takes an assumed pod out of kube-scheduler's cache.
	Forget func(*v1.Pod) error
}

// Binder runs on the scheduling goroutine, but for Bind.
type Binder struct {
	options Options
	// batch is the decision being carried out, or nil.
	batch *batch
	// inCycle has the assignment of each pod that is neither bound nor back.
	inCycle map[*ledger.Pod]handedPod
	// lastUser has, by a claim's UID, the last of those that uses it.
	lastUser map[types.UID]*adapter.Assignment
	// turnedBack are on their way back from a barrier that did not open, through no fault of their own.
	turnedBack  sets.Set[*ledger.Pod]
	failedBinds []FailedBind
	// calledOff have come back before any Binding was sent for them.
	calledOff []*ledger.Pod
}

// handedPod is a pod that the cycle has.
type handedPod struct {
	*adapter.Assignment
	devices []*dra.Allocation
}

// batch is the members of one decision.
type batch struct {
	workload *hooks.QueuedWorkload
	places   []placement.Place
	// pods matches places.
	pods    []*ledger.Pod
	lineage *ledger.Lineage
	// The members from first up to end go together: the minimum, and later each segment. If they are several, they wait at the barrier for each other.
	first, end int
	// rendezvous, if not nil, makes them wait for each other again before they are bound.
	rendezvous *adapter.Rendezvous
	// assigned has the members that were handed to the cycle so far.
	assigned []*adapter.Assignment
}

// New returns an idle binder.
func New(options Options) *Binder {
	return &Binder{options: options, inCycle: map[*ledger.Pod]handedPod{}, lastUser: map[types.UID]*adapter.Assignment{}, turnedBack: sets.New[*ledger.Pod]()}
}

// Start begins to bind members to their places. lineage, which may be nil, is how they came by their room.
func (b *Binder) Start(w *hooks.QueuedWorkload, places []placement.Place, lineage *ledger.Lineage) {
	b.batch = &batch{workload: w, places: places, lineage: lineage}
	for _, place := range places {
		b.batch.pods = append(b.batch.pods, b.options.Ledger.Pod(place.Member.Pod().UID))
	}
	b.batch.gather(0, max(1, w.Tally.Need()))
	if w.IsGang() && w.Tally.Placed == 0 {
		metrics.GangWait.Observe(time.Since(w.Tally.Created).Seconds())
	}
	w.Starting()
}

// gather makes some members go together, and with them the rest of the last one's segment.
func (current *batch) gather(first, count int) {
	end, segment := first+count, current.places[first+count-1].Segment()
	for segment != nil && end < len(current.places) && current.places[end].Segment() == segment {
		end++
	}
	current.first, current.end, current.rendezvous = first, end, nil
	if current.hasBarrier() && slices.ContainsFunc(current.places[first:end], awaitsDevices) {
		current.rendezvous = adapter.NewRendezvous(end - first)
	}
}

func (current *batch) hasBarrier() bool { return current.end-current.first > 1 }

// Next returns the next member for the cycle, or nil once the decision is carried out or has failed.
func (b *Binder) Next() *adapter.Assignment {
	current := b.batch
	if current == nil {
		return nil
	}
	if !b.proceed(current) || len(current.assigned) == len(current.places) {
		b.batch = nil
		return nil
	}
	index := len(current.assigned)
	if index >= current.end && current.places[index].Segment() != nil {
		current.gather(index, 1)
	}
	next := b.assign(current, index)
	current.assigned = append(current.assigned, next)
	return next
}

// proceed looks at how the last member fared. It is false if the minimum, or a segment, cannot start.
func (b *Binder) proceed(current *batch) bool {
	handed := len(current.assigned)
	if handed == 0 {
		return true
	}
	progress := current.assigned[handed-1].Progress
	if progress == adapter.Skipped {
		b.Returned(current.pods[handed-1], adapter.Return{})
	}
	if handed <= current.end && progress != adapter.Permitted || handed == current.end && !b.openBarrier(current) {
		b.turnBack(current)
		return false
	}
	return true
}

// assign charges a member as if it were bound, and describes it for the cycle.
func (b *Binder) assign(current *batch, index int) *adapter.Assignment {
	pod, place, w := current.pods[index], current.places[index], current.workload
	own := b.options.Pods.Get(pod)
	b.options.Pods.EnterCycle(pod)
	pod.Lineage = current.lineage
	if slices.Contains(own.FailedNodes, place.Node.Name) {
		own.FailedNodes = nil // no other node is left, so all get another try
	}
	b.options.Ledger.Assume(pod, place.Node.Name, w.Admission, time.Now())

	info := *place.Member.Info
	info.Pod = pod.Object
	assignment := &adapter.Assignment{Pod: &info, Node: place.Node.Name, Annotations: b.annotationsOf(pod, w), FirstAttempt: own.FirstAttempt, Attempts: own.Attempts,
		// The plan has just weighed the load, and knew whether the node was held for this pod.
		CheckAs: placement.TolerateOverload(place.Member.Pod()), SkipFilters: place.Member.Profile.LoadFilterNames()}
	if current.hasBarrier() && index < current.end {
		assignment.State = map[fwk.StateKey]fwk.StateData{hooks.BarrierKey: hooks.Barrier{Group: w.Group}}
		assignment.Rendezvous = current.rendezvous
	}
	b.assignDevices(assignment, pod, place)
	b.inCycle[pod] = handedPod{assignment, place.Devices}
	return assignment
}

// annotationsOf records what later decisions need to know of a bound pod, and drops why it waited.
func (b *Binder) annotationsOf(bound *ledger.Pod, w *hooks.QueuedWorkload) func() map[string]string {
	pod, annotations := bound.Object, map[string]string{}
	if queue := w.Admission.Queue; queue != "" {
		annotations[v1alpha1.ChargedQueueAnnotation] = ledger.ChargeRecord(pod, queue)
	}
	if user := w.Admission.User.Labels; user != "" {
		annotations[v1alpha1.ChargedUserAnnotation] = ledger.ChargeRecord(pod, user)
	}
	if w.IsGang() {
		annotations[v1alpha1.StartMinimumAnnotation] = strconv.Itoa(w.Tally.Size())
	}
	if bound.Position > 0 {
		annotations[v1alpha1.PositionAnnotation] = strconv.Itoa(bound.Position)
	}
	if b.options.Status.MayHaveDiagnosis(pod) {
		annotations[v1alpha1.DiagnosisAnnotation] = ""
	}
	limit := b.options.Ledger.TimeLimits.Of(bound, w.Queue).Duration
	return func() map[string]string {
		// Volumes and devices may take minutes to prepare, which is not the pod's time.
		if limit > 0 {
			annotations[v1alpha1.EndsAnnotation] = ledger.EndRecord(pod, timelimit.End(time.Now(), limit))
		}
		return annotations
	}
}

// current returns the pod as the informer has it, or nil if it is gone.
func (b *Binder) current(pod *ledger.Pod) *v1.Pod {
	object, err := b.options.Lister.Pods(pod.Object.Namespace).Get(pod.Object.Name)
	if err != nil || object.UID != pod.Object.UID {
		return nil
	}
	return object
}
