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
	"k8s.io/client-go/discovery"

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
	// PodsRefusal is nil unless the user may not even list the pods of the chosen namespace.
	PodsRefusal error
}

const claimsResource = "resourceclaims"

type loader struct {
	Clients
	discovery discovery.DiscoveryInterface
	namespace string
	// mirror is nil for a single snapshot.
	mirror *mirror

	// narrowed has the resources that could be read in only one namespace.
	narrowed sync.Map

	mutex  sync.Mutex
	hidden []Sight
}

// Load reads the cluster with one paged list for each kind. Where it may not
// list all namespaces it lists this one, and notes what it could not see.
func Load(ctx context.Context, clients Clients, namespace string) (*Snapshot, error) {
	return (&loader{Clients: clients, discovery: clients.Kube.Discovery(), namespace: namespace}).load(ctx)
}

func (l *loader) load(ctx context.Context) (*Snapshot, error) {
	core, namespace := l.Kube.CoreV1(), l.namespace
	var o Objects
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		o.Pods, err = read[v1.Pod](ctx, l.mirror, "pods/", core.Pods(metav1.NamespaceAll))
		if apierrors.IsForbidden(err) {
			l.hide(OtherPods)
			o.Pods, err = read[v1.Pod](ctx, l.mirror, "pods/"+namespace, core.Pods(namespace))
		}
		if apierrors.IsForbidden(err) {
			o.PodsRefusal, err = err, nil
		}
		return err
	})
	group.Go(func() (err error) {
		o.Nodes, err = read[v1.Node](ctx, l.mirror, "nodes", core.Nodes())
		return l.unlessForbidden(Nodes, err)
	})
	group.Go(func() (err error) {
		if o.Namespaces, err = read[v1.Namespace](ctx, l.mirror, "namespaces", core.Namespaces()); apierrors.IsForbidden(err) {
			var own *v1.Namespace
			if own, err = core.Namespaces().Get(ctx, namespace, metav1.GetOptions{}); err == nil {
				o.Namespaces = []*v1.Namespace{own}
			}
		}
		return l.unlessForbidden(Namespaces, err)
	})
	group.Go(func() (err error) {
		o.Jobs, err = readWidest[batchv1.Job](ctx, l, "jobs", func(namespace string) resource[*batchv1.JobList] { return l.Kube.BatchV1().Jobs(namespace) })
		if apierrors.IsForbidden(err) {
			return nil // the scheduler records on pods what it takes from them
		}
		return err
	})
	group.Go(func() error { return l.unlessForbidden(Devices, l.devices(ctx, &o)) })
	group.Go(func() error { return l.declared(ctx, &o) })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if o.PodsRefusal != nil && slices.Contains(l.hidden, Nodes) && slices.Contains(l.hidden, Queues) {
		return nil, o.PodsRefusal
	}
	// Other namespaces' pods would seem to have lost their claims.
	if _, narrowed := l.narrowed.Load(claimsResource); narrowed && !slices.Contains(l.hidden, OtherPods) {
		l.hide(Devices)
	}
	if len(o.DeviceClasses) == 0 && !slices.ContainsFunc(o.Pods, func(pod *v1.Pod) bool { return len(pod.Spec.ResourceClaims) > 0 }) {
		l.hidden = slices.DeleteFunc(l.hidden, func(sight Sight) bool { return sight == Devices })
	}
	slices.Sort(l.hidden)
	o.Hidden = slices.Compact(l.hidden)
	return New(o, time.Now()), nil
}

// devices reads the classes, claims and slices.
func (l *loader) devices(ctx context.Context, o *Objects) error {
	api := l.Kube.ResourceV1()
	classes, classesErr := read[resourceapi.DeviceClass](ctx, l.mirror, "deviceclasses", api.DeviceClasses())
	claims, claimsErr := readWidest[resourceapi.ResourceClaim](ctx, l, claimsResource, func(namespace string) resource[*resourceapi.ResourceClaimList] {
		return api.ResourceClaims(namespace)
	})
	published, slicesErr := read[resourceapi.ResourceSlice](ctx, l.mirror, "resourceslices", api.ResourceSlices())
	o.DeviceClasses, o.Claims, o.Slices = classes, claims, published
	return cmp.Or(classesErr, claimsErr, slicesErr)
}

// readWidest reads all namespaces or, if that is forbidden, the user's.
func readWidest[T any, L runtime.Object](ctx context.Context, l *loader, name string, in func(namespace string) resource[L]) ([]*T, error) {
	items, err := read[T](ctx, l.mirror, name+"/", in(metav1.NamespaceAll))
	if apierrors.IsForbidden(err) {
		l.narrowed.Store(name, true)
		return read[T](ctx, l.mirror, name+"/"+l.namespace, in(l.namespace))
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
