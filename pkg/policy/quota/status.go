package quota

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
)

// Status describes the queue. pending is what waits in and below it, and previous what was last written.
func (q *Queue) Status(pending amount.Amounts, warnings []Problem, previous v1alpha1.QueueStatus) v1alpha1.QueueStatus {
	status := v1alpha1.QueueStatus{
		Usage:       usage(q.Total, q.QuotaNames(), q.Borrowed),
		Pending:     pending.List(),
		PendingPods: int32(pending[v1.ResourcePods]),
		Summary:     q.summary(),
		Conditions:  slices.Clone(previous.Conditions),
		GPUTime:     q.Total.meter.record(previous.GPUTime),
	}
	for _, flavor := range q.ByFlavor {
		borrowed := func(name v1.ResourceName) int64 { return flavor.Used[name] - flavor.Guaranteed[name] }
		status.Flavors = append(status.Flavors, v1alpha1.FlavorStatus{Name: flavor.Flavor, Usage: usage(flavor, flavor.names(), borrowed)})
	}

	ready := metav1.Condition{Type: v1alpha1.QueueReady, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonValid}
	if problem := cmp.Or(q.Problem, q.Pause()); problem != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, problem.Reason, problem.Message
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	flag := func(condition string, problem Problem) {
		if problem.Message == "" {
			meta.RemoveStatusCondition(&status.Conditions, condition)
		} else {
			meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: condition, Status: metav1.ConditionTrue, Reason: problem.Reason, Message: problem.Message})
		}
	}
	flag(v1alpha1.QueueOvercommitted, Problem{v1alpha1.ReasonChildrenGuaranteeMore, q.Overcommitted})
	flag(v1alpha1.QueueOverLimit, Problem{v1alpha1.ReasonUseAboveLimit, q.OverLimit()})
	flag(v1alpha1.QueueIneffective, join(warnings))
	return status
}

// Pause says which queue's pause holds for this one, or returns nil.
func (q *Queue) Pause() *Problem {
	switch paused := q.PausedBy(); {
	case paused == nil:
		return nil
	case paused.Name == q.Name:
		return &Problem{v1alpha1.ReasonPaused, fmt.Sprintf("queue %q is paused", q.Name)}
	default:
		return &Problem{v1alpha1.ReasonPaused, fmt.Sprintf("queue %q is below queue %q, which is paused", q.Name, paused.Name)}
	}
}

// OverLimit describes the queue's limits that are passed by what runs, or returns "".
func (q *Queue) OverLimit() string {
	var passed []Problem
	for _, account := range slices.AppendSeq(q.accounts(), maps.Values(q.users)) {
		for name, limit := range account.Limit {
			if runs := account.Used[name] - account.Held[name]; runs > limit {
				passed = append(passed, Problem{Message: fmt.Sprintf("%s runs %s %s, above its limit of %s", account, amount.Format(name, runs), name, amount.Format(name, limit))})
			}
		}
	}
	slices.SortFunc(passed, func(a, b Problem) int { return cmp.Compare(a.Message, b.Message) })
	return join(passed).Message
}

// join keeps the first reason, and so many messages as a person will read.
func join(problems []Problem) (joined Problem) {
	const most = 8
	var messages []string
	for _, problem := range problems[:min(len(problems), most)] {
		joined.Reason, messages = cmp.Or(joined.Reason, problem.Reason), append(messages, problem.Message)
	}
	if len(problems) > most {
		messages = append(messages, fmt.Sprintf("and %d more", len(problems)-most))
	}
	joined.Message = strings.Join(messages, "; ")
	return joined
}

func usage(account *Account, names []v1.ResourceName, borrowed func(v1.ResourceName) int64) v1alpha1.Usage {
	above := amount.Amounts{}
	for _, name := range names {
		if value := borrowed(name); value > 0 {
			above[name] = value
		}
	}
	return v1alpha1.Usage{Used: account.Used.List(), Borrowed: above.List()}
}

// names returns the resources that the quota mentions, in order.
func (q Quota) names() []v1.ResourceName {
	both := amount.Amounts{}
	maps.Copy(both, q.Guaranteed)
	maps.Copy(both, q.Limit)
	return both.Names()
}

// QuotaNames returns the resources that the queue or one of its flavors has a quota for, in order.
func (q *Queue) QuotaNames() []v1.ResourceName {
	var names []v1.ResourceName
	for _, account := range q.accounts() {
		names = append(names, account.names()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// summary reads like "nvidia.com/gpu 20 (guaranteed 16, limit 64)".
func (q *Queue) summary() string {
	var parts []string
	for _, name := range q.QuotaNames() {
		var bounds []string
		if guaranteed, ok := q.Guaranteed[name]; ok {
			bounds = append(bounds, "guaranteed "+amount.Format(name, guaranteed))
		}
		if limit, ok := q.Limit[name]; ok {
			bounds = append(bounds, "limit "+amount.Format(name, limit))
		}
		if len(bounds) == 0 {
			bounds = []string{"by flavor"}
		}
		parts = append(parts, fmt.Sprintf("%s %s (%s)", name, amount.Format(name, q.Total.Used[name]), strings.Join(bounds, ", ")))
	}
	return strings.Join(parts, "; ")
}

// LimitedNames is QuotaNames, and the resources that its users are limited in.
func (q *Queue) LimitedNames() []v1.ResourceName {
	names := q.QuotaNames()
	if q.PerUser != nil {
		names = append(names, q.PerUser.Limit.Names()...)
		slices.Sort(names)
	}
	return slices.Compact(names)
}
