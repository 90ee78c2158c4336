package scheduler

import (
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/scheduler/adapter"
	"muster.dev/muster/pkg/scheduler/binder"
	"muster.dev/muster/pkg/scheduler/pending"
	"muster.dev/muster/pkg/scheduler/planner"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/preemptor"
	"muster.dev/muster/pkg/scheduler/preemptor/evict"
	"muster.dev/muster/pkg/scheduler/status"
	"muster.dev/muster/pkg/scheduler/ungate"
	"muster.dev/muster/pkg/scheduler/wake"
)

// Attach builds the parts, and takes over kube-scheduler's queue and its choice of nodes. Call it before the informers start.
func (s *Scheduler) Attach(sched *adapter.KubeScheduler, options Options) error {
	frameworks, err := adapter.Frameworks(sched)
	if err != nil {
		return err
	}
	placements, err := s.readProfiles(frameworks, options)
	if err != nil {
		return err
	}
	if err := s.buildQueue(frameworks, options); err != nil {
		return err
	}
	// All profiles share the client, the informers and the snapshot.
	first := s.profiles[options.Config.Profiles[0].SchedulerName]
	shared := frameworks[first.Name]
	s.ledger.Quotas.GPUs = first.Evictions.GPUResources
	client, pods := shared.ClientSet(), shared.SharedInformerFactory().Core().V1().Pods().Lister()
	budgets := shared.SharedInformerFactory().Policy().V1().PodDisruptionBudgets().Lister()

	s.cluster = placement.NewCluster(shared.MutableSnapshotSharedLister(), s.ledger)
	s.claims = &claims{scheduler: s, client: client, lease: options.Lease}
	s.holds = &holds{Book: hold.NewBook(s.cluster, s.ledger.Quotas), scheduler: s}
	s.planner = planner.New(planner.Snapshot{Cluster: s.cluster, Ledger: s.ledger, Holds: s.holds.Book,
		Budgets: func() []*policyv1.PodDisruptionBudget {
			all, _ := budgets.List(labels.Everything()) // an informer's store cannot fail
			return all
		}}, placements)

	gauges := &gauges{cluster: s.cluster, quotas: s.ledger.Quotas, devices: s.ledger.Devices, gpuTime: s.ledger.GPUTime, gpus: first.Evictions.GPUResources}
	s.status = status.NewWriter(s.ctx, status.Options{Client: client, Dynamic: options.Dynamic, Lister: pods, Traffic: s.traffic, Shortage: options.QuotaShortage,
		AllowanceOptions: status.AllowanceOptions{Holds: s.holds.Book, Nodes: s.cluster.Objects, TurnsDue: s.queue.TurnsDue},
		ObjectOptions:    status.ObjectOptions{Logger: s.logger(), Inbox: s.inbox, Ledger: s.ledger, Waiting: s.queue.Workloads(), Ours: s.profiles.ours, OnQueues: gauges.publishQueues}})
	s.WhileLeading(s.status.Run)
	s.queueRoom.Enforced = s.profiles.obeyQueues()
	s.volcano = newVolcanoGroups(s, shared.SharedInformerFactory())
	gates := &ungate.Remover{Client: client, Pods: shared.SharedInformerFactory().Core().V1().Pods(), Ours: s.profiles.ours, Recorder: s.status.Events.Recorder(first.Name)}
	s.WhileLeading(gates.Run)
	s.binder = binder.New(binder.Options{Logger: s.logger(), Ledger: s.ledger, Pods: s.pods, Status: s.status.Pods, Client: client, Lister: pods, Traffic: s.traffic,
		Forget: func(pod *v1.Pod) error { return s.adapter.Forget(pod) }})
	jobs := evict.NewJobs(options.Dynamic)
	s.preemptor = preemptor.New(s.ctx, preemptor.Options{Ledger: s.ledger, Inbox: s.inbox, Client: client, Traffic: s.traffic,
		Events: s.status.Events, Status: s.status.Pods, First: first, Lease: options.Lease, Recall: s.binder.Recall, OnSpared: s.holds.wakeAllHolders,
		Profiles: s.profiles, Jobs: jobs})

	events := observer{s}
	loop := &loop{Scheduler: s, gauges: gauges, recount: recount{events: events, pods: pods}, retryAllAfter: options.RetryAllAfter}
	s.adapter = adapter.Attach(s.logger(), sched, adapter.Options{Inbox: s.inbox, Observer: events, Next: loop.next, Bind: s.binder.Bind,
		HeldOn: s.cluster.HeldOn, IsBarrier: s.profiles.isBarrier, Recorder: s.status.Events.Recorder, Lease: options.Lease, Stop: s.host.stop})
	loop.sources, err = watchSources(events, shared, options.Dynamic, jobs)
	if err != nil {
		return err
	}
	s.host.runServices(s.ctx)
	go loop.standBy()
	return nil
}

// readProfiles finds each profile's hooks, and returns what placement needs to know of it.
func (s *Scheduler) readProfiles(frameworks map[string]framework.Framework, options Options) (map[string]*placement.Profile, error) {
	s.profiles = profiles{}
	s.ledger.MembershipOf = s.profiles.membershipOf
	placements := map[string]*placement.Profile{}
	for _, configured := range options.Config.Profiles {
		name, own := configured.SchedulerName, frameworks[configured.SchedulerName]
		plugins := s.host.plugins.Enabled(own)
		profile, err := hooks.NewProfile(name, plugins, options.Evictions[name])
		if err == nil && profile.Queues != nil {
			err = profile.Queues.UseLedger(s.ledger)
		}
		if err != nil {
			return nil, err
		}
		if profile.Gangs != nil {
			s.ledger.PriorityClasses.Allow(profile.Gangs.GroupPriorityClasses()...)
		}
		s.profiles[name] = profile
		traits := adapter.TraitsOf(own, configured.PluginConfig, plugins)
		if traits.PlansDevices, err = adapter.StandInForDevices(own); err != nil {
			return nil, err
		}
		placements[name] = placement.NewProfile(own, traits, ptr.Deref(options.Config.PercentageOfNodesToScore, 0))
	}
	return placements, nil
}

func (s *Scheduler) buildQueue(frameworks map[string]framework.Framework, options Options) error {
	hints, gates := wake.Hints{}, map[string][]fwk.PreEnqueuePlugin{}
	for name, own := range frameworks {
		gates[name] = own.PreEnqueuePlugins()
		if err := hints.Add(s.ctx, name, own.EnqueueExtensions()); err != nil {
			return err
		}
	}
	s.pods = pending.NewPods(s.ctx, s.ledger, pending.PodOptions{Gates: gates, Hints: hints,
		Delay: func(pod *v1.Pod) time.Duration {
			return dialect.GroupDelay(pod, s.status.Objects.Has(dialect.VolcanoQueues))
		},
		InitialBackoff: time.Duration(options.Config.PodInitialBackoffSeconds) * time.Second,
		MaxBackoff:     time.Duration(options.Config.PodMaxBackoffSeconds) * time.Second})
	s.queue = pending.NewQueue(s.logger(), s.inbox, s.ledger, s.pods, hints.OnlyOfNodes(names.DynamicResources))
	return nil
}
