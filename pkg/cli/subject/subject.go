// Package subject finds what a user names: a pod, a gang, or any owner of pods.
package subject

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
)

// The kinds that need no discovery.
const (
	Pod  = "pod"
	Job  = "job"
	Gang = "gang"
)

// Subject is what a user names.
type Subject struct {
	// Kind is Pod, Job, Gang, or an owner's resource as the user typed it, in lower case.
	Kind, Namespace, Name string
}

var kinds = map[string]string{
	"pods": Pod, "po": Pod,
	"jobs": Job, "job.batch": Job, "jobs.batch": Job, "jobs.v1.batch": Job,
	"gangs": Gang, "podgroup": Gang, "podgroups": Gang, "pg": Gang,
}

// Parse reads "NAME", "KIND/NAME" or "KIND NAME", as kubectl does.
func Parse(namespace string, args []string) (Subject, error) {
	text := strings.Join(args, "/")
	kind, name, found := strings.Cut(text, "/")
	if !found {
		kind, name = Pod, text
	}
	if kind == "" || name == "" || strings.Contains(name, "/") {
		return Subject{}, fmt.Errorf("%q is neither POD nor KIND/NAME; give a namespace with -n", text)
	}
	kind = strings.ToLower(kind)
	if resource, _, _ := strings.Cut(kind, "."); kinds[resource] == Gang {
		kind = Gang
	}
	return Subject{Kind: cmp.Or(kinds[kind], kind), Namespace: namespace, Name: name}, nil
}

// Of names a gang or a lone pod.
func Of(workload *ledger.Workload) Subject {
	if workload.IsGang() {
		return Subject{Gang, workload.Key.Namespace, workload.Key.Name}
	}
	return Subject{Pod, workload.Key.Namespace, workload.Key.Name}
}

func (s Subject) String() string { return s.Kind + " " + s.Namespace + "/" + s.Name }

// NotFound is the error for a subject that does not exist.
func (s Subject) NotFound() error {
	return fmt.Errorf("%s %q not found in namespace %q", s.Kind, s.Name, s.Namespace)
}

// Found is a subject and what belongs to it. A pod or a gang that is gone has nothing.
type Found struct {
	Subject
	Pods   []*v1.Pod
	Jobs   []*batchv1.Job
	Groups []*gang.Group
	// Owner is nil for a pod or a gang, and where the user may not get it.
	Owner *unstructured.Unstructured
	// Owners has the UIDs of the owner and of all below it.
	Owners sets.Set[types.UID]
}

// Find asks the server only about an owner.
func Find(ctx context.Context, clients snapshot.Clients, s *snapshot.Snapshot, named Subject) (*Found, error) {
	if named.Kind != Pod && named.Kind != Gang {
		return findOwner(ctx, clients, s, named)
	}
	found := &Found{Subject: named}
	for _, object := range s.Pods {
		if object.Namespace != named.Namespace {
			continue
		}
		if pod := s.Ledger.Pod(object.UID); named.Kind == Pod && object.Name == named.Name || pod != nil && pod.Workload != nil && Of(pod.Workload) == named {
			found.Pods = append(found.Pods, object)
		}
	}
	for _, group := range s.Groups {
		if (Subject{Gang, group.Key.Namespace, group.Key.Name}) == named {
			found.Groups = append(found.Groups, group)
		}
	}
	return found, nil
}
