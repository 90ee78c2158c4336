package subject

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"

	"muster.dev/muster/pkg/cli/snapshot"
)

// family is who owns whom in one namespace.
type family struct {
	snapshot.Clients
	mapper    meta.RESTMapper
	namespace string
	owners    map[types.UID][]metav1.OwnerReference
	// pending has the kinds of owners that are yet to be listed, and refusal is the first that was forbidden.
	pending []schema.GroupKind
	seen    sets.Set[schema.GroupKind]
	refusal error
}

func findOwner(ctx context.Context, clients snapshot.Clients, s *snapshot.Snapshot, named Subject) (*Found, error) {
	served := memory.NewMemCacheClient(clients.Kube.Discovery())
	f := &family{Clients: clients, mapper: restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(served), served, nil),
		namespace: named.Namespace, owners: map[types.UID][]metav1.OwnerReference{}, seen: sets.New[schema.GroupKind]()}
	mapping, err := f.mappingOf(named.Kind)
	if err != nil {
		return nil, err
	}
	kind := mapping.GroupVersionKind.GroupKind()
	named.Kind = strings.ToLower(kind.Kind)
	owner, ownerErr := f.Dynamic.Resource(mapping.Resource).Namespace(named.Namespace).Get(ctx, named.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(ownerErr) {
		return nil, named.NotFound()
	} else if ownerErr != nil && !apierrors.IsForbidden(ownerErr) {
		return nil, ownerErr
	}
	if err := f.read(ctx, s); err != nil {
		return nil, err
	}
	found := &Found{Subject: named}
	if ownerErr == nil {
		found.Owner, found.Owners = owner, sets.New(owner.GetUID())
	} else if found.Owners = f.referredTo(kind, named.Name); found.Owners.Len() == 0 {
		return nil, ownerErr
	}
	f.addDescendants(found.Owners)
	found.collect(s)
	if len(found.Pods)+len(found.Jobs)+len(found.Groups) == 0 && f.refusal != nil {
		return nil, fmt.Errorf("cannot tell which pods belong to %s: %w", named, f.refusal)
	}
	return found, nil
}

func (f *family) mappingOf(typed string) (*meta.RESTMapping, error) {
	if typed == Job {
		typed = "jobs.batch" // Volcano has a Job too
	}
	versioned, resource := schema.ParseResourceArg(typed)
	kind, err := f.mapper.KindFor(resource.WithVersion(""))
	if err != nil && versioned != nil {
		kind, err = f.mapper.KindFor(*versioned)
	}
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("the server has no kind %q; if that is a namespace, give it with -n", typed)
	} else if err != nil {
		return nil, err
	}
	mapping, err := f.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err == nil && mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		return nil, fmt.Errorf("a %s is in no namespace; name a pod, a gang, or an owner of pods such as a Job", kind.Kind)
	}
	return mapping, err
}

// read climbs from the pods, Jobs and groups, and lists each kind of owner once.
func (f *family) read(ctx context.Context, s *snapshot.Snapshot) error {
	f.seen.Insert(schema.GroupKind{Kind: "Pod"}, schema.GroupKind{Group: batchv1.GroupName, Kind: "Job"})
	for _, pod := range s.Pods {
		f.add(pod)
	}
	for _, job := range s.Jobs {
		f.add(job)
	}
	for _, object := range s.Declared {
		f.add(object)
	}
	// These know why pods were refused, so they matter even if no pod names them.
	f.expect(schema.GroupKind{Group: appsv1.GroupName, Kind: "ReplicaSet"})
	f.expect(schema.GroupKind{Group: appsv1.GroupName, Kind: "StatefulSet"})
	for i := 0; i < len(f.pending); i++ {
		mapping, err := f.mapper.RESTMapping(f.pending[i])
		if err != nil || mapping.Scope.Name() != meta.RESTScopeNameNamespace {
			continue // anyone can write any kind into a reference
		}
		items, err := snapshot.List[unstructured.Unstructured](ctx, f.Dynamic.Resource(mapping.Resource).Namespace(f.namespace).List, metav1.ListOptions{})
		if apierrors.IsForbidden(err) {
			f.refusal = cmp.Or(f.refusal, err)
		} else if err != nil && !apierrors.IsMethodNotSupported(err) {
			return err
		}
		for _, item := range items {
			f.add(item)
		}
	}
	return nil
}

func (f *family) add(object metav1.Object) {
	if object.GetNamespace() != f.namespace {
		return
	}
	f.owners[object.GetUID()] = object.GetOwnerReferences()
	for _, owner := range object.GetOwnerReferences() {
		f.expect(kindOf(owner))
	}
}

func (f *family) expect(kind schema.GroupKind) {
	if !f.seen.Has(kind) {
		f.seen.Insert(kind)
		f.pending = append(f.pending, kind)
	}
}

func kindOf(owner metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}

// referredTo finds an owner that the user may not get, by the references to it.
func (f *family) referredTo(kind schema.GroupKind, name string) sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, owners := range f.owners {
		for _, owner := range owners {
			if owner.Name == name && kindOf(owner) == kind {
				uids.Insert(owner.UID)
			}
		}
	}
	return uids
}

func (f *family) addDescendants(uids sets.Set[types.UID]) {
	for before := 0; uids.Len() > before; {
		before = uids.Len()
		for uid, owners := range f.owners {
			if slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return uids.Has(owner.UID) }) {
				uids.Insert(uid)
			}
		}
	}
}

func (f *Found) collect(s *snapshot.Snapshot) {
	for _, pod := range s.Pods {
		if f.Owners.Has(pod.UID) {
			f.Pods = append(f.Pods, pod)
		}
	}
	for _, job := range s.Jobs {
		if f.Owners.Has(job.UID) {
			f.Jobs = append(f.Jobs, job)
		}
	}
	for _, object := range s.Declared {
		if object.Group != nil && f.Owners.Has(object.UID) {
			f.Groups = append(f.Groups, object.Group)
		}
	}
}
