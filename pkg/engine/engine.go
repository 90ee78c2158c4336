// Package engine decides what is placed, held and evicted, for all profiles.
//
// One goroutine, the scheduler's own, owns all of its state. Everything else
// posts to an inbox that it reads between decisions, so a decision sees the
// ledger and the scheduler's snapshot at one and the same moment. It decides
// once for a whole gang, then hands each member, with its node, to
// kube-scheduler's cycle, which checks, reserves and binds it.
package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/order"
	"muster.dev/muster/pkg/scheduler/metrics"
	"muster.dev/muster/pkg/scheduler/pending/wake"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/planner/preempt"
	"muster.dev/muster/pkg/scheduler/preemptor/evict"
	report "muster.dev/muster/pkg/scheduler/status"
)

// Engine is made before the plugins, which register with it, and attached to the scheduler after.
type Engine struct {
	ctx    context.Context
	stop   context.CancelFunc
	logger klog.Logger
	hosting

	inbox inbox
	// turn passes the state from the standby's goroutine to the scheduler's.
	turn  sync.Mutex
	leads bool
	// synced has one wait for each source of events. All end before the first decision.
	synced []func(context.Context)

	options  Options
	profiles map[string]*profile
	cache    schedulercache.Cache
	snapshot *schedulercache.Snapshot
	pods     corelisters.PodLister

	ledger  *ledger.Ledger
	cluster *placement.Cluster
	holds   *hold.Book
	finder  *preempt.Finder

	jobs    map[*ledger.Work]*job
	waiters map[*ledger.Pod]*waiter
	line    *order.Line[*job]
	sleep   sleep
	gated   *wake.Index[*ledger.Pod]
	// verdicts remembers failures until anything changes.
	verdicts map[verdictKey]*verdict
	// deciding is the attempt in progress, and batch the decision being carried out.
	deciding    *attempt
	batch       *batch
	reservation *reservation
	failedBinds []failedBind
	recount     recount
	// unsettled means that the ledger or the snapshot has changed since the last sync.
	unsettled    bool
	changedNodes []string

	traffic     *report.Traffic
	events      *report.Events
	conditions  *report.Pods
	statuses    statuses
	queueSeries metrics.QueueSeries
	evictor     *evict.Evictor
}

// Options are the parts of the scheduler's configuration that the engine obeys.
type Options struct {
	Config *schedulerconfig.KubeSchedulerConfiguration
	// RetryAllAfter is how long work may sleep with no event that concerns it.
	RetryAllAfter time.Duration
	Dynamic       dynamic.Interface
	// QuotaShortage names a ResourceQuota that has no room for one more such pod, or returns "".
	QuotaShortage func(namespace string, request v1.ResourceList) string
}

type contextKey struct{}

// New returns an engine that lives until ctx ends, and the context to build the scheduler with.
func New(ctx context.Context) (*Engine, context.Context) {
	e := &Engine{logger: klog.FromContext(ctx), profiles: map[string]*profile{}, jobs: map[*ledger.Work]*job{}, waiters: map[*ledger.Pod]*waiter{}}
	metrics.Register()
	e.inbox.signal = make(chan struct{}, 1)
	e.initHosting()
	e.ctx, e.stop = context.WithCancel(ctx)
	return e, hooks.NewContext(context.WithValue(ctx, contextKey{}, e), e)
}

// FromContext returns the engine to a plugin's constructor.
func FromContext(ctx context.Context) (*Engine, error) {
	if e, ok := ctx.Value(contextKey{}).(*Engine); ok {
		return e, nil
	}
	return nil, errors.New("this plugin works only in a scheduler made by muster.dev/muster/pkg/app.NewCommand")
}

// Attach takes over the scheduler's queue and its choice of nodes. Call it before the informers start.
func (e *Engine) Attach(sched *scheduler.Scheduler, options Options) error {
	e.options, e.cache = options, cacheTap{Cache: sched.Cache, engine: e}
	deviceClasses, err := e.readProfiles(sched)
	if err != nil {
		return err
	}
	hints, err := wake.HintsOf(e.ctx, sched.Profiles)
	if err != nil {
		return err
	}
	// All profiles share the client, the informers and the snapshot.
	shared := sched.Profiles[options.Config.Profiles[0].SchedulerName]
	informers := shared.SharedInformerFactory()
	e.snapshot = shared.MutableSnapshotSharedLister().(*schedulercache.Snapshot)
	e.pods = informers.Core().V1().Pods().Lister()

	e.ledger = ledger.New(deviceClasses)
	e.ledger.InGangs = e.inGangs
	e.cluster = placement.NewCluster(e.snapshot, e.ledger.Quotas)
	e.holds = hold.NewBook(e.cluster, e.ledger.Quotas)
	e.finder = &preempt.Finder{Cluster: e.cluster, Ledger: e.ledger, Holds: e.holds, Budgets: informers.Policy().V1().PodDisruptionBudgets().Lister()}
	e.line = order.New[*job](e.ledger.Quotas)
	e.sleep, e.gated = newSleep(hints), wake.NewIndex[*ledger.Pod](hints)

	e.traffic = report.NewTraffic()
	e.events = report.NewEvents(shared.ClientSet(), e.traffic)
	e.conditions = report.NewPods(e.ctx, shared.ClientSet(), e.pods, e.events, e.traffic)
	e.statuses = newStatuses(report.NewStatuses(e.ctx, options.Dynamic, e.traffic))
	e.evictor = evict.New(shared.ClientSet(), e.traffic.NoteEviction)

	e.intercept(sched)
	if err := e.watch(shared); err != nil {
		return err
	}
	e.runHosted(e.ctx)
	go e.standBy()
	return nil
}

// intercept puts the engine between kube-scheduler and its cache, queue and cycle.
func (e *Engine) intercept(sched *scheduler.Scheduler) {
	queue := queueTap{SchedulingQueue: sched.SchedulingQueue, engine: e}
	sched.Cache, sched.SchedulingQueue = e.cache, queue
	sched.NextEntity, sched.SchedulePod, sched.FailureHandler = e.nextEntity, e.confirmNode, e.onFailure
	for name, own := range sched.Profiles {
		own.SetPodNominator(queue)
		own.SetPodActivator(queue)
		sched.Profiles[name] = e.newCycle(own)
	}
}
