package dialect

import (
	"encoding/json"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
)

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
