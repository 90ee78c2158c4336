package dialect

import (
	"encoding/json"
	"maps"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
)

const (
	// volcanoDefault is the queue that Volcano's scheduler makes when it starts.
	volcanoDefault = "default"
	// A capability may limit one capacity of a class's devices, as in "memory.deviceclass/gpu.example.com".
	volcanoCapacityMark = "." + quota.DeviceClassPrefix
	volcanoVGPUs        = "volcano.sh/vgpu-number"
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
		// Volcano always writes CPU and memory. Its webhook reads the pods, to keep a queue in use from being deleted or made a parent.
		total, allocated := view.Queue.Total, amount.Amounts{}
		maps.Copy(allocated, running(view.Queue))
		for _, name := range []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory, v1.ResourcePods} {
			allocated[name] = total.Used[name] - total.Held[name]
		}
		return volcanoQueueStatus{Allocated: allocated.List()}
	}),
}

func readVolcanoQueue(object *Object, spec *volcanoQueueSpec, status *volcanoQueueStatus) {
	queue := object.Queue
	queue.Quota = quota.Quota{Limit: amount.FromList(spec.Capability), Guaranteed: amount.FromList(spec.Deserved)}
	for name, value := range amount.FromList(spec.Guarantee.Resource) {
		queue.Guaranteed[name] = max(queue.Guaranteed[name], value)
	}
	readVolcanoLimits(object)
	queue.Implies = volcanoDefault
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

// readVolcanoLimits gives the names in a queue's quota the meaning that they have to Volcano.
func readVolcanoLimits(object *Object) {
	queue := object.Queue
	cannotCount := func(asked, limit v1.ResourceName) {
		if queue.Uncountable == nil {
			queue.Uncountable = map[v1.ResourceName]v1.ResourceName{}
		}
		queue.Uncountable[asked] = limit
		delete(queue.Limit, limit)
	}
	if object.Name == volcanoRoot && len(queue.Limit) > 0 {
		object.Ignored = append(object.Ignored, "the capability of root, as a limit on other queues")
	}
	for _, name := range queue.Limit.Names() {
		_, class, ofCapacity := strings.Cut(string(name), volcanoCapacityMark)
		switch {
		case ofCapacity:
			cannotCount(v1.ResourceName(quota.DeviceClassPrefix+class), name)
		case name == "volcano.sh/vgpu-memory" || name == "volcano.sh/vgpu-cores":
			// Volcano charges these for each device, as its own allocation on the node turns out.
			cannotCount(volcanoVGPUs, name)
		case queue.Limit[name] == 0 && (name == v1.ResourceCPU || name == v1.ResourceMemory || strings.HasPrefix(string(name), quota.DeviceClassPrefix)):
			delete(queue.Limit, name)
		}
	}
	// Volcano reads these, and reclaims nothing by them.
	maps.DeleteFunc(queue.Guaranteed, func(name v1.ResourceName, _ int64) bool {
		return strings.HasPrefix(string(name), quota.DeviceClassPrefix) || strings.Contains(string(name), volcanoCapacityMark)
	})
}
