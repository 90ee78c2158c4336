package whatif

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/sandbox/dump"
)

// role is how objects of one kind are loaded.
type role struct {
	namespaced bool
	// restored objects, when they come from a cluster, keep their UID, age and status.
	restored bool
	// workload objects make pods. One from a cluster is left out, as its pods are in the dump.
	workload bool
}

var roles = func() map[schema.GroupKind]role {
	roles := map[schema.GroupKind]role{
		{Kind: "Namespace"}: {},
		{Kind: "Node"}:      {},
		{Group: "scheduling.k8s.io", Kind: "PriorityClass"}:       {},
		{Group: "node.k8s.io", Kind: "RuntimeClass"}:              {},
		{Group: "storage.k8s.io", Kind: "StorageClass"}:           {},
		{Group: "storage.k8s.io", Kind: "CSINode"}:                {},
		{Group: "storage.k8s.io", Kind: "CSIDriver"}:              {},
		{Group: "storage.k8s.io", Kind: "CSIStorageCapacity"}:     {namespaced: true},
		{Group: "resource.k8s.io", Kind: "DeviceClass"}:           {},
		{Group: "resource.k8s.io", Kind: "DeviceTaintRule"}:       {},
		{Group: "resource.k8s.io", Kind: "ResourceSlice"}:         {},
		{Group: "resource.k8s.io", Kind: "ResourceClaimTemplate"}: {namespaced: true},
		{Group: "resource.k8s.io", Kind: "ResourceClaim"}:         {namespaced: true, restored: true},
		{Kind: "PersistentVolume"}:                                {restored: true},
		{Kind: "PersistentVolumeClaim"}:                           {namespaced: true, restored: true},
		{Kind: "LimitRange"}:                                      {namespaced: true},
		{Kind: "ResourceQuota"}:                                   {namespaced: true},
		{Group: "policy", Kind: "PodDisruptionBudget"}:            {namespaced: true, restored: true},
		{Kind: "Pod"}:                       {namespaced: true, restored: true},
		{Group: "batch", Kind: "Job"}:       {namespaced: true, workload: true},
		{Group: "apps", Kind: "Deployment"}: {namespaced: true, workload: true},
		{Group: "apps", Kind: "ReplicaSet"}: {namespaced: true, workload: true},
	}
	for _, kind := range append(slices.Clip(dialect.Kinds), dialect.HyperNodes) {
		if kind.Source != gang.BySchedulingGroup { // its feature gate is off
			roles[schema.GroupKind{Group: kind.Resource.Group, Kind: kind.Kind}] = role{namespaced: kind.Namespaced, restored: kind.IsGroup()}
		}
	}
	return roles
}()

// item is an object to load.
type item struct {
	dump.Object
	role
	// dumped means that it comes from a cluster, not from a person.
	dumped bool
}

func (i item) is(kind string) bool { return i.GetKind() == kind }

// choose returns what scheduling depends on, and counts the rest by why it is left out. Of two objects with one name, the later holds.
func choose(objects []dump.Object) (items []item, skipped map[string]int, err error) {
	skipped = map[string]int{}
	places, uids := map[string]int{}, sets.New[types.UID]()
	for _, object := range objects {
		kind := object.GroupVersionKind().GroupKind()
		role, needed := roles[kind]
		next := item{Object: object, role: role, dumped: object.GetUID() != ""}
		if !needed && !next.dumped && misspelt(object.GroupVersionKind()) {
			return nil, nil, object.Errorf("%s has no such kind", object.GetAPIVersion())
		}
		if !needed {
			if meant, found := inAnotherCase(kind); found {
				return nil, nil, object.Errorf("the kind is spelt %s", meant.Kind)
			}
			skipped[kind.String()]++
			continue
		}
		if role.workload && next.dumped {
			skipped["existing "+kind.Kind]++
			continue
		}
		if err := next.name(); err != nil {
			return nil, nil, object.Errorf("%w", err)
		}
		key := strings.Join([]string{kind.String(), next.GetNamespace(), next.GetName()}, "/")
		if at, known := places[key]; known {
			items[at] = next
			continue
		}
		if next.dumped && uids.Has(next.GetUID()) { // a copy that someone renamed
			next.SetUID(uuid.NewUUID())
		}
		uids.Insert(next.GetUID())
		places[key], items = len(items), append(items, next)
	}
	if !slices.ContainsFunc(items, func(i item) bool { return i.is("Node") }) {
		return nil, nil, errors.New("the files have no Node: add the output of `kubectl get nodes -o yaml`")
	}
	return items, skipped, nil
}

// misspelt reports whether a kind cannot exist, so that it is not skipped as one that does not matter.
func misspelt(kind schema.GroupVersionKind) bool {
	return kind.Group == v1alpha1.GroupVersion.Group || scheme.Scheme.IsVersionRegistered(kind.GroupVersion()) && !scheme.Scheme.Recognizes(kind)
}

// inAnotherCase finds a kind that is loaded and differs only in case.
func inAnotherCase(kind schema.GroupKind) (schema.GroupKind, bool) {
	for known := range roles {
		if known.Group == kind.Group && strings.EqualFold(known.Kind, kind.Kind) {
			return known, true
		}
	}
	return kind, false
}

// name gives the object a name and a namespace that are safe as a key.
func (i item) name() error {
	switch {
	case !i.namespaced:
		i.SetNamespace("")
	case i.GetNamespace() == "":
		i.SetNamespace(metav1.NamespaceDefault)
	}
	if i.GetName() == "" && i.GetGenerateName() != "" {
		i.SetName(i.GetGenerateName() + string(uuid.NewUUID())[:5])
	}
	if i.GetName() == "" {
		return errors.New("it has no metadata.name")
	}
	if faults := slices.Concat(content.IsPathSegmentName(i.GetName()), content.IsPathSegmentName(i.GetNamespace())); len(faults) > 0 {
		return errors.New("its name or namespace " + faults[0])
	}
	return nil
}

// text reads a string, or "" for a field that is absent or of another type.
func (i item) text(path ...string) string {
	value, _, _ := unstructured.NestedString(i.Object.Object, path...)
	return value
}
