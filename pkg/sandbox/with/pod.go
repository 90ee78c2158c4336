package with

import (
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	scheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/sandbox/kubelet"
)

// PodOption is an Amount, a Meta or a PodFunc.
type PodOption interface{ applyToPod(*v1.Pod) }

// PodFunc makes any change to a pod.
type PodFunc func(*v1.Pod)

func (f PodFunc) applyToPod(pod *v1.Pod) { f(pod) }

// NewPod returns a pod of one container, which by default requests 100m CPU.
func NewPod(name string, options ...PodOption) *v1.Pod {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Name: "main", Image: "registry.example/app:1"}}},
	}
	for _, option := range append([]PodOption{CPU("100m")}, options...) {
		option.applyToPod(pod)
	}
	return pod
}

// NewJob returns an Indexed Job that runs all of its pods at once.
func NewJob(name string, size int32, options ...PodOption) *batchv1.Job {
	pod := NewPod(name, options...)
	pod.Spec.RestartPolicy = v1.RestartPolicyNever
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: pod.Namespace},
		Spec: batchv1.JobSpec{
			Parallelism: &size, Completions: &size, CompletionMode: new(batchv1.IndexedCompletion),
			Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec},
		},
	}
}

// Priority sets a pod's priority. The sandbox makes the PriorityClass.
func Priority(value int32) PodFunc {
	return func(pod *v1.Pod) { pod.Spec.Priority = &value }
}

// NeverPreempting sets preemptionPolicy: Never.
func NeverPreempting() PodFunc {
	return func(pod *v1.Pod) { pod.Spec.PreemptionPolicy = new(v1.PreemptNever) }
}

// OnNode makes a pod that is on a node from the start.
func OnNode(name string) PodFunc {
	return func(pod *v1.Pod) { pod.Spec.NodeName = name }
}

// Scheduler names the pod's scheduler.
func Scheduler(name string) PodFunc {
	return func(pod *v1.Pod) { pod.Spec.SchedulerName = name }
}

// Image sets the first container's image.
func Image(name string) PodFunc {
	return func(pod *v1.Pod) { pod.Spec.Containers[0].Image = name }
}

// NodeSelector keeps a pod on nodes with this label.
func NodeSelector(key, value string) PodFunc {
	return func(pod *v1.Pod) { pod.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, labels.Set{key: value}) }
}

// Toleration tolerates the taints with this key, or every taint if it is empty.
func Toleration(key string) PodFunc {
	return func(pod *v1.Pod) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, v1.Toleration{Key: key, Operator: v1.TolerationOpExists})
	}
}

// Gang makes a pod a member of the PodGroup with this name.
func Gang(name string) PodOption { return Label(scheduling.PodGroupLabel, name) }

// MinMember gives a gang's minimum by a pod's label.
func MinMember(count int) PodOption { return Label(v1alpha1.MinMemberLabel, strconv.Itoa(count)) }

// Role gives a member of a gang a role with a minimum.
func Role(name string, minimum int) PodOption {
	return Meta(func(object *metav1.ObjectMeta) {
		Label(v1alpha1.RoleLabel, name)(object)
		Label(v1alpha1.RoleMinMemberLabel, strconv.Itoa(minimum))(object)
	})
}

// TimeLimit is muster's annotation, for a pod or a group.
func TimeLimit(limit string) Meta { return Annotation(v1alpha1.TimeLimitAnnotation, limit) }

// RunFor makes a pod succeed that long after its start.
func RunFor(d time.Duration) PodOption { return Annotation(kubelet.RunForAnnotation, d.String()) }

// ExitAfter makes a deleted pod stay that long, whatever its grace period.
func ExitAfter(d time.Duration) PodOption { return Annotation(kubelet.ExitAfterAnnotation, d.String()) }

// StartedAgo puts a pod's start that far in the past.
func StartedAgo(d time.Duration) PodOption {
	return Annotation(kubelet.StartedAgoAnnotation, d.String())
}
