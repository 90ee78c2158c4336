// Package extension is what a plugin can do in muster beyond kube-scheduler's
// own extension points. Implement one of its interfaces, pass the plugin to
// app.NewCommand, and enable it under multiPoint.
package extension

import (
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// EvictionFilter protects pods from preemption and reclaim. A gang that has a
// protected member never goes whole.
type EvictionFilter interface {
	fwk.Plugin
	// Protect is called for each pod that the preemptor could otherwise evict.
	// It runs while a plan is made, so it must be quick and must not write. It
	// is asked again when the victim's labels or annotations change.
	Protect(preemptor Preemptor, victim Victim) Protection
}

// Preemptor is waiting work that needs room. Alike preemptors share one search, so it has no name.
type Preemptor struct {
	Namespace string
	// Queue is empty for work in no queue.
	Queue    string
	Priority int32
	// Now is the time of the plan. Use it in place of the clock.
	Now time.Time
}

// Victim is a pod that has a node.
type Victim struct {
	// Pod must not be changed.
	Pod *v1.Pod
	// Queue is the one that it is charged to, or empty.
	Queue string
	// Started is when it began to run.
	Started time.Time
	// Unpreemptable means that the pod or its group carries Volcano's mark.
	Unpreemptable bool
}

// Protection is a filter's answer. The zero value allows the eviction.
type Protection struct {
	// Indefinite protects the pod for as long as it stays as it is.
	Indefinite bool
	// Until protects it up to a time, at which the preemptor gets another turn.
	Until time.Time
}

// NodeLocal marks a filter or score plugin whose answers muster may remember,
// which keeps pods on the fast path. Of the cluster, such a plugin reads only
// the node that it is asked about. Of the pod, it reads only the namespace, the
// kind of controller and the spec, less what differs within one job: names,
// commands, environment, and the sources of volumes and claims.
type NodeLocal interface {
	fwk.Plugin
	// ReadsOneNode is never called.
	ReadsOneNode()
}
