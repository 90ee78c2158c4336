package load

import (
	"bytes"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

// Each autoscaler leaves a node alone whose annotation is exactly "true".
const (
	clusterAutoscalerKeep = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	karpenterKeep         = "karpenter.sh/do-not-disrupt"
	// karpenterPool is a label of every node that Karpenter may disrupt.
	karpenterPool = "karpenter.sh/nodepool"
)

// AnnotationPatch is the annotations of a merge patch, where nil removes one.
type AnnotationPatch map[string]*string

// Keep returns what a tainted node lacks for autoscalers to keep it. It leaves an
// annotation alone that is there with any value, or that muster added and someone has removed.
func Keep(node *v1.Node) AnnotationPatch {
	wanted := []string{clusterAutoscalerKeep}
	if metav1.HasLabel(node.ObjectMeta, karpenterPool) {
		wanted = append(wanted, karpenterKeep)
	}
	patch, added := AnnotationPatch{}, addedTo(node)
	for _, key := range wanted {
		if !metav1.HasAnnotation(node.ObjectMeta, key) && !slices.Contains(added, key) {
			added = append(added, key)
			patch[key], patch[v1alpha1.KeepAnnotation] = new("true"), new(strings.Join(added, ","))
		}
	}
	return patch
}

// Kept reports whether there is anything for Release to undo.
func Kept(node *v1.Node) bool { return metav1.HasAnnotation(node.ObjectMeta, v1alpha1.KeepAnnotation) }

// Release undoes Keep, but for annotations that another writer has since changed or
// taken as its own. The node needs its managed fields, which the scheduler's informer drops.
func Release(node *v1.Node) AnnotationPatch {
	if !Kept(node) {
		return nil
	}
	patch := AnnotationPatch{v1alpha1.KeepAnnotation: nil}
	for _, key := range addedTo(node) {
		theirs := slices.ContainsFunc(node.ManagedFields, func(writer metav1.ManagedFieldsEntry) bool {
			return manages(writer, key) && !manages(writer, v1alpha1.KeepAnnotation)
		})
		if node.Annotations[key] == "true" && !theirs {
			patch[key] = nil
		}
	}
	return patch
}

// addedTo ignores entries that muster could not have written.
func addedTo(node *v1.Node) []string {
	return slices.DeleteFunc(strings.Split(node.Annotations[v1alpha1.KeepAnnotation], ","), func(key string) bool {
		return key != clusterAutoscalerKeep && key != karpenterKeep
	})
}

func manages(writer metav1.ManagedFieldsEntry, annotation string) bool {
	return writer.FieldsV1 != nil && bytes.Contains(writer.FieldsV1.GetRawBytes(), []byte(`"f:`+annotation+`"`))
}
