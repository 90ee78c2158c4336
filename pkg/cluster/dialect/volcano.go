package dialect

import (
	"encoding/json"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
)

var volcano = schema.GroupVersion{Group: "scheduling.volcano.sh", Version: "v1beta1"}

const (
	volcanoScheduler = "volcano"
	// volcanoRoot is above every queue. Volcano's scheduler kept its capability at the cluster's size, which nothing does now.
	volcanoRoot = "root"
)

type volcanoGroupSpec struct {
	MinMember         int32            `json:"minMember"`
	MinTaskMember     map[string]int32 `json:"minTaskMember"`
	MinResources      v1.ResourceList  `json:"minResources"`
	Queue             string           `json:"queue"`
	PriorityClassName string           `json:"priorityClassName"`
	NetworkTopology   *struct {
		Mode string `json:"mode"`
	} `json:"networkTopology"`
	SubGroupPolicy []json.RawMessage `json:"subGroupPolicy"`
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

	switch topology := spec.NetworkTopology; {
	case len(spec.SubGroupPolicy) > 0:
		group.Problem = "its PodGroup has spec.subGroupPolicy, which muster does not implement"
	case topology == nil:
	case topology.Mode == "soft" || group.Topology.Required != "":
		object.Ignored = append(object.Ignored, "spec.networkTopology")
	default:
		group.Problem = "its PodGroup has a hard spec.networkTopology, which muster does not implement; name a node label in the group's annotation " +
			v1alpha1.RequiredTopologyAnnotation
	}
	if spec.PriorityClassName != "" {
		object.Ignored = append(object.Ignored, "spec.priorityClassName: the pods' own priorities count")
	}
}
