// Package snapshot reads a cluster once into the scheduler's own ledger, so that
// gangs and charges are counted by the code that decides on them.
package snapshot

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/policy/timelimit"
	"muster.dev/muster/pkg/policy/topology"
)

// Snapshot is a cluster at one moment. It is not safe for concurrent use.
type Snapshot struct {
	Objects
	Now    time.Time
	Ledger *ledger.Ledger
	// Rooms has the nodes, by name.
	Rooms  []*Room
	Groups []*gang.Group

	// statuses has what the scheduler last wrote on muster's own queues.
	statuses map[string]v1alpha1.QueueStatus
	rooms    map[string]*Room
	// namedBy counts the pods that name each claim.
	namedBy        map[*ledger.Claim]int
	waiters        map[*ledger.Workload]*Waiter
	lines          map[string][]*Waiter
	turns, keepers []*Waiter
}

// Room is a node and what is on it.
type Room struct {
	*v1.Node
	// Held is what the Nominees, which wait for this node, request.
	Allocatable, Used, Held amount.Amounts
	// Parts is what is idle on DRA devices that are partly used.
	Parts          amount.Amounts
	Pods, Nominees []*ledger.Pod
	// Reservers wait for the node to drain.
	Reservers []*Waiter
}

// Host implements topology.Node.
func (r *Room) Host() topology.Host { return topology.Host{Name: r.Name, Labels: r.Labels} }

// Free is what is neither used nor held.
func (r *Room) Free(name v1.ResourceName) int64 {
	return r.Allocatable[name] - r.Used[name] - r.Held[name]
}

// FreeFor is Free, less the parts of devices if whole ones are needed.
func (r *Room) FreeFor(name v1.ResourceName, need int64) int64 {
	if need%amount.Whole == 0 {
		return r.Free(name) - r.Parts[name]
	}
	return r.Free(name)
}

// New counts the objects.
func New(objects Objects, now time.Time) *Snapshot {
	s := &Snapshot{Objects: objects, Now: now, Ledger: ledger.New(), rooms: map[string]*Room{}, statuses: map[string]v1alpha1.QueueStatus{}}
	s.Ledger.GPUTime.Advance(now)
	s.addSurroundings()
	s.addDeclared()
	s.addPods()
	s.addJobs()
	s.Ledger.Settle()
	s.Ledger.TimeLimits.Advance(now)
	s.addDevices()
	s.countClaimNames()
	for name, status := range s.statuses {
		s.Ledger.Quotas.Meters.Restore(name, status.GPUTime)
	}
	s.formLines()
	s.holdNominations()
	if s.trustsStatuses() {
		s.trustStatuses()
	}
	return s
}

// Sees is false for what the user may not list.
func (s *Snapshot) Sees(sight Sight) bool { return !slices.Contains(s.Hidden, sight) }

// Room returns a node, or nil.
func (s *Snapshot) Room(name string) *Room { return s.rooms[name] }

func (s *Snapshot) addSurroundings() {
	for _, node := range s.Nodes {
		s.Ledger.SetNode(node)
		s.rooms[node.Name] = &Room{Node: node, Allocatable: amount.FromList(node.Status.Allocatable), Used: amount.Amounts{}, Held: amount.Amounts{}, Parts: amount.Amounts{}}
		s.Rooms = append(s.Rooms, s.rooms[node.Name])
	}
	slices.SortFunc(s.Rooms, func(a, b *Room) int { return cmp.Or(len(a.Name)-len(b.Name), cmp.Compare(a.Name, b.Name)) })
	known := map[string]bool{}
	for _, namespace := range s.Namespaces {
		known[namespace.Name] = true
		s.Ledger.SetNamespace(namespace)
	}
	for _, pod := range s.Pods {
		if name := pod.Namespace; !known[name] {
			known[name] = true
			s.Ledger.SetNamespace(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelMetadataName: name}}})
		}
	}
	for _, job := range s.Jobs {
		s.Ledger.TimeLimits.SetJob(types.NamespacedName{Namespace: job.Namespace, Name: job.Name}, job.UID, timelimit.OfJob(job))
	}
	for _, class := range s.DeviceClasses {
		s.Ledger.Devices.SetClass(class)
	}
	for _, slice := range s.Slices {
		s.Ledger.Devices.SetSlice(slice)
	}
	for _, claim := range s.Claims {
		s.Ledger.Devices.SetClaim(claim)
	}
}

func (s *Snapshot) addPods() {
	for _, object := range s.Pods {
		if Finished(object) {
			s.Ledger.SetFinished(object)
			continue
		}
		pod := s.Ledger.SetPod(object)
		s.Ledger.SetGated(pod, len(object.Spec.SchedulingGates) > 0 || object.Spec.NodeName == "" && s.MissingClaim(object) != nil)
		if room := s.rooms[pod.Node]; room != nil {
			room.Pods = append(room.Pods, pod)
			room.Used.Add(pod.Requests, 1)
		}
	}
}

// addJobs counts the members that succeeded and were deleted, as the scheduler does.
func (s *Snapshot) addJobs() {
	for _, job := range s.Jobs {
		name := types.NamespacedName{Namespace: job.Namespace, Name: job.Name}
		s.Ledger.History.SetJob(name, gang.ReadJob(job))
		s.Ledger.Warnings.SetJob(name, ledger.StrayQueueLabel(job))
	}
}

// holdNominations charges the room that is kept for preemptors.
func (s *Snapshot) holdNominations() {
	counted := sets.New[string]()
	for _, object := range s.Pods {
		pod, room := s.Ledger.Pod(object.UID), s.rooms[object.Status.NominatedNodeName]
		if pod != nil && room != nil && pod.Stage == gang.Waiting {
			room.Nominees = append(room.Nominees, pod)
			room.Held.Add(s.Needs(pod), 1)
			if queue := s.waiters[pod.Workload].QueueOf(s.Ledger.Quotas); queue != nil {
				charge := queue.Charge(s.Ledger.Node(room.Name), s.Ledger.Devices.Ask(pod, counted))
				charge.Held = true
				s.Ledger.Quotas.Add(charge)
			}
		}
	}
}

func (s *Snapshot) trustsStatuses() bool { return !s.Sees(OtherPods) || !s.Sees(Nodes) }

// trustStatuses takes the queues' use from the scheduler, for a user who cannot count it.
func (s *Snapshot) trustStatuses() {
	for queue := range s.Ledger.Quotas.Queues() {
		status, written := s.statuses[queue.Name]
		if !written || len(status.Conditions) == 0 {
			continue
		}
		queue.Total.Used = amount.FromList(status.Used)
		for _, account := range queue.ByFlavor {
			for _, flavor := range status.Flavors {
				if flavor.Name == account.Flavor {
					account.Used = amount.FromList(flavor.Used)
				}
			}
		}
	}
}

// QueueWarnings returns what the scheduler last warned of on a queue. It knows the nodes and its own arguments, and a user may not.
func (s *Snapshot) QueueWarnings(queue string) (warnings []string) {
	for _, condition := range s.statuses[queue].Conditions {
		if condition.Type == v1alpha1.QueueOverLimit || condition.Type == v1alpha1.QueueIneffective {
			warnings = append(warnings, condition.Message)
		}
	}
	return warnings
}

// Finished reports whether a pod has succeeded or failed.
func Finished(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

// Condition returns one of a pod's conditions, or an empty one.
func Condition(pod *v1.Pod, kind v1.PodConditionType) v1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return v1.PodCondition{}
}

// QueueObject returns the object that a queue comes from, or nil for one that is only implied.
func (s *Snapshot) QueueObject(queue *quota.Queue) *dialect.Object {
	for _, object := range s.Declared {
		if object.Queue != nil && object.Queue.Name == queue.Name && object.Queue.Origin == queue.Origin {
			return object
		}
	}
	return nil
}
