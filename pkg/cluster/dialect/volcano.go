package dialect

import (
	"cmp"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/topology"
)

var volcano = schema.GroupVersion{Group: "scheduling.volcano.sh", Version: "v1beta1"}

const (
	volcanoScheduler = "volcano"
	// volcanoRoot is above every queue. Volcano's scheduler kept its capability at the cluster's size, which nothing does now.
	volcanoRoot = "root"
)

type volcanoGroupSpec struct {
	MinMember         int32              `json:"minMember"`
	MinTaskMember     map[string]int32   `json:"minTaskMember"`
	MinResources      v1.ResourceList    `json:"minResources"`
	Queue             string             `json:"queue"`
	PriorityClassName string             `json:"priorityClassName"`
	NetworkTopology   *volcanoTopology   `json:"networkTopology"`
	SubGroupPolicy    []volcanoSubGroups `json:"subGroupPolicy"`
}

type volcanoTopology struct {
	Mode               string `json:"mode"`
	HighestTierAllowed *int   `json:"highestTierAllowed"`
	HighestTierName    string `json:"highestTierName"`
}

type volcanoSubGroups struct {
	Name            string                `json:"name"`
	SubGroupSize    *int32                `json:"subGroupSize"`
	MinSubGroups    int32                 `json:"minSubGroups"`
	LabelSelector   *metav1.LabelSelector `json:"labelSelector"`
	MatchLabelKeys  []string              `json:"matchLabelKeys"`
	NetworkTopology *volcanoTopology      `json:"networkTopology"`
}

// VolcanoPodGroups is Volcano's PodGroup.
var VolcanoPodGroups = &Kind{
	Resource: volcano.WithResource("podgroups"), Kind: "PodGroup", Namespaced: true,
	Without: "Volcano's PodGroups",
	Source:  gang.ByVolcano, Gated: true, InlineStatus: true,
	read: reader(readVolcanoGroup), status: writer(volcanoStatus),
}

func readVolcanoGroup(object *Object, spec *volcanoGroupSpec, status *volcanoGroupStatus) {
	group := object.Group
	group.Minimum, group.MinResources = max(0, int(spec.MinMember)), amount.FromQuotaKeys(spec.MinResources)
	group.VolcanoQueue, group.Unpreemptable = spec.Queue, gang.Unpreemptable(&object.ObjectMeta)
	object.QuotaNeed, object.Finished = spec.MinResources, status.Phase == "Completed"

	tasks, sum := map[string]int{}, 0
	for name, minimum := range spec.MinTaskMember {
		if minimum > 0 {
			tasks[name], sum = int(minimum), sum+int(minimum)
		}
	}
	// As in Volcano, task minimums that add up to more than the gang's do not count.
	if sum > group.Minimum {
		object.Ignored = append(object.Ignored, "spec.minTaskMember, which adds up to more than minMember")
	} else if sum > 0 {
		group.RoleMinimums = tasks
	}

	readSubGroups(object, spec.SubGroupPolicy)
	network := readTopology(object, spec.NetworkTopology, "spec.networkTopology")
	group.Topology = topology.Constraint{Required: cmp.Or(group.Topology.Required, network.Required), Preferred: cmp.Or(group.Topology.Preferred, network.Preferred)}
	group.PriorityClass = spec.PriorityClassName
	if spec.PriorityClassName != "" {
		object.Ignored = append(object.Ignored, "spec.priorityClassName, unless Coscheduling's groupPriorityClasses lists it")
	}
}

// readTopology also prefers the lowest tier under a hard limit, as Volcano does. A hard mode with no tier limits nothing.
// muster's own required topology on the group takes the place of all that.
func readTopology(object *Object, network *volcanoTopology, field string) topology.Constraint {
	if network == nil {
		return topology.Constraint{}
	} else if required := object.Group.Topology.Required; required != "" && !required.OfHyperNodes() {
		object.Ignored = append(object.Ignored, field)
		return topology.Constraint{}
	}
	constraint := topology.Constraint{Preferred: topology.AllTiers}
	switch {
	case network.Mode == "soft":
	case network.HighestTierAllowed != nil:
		constraint.Required = topology.Tier(*network.HighestTierAllowed)
	case network.HighestTierName != "":
		constraint.Required = topology.NamedTier(network.HighestTierName)
	}
	object.Group.Minimum = max(1, object.Group.Minimum)
	return constraint
}

// readSubGroups makes a role of each policy. One that selects a task, as those of Volcano's Jobs do, is that task's role.
func readSubGroups(object *Object, policies []volcanoSubGroups) {
	group, minimums, crossesTasks := object.Group, map[string]int{}, false
	for i, policy := range policies {
		field, selecting := fmt.Sprintf("spec.subGroupPolicy[%d]", i), cmp.Or(policy.LabelSelector, &metav1.LabelSelector{})
		network := readTopology(object, policy.NetworkTopology, field+".networkTopology")
		selector, err := metav1.LabelSelectorAsSelector(selecting)
		size, count, task := max(1, int(ptr.Deref(policy.SubGroupSize, 1))), max(0, int(policy.MinSubGroups)), selecting.MatchLabels[gang.VolcanoTask]
		role := cmp.Or(task, policy.Name, field)
		_, twice := minimums[role]
		switch {
		case err != nil:
			group.Problem = fmt.Sprintf("its PodGroup has a bad %s.labelSelector: %v", field, err)
		case size*max(1, count) > gang.MaxMinimum:
			group.Problem = fmt.Sprintf("its PodGroup's %s needs %d members, but may need at most %d", field, size*max(1, count), gang.MaxMinimum)
		case count == 0 && network == (topology.Constraint{}) && (size == 1 || len(policy.MatchLabelKeys) == 0 || twice):
		case twice:
			group.Problem = fmt.Sprintf("its PodGroup has two entries of spec.subGroupPolicy for %.100q", role)
		default:
			group.SubGroups = append(group.SubGroups, gang.SubGroupPolicy{Role: role, Selector: selector, Keys: policy.MatchLabelKeys, Size: size, Count: count, Topology: network})
			minimums[role], crossesTasks = size*count, crossesTasks || task == ""
		}
	}
	if len(minimums) == 0 {
		return
	}
	// A pod has one role, so it cannot count for both its task and another policy.
	if crossesTasks && group.RoleMinimums != nil {
		object.Ignored, group.RoleMinimums = append(object.Ignored, "spec.minTaskMember, beside a subGroupPolicy that selects no single task"), nil
	}
	for task, minimum := range group.RoleMinimums {
		minimums[task] = max(minimums[task], minimum)
	}
	group.RoleMinimums, group.Minimum = minimums, max(1, group.Minimum)
}
