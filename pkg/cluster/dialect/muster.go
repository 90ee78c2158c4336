package dialect

import (
	"k8s.io/client-go/tools/cache"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/quota"
)

// Queues is muster's own Queue. Its origin is the least, so it holds over a Volcano Queue of its name.
var Queues = &Kind{
	Resource: v1alpha1.Queues, Kind: "Queue",
	Without:   "muster's Queues: a pod that names one waits",
	queueName: ownName, origin: func(cache.ObjectName) string { return "" },
	read: reader(func(object *Object, spec *v1alpha1.QueueSpec, status *v1alpha1.QueueStatus) {
		*object.Queue = quota.FromQueue(&v1alpha1.Queue{ObjectMeta: object.ObjectMeta, Spec: *spec})
		object.GPUTime = status.GPUTime
	}),
	status: writer(func(previous v1alpha1.QueueStatus, view *View) v1alpha1.QueueStatus {
		return view.Queue.Status(view.Pending, view.Warnings, previous)
	}),
}
