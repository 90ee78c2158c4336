package adapter

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// hasBoundClaims reports whether VolumeBinding has nothing left to do for the pod, and other pods may mount its claims too.
func hasBoundClaims(claims corelisters.PersistentVolumeClaimLister, pod *v1.Pod) bool {
	return !slices.ContainsFunc(pod.Spec.Volumes, func(volume v1.Volume) bool {
		if volume.PersistentVolumeClaim == nil {
			return volume.Ephemeral != nil
		}
		claim, err := claims.PersistentVolumeClaims(pod.Namespace).Get(volume.PersistentVolumeClaim.ClaimName)
		return err != nil || claim.Spec.VolumeName == "" || !metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnBindCompleted) ||
			slices.Contains(claim.Spec.AccessModes, v1.ReadWriteOncePod)
	})
}
