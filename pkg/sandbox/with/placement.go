package with

import (
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"muster.dev/muster/apis/v1alpha1"
)

// App labels an object for NextTo, AwayFrom and SpreadOver.
func App(name string) Meta { return Label("app", name) }

// AppSelector selects the pods of an App.
func AppSelector(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}

// NextTo requires a domain that has a pod of the app.
func NextTo(app, topologyKey string) PodFunc {
	return func(pod *v1.Pod) {
		pod.Spec.Affinity = &v1.Affinity{PodAffinity: &v1.PodAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{{LabelSelector: AppSelector(app), TopologyKey: topologyKey}},
		}}
	}
}

// AwayFrom requires a domain that has no pod of the app.
func AwayFrom(app, topologyKey string) PodFunc {
	return func(pod *v1.Pod) {
		pod.Spec.Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{{LabelSelector: AppSelector(app), TopologyKey: topologyKey}},
		}}
	}
}

// SpreadOver keeps the app's pods within one of each other across the domains.
func SpreadOver(app, topologyKey string, otherwise v1.UnsatisfiableConstraintAction) PodFunc {
	return func(pod *v1.Pod) {
		pod.Spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: topologyKey, WhenUnsatisfiable: otherwise, LabelSelector: AppSelector(app)}}
	}
}

// Claim gives a pod the volume of a claim.
func Claim(name string) PodFunc {
	return func(pod *v1.Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: name,
			VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: name}}})
	}
}

// NewVolume returns a volume that only the nodes with a label reach, and a claim of the same name that is bound to it.
func NewVolume(name, label, value string) (*v1.PersistentVolume, *v1.PersistentVolumeClaim) {
	size, modes := v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}, []v1.PersistentVolumeAccessMode{v1.ReadWriteMany}
	reach := v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{{Key: label, Operator: v1.NodeSelectorOpIn, Values: []string{value}}}}
	volume := &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes,
		PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: "disks.example.com", VolumeHandle: name}},
		NodeAffinity:           &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{reach}}},
	}}
	return volume, &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault, Annotations: map[string]string{storagehelpers.AnnBindCompleted: "yes"}},
		Spec:       v1.PersistentVolumeClaimSpec{VolumeName: name, AccessModes: modes, Resources: v1.VolumeResourceRequirements{Requests: size}},
	}
}

// Segments cuts a gang into segments of a size, each inside one domain of some levels.
func Segments(size int, levels string) Meta {
	return func(meta *metav1.ObjectMeta) {
		Annotation(v1alpha1.SegmentSizeAnnotation, strconv.Itoa(size))(meta)
		Annotation(v1alpha1.SegmentTopologyAnnotation, levels)(meta)
	}
}

// Index is a pod's in an Indexed Job.
func Index(index int) Meta { return Label(batchv1.JobCompletionIndexAnnotation, strconv.Itoa(index)) }
