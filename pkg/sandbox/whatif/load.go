package whatif

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/controlplane"
)

const writesInFlight = 16

// loader puts items into a cluster whose scheduler does not run yet.
type loader struct {
	*sandbox.Cluster
	// profiles are the scheduler's names. The first takes the pods of any other.
	profiles []string
	progress *progress
	loaded   atomic.Int64
}

func (l *loader) load(ctx context.Context, items []item) error {
	if err := l.prepare(ctx, items); err != nil {
		return err
	}
	// New work goes last and in order: it must meet the quotas, and is younger than all else.
	isNew := func(i item) bool { return !i.dumped && (i.workload || i.is("Pod")) }
	for _, stage := range []struct {
		has     func(item) bool
		workers int
	}{
		{func(i item) bool { return i.is("Namespace") }, writesInFlight},
		{func(i item) bool { return !i.is("Namespace") && !isNew(i) }, writesInFlight},
		{isNew, 1},
	} {
		group, groupCtx := errgroup.WithContext(ctx)
		group.SetLimit(stage.workers)
		for _, next := range items {
			if stage.has(next) && groupCtx.Err() == nil {
				group.Go(func() error {
					if err := l.put(groupCtx, next); err != nil {
						return next.Errorf("%w", err)
					}
					l.progress.now("Loaded %d of %d objects.", l.loaded.Add(1), len(items))
					return nil
				})
			}
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// prepare makes what the items need and the files lack: other projects' CRDs, namespaces, and the priority classes that pods show.
func (l *loader) prepare(ctx context.Context, items []item) error {
	kinds, present := sets.New[schema.GroupKind](), sets.New[string]()
	for _, i := range items {
		kinds.Insert(i.GroupVersionKind().GroupKind())
		present.Insert(i.GetKind() + "/" + i.GetName())
	}
	for _, kind := range append(slices.Clip(dialect.Kinds), dialect.HyperNodes) {
		if kinds.Has(schema.GroupKind{Group: kind.Resource.Group, Kind: kind.Kind}) && kind != dialect.Queues && kind != dialect.PodGroups {
			if err := l.Apply(ctx, []byte(schemalessCRD(kind))); err != nil {
				return err
			}
		}
	}
	ensure := func(kind string, object sandbox.Object) error {
		if key := kind + "/" + object.GetName(); object.GetName() != "" && !present.Has(key) {
			present.Insert(key)
			if err := l.Create(ctx, object); !apierrors.IsAlreadyExists(err) {
				return err
			}
		}
		return nil
	}
	for _, i := range items {
		err := ensure("Namespace", &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: i.GetNamespace()}})
		class := i.text("spec", "priorityClassName")
		if value, has, _ := unstructured.NestedInt64(i.Object.Object, "spec", "priority"); err == nil && has && i.is("Pod") && !strings.HasPrefix(class, "system-") {
			inferred := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: class}, Value: int32(value)}
			if policy := v1.PreemptionPolicy(i.text("spec", "preemptionPolicy")); policy != "" {
				inferred.PreemptionPolicy = &policy
			}
			err = ensure("PriorityClass", inferred)
		}
		if err != nil {
			return i.Errorf("%w", err)
		}
	}
	return nil
}

func schemalessCRD(kind *dialect.Kind) string {
	scope, subresources := "Cluster", "{status: {}}"
	if kind.Namespaced {
		scope = "Namespaced"
	}
	if kind.InlineStatus {
		subresources = "{}"
	}
	return fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s, annotations: {api-approved.kubernetes.io: unapproved}}
spec:
  group: %[2]s
  scope: %[3]s
  names: {plural: %[1]s, kind: %[4]s}
  versions:
  - {name: %[5]s, served: true, storage: true, subresources: %[6]s, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, kind.Resource.Resource, kind.Resource.Group, scope, kind.Kind, kind.Resource.Version, subresources)
}

func (l *loader) put(ctx context.Context, i item) error {
	// No other finalizer's controller runs here. That one says that the claim's devices are freed with its last pod.
	i.SetFinalizers(slices.DeleteFunc(i.GetFinalizers(), func(name string) bool { return name != resourceapi.Finalizer }))
	if err := l.adopt(i); err != nil {
		return err
	}
	if i.dumped && i.restored {
		return l.Restore(ctx, i.Unstructured)
	}
	for _, field := range []string{"uid", "resourceVersion", "deletionTimestamp", "deletionGracePeriodSeconds"} {
		unstructured.RemoveNestedField(i.Object.Object, "metadata", field)
	}
	unstructured.RemoveNestedField(i.Object.Object, "metadata", "annotations", v1alpha1.AdmittedGroupsAnnotation)
	unstructured.RemoveNestedField(i.Object.Object, "metadata", "annotations", v1alpha1.BarredRequestsAnnotation)
	if i.is("Pod") && i.text("spec", "priorityClassName") == "" {
		if _, has, _ := unstructured.NestedInt64(i.Object.Object, "spec", "priority"); has {
			pod := &v1.Pod{} // Create makes the class that admission asks for
			if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(i.Object.Object, pod, true); err != nil {
				return err
			}
			return l.Create(ctx, pod)
		}
	}
	return l.create(ctx, i)
}

func (l *loader) create(ctx context.Context, i item) error {
	resource, err := l.Resource(i.GroupVersionKind(), i.GetNamespace())
	if err != nil {
		return err
	}
	// An unknown field is a typo in what a person wrote, and another release's in a dump.
	validation := metav1.FieldValidationStrict
	if i.dumped {
		validation = metav1.FieldValidationIgnore
	}
	var created *unstructured.Unstructured
	err = controlplane.RetryWhileCachesLag(func() (err error) {
		created, err = resource.Create(ctx, i.Unstructured, metav1.CreateOptions{FieldValidation: validation})
		return err
	})
	switch {
	case apierrors.IsAlreadyExists(err) && i.is("Namespace"):
		_, err = resource.Update(ctx, i.Unstructured, metav1.UpdateOptions{})
	case apierrors.IsAlreadyExists(err) && i.is("PriorityClass"): // Kubernetes' own
		err = nil
	// A Volcano Queue is closed by its status, and muster's has its past use there.
	case err == nil && (i.text("status", "state") != "" || i.text("status", "usage", "asOf") != ""):
		created.Object["status"] = i.Object.Object["status"]
		_, err = resource.UpdateStatus(ctx, created, metav1.UpdateOptions{})
	}
	return err
}

// adopt gives muster the work that waits for any scheduler, without what that one wrote on it.
func (l *loader) adopt(i item) error {
	spec := []string{"spec"}
	switch {
	case i.workload:
		spec = []string{"spec", "template", "spec"}
	case !i.is("Pod") || i.text("spec", "nodeName") != "":
		return nil
	default:
		unstructured.RemoveNestedField(i.Object.Object, "status", "conditions")
		unstructured.RemoveNestedField(i.Object.Object, "status", "nominatedNodeName")
	}
	if field := append(slices.Clip(spec), "schedulerName"); !slices.Contains(l.profiles, i.text(field...)) {
		return unstructured.SetNestedField(i.Object.Object, l.profiles[0], field...)
	}
	return nil
}
