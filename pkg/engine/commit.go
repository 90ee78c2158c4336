package engine

import (
	"context"
	"fmt"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/metrics"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// siblingFailed is the message of a member that the barrier turned back.
const siblingFailed = "another member of its gang could not be reserved"

// batch is a decision being carried out. Its members go through kube-scheduler's
// cycle back to back, so nothing else can take their room in between.
type batch struct {
	job     *job
	places  []placement.Place
	pods    []*ledger.Pod
	lineage *ledger.Lineage
	// The first need members wait at the barrier for each other.
	need int
	// handed counts the members given to the cycle. The last of them got as far as these say.
	handed           int
	began, permitted bool
}

func (e *Engine) commit(j *job, places []placement.Place) {
	b := &batch{job: j, places: places, need: j.request.Need}
	for _, place := range places {
		b.pods = append(b.pods, e.podOf(place.Member))
	}
	if own := e.holds.Of(j.work); own != nil {
		b.lineage = own.Lineage
	}
	e.release(j.work)
	if tally := j.work.Tally; j.work.IsGang() && tally.Placed == 0 {
		metrics.GangWait.Observe(time.Since(tally.Created).Seconds())
	}
	j.work.Starting()
	e.batch, e.unsettled = b, true
}

// nextOfBatch looks at how the last member fared, and returns the next or nil.
func (e *Engine) nextOfBatch() framework.QueuedEntityInfo {
	b := e.batch
	if b == nil {
		return nil
	}
	if b.handed > 0 {
		if !b.began {
			e.onReturned(b.pods[b.handed-1], nil, "") // the cycle skipped it, and will say nothing
		}
		if b.handed <= b.need && !b.permitted || b.handed == b.need && !e.openBarrier(b) {
			e.abort(b)
		}
	}
	if e.batch == nil || b.handed == len(b.places) {
		e.batch = nil
		return nil
	}
	pod, place := b.pods[b.handed], b.places[b.handed]
	b.handed, b.began, b.permitted = b.handed+1, false, false
	own := e.waiters[pod]
	own.inCycle, pod.Lineage = true, b.lineage
	e.ledger.Assume(pod, place.Node.Name, b.job.admission.Queue)
	info := *place.Member.Info
	info.Pod = pod.Object
	return &framework.QueuedPodInfo{PodInfo: &info, QueueingParams: framework.QueueingParams{
		Timestamp: own.arrived, Attempts: own.attempts, InitialAttemptTimestamp: &own.arrived}}
}

// Barrier returns how long the pod in the cycle may wait for its siblings, or 0 if it need not. It is for Coscheduling's Permit.
func (e *Engine) Barrier() time.Duration {
	b := e.batch
	if b == nil || b.need == 1 || b.handed > b.need {
		return 0
	}
	if group := b.job.work.Group; group != nil && group.PermitTimeout > 0 {
		return group.PermitTimeout
	}
	return time.Duration(min(*b.job.profile.gangs.PermitWaitingTimeSeconds, 3600)) * time.Second
}

// openBarrier lets the minimum go, unless one of it has been deleted or has timed out meanwhile.
func (e *Engine) openBarrier(b *batch) bool {
	if b.need == 1 {
		return true
	}
	waiting := make([]fwk.WaitingPod, b.need)
	for i, pod := range b.pods[:b.need] {
		current, err := e.pods.Pods(pod.Object.Namespace).Get(pod.Object.Name)
		if waiting[i] = b.job.profile.Framework.GetWaitingPod(pod.Object.UID); waiting[i] == nil ||
			err != nil || current.UID != pod.Object.UID || current.DeletionTimestamp != nil {
			return false
		}
	}
	for _, pod := range waiting {
		pod.Allow(config.Coscheduling)
	}
	return true
}

// abort turns back the members at the barrier. They count as waiting at once,
// or the gang would look started and the rest would be bound without them.
func (e *Engine) abort(b *batch) {
	e.batch = nil
	for _, pod := range b.pods[:b.handed] {
		if waiting := b.job.profile.Framework.GetWaitingPod(pod.Object.UID); waiting != nil {
			// The cycle would forget it a moment later, and no decision may see it in between.
			if err := e.cache.ForgetPod(e.logger, waiting.GetPod()); err != nil {
				e.logger.Error(err, "Cannot forget a member that was turned back", "pod", klog.KObj(pod.Object))
			}
			waiting.Reject(config.Coscheduling, siblingFailed)
		}
		e.ledger.Unassume(pod)
	}
}

// confirmNode is the scheduler's SchedulePod. It runs the filters once more on
// the planned node, which also gives Reserve and PreBind the state that they need.
func (e *Engine) confirmNode(ctx context.Context, profile framework.Framework, state fwk.CycleState, info *framework.QueuedPodInfo) (scheduler.ScheduleResult, error) {
	b := e.batch
	b.began = true
	place := b.places[b.handed-1]
	state.Write(annotationsKey, b.annotationsFor(info.Pod))
	state.(*framework.CycleState).SetSkipAllPostFilterPlugins(true)

	node, err := e.snapshot.Get(place.Node.Name)
	status := fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the planned node is gone")
	if err == nil {
		// The plan has just weighed the load, and knew whether the node was held for this pod.
		pod := placement.TolerateOverload(place.Pod)
		if _, status, _ = profile.RunPreFilterPlugins(ctx, state, pod); status.IsSuccess() {
			state.SetSkipFilterPlugins(state.GetSkipFilterPlugins().Union(sets.New(config.LoadAware)))
			status = profile.RunFilterPlugins(ctx, state, pod, node)
		}
	}
	switch {
	case status.IsSuccess():
		return scheduler.ScheduleResult{SuggestedHost: place.Node.Name, EvaluatedNodes: 1, FeasibleNodes: 1}, nil
	case status.IsRejected():
		diagnosis := framework.Diagnosis{NodeToStatus: framework.NewDefaultNodeToStatus()}
		diagnosis.NodeToStatus.Set(place.Node.Name, status)
		return scheduler.ScheduleResult{}, &framework.FitError{Pod: info.Pod, NumAllNodes: 1, Diagnosis: diagnosis}
	default:
		return scheduler.ScheduleResult{}, status.AsError()
	}
}

func (b *batch) annotationsFor(pod *v1.Pod) annotations {
	recorded := annotations{}
	if queue := b.job.admission.Queue; queue != "" {
		recorded[v1alpha1.ChargedQueueAnnotation] = ledger.ChargeRecord(pod, queue)
	}
	if b.job.work.Key.Source != gang.Lone {
		recorded[v1alpha1.StartMinimumAnnotation] = strconv.Itoa(b.job.work.Tally.Minimum)
	}
	return recorded
}

// ChargeDevices charges the pod in the cycle for the devices that it has just
// been allocated, which may be more than its claims promised. It fails if that
// passes a limit. It is for QueueCapacity's Reserve.
func (e *Engine) ChargeDevices(claims fwk.ResourceClaimTracker, object *v1.Pod) error {
	pod := e.ledger.Pod(object.UID)
	if pod == nil || pod.Queue() == "" {
		return nil
	}
	for _, name := range ledger.ClaimNames(object) {
		claim, err := claims.Get(object.Namespace, name)
		if err != nil {
			return err
		}
		e.ledger.SetClaim(claim, claims.GetPendingAllocation(claim.UID))
	}
	for _, charge := range pod.Charges()[1:] {
		if account, resource := e.ledger.Quotas.Overdrawn(charge); account != nil {
			return fmt.Errorf("%s has too little %s for the devices that the pod claims", account, resource)
		}
	}
	return nil
}
