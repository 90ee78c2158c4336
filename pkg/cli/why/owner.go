package why

import (
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/subject"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cluster/ledger"
)

// owner explains any owner by the first thing below it that waits.
func (e *Explainer) owner(found *subject.Found) (*Answer, error) {
	if found.Owner != nil && found.Owner.GroupVersionKind() == batchv1.SchemeGroupVersion.WithKind("Job") {
		job := &batchv1.Job{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(found.Owner.Object, job); err != nil {
			return nil, err
		}
		return e.Job(job), nil
	}
	active := slices.DeleteFunc(slices.Clone(found.Pods), func(pod *v1.Pod) bool { return snapshot.Finished(pod) || pod.DeletionTimestamp != nil })
	a := e.ownerWaits(found, active)
	switch {
	case a != nil:
	case len(active) > 0:
		a = &Answer{State: Placed}
		a.add(Passes, "Pods", "has %s on nodes", term.Count(len(active), "pod"))
		e.addRunning(a, active)
	case len(found.Pods) == 0:
		a = &Answer{State: Idle}
	case slices.ContainsFunc(found.Pods, func(pod *v1.Pod) bool { return !snapshot.Finished(pod) }):
		a = &Answer{State: Terminating}
	default:
		a = &Answer{State: Finished}
	}
	if warning := e.history.latestWarning(found.Owners); warning != nil && (a.State == Idle || a.Cause == MembersMissing) {
		a.add(Note, "Event", "%s, %s ago: %s", warning.Reason, term.Age(e.Now, lastSeen(warning)), warning.Message)
	}
	return a, nil
}

// ownerWaits returns nil for an owner that lacks nothing.
func (e *Explainer) ownerWaits(found *subject.Found, active []*v1.Pod) *Answer {
	if field := suspension(found.Owner); field != "" {
		a := e.waitingSince(found.Owner.GetCreationTimestamp().Time)
		a.block(Suspended, "Owner", "%s is true, so it has no pods", field)
		a.remedy("resume it, or wait for whatever suspended it (such as Kueue) to admit it")
		return a
	}
	if unplaced := slices.DeleteFunc(slices.Clone(active), func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" }); len(unplaced) > 0 {
		return within(e.pod(unplaced[0]), "%d of its %d pods are on nodes. This is about pod %s", len(active)-len(unplaced), len(active), unplaced[0].Name)
	}
	for _, job := range found.Jobs {
		if a := e.Job(job); a.State == Waiting {
			return within(a, "this is about its Job %s", job.Name)
		}
	}
	for _, object := range active {
		if workload := e.Ledger.Pod(object.UID).Workload; workload.Tally.Lacks() > 0 && workload.Tally.Succeeded == 0 {
			return within(e.Workload(workload), "this is about its gang %s", workload.Key.Name)
		}
	}
	if len(found.Pods) == 0 && len(found.Groups) > 0 && found.Groups[0].Minimum > 0 {
		return within(e.Group(found.Groups[0]), "this is about its PodGroup %s", found.Groups[0].Key.Name)
	}
	return e.lacksReplicas(found, len(active))
}

// lacksReplicas goes by spec.replicas. Other kinds may make several pods for a replica, but hardly fewer than one.
func (e *Explainer) lacksReplicas(found *subject.Found, active int) *Answer {
	if found.Owner == nil {
		return nil
	}
	replicas, _, _ := unstructured.NestedInt64(found.Owner.Object, "spec", "replicas")
	if int(replicas) <= active {
		return nil
	}
	a := &Answer{State: Waiting}
	if event := e.history.latestWarning(found.Owners); event != nil && event.Reason == "FailedCreate" {
		e.addMissing(a, found.Namespace, active, int(replicas), event.InvolvedObject.UID, nil)
		return a
	}
	a.block(MembersMissing, "Pods", "%d of %d pods do not exist", int(replicas)-active, replicas)
	a.remedy("its controller makes them; a StatefulSet waits until the pod before is ready")
	return a
}

// suspension names the field that suspends an owner, or is empty. Kubeflow's training operator has its own.
func suspension(owner *unstructured.Unstructured) string {
	if owner == nil {
		return ""
	}
	for _, field := range []string{"spec.suspend", "spec.runPolicy.suspend"} {
		// A suspended CronJob only starts no new Job.
		if suspended, _, _ := unstructured.NestedBool(owner.Object, strings.Split(field, ".")...); suspended && owner.GetKind() != "CronJob" {
			return field
		}
	}
	return ""
}

// within says first which part of an owner an answer is about.
func within(a *Answer, format string, args ...any) *Answer {
	a.Steps = slices.Insert(a.Steps, 0, Step{Topic: "Owner", Verdict: Note, Text: fmt.Sprintf(format, args...)})
	return a
}

// addRunning adds what is worth knowing of pods that are all on nodes.
func (e *Explainer) addRunning(a *Answer, objects []*v1.Pod) {
	var pods []*ledger.Pod
	for _, object := range objects {
		pods = append(pods, e.Ledger.Pod(object.UID))
	}
	if len(pods) > 0 {
		e.addWarnings(a, pods[0], e.Ledger.Quotas.Queue(pods[0].Queue()))
	}
	e.addEnd(a, pods)
}
