package placement

import (
	"crypto/sha256"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/pkg/policy/amount"
)

// Member is a pod to place.
type Member struct {
	Info    *framework.PodInfo
	Profile *Profile
	Shape   Shape
	// Requests is what the pod takes of a node, and Charge of its queue.
	Requests, Charge amount.Amounts
}

// Pod returns the member's pod.
func (m *Member) Pod() *v1.Pod { return m.Info.Pod }

// Shape is the same for pods that every node-local plugin treats alike.
type Shape [sha256.Size]byte

// ShapeOf hashes the pod's spec, less the fields that differ between the
// members of one job and that no node-local plugin reads. A field that is new
// to Kubernetes is kept, so the worst that it can do is split a shape.
func ShapeOf(pod *v1.Pod) Shape {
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

// Kinds groups members by shape, each group and the groups in the order given.
func Kinds(members []*Member) [][]*Member {
	var kinds [][]*Member
	index := map[Shape]int{}
	for _, member := range members {
		at, known := index[member.Shape]
		if !known {
			at = len(kinds)
			index[member.Shape], kinds = at, append(kinds, nil)
		}
		kinds[at] = append(kinds[at], member)
	}
	return kinds
}

// Individual reports whether members of this shape may still differ, in their volumes or claims.
func (m *Member) Individual() bool {
	pod := m.Pod()
	return len(pod.Spec.ResourceClaims) > 0 || slices.ContainsFunc(pod.Spec.Volumes, func(volume v1.Volume) bool {
		return volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil
	})
}

// Sociable reports whether the pod has rules about other pods, which its siblings may be.
func (m *Member) Sociable() bool {
	pod := m.Pod()
	affinity := pod.Spec.Affinity
	return len(pod.Spec.TopologySpreadConstraints) > 0 || affinity != nil && (affinity.PodAffinity != nil || affinity.PodAntiAffinity != nil)
}
