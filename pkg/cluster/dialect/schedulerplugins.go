package dialect

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	sigs "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
)

// PodGroups is the PodGroup of scheduler-plugins.
var PodGroups = &Kind{
	Resource: sigs.SchemeGroupVersion.WithResource("podgroups"), Kind: "PodGroup", Namespaced: true,
	Without: "scheduling.x-k8s.io PodGroups: a gang needs the label " + v1alpha1.MinMemberLabel,
	Source:  gang.ByPodGroup, Gated: true,
	read: reader(func(object *Object, spec *sigs.PodGroupSpec, status *sigs.PodGroupStatus) {
		object.Group, object.QuotaNeed = gang.FromPodGroup(&sigs.PodGroup{ObjectMeta: object.ObjectMeta, Spec: *spec}), spec.MinResources
		object.Finished, object.Failed = status.Phase == sigs.PodGroupFinished, status.Phase == sigs.PodGroupFailed
	}),
	status: writer(func(previous sigs.PodGroupStatus, view *View) sigs.PodGroupStatus {
		return markAdmission(gang.PodGroupStatus(previous, view.Group, view.Members), view)
	}),
}

// markAdmission dates the admission of a group that lacks pods. Kubeflow's operator backs off for up to
// 1,000 s once its pods are refused, and watches no ResourceQuota: only a change to the group wakes it.
func markAdmission(status sigs.PodGroupStatus, view *View) sigs.PodGroupStatus {
	switch {
	case view.Admitted == nil || status.Phase != sigs.PodGroupPending:
	case !*view.Admitted:
		status.ScheduleStartTime = metav1.Time{}
	case status.ScheduleStartTime.IsZero():
		status.ScheduleStartTime = metav1.NewTime(view.Now)
	}
	return status
}

// ElasticQuotas is the ElasticQuota of scheduler-plugins: a queue for its namespace. Of several there, the first by name holds.
var ElasticQuotas = &Kind{
	Resource: sigs.SchemeGroupVersion.WithResource("elasticquotas"), Kind: "ElasticQuota", Namespaced: true,
	Without:   "ElasticQuotas",
	queueName: func(name cache.ObjectName) string { return quota.NamespaceQueue(name.Namespace) }, origin: ownName,
	read: reader(func(object *Object, spec *sigs.ElasticQuotaSpec, _ *sigs.ElasticQuotaStatus) {
		object.Queue.Quota = quota.Quota{Guaranteed: amount.FromList(spec.Min), Limit: amount.FromList(spec.Max)}
	}),
	status: writer(func(_ sigs.ElasticQuotaStatus, view *View) sigs.ElasticQuotaStatus {
		return sigs.ElasticQuotaStatus{Used: running(view.Queue).List()}
	}),
}

// running is what a queue's pods request, with a zero for each unused resource that it has a quota for.
func running(queue *quota.Queue) amount.Amounts {
	used := amount.Amounts{}
	used.Add(queue.Total.Used, 1)
	used.Add(queue.Total.Held, -1)
	delete(used, v1.ResourcePods)
	for _, name := range queue.QuotaNames() {
		used[name] = queue.Total.Used[name] - queue.Total.Held[name]
	}
	return used
}
