// Package preemptor carries out decisions to evict. It counts the victims as
// leaving at once, has package evict delete them, and takes back those that
// were spared. Use it on the scheduling goroutine only.
package preemptor

import (
	"cmp"
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	schedulermetrics "k8s.io/kubernetes/pkg/scheduler/metrics"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/scheduler/inbox"
	"muster.dev/muster/pkg/scheduler/lease"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
	"muster.dev/muster/pkg/scheduler/preemptor/evict"
	"muster.dev/muster/pkg/scheduler/status"
	"muster.dev/muster/pkg/scheduler/traffic"
)

// refusedFor is how long a pod that could not be evicted is planned around.
const refusedFor = 30 * time.Second

// Options are the parts that a preemptor works with.
type Options struct {
	Ledger  *ledger.Ledger
	Inbox   *inbox.Inbox
	Client  kubernetes.Interface
	Traffic *traffic.Traffic
	Events  *status.Events
	Status  *status.Pods
	// First is the first profile. It names and counts what belongs to the whole cluster.
	First *hooks.Profile
	// Profiles has them all, by name.
	Profiles map[string]*hooks.Profile
	// Jobs and Lease may be nil.
	Jobs  *evict.Jobs
	Lease *lease.Fence
	// Recall is binder.Binder's.
	Recall func(*ledger.Pod) (recalled bool, awaitBinding func(context.Context) bool)
	// OnSpared is called after victims that plans counted on have turned out to stay.
	OnSpared func()
}

// Preemptor evicts until its context ends.
type Preemptor struct {
	ctx       context.Context
	options   Options
	evictor   *evict.Evictor
	histories map[*ledger.Workload]*history
}

// New returns a preemptor that has evicted nothing.
func New(ctx context.Context, options Options) *Preemptor {
	return &Preemptor{ctx: ctx, options: options, evictor: evict.New(options.Client, options.Jobs, options.Lease, options.Traffic.NoteEviction), histories: map[*ledger.Workload]*history{}}
}

// Preempt evicts a plan's victims. Its places must be held, and its members told of their nominations.
func (p *Preemptor) Preempt(w *hooks.QueuedWorkload, plan *preempt.Plan) {
	if len(plan.Victims) == 0 {
		return
	}
	first, own := plan.Places[0].Member.Pod(), p.historyOf(w.Workload)
	own.withdrawn = make(chan struct{})
	request := evict.Request{Reason: "Preempted", Preemptor: first, Recorder: p.options.Events.Recorder(first.Spec.SchedulerName), Withdrawn: own.withdrawn}
	request.Prepare = p.announcement(w, plan)
	logger := klog.FromContext(p.ctx)
	logger.Info("Preempting", "preemptor", w.Workload, "victims", len(plan.Victims), "gpus", plan.Cost.GPUs)
	for _, victim := range plan.Victims {
		logger.V(4).Info("Chose a victim", "preemptor", w.Workload, "victim", klog.KObj(victim.Pod.Object), "node", victim.Pod.Node, "rule", victim.Rule, "withGang", victim.WithGang)
		victim.Pod.EvictedFor = w.Workload
		request.Victims = append(request.Victims, describe(w, plan.Priority, victim))
	}
	schedulermetrics.PreemptionAttempts.Inc()
	schedulermetrics.PreemptionVictims.Observe(float64(len(plan.Victims)))
	p.evict(own, request)
}

// announcement writes the nominations, which are the plan's record: a new leader that finds them evicts nothing more.
func (p *Preemptor) announcement(w *hooks.QueuedWorkload, plan *preempt.Plan) func(context.Context) error {
	first := plan.Places[0].Member.Pod()
	nominees := make([]types.UID, len(plan.Places))
	for i, place := range plan.Places {
		nominees[i] = place.Member.Pod().UID
	}
	summary := fmt.Sprintf("Evicting %s to make room for %s. GPUs disturbed: %g; GPU-hours lost: %.1f; evictions beyond disruption budgets: %d.",
		listPods(plan.Pods()), w.Workload, float64(plan.Cost.GPUs)/amount.Whole, float64(plan.Cost.GPUSeconds)/amount.Whole/3600, plan.Cost.Violations)
	return func(ctx context.Context) error {
		err := p.options.Status.Flush(ctx, nominees)
		if err == nil {
			p.options.Events.Recorder(first.Spec.SchedulerName).Eventf(first, nil, v1.EventTypeNormal, "Preempting", "Preempting", "%s", summary)
		}
		return err
	}
}

func describe(w *hooks.QueuedWorkload, priority int32, victim preempt.Victim) evict.Victim {
	rule := fmt.Sprintf("priority %d is above %d", priority, victim.Pod.Workload.Tally.HighestPriority)
	switch {
	case victim.Rule == preempt.ByOverrun && victim.Pod.Overran():
		rule = "its time limit ended at " + victim.Pod.Ends().UTC().Format(time.RFC3339)
	case victim.Rule == preempt.ByOverrun:
		rule = "a member of its gang is past its time limit"
	case victim.Rule == preempt.ByReclaim:
		rule = fmt.Sprintf("queue %q reclaims its guarantee from queue %q", w.Admission.Queue, victim.Pod.Queue())
	}
	described := evict.Victim{Pod: victim.Pod.Object, Rule: string(victim.Rule), Message: fmt.Sprintf("Preempted by %s: %s.", w.Workload, rule)}
	if victim.WithGang {
		described.Gang = fmt.Sprint(victim.Pod.Workload.Serial)
	} else if segment := victim.Pod.Segment(); segment != nil && segment.Optional() {
		described.Gang, described.InSegment = fmt.Sprint(victim.Pod.Workload.Serial, " ", segment.Name), true
	}
	return described
}

// evict counts the victims as leaving from now on, and has them evicted. One that is not bound
// yet goes back to waiting instead. own is nil if no workload waits for their room.
func (p *Preemptor) evict(own *history, request evict.Request) {
	var victims []evict.Victim
	for _, victim := range request.Victims {
		pod := p.options.Ledger.Pod(victim.Pod.UID)
		pod.ForOverrun = victim.Rule == string(preempt.ByOverrun)
		victim.Requeue = !pod.ForOverrun && p.requeues(cmp.Or(request.Preemptor, victim.Pod)) && (pod.Workload.IsGang() || pod.Queue() != "")
		p.options.Ledger.SetEviction(pod, ledger.Evicting)
		if !pod.Bound {
			var recalled bool
			recalled, victim.AwaitBinding = p.options.Recall(pod)
			if recalled {
				request.Recorder.Eventf(victim.Pod, request.Preemptor, v1.EventTypeNormal, request.Reason, "Preempting", "%s It was not bound yet, and waits again.", victim.Message)
				continue
			}
		}
		if started := pod.Object.Status.StartTime; started != nil {
			victim.GPUSeconds = float64(pod.GPUs(p.options.First.Evictions.GPUResources)) / amount.Whole * max(0, time.Since(started.Time).Seconds())
		}
		victims = append(victims, victim)
	}
	request.Victims = victims
	go p.evictor.Run(p.ctx, request, func(outcome evict.Outcome) {
		if len(outcome.Spared) > 0 {
			p.options.Inbox.Post(func() { p.onSpared(own, request, outcome) })
		}
	})
}

// requeues reports whether Jobs are requeued by the evictions that are made for a pod.
func (p *Preemptor) requeues(pod *v1.Pod) bool {
	return *cmp.Or(p.options.Profiles[pod.Spec.SchedulerName], p.options.First).Evictions.RequeueJobs
}

// SpareLeftovers takes back the evictions that an earlier leader had begun and that were not resumed.
func (p *Preemptor) SpareLeftovers() {
	var pods []*v1.Pod
	for workload := range p.options.Ledger.Workloads() {
		for pod := range workload.Pods {
			if pod.Eviction() == ledger.NotEvicted && evict.HalfEvicted(pod.Object) {
				pods = append(pods, pod.Object)
			}
		}
	}
	go p.evictor.Spare(p.ctx, pods)
}

// onSpared takes back victims that were not evicted.
func (p *Preemptor) onSpared(own *history, request evict.Request, outcome evict.Outcome) {
	for _, victim := range outcome.Spared {
		pod := p.options.Ledger.Pod(victim.Pod.UID)
		if pod == nil {
			continue
		}
		if outcome.Retrying.Has(victim.Pod.UID) {
			// It must not count towards its gang's next start, which its deletion would break.
			p.options.Ledger.SetEviction(pod, ledger.EvictionStuck)
		} else {
			p.options.Ledger.SetEviction(pod, ledger.NotEvicted)
		}
		err := outcome.Refused[victim.Pod.UID]
		if err == nil {
			continue
		}
		pod.SpareUntil = time.Now().Add(refusedFor)
		if request.Preemptor != nil {
			request.Recorder.Eventf(request.Preemptor, victim.Pod, v1.EventTypeWarning, "EvictionFailed", "Preempting",
				"Cannot evict %s, and plans around it: %v", klog.KObj(victim.Pod), err)
		}
	}
	// Nothing was refused and the plan still stands, so the nominations could not be written.
	if own != nil && own.withdrawn != nil && request.Withdrawn == own.withdrawn && len(outcome.Refused) == 0 {
		own.backoffUntil = time.Now().Add(firstBackoff)
	}
	p.options.OnSpared()
}
