package adapter

import (
	"crypto/sha256"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// ShapeOf hashes the pod's spec, less the fields that differ between the
// members of one job and that no node-local plugin reads. A field that is new
// to Kubernetes is kept, so the worst that it can do is split a shape.
func ShapeOf(pod *v1.Pod) placement.Shape {
	spec := pod.Spec
	spec.Hostname, spec.Subdomain, spec.HostnameOverride, spec.SchedulingGroup = "", "", nil, nil
	spec.Containers, spec.InitContainers = anonymous(spec.Containers), anonymous(spec.InitContainers)
	spec.Volumes = slices.Clone(spec.Volumes)
	for i := range spec.Volumes {
		volume := &spec.Volumes[i]
		volume.Name, volume.ConfigMap, volume.Secret, volume.Projected, volume.DownwardAPI = "", nil, nil, nil, nil
		if volume.PersistentVolumeClaim != nil {
			volume.PersistentVolumeClaim = &v1.PersistentVolumeClaimVolumeSource{}
		}
	}
	spec.ResourceClaims = make([]v1.PodResourceClaim, len(spec.ResourceClaims))

	encoded, err := spec.Marshal()
	if err != nil {
		encoded = []byte(pod.UID)
	}
	ownerKind := ""
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		ownerKind = owner.Kind
	}
	return sha256.Sum256(fmt.Appendf(encoded, "/%s/%s", pod.Namespace, ownerKind))
}

// SizelessShapeOf is the shape of the pod without its requests and limits.
func SizelessShapeOf(pod *v1.Pod) placement.Shape {
	sizeless := *pod
	spec := &sizeless.Spec
	spec.Containers, spec.InitContainers = slices.Clone(spec.Containers), slices.Clone(spec.InitContainers)
	for _, containers := range [][]v1.Container{spec.Containers, spec.InitContainers} {
		for i := range containers {
			containers[i].Resources = v1.ResourceRequirements{}
		}
	}
	spec.Resources, spec.Overhead = nil, nil
	return ShapeOf(&sizeless)
}

func anonymous(containers []v1.Container) []v1.Container {
	containers = slices.Clone(containers)
	for i := range containers {
		container := &containers[i]
		container.Name, container.Command, container.Args, container.Env, container.EnvFrom = "", nil, nil, nil, nil
		container.VolumeMounts = slices.Clone(container.VolumeMounts)
		for j := range container.VolumeMounts {
			container.VolumeMounts[j].Name, container.VolumeMounts[j].SubPath = "", ""
		}
	}
	return containers
}
