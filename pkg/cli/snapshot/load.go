package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/policy/topology"
)

// Sight names objects that a user may be forbidden to list.
type Sight string

// The sights that change an answer.
const (
	Nodes         Sight = "nodes"
	Namespaces    Sight = "namespaces"
	OtherPods     Sight = "pods in other namespaces"
	Queues        Sight = "queues"
	ElasticQuotas Sight = "ElasticQuotas"
	Groups        Sight = "PodGroups"
	Devices       Sight = "DRA claims, classes and slices"
	HyperNodes    Sight = "HyperNodes"
	Events        Sight = "events"
)

// Objects is what a snapshot is made of.
type Objects struct {
	Nodes         []*v1.Node
	Namespaces    []*v1.Namespace
	Pods          []*v1.Pod
	Jobs          []*batchv1.Job
	DeviceClasses []*resourceapi.DeviceClass
	Claims        []*resourceapi.ResourceClaim
	Slices        []*resourceapi.ResourceSlice
	// Declared has the groups and queues.
	Declared   []*dialect.Object
	HyperNodes []*topology.HyperNode
	Hidden     []Sight
}

type loader struct {
	Clients
	namespace string

	mutex  sync.Mutex
	hidden []Sight
}

// Load reads the cluster with one paged list for each kind. Where it may not
// list all namespaces it lists this one, and notes what it could not see.
func Load(ctx context.Context, clients Clients, namespace string) (*Snapshot, error) {
	l, all := &loader{Clients: clients, namespace: namespace}, metav1.ListOptions{}
	core := l.Kube.CoreV1()
	var o Objects
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		o.Pods, err = List[v1.Pod](ctx, core.Pods("").List, all)
		if apierrors.IsForbidden(err) {
			l.hide(OtherPods)
			o.Pods, err = List[v1.Pod](ctx, core.Pods(namespace).List, all)
		}
		return err
	})
	group.Go(func() (err error) {
		o.Nodes, err = List[v1.Node](ctx, core.Nodes().List, all)
		return l.unlessForbidden(Nodes, err)
	})
	group.Go(func() (err error) {
		if o.Namespaces, err = List[v1.Namespace](ctx, core.Namespaces().List, all); apierrors.IsForbidden(err) {
			var own *v1.Namespace
			if own, err = core.Namespaces().Get(ctx, namespace, metav1.GetOptions{}); err == nil {
				o.Namespaces = []*v1.Namespace{own}
			}
		}
		return l.unlessForbidden(Namespaces, err)
	})
	group.Go(func() (err error) {
		o.Jobs, err = listWidest[batchv1.Job](ctx, namespace, func(namespace string) lister[*batchv1.JobList] { return l.Kube.BatchV1().Jobs(namespace).List })
		if apierrors.IsForbidden(err) {
			return nil // they add only a time limit, which a running pod records
		}
		return err
	})
	group.Go(func() error { return l.unlessForbidden(Devices, l.devices(ctx, &o)) })
	group.Go(func() error { return l.declared(ctx, &o) })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if len(o.DeviceClasses) == 0 && !slices.ContainsFunc(o.Pods, func(pod *v1.Pod) bool { return len(pod.Spec.ResourceClaims) > 0 }) {
		l.hidden = slices.DeleteFunc(l.hidden, func(sight Sight) bool { return sight == Devices })
	}
	slices.Sort(l.hidden)
	o.Hidden = slices.Compact(l.hidden)
	return New(o, time.Now()), nil
}

// devices reads the classes, claims and slices. Without a class there are no devices, so then it reads no more.
func (l *loader) devices(ctx context.Context, o *Objects) error {
	api := l.Kube.ResourceV1()
	classes, classesErr := List[resourceapi.DeviceClass](ctx, api.DeviceClasses().List, metav1.ListOptions{})
	if classesErr == nil && len(classes) == 0 {
		return nil
	}
	claims, claimsErr := listWidest[resourceapi.ResourceClaim](ctx, l.namespace, func(namespace string) lister[*resourceapi.ResourceClaimList] {
		return api.ResourceClaims(namespace).List
	})
	published, slicesErr := List[resourceapi.ResourceSlice](ctx, api.ResourceSlices().List, metav1.ListOptions{})
	o.DeviceClasses, o.Claims, o.Slices = classes, claims, published
	return cmp.Or(classesErr, claimsErr, slicesErr)
}

type lister[L runtime.Object] = func(context.Context, metav1.ListOptions) (L, error)

// listWidest lists all namespaces or, if that is forbidden, one.
func listWidest[T any, L runtime.Object](ctx context.Context, namespace string, in func(namespace string) lister[L]) ([]*T, error) {
	items, err := List[T](ctx, in(metav1.NamespaceAll), metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		return List[T](ctx, in(namespace), metav1.ListOptions{})
	}
	return items, err
}

func (l *loader) hide(sight Sight) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.hidden = append(l.hidden, sight)
}

func (l *loader) unlessForbidden(sight Sight, err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		l.hide(sight)
	} else if err != nil {
		return fmt.Errorf("listing %s: %w", sight, err)
	}
	return nil
}
