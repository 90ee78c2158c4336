package gang

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/topology"
)

// Kueue's annotations and labels on a pod set's pods.
const (
	kueueRequired    = "kueue.x-k8s.io/podset-required-topology"
	kueuePreferred   = "kueue.x-k8s.io/podset-preferred-topology"
	kueueSliceLevel  = "kueue.x-k8s.io/podset-slice-required-topology"
	kueueSliceSize   = "kueue.x-k8s.io/podset-slice-size"
	kueueSliceLayers = "kueue.x-k8s.io/podset-slice-required-topology-constraints"
	kueuePodSetGroup = "kueue.x-k8s.io/podset-group-name"
	kueuePodSet      = "kueue.x-k8s.io/podset"
	kueueRoleHash    = "kueue.x-k8s.io/role-hash"
	kueueGate        = "kueue.x-k8s.io/topology"
	rayGroup         = "ray.io/group"
)

// Segmentation cuts members, in rank order, into segments. Those with an equal one are cut together.
type Segmentation struct {
	// Size is 0 for no segments.
	Size     int
	Topology topology.Constraint
	// Role is set if each role is cut by itself.
	Role string
}

// annotations reads those about topology, and keeps the first problem with them. A label of the same name serves too.
type annotations struct{ problem string }

func (a *annotations) levels(object *metav1.ObjectMeta, key string) topology.Levels {
	text := cmp.Or(object.Annotations[key], object.Labels[key])
	if text == "" {
		return ""
	}
	levels := topology.ParseLevels(text)
	if !levels.Valid() {
		a.problem = cmp.Or(a.problem, fmt.Sprintf("%s is %s, but must be the key of a node label, or a list of up to %d such keys", key, quote(text), topology.MostLevels))
		return ""
	}
	return levels
}

func (a *annotations) ofGang(object *metav1.ObjectMeta) topology.Constraint {
	return topology.Constraint{Required: a.levels(object, v1alpha1.RequiredTopologyAnnotation), Preferred: a.levels(object, v1alpha1.PreferredTopologyAnnotation)}
}

func (a *annotations) segments(object *metav1.ObjectMeta) Segmentation {
	return a.segmentsBy(object, v1alpha1.SegmentSizeAnnotation, v1alpha1.SegmentTopologyAnnotation)
}

func (a *annotations) segmentsBy(object *metav1.ObjectMeta, sizeKey, levelsKey string) Segmentation {
	text, levels := strings.TrimSpace(cmp.Or(object.Annotations[sizeKey], object.Labels[sizeKey])), a.levels(object, levelsKey)
	if text == "" {
		if levels != "" {
			a.problem = cmp.Or(a.problem, fmt.Sprintf("%s is %s, but there is no %s", levelsKey, quote(string(levels)), sizeKey))
		}
		return Segmentation{}
	}
	size, err := strconv.Atoi(text)
	if err != nil || size < 1 || size > MaxMinimum {
		a.problem = cmp.Or(a.problem, fmt.Sprintf("%s is %s, but must be a whole number from 1 to %d", sizeKey, quote(text), MaxMinimum))
		return Segmentation{}
	}
	return Segmentation{Size: size, Topology: topology.Constraint{Required: levels}}
}

// readTopology reads what a member of a gang says of the network. Its role must have been read.
func (m *Membership) readTopology(pod *v1.Pod) {
	var a annotations
	object := &pod.ObjectMeta
	m.Topology, m.Segmentation, m.RoleTopology.Required = a.ofGang(object), a.segments(object), a.levels(object, v1alpha1.RoleTopologyAnnotation)
	if m.RoleTopology.Required != "" {
		m.Role = cmp.Or(m.Role, podSetOf(pod))
	}
	m.readKueueTopology(pod, &a)
	m.Rank = rankOf(pod, &a)
	if text, recorded := pod.Annotations[v1alpha1.PositionAnnotation]; recorded {
		position, _ := strconv.ParseUint(text, 10, 30) // anything else is no record
		m.Position = int(position)
	}
	m.Problem = cmp.Or(m.Problem, a.problem)
}

// readKueueTopology makes a role of the pod set. muster's own annotations hold over Kueue's.
func (m *Membership) readKueueTopology(pod *v1.Pod, a *annotations) {
	object := &pod.ObjectMeta
	own := topology.Constraint{Required: a.levels(object, kueueRequired), Preferred: a.levels(object, kueuePreferred)}
	slicing, layers := a.segmentsBy(object, kueueSliceSize, kueueSliceLevel), object.Annotations[kueueSliceLayers]
	if own == (topology.Constraint{}) && slicing.Size == 0 && layers == "" || placedByKueue(pod, own.Required, own.Preferred, slicing.Topology.Required) {
		return
	}
	if layers != "" && len(pod.Spec.NodeSelector) == 0 {
		a.problem = cmp.Or(a.problem, fmt.Sprintf("muster does not implement %s; for one layer, use %s and %s", kueueSliceLayers, kueueSliceLevel, kueueSliceSize))
	}
	m.Role = cmp.Or(m.Role, podSetOf(pod))
	m.RoleTopology = topology.Constraint{Required: cmp.Or(m.RoleTopology.Required, own.Required), Preferred: own.Preferred}
	if m.Segmentation.Size == 0 && slicing.Size > 0 {
		m.Segmentation, m.Segmentation.Role = slicing, m.Role
	}
}

// placedByKueue reports whether Kueue itself picks the pod's domain. Its slices may be other than muster's, and then no node would suit both.
func placedByKueue(pod *v1.Pod, levels ...topology.Levels) bool {
	if slices.Contains(pod.Spec.SchedulingGates, v1.PodSchedulingGate{Name: kueueGate}) {
		return true
	}
	return slices.ContainsFunc(append(levels, v1.LabelHostname), func(key topology.Levels) bool { return pod.Spec.NodeSelector[string(key)] != "" })
}

// podSetOf names the role of a pod that has none: by Kueue's or an operator's word, by its controller, or by what it asks for.
func podSetOf(pod *v1.Pod) string {
	name := cmp.Or(pod.Annotations[kueuePodSetGroup], pod.Labels[kueuePodSet], pod.Annotations[kueueRoleHash],
		pod.Labels[jobSetTemplate], pod.Labels[kubeflowReplicaType], pod.Labels[rayGroup])
	owner := metav1.GetControllerOfNoCopy(pod)
	switch index := pod.Labels[leaderWorkerIndex]; {
	case name != "":
		return fmt.Sprintf("%.63s", name)
	case index == "0":
		return "leader"
	case index != "":
		return "worker"
	case owner != nil && owner.Kind == replicaSet:
		return strings.TrimSuffix(owner.Name, "-"+pod.Labels[podTemplateHash])
	case owner != nil:
		return owner.Name
	default:
		return fmt.Sprintf("pods-%08x", crc32.ChecksumIEEE(fmt.Append(nil, amount.OfPod(pod), pod.Spec.NodeSelector)))
	}
}

// merge adds what one more member says, and returns a problem if both cannot hold. The outcome does not depend on the order.
func merge(sum *topology.Constraint, other topology.Constraint, subject string) (problem string) {
	if sum.Required != "" && other.Required != "" && sum.Required != other.Required {
		problem = fmt.Sprintf("%s is both %s and %s", subject, quote(string(min(sum.Required, other.Required))), quote(string(max(sum.Required, other.Required))))
	}
	sum.Required, sum.Preferred = max(sum.Required, other.Required), max(sum.Preferred, other.Preferred)
	return problem
}

// noteTopology adds what a live member says of the network.
func (c *counter) noteTopology(membership *Membership) {
	c.Problem = max(c.Problem, merge(&c.Topology, membership.Topology, v1alpha1.RequiredTopologyAnnotation))
	if membership.RoleTopology != (topology.Constraint{}) {
		if c.roleTopologies == nil {
			c.roleTopologies = map[string]topology.Constraint{}
		}
		sum := c.roleTopologies[membership.Role]
		if sum != membership.RoleTopology {
			c.Problem = max(c.Problem, merge(&sum, membership.RoleTopology, "the topology of role "+quote(membership.Role)))
			c.roleTopologies[membership.Role] = sum
		}
	}
	c.segmented = c.segmented || membership.Segmentation.Size > 0
	if own := membership.Segmentation; own.Size > 0 && c.group != nil && c.group.Segmentation.Size > 0 && own != c.group.Segmentation {
		c.Problem = max(c.Problem, fmt.Sprintf("its PodGroup and its pods differ in %s or %s", v1alpha1.SegmentSizeAnnotation, v1alpha1.SegmentTopologyAnnotation))
	}
}

// settleTopology adds the group's word. Its preference holds over the pods', unless it is only the one that Volcano's field implies.
func (c *counter) settleTopology() {
	if group := c.group; group != nil {
		preferred := cmp.Or(group.Topology.Preferred, c.Topology.Preferred)
		if preferred == topology.AllTiers {
			preferred = cmp.Or(c.Topology.Preferred, preferred)
		}
		c.Problem = cmp.Or(c.Problem, merge(&c.Topology, group.Topology, v1alpha1.RequiredTopologyAnnotation))
		c.Topology.Preferred, c.segmented = preferred, c.segmented || group.Segmentation.Size > 0
	}
	c.HasTopology = c.segmented || c.roleTopologies != nil || c.Topology != (topology.Constraint{})
}

// Levels yields each list of levels that the gang names, maybe more than once.
func (t *Tally) Levels(yield func(topology.Levels) bool) {
	each := func(set *PodSet) bool {
		return (set.Topology.Required == "" || yield(set.Topology.Required)) && (set.Topology.Preferred == "" || yield(set.Topology.Preferred))
	}
	if each(&t.PodSet) {
		t.walk(each)
	}
}
