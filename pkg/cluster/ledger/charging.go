package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
)

// ChargeRecord is the value of the annotation that records a pod's queue when it is bound.
func ChargeRecord(pod *v1.Pod, queue string) string { return queue + "/" + string(pod.UID) }

// Admission is the queue that waiting work would be charged to.
type Admission struct {
	// Queue is empty for none.
	Queue string
	// Refusal, if not empty, says why the work may not use it.
	Refusal string
	// Split means that the refusal is for members that name different queues.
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
	if admission.Queue != "" && admission.Refusal == "" {
		admission.Refusal = l.Devices.uncountable(l.Quotas.Queue(admission.Queue), workload)
		admission.Uncountable = admission.Refusal != ""
	}
	return admission
}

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
		if name, ok := strings.CutSuffix(pod.Object.Annotations[v1alpha1.ChargedQueueAnnotation], ChargeRecord(pod.Object, "")); ok {
			pod.named, pod.recorded = name, true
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
	pod.price, pod.nodeLabels = nil, nil
	if pod.Node != "" {
		pod.price, pod.nodeLabels = l.Devices.PriceOfRequests(pod.Requests), l.nodes[pod.Node].labels
		if queue := l.queueOf(pod); queue != "" {
			charge = &quota.Charge{Queue: queue, NodeLabels: pod.nodeLabels, Amounts: pod.price}
		}
	}
	pod.charge = l.changes.replace(l.Quotas, pod.charge, charge)
	l.Devices.link(pod)
}

// replace swaps one charge for another, either of which may be nil, and returns the one in force.
func (c *Changes) replace(quotas *quota.Tree, old, updated *quota.Charge) *quota.Charge {
	if old != nil && updated != nil && old.Queue == updated.Queue &&
		maps.Equal(old.Amounts, updated.Amounts) && maps.Equal(old.NodeLabels, updated.NodeLabels) {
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
	return p.Footprint().GPUs(resources, p.nodeLabels)
}
