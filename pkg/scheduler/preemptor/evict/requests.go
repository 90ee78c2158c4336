package evict

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/requeue"
)

const (
	// signature begins the message of every condition that muster writes, and gangSignature ends those of a gang that goes whole.
	signature     = "muster: "
	gangSignature = " Its gang goes whole."
	// carefulUntracks is how often a pod may change under untrack. After that it is written anyway, or edits would protect it.
	carefulUntracks = 2
)

// statusPatch is a strategic merge patch. The subresource takes finalizers and annotations too.
type statusPatch struct {
	Metadata struct {
		UID             types.UID          `json:"uid"`
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
		AddFinalizers   []string           `json:"finalizers,omitempty"`
		DropFinalizers  []string           `json:"$deleteFromPrimitiveList/finalizers,omitempty"`
	} `json:"metadata"`
	Status v1.PodStatus `json:"status,omitzero"`
}

func (p *statusPatch) setDisruption(pod *v1.Pod, status v1.ConditionStatus, message string) {
	p.Status.Conditions = []v1.PodCondition{{Type: v1.DisruptionTarget, Status: status, Reason: v1.PodReasonPreemptionByScheduler,
		Message: signature + message, ObservedGeneration: pod.Generation, LastTransitionTime: metav1.Now()}}
}

// mark tells the pod and its owner what is coming.
func (e *Evictor) mark(ctx context.Context, victim *target) error {
	var patch statusPatch
	patch.setDisruption(victim.Pod, v1.ConditionTrue, victim.text())
	marked, err := e.patch(ctx, victim.Pod, patch)
	victim.finished = marked != nil && finishedByItself(marked)
	return err
}

// untrack takes off the finalizer without which the Job controller does not count a pod, and records that in the same write.
// A pod that has finished by itself keeps it, and so does one that someone else is deleting.
func (e *Evictor) untrack(ctx context.Context, victim *target) error {
	for attempt := 0; ; attempt++ {
		current, err := e.get(ctx, victim.Pod)
		if current == nil {
			return err
		}
		victim.finished = finishedByItself(current)
		if victim.finished || current.DeletionTimestamp != nil || !requeue.Tracked(current) {
			return nil
		}
		var patch statusPatch
		patch.Metadata.DropFinalizers = []string{batchv1.JobTrackingFinalizer}
		patch.Metadata.Annotations = map[string]*string{v1alpha1.RequeuedAnnotation: new(string(current.UID))}
		if attempt < carefulUntracks {
			patch.Metadata.ResourceVersion = current.ResourceVersion
		}
		if _, err := e.patch(ctx, current, patch); !apierrors.IsConflict(err) || attempt == carefulUntracks {
			return err
		}
	}
}

// restore takes back mark and untrack in one write, unless the pod was deleted after all.
func (e *Evictor) restore(ctx context.Context, current *v1.Pod) error {
	if current == nil || current.DeletionTimestamp != nil {
		return nil
	}
	var patch statusPatch
	// The mark on a failed pod may have replaced the kubelet's, and misleads nobody.
	if signedMark(current) != nil && current.Status.Phase != v1.PodFailed {
		patch.setDisruption(current, v1.ConditionFalse, "the eviction was called off.")
	}
	if untracked(current) {
		patch.Metadata.AddFinalizers = []string{batchv1.JobTrackingFinalizer}
		patch.Metadata.Annotations = map[string]*string{v1alpha1.RequeuedAnnotation: nil}
	} else if patch.Status.Conditions == nil {
		return nil
	}
	patch.Metadata.ResourceVersion = current.ResourceVersion
	_, err := e.patch(ctx, current, patch)
	return err
}

// delete succeeds also if the pod is gone, or another has taken its name.
func (e *Evictor) delete(ctx context.Context, victim *target, dryRun ...string) error {
	pod := victim.Pod
	err := e.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID)), DryRun: dryRun})
	return e.unlessGone(ctx, pod, err)
}

// get returns nil for a pod that is gone.
func (e *Evictor) get(ctx context.Context, pod *v1.Pod) (*v1.Pod, error) {
	current, err := e.client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && current.UID != pod.UID:
		return nil, nil
	case err != nil:
		return nil, err
	default:
		return current, nil
	}
}

// patch returns nil for a pod that is gone.
func (e *Evictor) patch(ctx context.Context, pod *v1.Pod, patch statusPatch) (*v1.Pod, error) {
	patch.Metadata.UID = pod.UID
	encoded, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	patched, err := e.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, encoded, metav1.PatchOptions{}, "status")
	if err != nil {
		return nil, e.unlessGone(ctx, pod, err)
	}
	return patched, nil
}

// unlessGone drops an error about a pod that no longer exists. A failed UID
// precondition looks like any other conflict or invalid patch, so it asks.
func (e *Evictor) unlessGone(ctx context.Context, pod *v1.Pod, err error) error {
	if apierrors.IsConflict(err) || apierrors.IsInvalid(err) {
		if current, getErr := e.get(ctx, pod); current == nil && getErr == nil {
			return nil
		}
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func finishedByItself(pod *v1.Pod) bool {
	return podutil.IsPodTerminal(pod) && pod.DeletionTimestamp == nil
}

// untracked reports whether muster took the pod's finalizer off.
func untracked(pod *v1.Pod) bool {
	uid, recorded := pod.Annotations[v1alpha1.RequeuedAnnotation]
	return recorded && uid == string(pod.UID) && requeue.JobOf(pod) != nil
}

// signedMark returns the condition with which muster marked the pod, or nil.
func signedMark(pod *v1.Pod) *v1.PodCondition {
	_, mark := podutil.GetPodCondition(&pod.Status, v1.DisruptionTarget)
	if mark == nil || mark.Status != v1.ConditionTrue || !strings.HasPrefix(mark.Message, signature) {
		return nil
	}
	return mark
}

// MarkedWithGang returns the message of a pod that muster marked to go with its whole gang, and when it did.
func MarkedWithGang(pod *v1.Pod) (message string, at time.Time, marked bool) {
	mark := signedMark(pod)
	if mark == nil {
		return "", time.Time{}, false
	}
	message, marked = strings.CutSuffix(strings.TrimPrefix(mark.Message, signature), gangSignature)
	return message, mark.LastTransitionTime.Time, marked
}
