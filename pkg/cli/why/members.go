package why

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/gang"
)

// listBudget is the nodes that a list looks at, over all of its workloads. That takes well under a second.
const listBudget = 100_000

// exceededQuota is how the API server refuses a pod for a ResourceQuota.
var exceededQuota = regexp.MustCompile(`exceeded quota: ([^,]+), requested: (.+?), used: `)

func (e *Explainer) waitingSince(since time.Time) *Answer {
	return &Answer{State: Waiting, Waited: term.Age(e.Now, since)}
}

// Workload explains a gang or a lone pod.
func (e *Explainer) Workload(workload *ledger.Workload) *Answer {
	return e.workload(workload, e.addRoom)
}

// Listed is Workload for one of many. Counting takes time for each node, so the later ones go by what the scheduler said.
func (e *Explainer) Listed(workload *ledger.Workload) *Answer {
	if e.Waiter(workload) != nil {
		e.counted += len(e.Rooms) + len(e.Turns())
	}
	if e.counted > listBudget {
		return e.workload(workload, e.addSaidCause)
	}
	return e.Workload(workload)
}

func (e *Explainer) workload(workload *ledger.Workload, addRoom func(*Answer, *snapshot.Waiter, *diagnosis.Diagnosis)) *Answer {
	tally, waiter := workload.Tally, e.Waiter(workload)
	if tally.Waiting+tally.Gated == 0 {
		a := &Answer{State: Placed}
		switch {
		case tally.Placed > 0 && tally.Lacks() > 0 && tally.Succeeded == 0:
			return e.belowMinimum(workload)
		case tally.Placed > 0:
			e.addPlaced(a, workload)
			e.addEnd(a, workload.At(gang.Placed))
		case len(workload.At(gang.Leaving)) > 0:
			a.State = Terminating
		default:
			a.State = Finished
		}
		return a
	}
	a := e.waitingSince(WaitingSince(workload))
	said, condition := &diagnosis.Diagnosis{}, v1.PodCondition{}
	if waiter != nil {
		pod := representative(waiter)
		said, condition = diagnosis.Of(pod), snapshot.Condition(pod, v1.PodScheduled)
	}
	if e.addMembers(a, workload, said) && e.addQueue(a, waiter, said) && e.addClaims(a, waiter) {
		addRoom(a, waiter, said)
		e.addStart(a, waiter)
	}
	addDisagreement(a, workload)
	if condition.Message != "" {
		a.add(Note, "Scheduler", "%s: %s", condition.Reason, condition.Message)
	}
	return a
}

// Group explains a group that no gang has formed around.
func (e *Explainer) Group(group *gang.Group) *Answer {
	a := e.waitingSince(group.Created)
	if group.Minimum == 0 {
		a = &Answer{State: Placed}
		a.add(Note, "Gang", "the group has no minimum, so each of its pods is scheduled alone")
		return a
	}
	e.addMissing(a, group.Key.Namespace, 0, group.Minimum, "", group)
	return a
}

func (e *Explainer) addPlaced(a *Answer, workload *ledger.Workload) {
	verdict := Passes
	if workload.Tally.Lacks() > 0 {
		verdict = Note
	}
	a.add(verdict, "Gang", "%s has %s on nodes, and needs %d", workload.Key.Name, term.Count(workload.Tally.Placed, "member"), workload.Tally.Minimum)
}

// addMembers reports whether the work has members enough to be tried.
func (e *Explainer) addMembers(a *Answer, workload *ledger.Workload, said *diagnosis.Diagnosis) bool {
	tally := workload.Tally
	present := tally.Present()
	short, lacks := tally.Lacking()
	blind := workload.Key.HasGroup() && workload.Group == nil && !e.Sees(snapshot.Groups)
	switch {
	case said.Cause == diagnosis.GroupPending && !workload.IsGang():
		a.block(GroupPending, "Gang", "%s", said.Detail)
		a.remedy("Volcano's controller runs, or the annotation %s is removed", dialect.VolcanoMinMember)
	case blind && (said.Cause == diagnosis.MembersMissing || said.Cause == diagnosis.InvalidGang):
		a.block(MembersMissing, "Gang", "%s has %s, and its PodGroup is hidden", workload.Key.Name, term.Count(present, "member"))
		a.remedy("the members or the PodGroup that the scheduler says are missing")
	case blind && tally.Waiting > 0:
		a.add(Note, "Gang", "%s has %s, and its PodGroup is hidden", workload.Key.Name, term.Count(present, "member"))
		return true
	case tally.GroupMissing && workload.Key.HasGroup():
		a.block(InvalidGang, "Gang", "%s: %s", workload.Key.Name, tally.Problem)
		a.remedy("create the PodGroup %s in namespace %s", workload.Key.Name, workload.Key.Namespace)
	case workload.Group != nil && workload.Group.Problem != "":
		a.block(InvalidGang, "Gang", "%s: %s", workload.Key.Name, workload.Group.Problem)
		a.remedy("change that in the PodGroup %s", workload.Key.Name)
	case tally.Problem != "":
		a.block(InvalidGang, "Gang", "%s: %s", workload.Key.Name, tally.Problem)
		a.remedy("correct that label or annotation, on the pods and in their template")
	case tally.Waiting == 0 || !tally.Complete() && tally.Gated > 0 && (tally.Placed > 0 || present+tally.Gated >= tally.Size()):
		e.addGates(a, workload.At(gang.Gated)[0].Object)
	case !tally.Complete() && said.Gang != nil && said.Reason() != v1alpha1.ReasonWaitingForGang && said.Cause != diagnosis.QueueRefuses:
		a.add(Passes, "Gang", "%s has %s, and the scheduler counts the others as succeeded or does not wait for them", workload.Key.Name, term.Count(present, "member"))
		return true
	case !tally.Complete() && short != nil && short.SegmentSize > 0 && present+tally.Gated >= tally.Minimum:
		name := diagnosis.SetName(short.Name, true)
		a.block(MembersMissing, "Gang", "%s has %s, but its %s has %d of its %d", workload.Key.Name, term.Count(present, "member"), name, short.Present(), short.SegmentSize)
		a.remedy("%s with the ranks of %s", term.Count(lacks, "more pod"), name)
	case !tally.Complete() && short != nil && present+tally.Gated >= tally.Minimum:
		a.block(MembersMissing, "Gang", "%s has %s, but its role %q has %d of the %d that it needs", workload.Key.Name, term.Count(present, "member"), short.Name, short.Present(), short.Size())
		a.remedy("%s in role %q, or a lower minimum for it", term.Count(lacks, "more pod"), short.Name)
	case !tally.Complete():
		var owner types.UID
		if reference := metav1.GetControllerOfNoCopy(workload.At(gang.Waiting)[0].Object); reference != nil {
			owner = reference.UID
		}
		e.addMissing(a, workload.Key.Namespace, present+tally.Gated, tally.Minimum, owner, workload.Group)
	case !workload.IsGang():
		return true
	default:
		addMinimums(a, workload)
		return true
	}
	return false
}

// addMinimums describes a gang that has members enough.
func addMinimums(a *Answer, workload *ledger.Workload) {
	tally, name := &workload.Tally, workload.Key.Name
	switch need, size := tally.Need(), tally.Size(); {
	case need < tally.Lacks():
		a.add(Passes, "Gang", "%s has started, and goes on without %s of its minimum of %d; %d must be placed together",
			name, term.Count(tally.Lacks()-need, "absent member"), size, max(1, need))
	case need == 0 && tally.InOptional > 0:
		a.add(Passes, "Gang", "%s runs with its minimum of %d; the other %d start a segment at a time", name, size, tally.Waiting)
	case need == 0:
		a.add(Passes, "Gang", "%s runs with its minimum of %d; the other %d start one by one", name, size, tally.Waiting)
	case need < size:
		a.add(Passes, "Gang", "%s has started, and needs %s on nodes to reach its minimum of %d", name, term.Count(need, "more member"), size)
	default:
		a.add(Passes, "Gang", "%s has %s, and %d must start together", name, term.Count(tally.Present(), "member"), size)
	}
	var parts []string
	for set := range tally.Below() {
		switch need := set.Need(); {
		case need == 0, set.SegmentSize > 0:
		case set.Leads():
			parts = append(parts, term.Count(need, "lead member"))
		case slices.Contains(tally.Children, set):
			parts = append(parts, fmt.Sprintf("%d of role %q", need, set.Name))
		}
	}
	if len(parts) > 0 {
		a.add(Note, "Roles", "those must include %s", term.List(parts))
	}
	if timeout := tally.RestartAfter.Timeout; timeout > 0 && workload.Broken() {
		a.add(Note, "Restart", "after %s with no room for them, the running members are evicted and the gang waits whole", timeout)
	}
	if warning := tally.RestartAfter.Warning; warning != "" {
		a.add(Note, "Restart", "%s", warning)
	}
}

func (e *Explainer) addGates(a *Answer, pod *v1.Pod) {
	if claim := e.MissingClaim(pod); claim != nil && len(pod.Spec.SchedulingGates) == 0 {
		e.addMissingClaim(a, pod, claim)
		return
	}
	var gates []string
	for _, gate := range pod.Spec.SchedulingGates {
		gates = append(gates, gate.Name)
	}
	a.block(Gated, "Gates", "pod %s has spec.schedulingGates, so no scheduler looks at it", pod.Name)
	if dialect.HasVolcanoQueueGate(pod) {
		a.remedy("muster's right to patch pods (the chart's volcano.removeQueueGate), or pods without the annotation %s", dialect.VolcanoQueueGate)
		if gates = slices.DeleteFunc(gates, func(gate string) bool { return gate == dialect.VolcanoQueueGate }); len(gates) == 0 {
			return
		}
	}
	a.remedy("whoever set the gate %s must remove it", term.List(gates))
}

// addMissing says why pods do not exist. The owner may be empty, and the group nil.
func (e *Explainer) addMissing(a *Answer, namespace string, present, wanted int, owner types.UID, group *gang.Group) {
	missing := wanted - present
	var turn *v1.Event
	if group != nil {
		turn = e.history.latest(group.UID, "WaitingForResourceQuota", "AdmittedToResourceQuota")
	}
	var refusal string
	if event := e.history.latest(owner, "FailedCreate"); event != nil {
		_, reason, _ := strings.Cut(event.Message, "forbidden: ")
		refusal = cmp.Or(reason, event.Message)
	}
	switch exceeded := exceededQuota.FindStringSubmatch(refusal); {
	case turn != nil && turn.Action == "YieldToOtherQueues":
		a.block(NotAdmitted, "Pods", "%d of %d pods may not be created yet. %s", missing, wanted, turn.Message)
		a.remedy("room in the group's queue, or a priority class on the group that can preempt there")
	case turn != nil && turn.Action == "TakeTurns":
		a.block(NotAdmitted, "Pods", "%d of %d pods may not be created yet. %s", missing, wanted, turn.Message)
		a.remedy("its turn and room in the ResourceQuota; groups whose minResources name all that the quota limits take no turns")
	case turn != nil && turn.Reason == "WaitingForResourceQuota":
		a.block(NotAdmitted, "Pods", "%d of %d pods may not be created yet. %s", missing, wanted, turn.Message)
		a.remedy("a larger ResourceQuota in %s, or the end of a gang that it has admitted", namespace)
	case exceeded != nil:
		a.block(PodsRefused, "Pods", "%d of %d pods were never created: the ResourceQuota refused them (%s)", missing, wanted, refusal)
		a.remedy("room in ResourceQuota %s for %s of %s; Pending pods use it up too", exceeded[1], term.Count(missing, "more pod"), exceeded[2])
	case strings.Contains(refusal, "has had its turn"):
		a.block(NotAdmitted, "Pods", "%d of %d pods were refused: %s", missing, wanted, refusal)
		a.remedy("the other group's start, and room in the ResourceQuota; their controller tries again")
	case turn != nil && strings.Contains(refusal, "not yet admitted"):
		a.block(MembersMissing, "Pods", "%d of %d pods do not exist yet; their group has now been admitted to its ResourceQuota", missing, wanted)
		a.remedy("nothing; their controller tries again, a Job's within a minute")
	case refusal != "":
		a.block(PodsRefused, "Pods", "%d of %d pods were never created: %s", missing, wanted, refusal)
		a.remedy("remove the cause of that refusal; their controller tries again")
	default:
		a.block(MembersMissing, "Pods", "%d of %d pods do not exist, and no event says why", missing, wanted)
		if present == 0 {
			a.remedy("%s; see whatever should create them", term.Count(missing, "pod"))
		} else {
			a.remedy("%s, or a minimum of %d", term.Count(missing, "more pod"), present)
		}
	}
}
