package why

import (
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
)

// WaitingSince is when a workload was made or, if a part of it runs, when the oldest of the others was.
func WaitingSince(workload *ledger.Workload) time.Time {
	if unplaced := slices.Concat(workload.At(gang.Waiting), workload.At(gang.Gated)); workload.Tally.Placed > 0 && len(unplaced) > 0 {
		return unplaced[0].Object.CreationTimestamp.Time
	}
	return workload.Tally.Created
}

// belowMinimum explains a gang that has lost members, as to a drain, and has no pod to replace them.
func (e *Explainer) belowMinimum(workload *ledger.Workload) *Answer {
	tally, lost := &workload.Tally, slices.Concat(workload.At(gang.Leaving), workload.At(gang.Finished))
	a := &Answer{State: Waiting}
	a.block(MembersMissing, "Gang", "%s has %s on nodes, and lacks %d of its minimum of %d. No pod waits to replace them",
		workload.Key.Name, term.Count(tally.Placed, "member"), tally.Lacks(), tally.Size())
	for _, pod := range slices.Backward(lost) {
		if disruption := snapshot.Condition(pod.Object, v1.DisruptionTarget); disruption.Status == v1.ConditionTrue {
			a.Waited = term.Age(e.Now, disruption.LastTransitionTime.Time)
			a.add(Note, "Lost", "pod %s, %s ago: %s", pod.Object.Name, a.Waited, strings.TrimPrefix(disruption.Message, "muster: "))
			break
		}
	}
	switch owner := metav1.GetControllerOfNoCopy(workload.At(gang.Placed)[0].Object); {
	case owner == nil:
		a.remedy("%s; these have no controller that would make them", term.Count(tally.Lacks(), "more pod"))
	case e.history.latest(owner.UID, "FailedCreate") != nil:
		e.addMissing(a, workload.Key.Namespace, tally.Size()-tally.Lacks(), tally.Size(), owner.UID, workload.Group)
	default:
		a.remedy("%s %s makes %s", owner.Kind, owner.Name, term.Count(tally.Lacks(), "more pod"))
	}
	addDisagreement(a, workload)
	return a
}

// addDisagreement names the member whose minimum holds, if the others or the group give a lower one.
func addDisagreement(a *Answer, workload *ledger.Workload) {
	var highest *ledger.Pod
	lower := sets.New[int]()
	for _, pod := range slices.Concat(workload.At(gang.Waiting), workload.At(gang.Gated), workload.At(gang.Placed)) {
		minimum := pod.Membership.Minimum
		if minimum == 0 && workload.Group != nil {
			minimum = workload.Group.Minimum
		}
		if minimum > 0 && minimum < workload.Tally.Minimum {
			lower.Insert(minimum)
		} else if highest == nil && pod.Membership.Minimum == workload.Tally.Minimum {
			highest = pod
		}
	}
	if highest == nil || lower.Len() == 0 {
		return
	}
	var others []string
	for _, minimum := range sets.List(lower) {
		others = append(others, strconv.Itoa(minimum))
	}
	a.add(Note, "Minimum", "its members disagree: pod %s gives %d, and others %s. The highest holds", highest.Object.Name, workload.Tally.Minimum, term.List(others))
	if a.Cause == MembersMissing {
		a.Remedies = nil
		a.remedy("the same minimum on all members, or %d members", workload.Tally.Minimum)
	}
}
