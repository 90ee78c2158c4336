// Package gang says which gang a pod belongs to and what that gang still needs.
// It knows no client or clock.
package gang

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	sigs "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/topology"
)

// Source is the way that pods join a gang.
type Source int

const (
	// Lone is a pod in no gang.
	Lone Source = iota
	// ByPodGroup is the label scheduling.x-k8s.io/pod-group.
	ByPodGroup
	// ByOwner is muster.dev/min-member on the pods of one controller.
	ByOwner
	// ByLabels is muster.dev/min-member with muster.dev/gang-by.
	ByLabels
	// ByOlderLabels is the name label of coscheduling's first versions.
	ByOlderLabels
	// ByKueue is a Kueue pod group.
	ByKueue
	// ByVolcano is the annotation that names a Volcano PodGroup.
	ByVolcano
	// BySchedulingGroup is spec.schedulingGroup, which names Kubernetes' own PodGroup.
	BySchedulingGroup
)

// Other projects' labels and annotations on pods.
const (
	kueueGroup         = "kueue.x-k8s.io/pod-group-name"
	kueueTotal         = "kueue.x-k8s.io/pod-group-total-count"
	kueueFastAdmission = "kueue.x-k8s.io/pod-group-fast-admission"
	volcanoGroup       = "scheduling.k8s.io/group-name"
	volcanoOwnGroup    = "scheduling.volcano.sh/group-name"
	volcanoQueue       = "scheduling.volcano.sh/queue-name"
	volcanoPreemptable = "volcano.sh/preemptable"
)

// VolcanoTask names a pod's task, which is a role.
const VolcanoTask = "volcano.sh/task-spec"

const replicaSet = "ReplicaSet"

var olderPrefixes = []string{"pod-group.scheduling.sigs.k8s.io/", "pod-group.scheduling.x-k8s.io/"}

// Key identifies a gang. It never spans namespaces.
type Key struct {
	Source          Source
	Namespace, Name string
	// Instance tells apart gangs that share a name: it is a UID, where there is one.
	Instance string
}

func (k Key) String() string { return k.Namespace + "/" + k.Name }

// HasGroup reports whether an object of the key's name may describe the gang.
func (k Key) HasGroup() bool {
	return k.Source == ByPodGroup || k.Source == ByVolcano || k.Source == BySchedulingGroup
}

// LoneKey is the key of a pod that is scheduled by itself.
func LoneKey(pod *v1.Pod) Key {
	return Key{Source: Lone, Namespace: pod.Namespace, Name: pod.Name, Instance: string(pod.UID)}
}

// Membership is what a pod says about its gang.
type Membership struct {
	Key Key
	// Minimum is 0 if the pod leaves it to the group object.
	Minimum int
	// Problem, if not empty, says what is wrong with the pod's labels.
	Problem string
	// Role may be empty, and RoleMinimum is 0 if the pod leaves it to the group object.
	Role        string
	RoleMinimum int
	// SubGroup is the pod's within its role. Only a group object gives it one.
	SubGroup string
	Part     Part
	// Topology is what it asks for its gang, and RoleTopology for its role.
	Topology, RoleTopology topology.Constraint
	Segmentation           Segmentation
	// Rank has no Name and no Role. Position is what a Binding has recorded, or 0.
	Rank     topology.Rank
	Position int
	// RestartAfter is the pod's own word on that.
	RestartAfter RestartAfter
	// Unpreemptable pods are evicted only for system-critical ones.
	Unpreemptable bool
}

// Of reads a pod's labels and annotations, in every dialect.
func Of(pod *v1.Pod) Membership {
	membership := gangOf(pod)
	membership.readRole(pod)
	if membership.Key.Source != Lone {
		membership.Part, membership.RestartAfter = partOf(pod, membership.Key.Source), restartAfterOf(&pod.ObjectMeta)
		membership.readTopology(pod)
	}
	return membership
}

func gangOf(pod *v1.Pod) Membership {
	membership, named := byName(pod)
	minimum, hasMinimum := pod.Labels[v1alpha1.MinMemberLabel]
	if !hasMinimum {
		return membership
	}
	gangBy := strings.TrimSpace(pod.Annotations[v1alpha1.GangByAnnotation])
	switch owner := metav1.GetControllerOfNoCopy(pod); {
	// Volcano's controller annotates plain pods by itself, so that does not outweigh gang-by.
	case named && (membership.Key.Source != ByVolcano || gangBy == ""):
		membership.Problem = ""
	case gangBy != "":
		membership = byLabels(pod, gangBy)
	case owner != nil:
		membership.Key = byOwner(pod, owner)
	case minimum != "1":
		membership.Problem = fmt.Sprintf("label %s is %q, but the pod has no controller, no label %s and no annotation %s to find its gang by",
			v1alpha1.MinMemberLabel, minimum, sigs.PodGroupLabel, v1alpha1.GangByAnnotation)
	}
	membership.readMinimum(v1alpha1.MinMemberLabel, minimum)
	return membership
}

// byOwner makes one gang of a Deployment's ReplicaSets, whose names are its own and a hash.
// A revision with another queue or topology could not join that gang, so it has its own.
func byOwner(pod *v1.Pod, owner *metav1.OwnerReference) Key {
	key := Key{Source: ByOwner, Namespace: pod.Namespace, Name: owner.Name, Instance: string(owner.UID)}
	if deployment, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[podTemplateHash]); ok && owner.Kind == replicaSet {
		queue, _ := QueueOf(pod, nil)
		own := new(annotations).ofGang(&pod.ObjectMeta)
		key.Name, key.Instance = deployment, fmt.Sprintf("Deployment %q %q %q", queue, own.Required, own.Preferred)
	}
	return key
}

// byName finds a gang that the pod names. Without one, the pod is lone.
func byName(pod *v1.Pod) (membership Membership, named bool) {
	in := func(source Source, name string) bool {
		if name != "" {
			membership.Key = Key{Source: source, Namespace: pod.Namespace, Name: name}
		}
		return name != ""
	}
	if group := pod.Spec.SchedulingGroup; group != nil && in(BySchedulingGroup, ptr.Deref(group.PodGroupName, "")) || in(ByPodGroup, pod.Labels[sigs.PodGroupLabel]) {
		return membership, true
	}
	for _, prefix := range olderPrefixes {
		if in(ByOlderLabels, pod.Labels[prefix+"name"]) {
			membership.readMinimum(prefix+"min-available", pod.Labels[prefix+"min-available"])
			return membership, true
		}
	}
	// Pods marked for fast admission are made one after another, so waiting for all would never end.
	if pod.Annotations[kueueFastAdmission] != "true" && in(ByKueue, cmp.Or(pod.Labels[kueueGroup], pod.Annotations[kueueGroup])) {
		membership.readMinimum(kueueTotal, pod.Annotations[kueueTotal])
		return membership, true
	}
	if in(ByVolcano, cmp.Or(pod.Annotations[volcanoGroup], pod.Annotations[volcanoOwnGroup])) {
		membership.Role = cmp.Or(pod.Annotations[VolcanoTask], pod.Labels[VolcanoTask])
		membership.Unpreemptable = Unpreemptable(&pod.ObjectMeta)
		return membership, true
	}
	return Membership{Key: LoneKey(pod)}, false
}

// Unpreemptable reads Volcano's mark, on a pod or a group.
func Unpreemptable(object *metav1.ObjectMeta) bool {
	preemptable, err := strconv.ParseBool(cmp.Or(object.Annotations[volcanoPreemptable], object.Labels[volcanoPreemptable]))
	return err == nil && !preemptable
}

// QueueOf returns the queue that a pod or its group, which may be nil, names.
// An optional one means no queue if it does not exist.
func QueueOf(pod *v1.Pod, group *Group) (name string, optional bool) {
	if group == nil {
		group = &Group{}
	}
	name = cmp.Or(pod.Labels[v1alpha1.QueueLabel], group.Queue)
	if name != "" {
		return name, false
	}
	name = cmp.Or(group.VolcanoQueue, pod.Annotations[volcanoQueue])
	return name, name == "default"
}

func (m *Membership) readMinimum(source, value string) {
	m.Minimum = m.readCount(source, value, 1)
}

// readCount returns 0 for a bad value, and makes that the pod's problem.
func (m *Membership) readCount(source, value string, least uint64) int {
	count, err := strconv.ParseUint(value, 10, 32)
	if err != nil || count < least || count > MaxMinimum {
		m.Problem = fmt.Sprintf("%s is %s, but must be a whole number from %d to %d", source, quote(value), least, MaxMinimum)
		return 0
	}
	return int(count)
}

func byLabels(pod *v1.Pod, list string) Membership {
	keys := strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(", \t\r\n", r) })
	slices.Sort(keys)
	keys = slices.Compact(keys)
	if len(keys) == 0 {
		return Membership{Key: LoneKey(pod), Problem: fmt.Sprintf("annotation %s is %s, which names no label", v1alpha1.GangByAnnotation, quote(list))}
	}
	values := make([]string, len(keys))
	for i, key := range keys {
		value, ok := pod.Labels[key]
		if !ok {
			return Membership{Key: LoneKey(pod), Problem: fmt.Sprintf("annotation %s names the label %s, which the pod lacks", v1alpha1.GangByAnnotation, quote(key))}
		}
		values[i] = value
	}
	return Membership{Key: Key{Source: ByLabels, Namespace: pod.Namespace, Name: strings.Join(values, ","), Instance: strings.Join(keys, ",")}}
}

// quote makes a user's text safe and short enough for a message.
func quote(text string) string {
	const longest = 100
	if len(text) > longest {
		text = text[:longest] + "..."
	}
	return strconv.Quote(text)
}
