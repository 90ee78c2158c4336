package snapshot

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// pollEvery is for a resource that the user may not watch.
const pollEvery = 10 * time.Second

// mirror keeps lists up to date. An informer would not do: it retries in silence, where a reader must
// know that the server is gone, and it keeps no refusal for the reader to fall back from.
type mirror struct {
	ctx     context.Context
	watches sync.WaitGroup
	changed chan struct{}
	// lists has a mirroredList for as long as that is up to date.
	lists sync.Map
}

type mirroredList[T any] struct {
	mutex   sync.Mutex
	items   map[string]*T
	refusal error
}

func (m *mirror) noteChange() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// read returns a resource's items. key names the resource and its namespace. With a nil mirror it lists them each time.
func read[T any, L runtime.Object](ctx context.Context, m *mirror, key string, client resource[L]) ([]*T, error) {
	if m == nil {
		return List[T](ctx, client.List, metav1.ListOptions{})
	}
	kept, _ := m.lists.Load(key)
	if list, ok := kept.(*mirroredList[T]); ok {
		return list.read()
	}
	var version string
	items, err := List[T](ctx, func(ctx context.Context, options metav1.ListOptions) (L, error) {
		page, err := client.List(ctx, options)
		if err == nil {
			version, err = meta.NewAccessor().ResourceVersion(page)
		}
		return page, err
	}, metav1.ListOptions{})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	list := &mirroredList[T]{items: map[string]*T{}, refusal: err}
	for _, item := range items {
		if err := list.apply(watch.Added, item); err != nil {
			return nil, err
		}
	}
	m.lists.Store(key, list)
	m.watches.Go(func() {
		if version == "" || apierrors.IsForbidden(list.follow(m, client.Watch, version)) {
			pause(m.ctx, pollEvery, nil)
		}
		m.lists.Delete(key)
		m.noteChange()
	})
	return items, err
}

// read keeps the server's order, which decides between pods that were made in the same second.
func (l *mirroredList[T]) read() ([]*T, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	items := make([]*T, 0, len(l.items))
	for _, name := range slices.Sorted(maps.Keys(l.items)) {
		items = append(items, l.items[name])
	}
	return items, l.refusal
}

func (l *mirroredList[T]) apply(change watch.EventType, item *T) error {
	name, err := cache.MetaNamespaceKeyFunc(item)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if change == watch.Deleted {
		delete(l.items, name)
	} else {
		l.items[name] = item
	}
	return err
}

// follow returns once the list can no longer be trusted.
func (l *mirroredList[T]) follow(m *mirror, begin cache.WatchFuncWithContext, version string) error {
	for {
		changes, err := begin(m.ctx, metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true})
		if err != nil {
			return err
		}
		reached, err := l.drain(m, changes)
		if err != nil {
			return err
		} else if reached == "" {
			// client-go turns a timeout into a watch with no events. A sound one has bookmarks.
			return errors.New("the watch ended at once")
		}
		version = reached
	}
}

func (l *mirroredList[T]) drain(m *mirror, changes watch.Interface) (version string, err error) {
	defer changes.Stop()
	for event := range changes.ResultChan() {
		if event.Type == watch.Error {
			return "", apierrors.FromObject(event.Object)
		}
		if version, err = meta.NewAccessor().ResourceVersion(event.Object); err != nil {
			return "", err
		} else if event.Type == watch.Bookmark {
			continue
		}
		item, err := itemOf[T](event.Object)
		if err == nil {
			err = l.apply(event.Type, item)
		}
		if err != nil {
			return "", err
		}
		m.noteChange()
	}
	return version, nil
}
