package ledger

import (
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
)

// Warnings finds the quotas that cannot do what their authors meant.
type Warnings struct {
	ledger *Ledger
	// matched remembers, until a node changes, whether any is of the last of some flavors.
	matched map[string]bool
	// strayLabels has the queues that Jobs name outside their templates.
	strayLabels map[types.NamespacedName]string
}

func newWarnings(l *Ledger) *Warnings {
	return &Warnings{ledger: l, strayLabels: map[types.NamespacedName]string{}}
}

// OfQueue lists the parts of a queue's quota that apply to nothing.
func (w *Warnings) OfQueue(queue *quota.Queue) (warnings []quota.Problem) {
	warn := func(reason, format string, args ...any) {
		warnings = append(warnings, quota.Problem{Reason: reason, Message: fmt.Sprintf(format, args...)})
	}
	for _, name := range queue.LimitedNames() {
		if !w.exists(name) {
			warn(v1alpha1.ReasonUnknownResource, "no node has %s%s", name, w.namelessHint(name))
		}
	}
	for i, flavor := range queue.Flavors {
		if !w.anyNodeOf(queue, i) {
			warn(v1alpha1.ReasonUnmatchedFlavor, "flavor %q matches no node that an earlier flavor does not", flavor.Name)
		}
	}
	for _, key := range queue.Shadowed {
		warn(v1alpha1.ReasonDuplicateKey, "%s is ignored, because another key of its list names that resource", key)
	}
	return warnings
}

func (w *Warnings) exists(name v1.ResourceName) bool {
	devices := w.ledger.Devices
	if class, byClass := strings.CutPrefix(string(name), quota.DeviceClassPrefix); byClass {
		name = dra.ImplicitName(class)
	}
	_, implicit := dra.ClassOfImplicit(name)
	return w.ledger.Quotas.Capacity()[name] > 0 || implicit && devices.ClassServing(name) != "" || devices.Publishes(name)
}

func (w *Warnings) namelessHint(missing v1.ResourceName) string {
	nameless := w.ledger.Devices.Nameless()
	if len(nameless) == 0 || amount.Unit(missing) == 1 || missing == v1.ResourceCPU {
		return ""
	}
	return fmt.Sprintf(" (DeviceClass %s has no extendedResourceName, so its devices are charged to no such quota)", strings.Join(nameless[:min(len(nameless), 4)], ", "))
}

func (w *Warnings) anyNodeOf(queue *quota.Queue, flavor int) bool {
	var key strings.Builder
	for _, earlier := range queue.Flavors[:flavor+1] {
		key.WriteString(labels.Set(earlier.NodeLabels).String() + "\n")
	}
	found, known := w.matched[key.String()]
	if known {
		return found
	}
	for _, node := range w.ledger.nodes {
		if found = node.exists && queue.FlavorOn(node.labels) == queue.ByFlavor[flavor]; found {
			break
		}
	}
	if w.matched == nil {
		w.matched = map[string]bool{}
	}
	w.matched[key.String()] = found
	return found
}

// StrayQueueLabel returns the queue that a Job names and its template does not, or "".
func StrayQueueLabel(job *batchv1.Job) string {
	if job.Spec.Template.Labels[v1alpha1.QueueLabel] != "" {
		return ""
	}
	return job.Labels[v1alpha1.QueueLabel]
}

// SetJob takes a Job's StrayQueueLabel, or "" for one that is gone.
func (w *Warnings) SetJob(name types.NamespacedName, strayLabel string) {
	if w.strayLabels[name] = strayLabel; strayLabel == "" {
		delete(w.strayLabels, name)
	}
}

// OfPod lists what a pod's author may not expect of the queue that it is admitted to, which may be nil.
func (w *Warnings) OfPod(pod *Pod, queue *quota.Queue) (warnings []quota.Problem) {
	if owner := metav1.GetControllerOfNoCopy(pod.Object); owner != nil && owner.Kind == "Job" {
		if meant := w.strayLabels[types.NamespacedName{Namespace: pod.Object.Namespace, Name: owner.Name}]; meant != "" && (queue == nil || queue.Name != meant) {
			warnings = append(warnings, quota.Problem{Reason: "QueueLabelIgnored", Message: fmt.Sprintf(
				"Job %s has the label %s, but its pod template does not, so its pods are not in queue %q. Move the label to spec.template.metadata.labels", owner.Name, v1alpha1.QueueLabel, meant)})
		}
	}
	if queue == nil {
		return warnings
	}
	if queue.Children > 0 {
		warnings = append(warnings, quota.Problem{Reason: "ParentQueue", Message: fmt.Sprintf(
			"queue %q is a parent. The pod is charged to it and to none of its children, and a child with a guarantee can reclaim the pod's room at any time", queue.Name)})
	}
	if class := w.unchargedClass(pod, queue); class != "" {
		warnings = append(warnings, quota.Problem{Reason: "DevicesNotCharged", Message: fmt.Sprintf(
			"DeviceClass %s has no extendedResourceName, so its devices do not count against the GPU quota of queue %q", class, queue.Name)})
	}
	return warnings
}

// unchargedClass names a class that may be one of GPUs and passes a GPU quota. A pod that is charged GPUs claims other things beside them.
func (w *Warnings) unchargedClass(pod *Pod, queue *quota.Queue) string {
	devices, gpus := w.ledger.Devices, w.ledger.Quotas.GPUs
	names := ClaimNames(pod.Object)
	if len(names) == 0 || !slices.ContainsFunc(queue.Path(), func(level *quota.Queue) bool { return slices.ContainsFunc(level.LimitedNames(), gpus.Has) }) {
		return ""
	}
	ask := devices.Ask(pod, sets.New[string]())
	for _, name := range names {
		claim := devices.Claim(pod.Object.Namespace, name)
		if claim == nil || ask.GPUs(gpus, nil) > 0 {
			continue
		}
		for _, demand := range slices.Concat(devices.Demands(claim.Spec)...) {
			if slices.Contains(devices.Nameless(), demand.Class) && ask[dra.ImplicitName(demand.Class)] == 0 {
				return demand.Class
			}
		}
	}
	return ""
}
