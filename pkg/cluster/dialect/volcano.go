package dialect

import (
	"encoding/json"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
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

type volcanoGroupStatus struct {
	Phase     string `json:"phase,omitempty"`
	Running   int32  `json:"running,omitempty"`
	Succeeded int32  `json:"succeeded,omitempty"`
	Failed    int32  `json:"failed,omitempty"`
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

// volcanoStatus follows Volcano's scheduler, except that a gang which falls
// below its minimum stays Inqueue, so that its pods can be replaced.
func volcanoStatus(previous volcanoGroupStatus, view *View) volcanoGroupStatus {
	var status volcanoGroupStatus
	scheduled, waiting := 0, 0
	for member := range view.Members {
		switch {
		case member.Stage == gang.Finished && member.Precedes(view.Group):
			continue
		case member.Stage == gang.Finished, member.Stage == gang.Placed:
			scheduled++
		case member.Stage == gang.Waiting:
			waiting++
		}
		switch member.Object.Status.Phase {
		case v1.PodRunning:
			status.Running++
		case v1.PodSucceeded:
			status.Succeeded++
		case v1.PodFailed:
			status.Failed++
		}
	}
	switch enough := scheduled >= max(1, view.Group.Minimum); {
	case enough && waiting == 0 && scheduled == int(status.Succeeded+status.Failed):
		status.Phase = "Completed"
	case enough:
		status.Phase = "Running"
	case view.Admitted == nil:
		status.Phase = previous.Phase
	case *view.Admitted || scheduled > 0:
		status.Phase = "Inqueue"
	default:
		status.Phase = "Pending"
	}
	return status
}

// GroupDelay is how long a new pod should wait for its group's name. Volcano's
// controller, which is there if its queues are, adds that only once the pod exists.
func GroupDelay(pod *v1.Pod, volcanoInstalled bool) time.Duration {
	if volcanoInstalled && pod.Spec.SchedulerName == volcanoScheduler && metav1.GetControllerOfNoCopy(pod) != nil && gang.Of(pod).Key.Source == gang.Lone {
		return 2 * time.Second
	}
	return 0
}

type volcanoQueueSpec struct {
	Weight      int32           `json:"weight"`
	Parent      string          `json:"parent"`
	Reclaimable *bool           `json:"reclaimable"`
	Capability  v1.ResourceList `json:"capability"`
	Deserved    v1.ResourceList `json:"deserved"`
	Guarantee   struct {
		Resource v1.ResourceList `json:"resource"`
	} `json:"guarantee"`
	DequeueStrategy string            `json:"dequeueStrategy"`
	Priority        int32             `json:"priority"`
	ExtendClusters  []json.RawMessage `json:"extendClusters"`
	Affinity        struct {
		NodeGroupAffinity     nodeGroups `json:"nodeGroupAffinity"`
		NodeGroupAntiAffinity nodeGroups `json:"nodeGroupAntiAffinity"`
	} `json:"affinity"`
}

type nodeGroups struct {
	Required  []string `json:"requiredDuringSchedulingIgnoredDuringExecution"`
	Preferred []string `json:"preferredDuringSchedulingIgnoredDuringExecution"`
}

type volcanoQueueStatus struct {
	// State is the controller's. It is read, and cleared before anything is written.
	State     string          `json:"state,omitempty"`
	Allocated v1.ResourceList `json:"allocated,omitempty"`
}

// VolcanoQueues is Volcano's Queue.
var VolcanoQueues = &Kind{
	Resource: volcano.WithResource("queues"), Kind: "Queue",
	Without:   "Volcano's Queues",
	queueName: ownName, origin: func(cache.ObjectName) string { return volcanoScheduler },
	read: reader(readVolcanoQueue),
	status: writer(func(_ volcanoQueueStatus, view *View) volcanoQueueStatus {
		return volcanoQueueStatus{Allocated: running(view.Queue).List()}
	}),
}

func readVolcanoQueue(object *Object, spec *volcanoQueueSpec, status *volcanoQueueStatus) {
	queue := object.Queue
	queue.Quota = quota.Quota{Limit: amount.FromList(spec.Capability), Guaranteed: amount.FromList(spec.Deserved)}
	for name, value := range amount.FromList(spec.Guarantee.Resource) {
		queue.Guaranteed[name] = max(queue.Guaranteed[name], value)
	}
	queue.Weight, queue.Reclaimable, queue.Strict = int64(spec.Weight), ptr.Deref(spec.Reclaimable, true), spec.DequeueStrategy == "fifo"
	if spec.Parent != volcanoRoot {
		queue.Parent = spec.Parent
	}

	near, apart := spec.Affinity.NodeGroupAffinity, spec.Affinity.NodeGroupAntiAffinity
	switch {
	case status.State == "Closed" || status.State == "Closing":
		queue.Invalid = "is closed"
	case len(near.Required)+len(apart.Required) > 0:
		queue.Invalid = "has a required node group in spec.affinity, which muster does not implement"
	case len(spec.ExtendClusters) > 0:
		queue.Invalid = "has spec.extendClusters, which muster does not implement"
	}
	status.State = ""
	if len(near.Preferred)+len(apart.Preferred) > 0 {
		object.Ignored = append(object.Ignored, "the preferred node groups in spec.affinity")
	}
	if spec.Priority != 0 {
		object.Ignored = append(object.Ignored, "spec.priority")
	}
}
