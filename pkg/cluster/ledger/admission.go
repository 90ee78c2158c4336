package ledger

import (
	"cmp"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
)

// AdmitGroup finds the queue of a group's pods, unless they name their own.
// named is false if the group leaves the choice to its namespace or to a default.
func AdmitGroup(l *Ledger, group *gang.Group) (admission Admission, named bool) {
	namespace := group.Key.Namespace
	if _, known := l.namespaces[namespace]; !known {
		return Admission{Unknown: true}, false
	}
	name, optional := gang.QueueOf(&v1.Pod{}, group)
	admission.Queue = cmp.Or(declaredQueue(l.Quotas, name, optional), l.namespaceQueue(namespace), impliedQueue(l.Quotas, name, optional))
	admission.Refusal = l.refusal(admission.Queue, namespace)
	return admission, name != "" && !optional
}

// declaredQueue drops an optional name that no object declares.
func declaredQueue(tree *quota.Tree, name string, optional bool) string {
	if queue := tree.Queue(name); optional && (queue == nil || queue.Implied) {
		return ""
	}
	return name
}

// impliedQueue keeps only a name that declaredQueue drops and that the tree has. It yields to a namespace's queue.
func impliedQueue(tree *quota.Tree, name string, optional bool) string {
	if queue := tree.Queue(name); optional && queue != nil && queue.Implied {
		return name
	}
	return ""
}

// uncountable says why a queue cannot take the workload's waiting members, for what they ask, or returns "".
func (d *Devices) uncountable(queue *quota.Queue, workload *Workload) (why string) {
	for _, level := range queue.Path() {
		if len(level.Uncountable) == 0 {
			continue
		}
		for pod := range workload.Pods {
			if pod.Stage != gang.Waiting {
				continue
			}
			for name := range d.Ask(pod, sets.New[string]()) {
				if limit, found := level.Uncountable[name]; found {
					// The greatest of several, so that the message does not vary.
					why = max(why, level.Total.String()+" limits "+string(limit)+", which muster cannot count, so it starts nothing that asks for "+string(name))
				}
			}
		}
	}
	return why
}
