// Package watch follows resources that may be missing or forbidden, and may
// come and go while the scheduler runs.
package watch

import (
	"context"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

const (
	probeInterval = 5 * time.Second
	retryInterval = time.Second
)

// Optional follows one resource, in all namespaces, as objects of type T.
// Its functions are called one at a time.
type Optional[T any] struct {
	Client   dynamic.Interface
	Resource schema.GroupVersionResource
	// Without says what is off while the resource cannot be read.
	Without string
	// Set receives each new or changed object. Initial is true for those that
	// were there when the watch began.
	Set func(object *T, initial bool)
	// Delete receives each object that is gone or no longer readable.
	Delete func(name cache.ObjectName)
	// Fields, if not nil, has the paths that Set reads, beside an object's identity. No more is cached.
	Fields [][]string
	// Unavailable, if not nil, is told whether the resource is missing or forbidden each time that is probed.
	Unavailable func(bool)
}

// Start follows the resource until ctx ends. The channel closes once Set has
// seen what exists, or the resource has proved to be missing or forbidden.
func (o Optional[T]) Start(ctx context.Context) <-chan struct{} {
	settled := make(chan struct{})
	go o.run(ctx, sync.OnceFunc(func() { close(settled) }))
	return settled
}

func (o Optional[T]) run(ctx context.Context, settle func()) {
	defer settle()
	logger := klog.FromContext(ctx).WithValues("resource", o.Resource.GroupResource().String())
	off := false
	for {
		_, err := o.Client.Resource(o.Resource).List(ctx, metav1.ListOptions{Limit: 1})
		if o.Unavailable != nil && (err == nil || unavailable(err)) {
			o.Unavailable(err != nil)
		}
		if err == nil {
			err = o.follow(ctx, func() {
				if off {
					logger.Info("Resource has become readable")
				}
				off = false
				settle()
			})
		}
		// Any other error says nothing about what exists, so nothing is settled by it.
		pause := retryInterval
		if unavailable(err) {
			if !off {
				logger.Info("Resource is missing or forbidden", "off", o.Without, "cause", err.Error())
			}
			off, pause = true, probeInterval
			settle()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// follow runs an informer until ctx ends or the resource is no longer served.
// A right that is lost leaves the last known objects in force.
func (o Optional[T]) follow(parent context.Context, synced func()) error {
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	informer := dynamicinformer.NewFilteredDynamicInformer(o.Client, o.Resource, metav1.NamespaceAll, 0, nil, nil).Informer()
	if err := informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, reflector *cache.Reflector, err error) {
		if apierrors.IsNotFound(err) || unavailable(err) && !informer.HasSynced() {
			stop(err)
			return
		}
		cache.DefaultWatchErrorHandler(ctx, reflector, err)
	}); err != nil {
		return err
	}
	if err := informer.SetTransform(o.trim); err != nil {
		return err
	}
	known := map[cache.ObjectName]bool{}
	set := func(object any, initial bool) {
		content := object.(*unstructured.Unstructured)
		typed, raw := object.(*T)
		if !raw {
			typed = new(T)
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content.Object, typed); err != nil {
				klog.FromContext(ctx).Error(err, "Ignoring an object that cannot be read", "resource", o.Resource.Resource, "object", klog.KObj(content))
				return
			}
		}
		known[cache.MetaObjectToName(content)] = true
		o.Set(typed, initial)
	}
	registration, err := informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    set,
		UpdateFunc: func(_, object any) { set(object, false) },
		DeleteFunc: func(object any) {
			if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
				delete(known, name)
				o.Delete(name)
			}
		},
	})
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(ctx) })
	if cache.WaitFor(ctx, "", registration.HasSyncedChecker()) {
		synced()
	}
	running.Wait()
	if parent.Err() == nil {
		for name := range known {
			o.Delete(name)
		}
	}
	return context.Cause(ctx)
}

func unavailable(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsForbidden(err)
}

var identityFields = [][]string{{"metadata", "namespace"}, {"metadata", "name"}, {"metadata", "uid"}, {"metadata", "resourceVersion"}}

func (o Optional[T]) trim(object any) (any, error) {
	content, ok := object.(*unstructured.Unstructured)
	if !ok {
		return object, nil
	}
	content.SetManagedFields(nil)
	if o.Fields != nil {
		var slim unstructured.Unstructured
		slim.SetGroupVersionKind(content.GroupVersionKind())
		for _, path := range slices.Concat(identityFields, o.Fields) {
			if value, found, _ := unstructured.NestedFieldNoCopy(content.Object, path...); found {
				_ = unstructured.SetNestedField(slim.Object, value, path...) // its parents are maps
			}
		}
		*content = slim
	}
	return content, nil
}
