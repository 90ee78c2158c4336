package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/policy/load"
)

const (
	fetchTimeout     = 10 * time.Second
	firstPollTimeout = 5 * time.Second
	// maxRetryInterval lets a source that comes late be found soon, whatever the interval.
	maxRetryInterval = 15 * time.Second
	// minExpiryGap batches readings that go stale at about the same time.
	minExpiryGap = 250 * time.Millisecond
)

// Options configure a Poller.
type Options struct {
	Source           Source
	Nodes            coreinformers.NodeInformer
	Interval, MaxAge time.Duration
	// Profile labels the metrics.
	Profile string
	// Changed is called after the readings have changed.
	Changed func()
}

// Poller keeps the current readings. It drops each as it goes stale, so its readers need no clock.
type Poller struct {
	options Options
	nodes   corelisters.NodeLister
	synced  cache.InformerSynced

	current atomic.Pointer[load.Readings]
	settled atomic.Bool
	polled  chan struct{}
	awaited sync.Once

	// Only Run touches these.
	started  time.Time
	last     [len(load.Resources)]map[string]load.Reading
	lastPoll problems
	reported problems
}

// NewPoller must be called before the informer's factory starts.
func NewPoller(options Options) *Poller {
	registerMetrics()
	p := &Poller{options: options, nodes: options.Nodes.Lister(), synced: options.Nodes.Informer().HasSynced, polled: make(chan struct{})}
	p.current.Store(&load.Readings{})
	return p
}

// Readings returns the readings that are not stale.
func (p *Poller) Readings() load.Readings { return *p.current.Load() }

// AwaitFirstPoll returns once the first poll has ended, well or badly, or
// firstPollTimeout after it was first called.
func (p *Poller) AwaitFirstPoll(ctx context.Context) {
	p.awaited.Do(func() {
		select {
		case <-p.polled:
		case <-ctx.Done():
		case <-time.After(firstPollTimeout):
		}
	})
}

// Settled reports whether a node without a reading truly has none: the source
// has answered, or whatever an earlier process had read would be stale by now.
func (p *Poller) Settled() bool { return p.settled.Load() }

// Run polls until ctx ends.
func (p *Poller) Run(ctx context.Context) {
	if !cache.WaitForCacheSync(ctx.Done(), p.synced) {
		return
	}
	p.started = time.Now()
	// Fetching runs apart, so that readings go stale on time while a source hangs.
	fetched := make(chan answers)
	var fetching sync.WaitGroup
	defer fetching.Wait()
	fetching.Go(func() { p.fetchEvery(ctx, fetched) })

	polled := sync.OnceFunc(func() { close(p.polled) })
	var expiry <-chan time.Time
	for {
		var poll *answers
		select {
		case <-ctx.Done():
			return
		case all := <-fetched:
			poll = &all
		case <-expiry:
		}
		nodes, _ := p.nodes.List(labels.Everything()) // A lister does not fail.
		if poll != nil {
			p.absorb(*poll, nodes)
		}
		expiry = time.After(max(p.publish(klog.FromContext(ctx), nodes, time.Now()), minExpiryGap))
		polled()
	}
}

func (p *Poller) fetchEvery(ctx context.Context, fetched chan<- answers) {
	for {
		began := time.Now()
		limited, cancel := context.WithTimeout(ctx, fetchTimeout)
		all := p.options.Source.fetch(limited)
		cancel()
		if ctx.Err() != nil {
			return
		}
		pause := p.options.Interval
		if all[load.CPU].err != nil && all[load.Memory].err != nil {
			pause = min(pause, maxRetryInterval)
		}
		select {
		case <-ctx.Done():
			return
		case fetched <- all:
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause - time.Since(began)):
		}
	}
}

// absorb replaces the readings of each resource that got an answer. After a
// failure the old ones stay until they are stale.
func (p *Poller) absorb(all answers, nodes []*v1.Node) {
	found := problems{}
	directory := newDirectory(nodes)
	for _, r := range load.Resources {
		if err := all[r].err; err != nil {
			if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
				err = fmt.Errorf("the reply is larger than %d MiB", tooLarge.Limit>>20)
			}
			found.add(failed, string(r.Name()), err.Error())
			continue
		}
		if len(all[r].samples) == 0 && len(nodes) > 0 {
			found.add(empty, string(r.Name()), "")
		}
		p.last[r] = directory.match(r, all[r].samples, found)
	}
	for _, node := range nodes {
		_, errs := load.Limits{}.On(node)
		for _, err := range errs {
			found.add(badAnnotation, node.Name+" "+err.Error(), "")
		}
	}
	p.lastPoll = found
}

// publish shares the readings that are fresh at now, and returns the time until the first goes stale.
func (p *Poller) publish(logger klog.Logger, nodes []*v1.Node, now time.Time) time.Duration {
	found := maps.Clone(p.lastPoll)
	readings := make(load.Readings, len(nodes))
	untilStale := p.options.MaxAge
	var oldest time.Duration
	for _, node := range nodes {
		var fresh load.NodeReadings
		for _, r := range load.Resources {
			reading, ok := p.last[r][node.Name]
			age := now.Sub(reading.Taken)
			if ok {
				oldest = max(oldest, age)
			}
			switch {
			case ok && age.Abs() < p.options.MaxAge:
				fresh[r] = reading
				untilStale = min(untilStale, p.options.MaxAge-age)
			case ok:
				found.add(stale, node.Name, "taken at "+reading.Taken.UTC().Format(time.RFC3339))
			case !found.explains(r, node.Name):
				found.add(missing, node.Name, "")
			}
		}
		if fresh != (load.NodeReadings{}) {
			readings[node.Name] = fresh
		}
	}
	if !maps.Equal(readings, p.Readings()) {
		p.current.Store(&readings)
		p.options.Changed()
	}
	if len(found[failed]) == 0 || now.Sub(p.started) >= p.options.MaxAge {
		p.settled.Store(true)
	}
	nodesRead.WithLabelValues(p.options.Profile).Set(float64(len(readings)))
	oldestReading.WithLabelValues(p.options.Profile).Set(oldest.Seconds())
	found.report(logger, p.options.Profile, p.reported)
	p.reported = found
	return untilStale
}
