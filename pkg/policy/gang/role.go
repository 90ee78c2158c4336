package gang

import (
	"cmp"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/topology"
)

// Part is what a known operator has made a pod to be.
type Part int

const (
	// Peer is any pod that is none of the others.
	Peer Part = iota
	// Follower pods have a lead, which may be made after them.
	Follower
	// Lead pods are masters, launchers, heads, leaders and drivers.
	Lead
	// Forerunner is a lead whose siblings may be made only once it runs, though its minimum counts them.
	Forerunner
)

// The operators' labels.
const (
	kubeflowRole        = "training.kubeflow.org/job-role"
	kubeflowReplicaType = "training.kubeflow.org/replica-type"
	rayNodeType         = "ray.io/node-type"
	sparkRole           = "spark-role"
	leaderWorkerIndex   = "leaderworkerset.sigs.k8s.io/worker-index"
)

func partOf(pod *v1.Pod, source Source) Part {
	role, replicaType, ray := pod.Labels[kubeflowRole], pod.Labels[kubeflowReplicaType], pod.Labels[rayNodeType]
	switch leader := pod.Labels[leaderWorkerIndex] == "0"; {
	case leader && source == ByKueue:
		// Kueue counts the workers also under startupPolicy LeaderReady, which no pod shows.
		return Forerunner
	case leader, role == "master", role == "launcher", replicaType == "master", replicaType == "launcher", ray == "head", pod.Labels[sparkRole] == "driver":
		return Lead
	case replicaType != "", ray == "worker":
		return Follower
	default:
		return Peer
	}
}

// readRole reads muster's labels, which hold over Volcano's task.
func (m *Membership) readRole(pod *v1.Pod) {
	m.Role = cmp.Or(pod.Labels[v1alpha1.RoleLabel], m.Role)
	value, ok := pod.Labels[v1alpha1.RoleMinMemberLabel]
	if !ok || m.Problem != "" {
		return
	}
	switch minimum := m.readCount(v1alpha1.RoleMinMemberLabel, value, 0); {
	case minimum == 0:
	case m.Role == "":
		m.Problem = fmt.Sprintf("label %s is %s, but the pod has no label %s", v1alpha1.RoleMinMemberLabel, quote(value), v1alpha1.RoleLabel)
	case m.Key.Source == Lone:
		m.Problem = fmt.Sprintf("label %s is %s, but the pod is in no gang: it has no label %s and names no PodGroup", v1alpha1.RoleMinMemberLabel, quote(value), v1alpha1.MinMemberLabel)
	default:
		m.RoleMinimum = minimum
	}
}

// SubGroupPolicy splits the pods that it selects by the values of some labels.
// They are one role, which needs Count of its sub-groups with Size members each.
type SubGroupPolicy struct {
	Role        string
	Selector    labels.Selector
	Keys        []string
	Size, Count int
	// Topology holds for each sub-group.
	Topology topology.Constraint
}

// Assign gives a member the role of the first policy that selects it, unless muster's label gives it one. g may be nil.
func (g *Group) Assign(pod *v1.Pod, membership *Membership) {
	if g == nil || pod.Labels[v1alpha1.RoleLabel] != "" {
		return
	}
	for _, policy := range g.SubGroups {
		if subGroup, ok := policy.subGroupOf(pod); ok {
			membership.Role = policy.Role
			// Without keys, only ranks could tell which pods a topology is for.
			if policy.Topology != (topology.Constraint{}) || policy.Size > 1 && subGroup != "" {
				membership.SubGroup, membership.Segmentation = subGroup, Segmentation{Size: policy.Size, Topology: policy.Topology, Role: policy.Role}
			}
			return
		}
	}
}

func (p *SubGroupPolicy) subGroupOf(pod *v1.Pod) (string, bool) {
	values := make([]string, len(p.Keys))
	for i, key := range p.Keys {
		values[i] = pod.Labels[key]
		if values[i] == "" {
			return "", false
		}
	}
	return strings.Join(values, ","), p.Selector.Matches(labels.Set(pod.Labels))
}
