package quotagate

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/scheduler/quotagate/admit"
)

// maxAnnotationBytes is half of what an object's annotations may take together.
const maxAnnotationBytes = 128 << 10

// The annotation is a list with commas, which manifests/admission.yaml reads too:
//
//	name=uid  an admitted group
//	name      a group that is not held back
//	*         every group but those that wait, for when a full list is too long
//	!name     a group that waits, after *
const (
	uidMark     = "="
	everyGroup  = "*"
	waitingMark = "!"
)

// encode lists the groups that a quota lets in. They are given oldest first.
func encode(groups []group, verdicts map[types.UID]admit.Verdict) string {
	var admitted, passing, waiting []string
	for _, g := range groups {
		switch verdicts[g.UID] {
		case admit.Admitted:
			admitted = append(admitted, g.Name+uidMark+string(g.UID))
		case admit.Passes:
			passing = append(passing, g.Name)
		case admit.Waits, admit.Paused:
			waiting = append(waiting, waitingMark+g.Name)
		}
	}
	if list := strings.Join(slices.Concat(admitted, passing), ","); len(list) <= maxAnnotationBytes {
		return list
	}
	// What is cut off here is let in, so that no group is refused for want of space.
	list := strings.Join(slices.Concat([]string{everyGroup}, waiting, admitted), ",")
	if len(list) > maxAnnotationBytes {
		list = list[:strings.LastIndexByte(list[:maxAnnotationBytes+1], ',')]
	}
	return list
}

// A second annotation lists what groups' new pods may not ask for. The policy of release 0.1.0 does not read it.
//
//	name:resource  that resource
//	name:claims    any DRA claim
//	name:          nothing else, though the first list leaves the group out
const (
	barMark  = ":"
	anyClaim = "claims"
)

// encodeBarred is nil if no group is barred or paused.
func encodeBarred(groups []group, verdicts map[types.UID]admit.Verdict, barred map[types.UID][]v1.ResourceName, claimable []v1.ResourceName) *string {
	var items []string
	size := 0
	for _, g := range groups {
		names := sets.New[v1.ResourceName]()
		for _, name := range barred[g.UID] {
			plain, _ := admit.PlainName(name)
			names.Insert(plain)
			if slices.Contains(claimable, name) {
				names.Insert(anyClaim)
			}
		}
		list := sets.List(names)
		// This comes last, so that a list which is cut off lets in no group without its bars.
		if verdicts[g.UID] == admit.Paused {
			list = append(list, "")
		}
		for _, name := range list {
			item := g.Name + barMark + string(name)
			if size += len(item) + 1; size <= maxAnnotationBytes/4 {
				items = append(items, item)
			}
		}
	}
	if len(items) == 0 {
		return nil
	}
	return new(strings.Join(items, ","))
}

// recall reads the admissions that an earlier leader made.
func recall(quotas []*v1.ResourceQuota) admit.Memory {
	memory := admit.Memory{}
	for _, quota := range quotas {
		for item := range strings.SplitSeq(quota.Annotations[v1alpha1.AdmittedGroupsAnnotation], ",") {
			_, text, admitted := strings.Cut(item, uidMark)
			if !admitted {
				continue
			}
			uid := types.UID(text)
			if _, found := memory[uid]; !found {
				memory[uid] = admit.Record{Admissions: map[string]admit.Admission{}}
			}
			memory[uid].Admissions[quota.Name] = admit.Admission{}
		}
	}
	return memory
}
