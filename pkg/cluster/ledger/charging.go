package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
)

// ChargeRecord is the value of an annotation that records a pod's queue or user when it is bound.
func ChargeRecord(pod *v1.Pod, payer string) string { return payer + "/" + string(pod.UID) }

func recorded(pod *v1.Pod, annotation string) (payer string, found bool) {
	if payer, found = strings.CutSuffix(pod.Annotations[annotation], ChargeRecord(pod, "")); found {
		return payer, true
	}
	return "", false
}

// Admission is the queue that waiting work would be charged to.
type Admission struct {
	// Queue is empty for none.
	Queue string
	User  quota.User
	// Refusal, if not empty, says why the work may not use it.
	Refusal string
	// Split means that the refusal is for members that name different queues or users.
	Split bool
	// Uncountable means that the refusal is for a resource whose limit cannot be counted.
	Uncountable bool
	// Unknown means that the namespace has not been seen yet, so nothing can be said.
	Unknown bool
}

// Admit finds the queue of a workload's waiting members. A gang is in one queue.
func (l *Ledger) Admit(workload *Workload) Admission {
	if _, known := l.namespaces[workload.Key.Namespace]; !known {
		return Admission{Unknown: true}
	}
	var least, greatest, implied string
	for pod := range workload.Pods {
		if pod.Stage != gang.Waiting && pod.Stage != gang.Gated {
			continue
		}
		named, optional := gang.QueueOf(pod.Object, l.groups.of(pod))
		if name := declaredQueue(l.Quotas, named, optional); name != "" {
			least, greatest = min(cmp.Or(least, name), name), max(greatest, name)
		}
		implied = cmp.Or(implied, impliedQueue(l.Quotas, named, optional))
	}
	admission := Admission{Queue: cmp.Or(least, l.namespaceQueue(workload.Key.Namespace), implied)}
	if least != greatest {
		admission.Split = true
		admission.Refusal = fmt.Sprintf("the members name both queue %q and queue %q, but a gang is in one queue", least, greatest)
		return admission
	}
	admission.Refusal = l.refusal(admission.Queue, workload.Key.Namespace)
	if admission.Queue == "" || admission.Refusal != "" {
		return admission
	}
	queue := l.Quotas.Queue(admission.Queue)
	if admission.User, admission.Refusal = userOf(queue, workload); admission.Refusal != "" {
		admission.Split = true
		return admission
	}
	admission.Refusal = l.Devices.uncountable(queue, workload)
	admission.Uncountable = admission.Refusal != ""
	return admission
}

// userOf finds the one user of a workload's waiting members. A member without the label goes with its siblings.
func userOf(queue *quota.Queue, workload *Workload) (user quota.User, refusal string) {
	keys, ok := queue.UserLabels()
	if !ok {
		return user, ""
	}
	named := map[string]string{}
	for _, key := range keys {
		values := sets.New[string]()
		for pod := range workload.Pods {
			if value := pod.Object.Labels[key]; value != "" && (pod.Stage == gang.Waiting || pod.Stage == gang.Gated) {
				named[key] = value
				values.Insert(value)
			}
		}
		if values.Len() > 1 {
			both := sets.List(values)
			return user, fmt.Sprintf("the members have both %q and %q in the label %s, but a gang has one user", both[0], both[1], key)
		}
	}
	return queue.UserOf(workload.Key.Namespace, named, user), ""
}

// QueueOf returns the admitted queue as its user sees it, or nil.
func (a Admission) QueueOf(quotas *quota.Tree) *quota.Queue { return quotas.Queue(a.Queue).For(a.User) }

// refusal says why a namespace may not use a queue, or returns "".
func (l *Ledger) refusal(name, namespace string) string {
	switch queue := l.Quotas.Queue(name); {
	case name == "":
	case queue == nil:
		return fmt.Sprintf("queue %q does not exist", name)
	case queue.Problem != nil:
		return queue.Problem.Message
	case !queue.Admits(l.namespaces[namespace]):
		return fmt.Sprintf("queue %q does not admit namespace %q: see its namespaceSelector", name, namespace)
	}
	return ""
}

// namespaceQueue is the queue that a namespace's label names, or else the one that is the namespace's own.
func (l *Ledger) namespaceQueue(namespace string) string {
	name := l.namespaces[namespace][v1alpha1.QueueLabel]
	if own := quota.NamespaceQueue(namespace); name == "" && l.Quotas.Queue(own) != nil {
		return own
	}
	return name
}

// queueOf returns the queue to charge a pod on a node to. The first name sticks,
// so relabelling frees nothing. A pod that muster did not admit cannot spend a
// queue that refuses its namespace.
func (l *Ledger) queueOf(pod *Pod) string {
	namespace := l.namespaces[pod.Object.Namespace]
	if !pod.recorded && pod.Bound {
		if name, ok := recorded(pod.Object, v1alpha1.ChargedQueueAnnotation); ok {
			pod.named, pod.recorded = name, true
			pod.user.Labels, _ = recorded(pod.Object, v1alpha1.ChargedUserAnnotation)
		}
	}
	if pod.named == "" {
		name, optional := gang.QueueOf(pod.Object, l.groups.of(pod))
		pod.named = cmp.Or(declaredQueue(l.Quotas, name, optional), l.namespaceQueue(pod.Object.Namespace))
		// This does not stick, because the namespace's queue may only be late.
		if implied := impliedQueue(l.Quotas, name, optional); pod.named == "" && implied != "" {
			return implied
		}
	}
	if queue := l.Quotas.Queue(pod.named); queue != nil && !pod.recorded && !queue.Admits(namespace) {
		return l.namespaceQueue(pod.Object.Namespace)
	}
	return pod.named
}

func (l *Ledger) recharge(pod *Pod) {
	var charge *quota.Charge
	pod.price, pod.node = nil, quota.Node{}
	if pod.Node != "" {
		pod.price, pod.node = l.Devices.PriceOfRequests(pod.Requests), l.Node(pod.Node)
		if queue := l.queueOf(pod); queue != "" {
			pod.user = l.Quotas.Queue(queue).UserOf(pod.Object.Namespace, pod.Object.Labels, pod.user)
			charge = &quota.Charge{Queue: queue, User: pod.user, NodeLabels: pod.node.Labels, Amounts: pod.price, Cover: l.Quotas.CoverOf(pod.Footprint(), pod.node)}
		}
	}
	pod.charge = l.changes.replace(l.Quotas, pod.charge, charge)
	l.Devices.link(pod)
	l.TimeLimits.follow(pod)
	l.GPUTime.meter(pod)
}

// followClaims brings up to date what depends on a pod's part of its claims.
func (l *Ledger) followClaims(pod *Pod) {
	if pod.charge != nil {
		charge := *pod.charge
		charge.Cover = l.Quotas.CoverOf(pod.Footprint(), pod.node)
		pod.charge = l.changes.replace(l.Quotas, pod.charge, &charge)
	}
	l.GPUTime.meter(pod)
}

// replace swaps one charge for another, either of which may be nil, and returns the one in force.
func (c *Changes) replace(quotas *quota.Tree, old, updated *quota.Charge) *quota.Charge {
	if old != nil && updated != nil && old.Equal(updated) {
		return old
	}
	if old != nil {
		quotas.Remove(old)
		c.Refunded = true
	}
	if updated != nil {
		quotas.Add(updated)
		c.Charged = true
	}
	return updated
}

// Queue returns the queue that a pod on a node is charged to, or "".
func (p *Pod) Queue() string {
	if p.charge == nil {
		return ""
	}
	return p.charge.Queue
}

// Charges returns what would come off a queue if the pod went: its own charge, and its unshared claims'.
func (p *Pod) Charges() []*quota.Charge {
	if p.charge == nil {
		return nil
	}
	charges := []*quota.Charge{p.charge}
	for _, claim := range p.claims {
		if claim.charge != nil && len(claim.users) == 1 {
			charges = append(charges, claim.charge)
		}
	}
	return charges
}

// FullCharge is one charge for the footprint of a pod in a queue, or nil. It is not in the tree.
func (p *Pod) FullCharge() *quota.Charge {
	if p.charge == nil || len(p.claims) == 0 {
		return p.charge
	}
	full := *p.charge
	full.Amounts = p.Footprint()
	return &full
}

// systemCritical is the least priority of Kubernetes' own classes. No other class may have it.
const systemCritical = 2_000_000_000

// Reclaimable is false for a system-critical pod, and for a DaemonSet's unless its charge has GPUs.
func (p *Pod) Reclaimable(charge *quota.Charge) bool {
	return corev1helpers.PodPriority(p.Object) < systemCritical && (!p.OfDaemonSet() || charge.Cover.GPU != "")
}

// OfDaemonSet reports whether one controls the pod.
func (p *Pod) OfDaemonSet() bool {
	owner := metav1.GetControllerOfNoCopy(p.Object)
	return owner != nil && owner.Kind == "DaemonSet"
}

// GrewPastLimit reports whether a pod in a queue was resized on its node, and is under a limit that is now passed.
func (l *Ledger) GrewPastLimit(pod *Pod) bool {
	if !pod.grown || pod.charge == nil {
		return false
	}
	account, _ := l.Quotas.Overdrawn(pod.charge)
	return account != nil
}

// Claims returns those that a pod with a node uses. Do not change the slice.
func (p *Pod) Claims() []*Claim { return p.claims }

// Footprint is what a pod costs: its requests and, once it has a node, its even part of each of its claims. Do not change it.
func (p *Pod) Footprint() amount.Amounts {
	if p.price == nil {
		return p.Requests
	}
	if len(p.claims) == 0 {
		return p.price
	}
	footprint := maps.Clone(p.price)
	for _, claim := range p.claims {
		footprint.Add(claim.partOf(claim.amounts, p), 1)
	}
	return footprint
}

// GPUs is the footprint's, in thousandths.
func (p *Pod) GPUs(resources config.GPUResources) int64 {
	return p.Footprint().GPUs(resources, p.node.Labels)
}
