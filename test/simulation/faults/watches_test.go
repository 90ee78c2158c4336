package faults

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	storagev1client "k8s.io/client-go/kubernetes/typed/storage/v1"
	clienttesting "k8s.io/client-go/testing"
)

const longestLag = 200 * time.Millisecond

type clientset struct {
	*fake.Clientset
	scheduler *scheduler
}

type coreClient struct {
	corev1client.CoreV1Interface
	scheduler *scheduler
}

type storageClient struct {
	storagev1client.StorageV1Interface
	elected <-chan struct{}
}

// leaseGate keeps a standby from scheduling, by holding back one list that muster does not read.
type leaseGate struct {
	storagev1client.CSIDriverInterface
	elected <-chan struct{}
}

func (c clientset) CoreV1() corev1client.CoreV1Interface {
	return coreClient{c.Clientset.CoreV1(), c.scheduler}
}

func (c clientset) StorageV1() storagev1client.StorageV1Interface {
	return storageClient{c.Clientset.StorageV1(), c.scheduler.elected}
}

func (c coreClient) Pods(namespace string) corev1client.PodInterface {
	return podClient{c.CoreV1Interface.Pods(namespace), c.scheduler}
}

func (c storageClient) CSIDrivers() storagev1client.CSIDriverInterface {
	return leaseGate{c.StorageV1Interface.CSIDrivers(), c.elected}
}

func (g leaseGate) List(ctx context.Context, options metav1.ListOptions) (*storagev1.CSIDriverList, error) {
	select {
	case <-g.elected:
		return g.CSIDriverInterface.List(ctx, options)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *scheduler) client() kubernetes.Interface {
	front := &fake.Clientset{}
	s.connect(&front.Fake, &s.cluster.Client.Fake)
	return clientset{front, s}
}

func (s *scheduler) customClient() dynamic.Interface {
	front := newCustomClient()
	s.connect(&front.Fake, &s.custom.Fake)
	return front
}

// connect passes one scheduler's requests on to the server that all share.
func (s *scheduler) connect(front, server *clienttesting.Fake) {
	front.PrependReactor("*", "*", func(action clienttesting.Action) (_ bool, answer runtime.Object, err error) {
		send := func() (err error) {
			answer, err = server.Invokes(action, nil)
			return err
		}
		if verb := action.GetVerb(); verb == "list" || verb == "get" {
			err = send()
		} else {
			s.locked(func() { err = s.write(otherWrite, action.GetResource().Resource, send) })
		}
		return true, answer, err
	})
	front.PrependWatchReactor("*", func(action clienttesting.Action) (bool, watch.Interface, error) {
		source, err := server.InvokesWatch(action)
		resource := action.GetResource()
		if err != nil || !slices.Contains([]string{"pods", "nodes", "queues", "podgroups", "jobs", "resourceclaims"}, resource.Resource) {
			return true, source, err
		}
		events := make(chan watch.Event)
		r := &relay{ProxyWatcher: watch.NewProxyWatcher(events), resource: resource.Resource, expired: make(chan struct{}),
			name: fmt.Sprint(resource.GroupResource(), " ", action.(clienttesting.WatchAction).GetWatchRestrictions().Fields)}
		s.locked(func() { s.addRelay(r) })
		go r.run(source, events)
		return true, r, nil
	})
}

func (s *scheduler) addRelay(r *relay) {
	if outage := s.blind[r.name]; outage != nil && !s.dead {
		s.logf("the watch of %s has listed again", r.name)
		outage.to = s.now()
		delete(s.blind, r.name)
	}
	if s.faulting {
		r.lag = pick(s.luck, 0, 0, longestLag/10, longestLag)
	}
	s.relays = append(s.relays, r)
}

// relay is a watch that lags, and can fall silent and then expire.
type relay struct {
	*watch.ProxyWatcher
	name, resource string
	lag            time.Duration
	silent         atomic.Bool
	expired        chan struct{}
}

func (r *relay) run(source watch.Interface, events chan<- watch.Event) {
	defer source.Stop()
	type delayed struct {
		watch.Event
		due time.Time
	}
	var backlog []delayed
	for expired := r.expired; ; {
		var out chan<- watch.Event
		var next delayed
		var due <-chan time.Time
		if len(backlog) > 0 {
			next = backlog[0]
			if time.Now().Before(next.due) {
				due = time.After(time.Until(next.due))
			} else {
				out = events
			}
		}
		select {
		case event := <-source.ResultChan():
			if !r.silent.Load() {
				backlog = append(backlog, delayed{event, time.Now().Add(r.lag)})
			}
		case out <- next.Event:
			backlog = backlog[1:]
		case <-due:
		case <-expired:
			expired, backlog = nil, []delayed{{Event: watch.Event{Type: watch.Error, Object: &apierrors.NewResourceExpired(injected).ErrStatus}}}
		case <-r.StopChan():
			return
		}
	}
}

// dropWatches has the leader miss some time's events, and list again.
func (w director) dropWatches() {
	resource, silence := pick(w.random, "pods", "pods", "nodes", "queues", "podgroups", ""), pick(w.random, 0, 2*time.Second, 10*time.Second)
	s := w.leader
	if !w.faulting || s.dead {
		return
	}
	for _, r := range s.relays {
		if (resource == "" || resource == r.resource) && w.luck.IntN(4) > 0 && !r.silent.Swap(true) {
			w.logf("the watch of %s falls silent", r.name)
			s.blind[r.name] = &span{w.now() - longestLag, never}
			w.outages = append(w.outages, s.blind[r.name])
			time.AfterFunc(silence, func() { close(r.expired) })
		}
	}
}

// viewAt is the time that the scheduler's view may stem from, for a decision made up to delay ago.
func (w *world) viewAt(now moment, delay time.Duration) span {
	recent := span{now - delay, now}
	view := recent
	for _, outage := range w.outages {
		if outage.overlaps(recent) {
			view.from = min(view.from, outage.from)
		}
	}
	return view
}

// bindDelay is how far the scheduler's view can be behind when it sends a bind.
func (w *world) bindDelay() time.Duration {
	if w.failures == 0 && w.dra {
		return 4 * time.Second // Kubernetes' plugin looks once a second for the claim of an extended resource, and four members may take turns
	} else if w.failures == 0 {
		return time.Millisecond
	}
	// A member that waits at the barrier has its nomination written first.
	return longestLag + 2*slowestWrite
}

// evictionDelay is the same for when it marks a victim, which follows other requests and their retries.
func (w *world) evictionDelay() time.Duration {
	if w.failures == 0 {
		return time.Millisecond
	}
	return 15 * time.Second
}
