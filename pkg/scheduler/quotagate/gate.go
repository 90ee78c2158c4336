// Package quotagate lets gangs into a namespace's ResourceQuotas one at a time.
//
// A quota counts pods that are merely Pending, so two gangs that each create
// half of their pods would wait for ever. The gate lists on each quota the groups
// that may create pods, and the policy in manifests/admission.yaml refuses the rest.
package quotagate

import (
	"context"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/watch"
)

const (
	workers = 2
	// batchPeriod lets one decision answer a burst of changes.
	batchPeriod = 100 * time.Millisecond
	// maxRetryDelay is short enough that a right granted late works within 30 s.
	maxRetryDelay = 20 * time.Second
)

// Gate admits groups to the ResourceQuotas of every namespace.
type Gate struct {
	// OnVerdict, if set before Run, learns whether a group may create its pods, and nil once it is gone.
	OnVerdict func(key gang.Key, uid types.UID, admitted *bool)
	// Queues, if set before Run, says which groups' queues are full.
	Queues Queues

	client        kubernetes.Interface
	dynamicClient dynamic.Interface
	pods          cache.SharedIndexInformer
	nodes         corelisters.NodeLister
	nodesSynced   cache.DoneChecker
	// claims is nil without DRA.
	claims  *claims
	objects *store

	// states holds each namespace's *state, which only that namespace's worker uses.
	states sync.Map
	// verdicts holds each namespace's passedOn, likewise.
	verdicts sync.Map
	// followsQueues has the namespaces whose last decision depended on the queues.
	followsQueues sync.Map
}

// New returns a gate that does nothing until Run. Call it before the informers start.
func New(client kubernetes.Interface, dynamicClient dynamic.Interface, factory informers.SharedInformerFactory) (*Gate, error) {
	pods, nodes := factory.Core().V1().Pods().Informer(), factory.Core().V1().Nodes()
	if _, found := pods.GetIndexer().GetIndexers()[cache.NamespaceIndex]; !found {
		if err := pods.AddIndexers(cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}); err != nil {
			return nil, fmt.Errorf("indexing pods by namespace: %w", err)
		}
	}
	claims, err := newClaims(factory)
	if err != nil {
		return nil, fmt.Errorf("counting DRA claims: %w", err)
	}
	return &Gate{
		client: client, dynamicClient: dynamicClient, objects: newStore(),
		pods: pods, nodes: nodes.Lister(), nodesSynced: nodes.Informer().HasSyncedChecker(), claims: claims,
	}, nil
}

// Run admits groups until ctx ends. Only the leader may call it, and only once.
func (g *Gate) Run(ctx context.Context) {
	logger := klog.FromContext(ctx).WithName("quotagate")
	ctx = klog.NewContext(ctx, logger)
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](batchPeriod, maxRetryDelay))
	defer queue.ShutDown()
	wake := func(namespace string) { queue.AddAfter(namespace, batchPeriod) }
	wakeIfGated := func(namespace string) {
		if g.objects.isGated(namespace) {
			wake(namespace)
		}
	}

	registration, err := g.pods.AddEventHandler(podHandler(wakeIfGated))
	if err != nil {
		logger.Error(err, "The ResourceQuota gate is off: pods cannot be watched")
		return
	}
	defer func() {
		if err := g.pods.RemoveEventHandler(registration); err != nil {
			logger.Error(err, "Could not stop watching pods")
		}
	}()
	wakeAll := func() {
		for _, namespace := range g.objects.namespaces() {
			wake(namespace)
		}
	}
	claimsSynced, err := g.claims.watch(wakeIfGated, wakeAll)
	if err != nil {
		logger.Error(err, "The ResourceQuota gate is off: DRA claims cannot be watched")
		return
	}
	// A decision on part of the objects would end admissions that are still in use.
	watches := []<-chan struct{}{g.watchQuotas(ctx, wake)}
	for _, kind := range dialect.Kinds {
		if kind.Gated {
			watches = append(watches, g.watchGroups(ctx, kind, wake))
		}
	}
	for _, settled := range watches {
		<-settled
	}
	if !cache.WaitFor(ctx, "", append(claimsSynced, g.pods.HasSyncedChecker(), g.nodesSynced)...) {
		return
	}

	var running sync.WaitGroup
	running.Go(func() { g.followQueues(ctx, wake) })
	for range workers {
		running.Go(func() {
			for g.serveNext(ctx, queue) {
			}
		})
	}
	<-ctx.Done()
	queue.ShutDown()
	running.Wait()
}

func (g *Gate) serveNext(ctx context.Context, queue workqueue.TypedRateLimitingInterface[string]) bool {
	namespace, shutDown := queue.Get()
	if shutDown {
		return false
	}
	defer queue.Done(namespace)
	if ctx.Err() != nil {
		return false
	}
	next, err := g.sync(ctx, namespace)
	if err != nil {
		if queue.NumRequeues(namespace) == 0 && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Could not admit groups, and will keep trying", "namespace", namespace)
		}
		queue.AddRateLimited(namespace)
		return true
	}
	queue.Forget(namespace)
	if !next.IsZero() {
		queue.AddAfter(namespace, time.Until(next))
	}
	return true
}

func (g *Gate) watchQuotas(ctx context.Context, wake func(namespace string)) <-chan struct{} {
	return watch.Optional[v1.ResourceQuota]{
		Client:   g.dynamicClient,
		Resource: v1.SchemeGroupVersion.WithResource("resourcequotas"),
		Without:  "admitting gangs to ResourceQuotas one at a time",
		Set: func(quota *v1.ResourceQuota, _ bool) {
			g.objects.setQuota(quota)
			wake(quota.Namespace)
		},
		Delete: func(name cache.ObjectName) {
			g.objects.deleteQuota(name)
			wake(name.Namespace)
		},
	}.Start(ctx)
}

// toNamespace makes a handler that passes on an object's namespace.
func toNamespace(changed func(namespace string)) func(any) {
	return func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			changed(name.Namespace)
		}
	}
}

// podHandler passes on the namespace of each pod whose change may alter a decision.
func podHandler(changed func(namespace string)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    toNamespace(changed),
		DeleteFunc: toNamespace(changed),
		UpdateFunc: func(oldObject, newObject any) {
			// A resize or a change of scope also changes the quota's status, which has its own event.
			before, after := oldObject.(*v1.Pod), newObject.(*v1.Pod)
			if before.UID != after.UID || before.Spec.NodeName != after.Spec.NodeName ||
				!before.DeletionTimestamp.Equal(after.DeletionTimestamp) || groupOf(before) != groupOf(after) ||
				len(before.Status.ResourceClaimStatuses) != len(after.Status.ResourceClaimStatuses) {
				changed(after.Namespace)
			}
		},
	}
}
