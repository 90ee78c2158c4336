package quota

import (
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

// Status describes the queue. pending is what waits in and below it. Conditions
// keep their transition times from previous.
func (q *Queue) Status(pending amount.Amounts, previous []metav1.Condition) v1alpha1.QueueStatus {
	status := v1alpha1.QueueStatus{
		Usage:       usage(q.Total, q.QuotaNames(), q.Borrowed),
		Pending:     pending.List(),
		PendingPods: int32(pending[v1.ResourcePods]),
		Summary:     q.summary(),
		Conditions:  slices.Clone(previous),
	}
	for _, flavor := range q.ByFlavor {
		borrowed := func(name v1.ResourceName) int64 { return flavor.Used[name] - flavor.Guaranteed[name] }
		status.Flavors = append(status.Flavors, v1alpha1.FlavorStatus{Name: flavor.Flavor, Usage: usage(flavor, flavor.names(), borrowed)})
	}

	ready := metav1.Condition{Type: v1alpha1.QueueReady, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonValid}
	if q.Problem != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, q.Problem.Reason, q.Problem.Message
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	if q.Overcommitted == "" {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.QueueOvercommitted)
	} else {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: v1alpha1.QueueOvercommitted, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonChildrenGuaranteeMore, Message: q.Overcommitted,
		})
	}
	return status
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
