package pending

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/wake"
)

// Pod is a pod of one of the profiles, from its arrival until it is bound or gone.
type Pod struct {
	Arrived  time.Time
	Attempts int
	// FirstAttempt is zero until the pod has had a turn.
	FirstAttempt time.Time
	// FailedNodes could not be prepared for it.
	FailedNodes []string
	// InCycle means that kube-scheduler has the pod and has not said how it went.
	InCycle bool
	// Failures counts its cycles that failed.
	Failures int
	// NotBefore ends its back-off.
	NotBefore time.Time

	// rejected means that it is in Pods.rejected. eventsBefore had come when it last entered the cycle.
	rejected     bool
	eventsBefore int
	gauge        gauge
	blame        blame
}

// PodOptions are the rules for single pods.
type PodOptions struct {
	// Gates has each profile's PreEnqueue plugins. Other schedulers' pods are ignored.
	Gates map[string][]fwk.PreEnqueuePlugin
	Hints wake.Hints
	// Delay is how long a new pod waits before its first turn.
	Delay                      func(*v1.Pod) time.Duration
	InitialBackoff, MaxBackoff time.Duration
}

// Pods has what is kept for each waiting pod: its gates, its back-off and its counts.
type Pods struct {
	ctx             context.Context
	ledger          *ledger.Ledger
	options         PodOptions
	pods            map[*ledger.Pod]*Pod
	gated, rejected *wake.Index[*ledger.Pod]
	recent          recentEvents
}

// NewPods returns a set with no pods.
func NewPods(ctx context.Context, state *ledger.Ledger, options PodOptions) *Pods {
	return &Pods{ctx: ctx, ledger: state, options: options, pods: map[*ledger.Pod]*Pod{},
		gated: wake.NewIndex[*ledger.Pod](options.Hints), rejected: wake.NewIndex[*ledger.Pod](options.Hints)}
}

// Get returns nil for a pod that does not wait.
func (p *Pods) Get(pod *ledger.Pod) *Pod { return p.pods[pod] }

// Set adds or updates a pod that has no node, here and in the ledger.
func (p *Pods) Set(object *v1.Pod) {
	if _, ours := p.options.Gates[object.Spec.SchedulerName]; !ours || object.Spec.NodeName != "" {
		return
	}
	revision := -1
	if known := p.ledger.Pod(object.UID); known != nil {
		revision = known.Revision
	}
	pod := p.ledger.SetPod(object)
	if pod.Bound || pod.Stage == gang.Finished {
		return
	}
	own, known := p.pods[pod]
	if !known {
		own = &Pod{Arrived: time.Now()}
		p.pods[pod] = own
	}
	if own.Attempts == 0 {
		own.NotBefore = own.Arrived.Add(p.options.Delay(object))
	}
	if pod.Revision == revision && known {
		return
	}
	p.Forgive(pod)
	queue := unschedulableQueue
	if p.CheckGates(pod) {
		queue = activeQueue
	}
	if !known {
		countIncoming(queue, framework.EventUnscheduledPodAdd.Label(), 1)
	}
}

// Remove forgets a pod that is bound or gone, and reports whether it had waited.
func (p *Pods) Remove(pod *ledger.Pod) bool {
	own := p.pods[pod]
	if own == nil {
		return false
	}
	own.gauge.set(nil, 0)
	own.blame.set("", nil, 0)
	p.gated.Remove(pod)
	p.rejected.Remove(pod)
	delete(p.pods, pod)
	return true
}

// CheckGates runs the PreEnqueue plugins, and reports whether they let the pod through.
func (p *Pods) CheckGates(pod *ledger.Pod) bool {
	own := p.pods[pod]
	if own == nil || pod.Node != "" {
		return false
	}
	for _, plugin := range p.options.Gates[pod.Object.Spec.SchedulerName] {
		if !plugin.PreEnqueue(p.ctx, pod.Object).IsSuccess() {
			p.ledger.SetGated(pod, true)
			// Asking the gate again is as cheap as its hint, and DefaultPreemption's hint never says yes.
			p.gated.Sleep(pod, wake.Interest{Pods: []*v1.Pod{pod.Object}, Plugins: sets.New(plugin.Name()), Unhinted: true})
			own.gauge.set(metrics.GatedPods(), 1)
			own.blame.set(pod.Object.Spec.SchedulerName, []string{plugin.Name()}, 1)
			return false
		}
	}
	p.ledger.SetGated(pod, false)
	p.gated.Remove(pod)
	own.gauge.set(nil, 0)
	if !own.rejected {
		own.blame.set("", nil, 0)
	}
	return true
}

// NoteAttempt counts a turn for each of the pods.
func (p *Pods) NoteAttempt(pods []*ledger.Pod) {
	for _, pod := range pods {
		own := p.pods[pod]
		if own.Attempts == 0 {
			own.FirstAttempt = time.Now()
		}
		own.Attempts++
	}
}

// WakeOn asks the gates again that an event may have opened, and ends the rejections that it may have outdated.
func (p *Pods) WakeOn(event wake.Event) {
	p.recent.add(event)
	for _, pod := range p.rejected.On(klog.FromContext(p.ctx), event) {
		p.Forgive(pod)
	}
	for _, pod := range p.gated.On(klog.FromContext(p.ctx), event) {
		p.CheckGates(pod)
	}
}

// WakeAll asks every closed gate again, and ends every rejection.
func (p *Pods) WakeAll() {
	for _, pod := range p.rejected.All() {
		p.Forgive(pod)
	}
	for _, pod := range p.gated.All() {
		p.CheckGates(pod)
	}
}

// BackOff counts a failure, and delays the pod's next turn by twice as long as the last time.
func (p *Pods) BackOff(pod *ledger.Pod) {
	own, delay := p.pods[pod], p.options.InitialBackoff
	for range own.Failures {
		if delay >= p.options.MaxBackoff {
			break
		}
		delay *= 2
	}
	own.NotBefore = time.Now().Add(min(delay, p.options.MaxBackoff))
	own.Failures++
	countIncoming(backoffQueue, framework.ScheduleAttemptFailure, 1)
}

// availability returns when the last of the pods ends its back-off, and whether any is still in the cycle.
func (p *Pods) availability(pods []*ledger.Pod) (notBefore time.Time, inCycle bool) {
	for _, pod := range pods {
		own := p.pods[pod]
		if own == nil || own.InCycle {
			return time.Time{}, true
		}
		if own.NotBefore.After(notBefore) {
			notBefore = own.NotBefore
		}
	}
	return notBefore, false
}
