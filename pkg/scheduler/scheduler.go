// Package scheduler is the loop that places, holds and evicts for all profiles.
//
// One goroutine, kube-scheduler's own, owns all of its state. Everything else
// posts to an inbox that it reads between decisions, so a decision sees the
// ledger and kube-scheduler's snapshot at one and the same moment.
//
// The loop is in loop.go. review.go puts a workload into the line, and turn.go
// has the planner decide on it and carries that decision out.
package scheduler

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/klog/v2"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/adapter"
	"muster.dev/muster/pkg/scheduler/binder"
	"muster.dev/muster/pkg/scheduler/inbox"
	"muster.dev/muster/pkg/scheduler/lease"
	"muster.dev/muster/pkg/scheduler/metrics"
	"muster.dev/muster/pkg/scheduler/pending"
	"muster.dev/muster/pkg/scheduler/planner"
	"muster.dev/muster/pkg/scheduler/planner/placement"
	"muster.dev/muster/pkg/scheduler/preemptor"
	"muster.dev/muster/pkg/scheduler/quotagate/queueroom"
	"muster.dev/muster/pkg/scheduler/status"
	"muster.dev/muster/pkg/scheduler/traffic"
)

// Scheduler is made before the plugins, whose host it is, and attached to kube-scheduler after them.
type Scheduler struct {
	ctx   context.Context
	inbox *inbox.Inbox
	host  *host

	// What is known.
	profiles profiles
	ledger   *ledger.Ledger
	cluster  *placement.Cluster
	holds    *holds
	claims   *claims

	// The parts.
	adapter   *adapter.Adapter
	pods      *pending.Pods
	queue     *pending.Queue
	planner   *planner.Planner
	binder    *binder.Binder
	preemptor *preemptor.Preemptor
	status    *status.Writer
	estimates *estimates
	traffic   *traffic.Traffic
	queueRoom *queueroom.Room
	volcano   *volcanoGroups
}

// Options are the parts of the configuration that the scheduler obeys, and what it needs beside kube-scheduler's clients.
type Options struct {
	Config *schedulerconfig.KubeSchedulerConfiguration
	// Evictions has GPUPreemption's arguments by profile. They hold also where that plugin is off.
	Evictions map[string]*config.GPUPreemptionArgs
	// RetryAllAfter is how long work may sleep with no event that concerns it.
	RetryAllAfter time.Duration
	Dynamic       dynamic.Interface
	// Lease is nil without leader election.
	Lease *lease.Fence
	// QuotaShortage may be nil.
	QuotaShortage status.QuotaShortage
}

// New returns a scheduler that lives until ctx ends, and the context to build kube-scheduler with.
func New(ctx context.Context) (*Scheduler, context.Context) {
	metrics.Register()
	own, stop := context.WithCancel(ctx)
	s := &Scheduler{ctx: own, inbox: inbox.New(own), ledger: ledger.New(), traffic: traffic.New()}
	s.ledger.Devices.UseFeatures(adapter.AllocatorFeatures())
	s.estimates = &estimates{Scheduler: s, told: map[*ledger.Pod]diagnosis.Estimate{}}
	s.host, s.queueRoom = newHost(s, stop), queueroom.New(s.inbox, s.ledger)
	return s, hooks.NewContext(ctx, s.host)
}

// Host is what plugins get from their context.
func (s *Scheduler) Host() hooks.Host { return s.host }

// FindHooks lets the scheduler see the plugins that kube-scheduler builds from a registry. Call it once the registry is complete.
func (s *Scheduler) FindHooks(registry frameworkruntime.Registry) { s.host.plugins.Record(registry) }

// WhileLeading has work that writes run once this process leads, until it stops. Call it before Attach.
func (s *Scheduler) WhileLeading(run func(context.Context)) {
	s.host.whileLeading = append(s.host.whileLeading, run)
}

// SetAdmitted passes on the ResourceQuota gate's word on a group, or nil when the group is gone. Any goroutine may call it.
func (s *Scheduler) SetAdmitted(key gang.Key, uid types.UID, admitted *bool) {
	s.inbox.Post(func() { s.status.Objects.SetAdmitted(key, uid, admitted) })
}

// QueueRoom tells the ResourceQuota gate which groups' queues are full.
func (s *Scheduler) QueueRoom() *queueroom.Room { return s.queueRoom }

func (s *Scheduler) logger() klog.Logger { return klog.FromContext(s.ctx) }

// profiles has the hooks of each profile, by name.
type profiles map[string]*hooks.Profile

func (p profiles) ours(pod *v1.Pod) bool { return p[pod.Spec.SchedulerName] != nil }

// membershipOf reads the gang labels of other schedulers' pods too, because their gangs must not be evicted by halves either.
func (p profiles) membershipOf(pod *v1.Pod) gang.Membership {
	switch profile := p[pod.Spec.SchedulerName]; {
	case profile == nil:
		return gang.Of(pod)
	case profile.Gangs == nil:
		return gang.Membership{Key: gang.LoneKey(pod)}
	default:
		return profile.Gangs.MembershipOf(pod)
	}
}

// isBarrier reports whether a plugin is the one that makes a profile's gangs wait in Permit.
func (p profiles) isBarrier(profile, plugin string) bool {
	gangs := p[profile].Gangs
	return gangs != nil && gangs.Name() == plugin
}

// anyDryRun reports whether some profile evicts nothing.
func (p profiles) anyDryRun() bool {
	for _, profile := range p {
		if profile.Evictions.DryRun {
			return true
		}
	}
	return false
}

func (p profiles) obeyQueues() bool {
	for _, profile := range p {
		if profile.Queues == nil {
			return false
		}
	}
	return true
}
