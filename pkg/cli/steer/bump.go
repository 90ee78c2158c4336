package steer

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/subject"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
)

// Bump puts a subject's waiting work before all other work of its priority in its queue.
func Bump(ctx context.Context, clients snapshot.Clients, s *snapshot.Snapshot, named subject.Subject) (*Result, error) {
	found, err := subject.Find(ctx, clients, s, named)
	if err != nil {
		return nil, err
	}
	waiting := slices.DeleteFunc(workloadsOf(s, found), func(w *ledger.Workload) bool { return w.Tally.Waiting+w.Tally.Gated == 0 })
	if len(found.Pods)+len(found.Groups) == 0 && found.Owner == nil {
		return nil, named.NotFound()
	} else if len(waiting) == 0 {
		return nil, fmt.Errorf("%s has no pod that waits", found)
	}
	queue := s.Ledger.Admit(waiting[0]).Queue
	if queue == "" {
		return nil, fmt.Errorf("%s is in no queue, so only its priority can move it", found)
	} else if slices.ContainsFunc(waiting, func(w *ledger.Workload) bool { return s.Ledger.Admit(w).Queue != queue }) {
		return nil, fmt.Errorf("%s waits in several queues; bump each of its gangs or pods", found)
	}
	entries := entriesOf(found, waiting)
	changed, err := edit(ctx, clients, queue, func(c *controls) { c.Spec.First = slices.Concat(entries, without(c.Spec.First, entries)) })
	if err != nil {
		return nil, err
	}
	message := fmt.Sprintf("Queue %s puts %s before other work of its priority.", queue, found)
	if !slices.Equal(entries, []string{named.Namespace + "/" + named.Name}) {
		message += fmt.Sprintf(" Its spec.first names it as %s.", term.List(entries))
	}
	if higher := countHigher(s.Line(queue), waiting[0].Tally.LowestPriority); higher > 0 {
		message += fmt.Sprintf(" That leaves %s of higher priority ahead of it.", term.Count(higher, "job"))
	}
	return &Result{queue, changed, message}, nil
}

// Unbump takes a subject off the list of whichever queue has it. The subject need not exist any more.
func Unbump(ctx context.Context, clients snapshot.Clients, s *snapshot.Snapshot, named subject.Subject) (*Result, error) {
	entries := []string{named.Namespace + "/" + named.Name}
	if found, err := subject.Find(ctx, clients, s, named); err == nil {
		entries = append(entries, entriesOf(found, workloadsOf(s, found))...)
	}
	var queues []string
	for _, object := range s.Declared {
		if object.Queue == nil {
			continue
		}
		entries := slices.Concat(entries, leftBehind(s, named, object.Queue.First))
		if slices.ContainsFunc(entries, func(entry string) bool { return object.Queue.First[entry] > 0 }) {
			if _, err := edit(ctx, clients, object.Name, func(c *controls) { c.Spec.First = without(c.Spec.First, entries) }); err != nil {
				return nil, err
			}
			queues = append(queues, object.Name)
		}
	}
	if len(queues) == 0 {
		return nil, fmt.Errorf("no queue that you can see puts %s first", named)
	}
	return &Result{queues[0], true, fmt.Sprintf("Queue %s no longer puts %s first.", term.List(queues), named)}, nil
}

// generatedSuffix is what Deployments and CronJobs add to their names for the owners that they make.
var generatedSuffix = regexp.MustCompile(`^-(\d+|[bcdfghjklmnpqrstvwxz2456789]{5,10})$`)

// leftBehind returns the entries of what an owner once made, and that has no pod any more.
func leftBehind(s *snapshot.Snapshot, owner subject.Subject, first map[string]int) (entries []string) {
	if slices.Contains([]string{subject.Pod, subject.Gang, subject.Job}, owner.Kind) {
		return nil
	}
	for entry := range first {
		suffix, extends := strings.CutPrefix(entry, owner.Namespace+"/"+owner.Name)
		if extends && generatedSuffix.MatchString(suffix) && !slices.ContainsFunc(s.Pods, func(pod *v1.Pod) bool {
			return pod.Namespace == owner.Namespace && strings.HasPrefix(pod.Name, owner.Name+suffix)
		}) {
			entries = append(entries, entry)
		}
	}
	return entries
}

func workloadsOf(s *snapshot.Snapshot, found *subject.Found) (workloads []*ledger.Workload) {
	seen := sets.New[*ledger.Workload](nil)
	for _, object := range found.Pods {
		if pod := s.Ledger.Pod(object.UID); pod != nil && !seen.Has(pod.Workload) {
			seen.Insert(pod.Workload)
			workloads = append(workloads, pod.Workload)
		}
	}
	return workloads
}

// entriesOf names workloads as spec.first does. An owner's lone pods go by their controller, which covers later ones too.
func entriesOf(found *subject.Found, workloads []*ledger.Workload) (entries []string) {
	for _, workload := range workloads {
		name := workload.Key.Name
		// A gang by several labels has commas in its name, which the field refuses.
		if !workload.IsGang() && found.Kind != subject.Pod || strings.Contains(name, ",") {
			for _, pod := range slices.Concat(workload.At(gang.Placed), workload.At(gang.Gated), workload.At(gang.Waiting)) {
				name = ptr.Deref(metav1.GetControllerOfNoCopy(pod.Object), metav1.OwnerReference{Name: pod.Object.Name}).Name
			}
		}
		if entry := found.Namespace + "/" + name; !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// without returns nil if nothing is left.
func without(list, entries []string) (left []string) {
	for _, entry := range list {
		if !slices.Contains(entries, entry) {
			left = append(left, entry)
		}
	}
	return left
}

func countHigher(line []*snapshot.Waiter, priority int32) (higher int) {
	for _, waiter := range line {
		if waiter.SortKey.Priority > priority {
			higher++
		}
	}
	return higher
}
