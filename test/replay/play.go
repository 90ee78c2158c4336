package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/minheap"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/simulation"
)

const (
	progressEvery = 12 * time.Hour
	// A job that has not started after stuckAfter on an empty cluster never will.
	stuckAfter = 24 * time.Hour
	// retryAllAfter is kube-scheduler's default.
	retryAllAfter = 5 * time.Minute
)

// player is the users and the kubelets. It makes one change at a time, and lets the scheduler finish with each.
type player struct {
	jobs          []*job
	nodes         int
	noLimits      bool
	config        []byte
	schedulerName string
	progress      io.Writer

	cluster *simulation.Cluster
	// The trace's clock shows first at the simulated time began.
	began time.Time
	first int64

	// mutex guards the jobs and all below, against the scheduler's goroutines.
	mutex   sync.Mutex
	byPod   map[string]*job
	podsOf  map[*job][]string
	running minheap.Heap[*job]
	started int
	// news signals that a job has started.
	news chan struct{}
}

// play returns once every job has started.
func (p *player) play(t *testing.T, cluster *simulation.Cluster) error {
	line := slices.SortedStableFunc(slices.Values(p.jobs), func(a, b *job) int { return cmp.Compare(a.submit, b.submit) })
	p.cluster, p.first, p.byPod, p.podsOf, p.news = cluster, line[0].submit, map[string]*job{}, map[*job][]string{}, make(chan struct{}, 1)
	p.running.Less = func(a, b *job) bool { return a.start+a.duration < b.start+b.duration }
	for i := range p.nodes {
		cluster.Node(fmt.Sprint("node-", i), with.GPUs(gpusPerNode))
	}
	cluster.Pods.OnBind, cluster.Pods.OnPatch, cluster.Pods.OnEvict = p.noteBind, p.noteEstimate, p.noteEviction
	cluster.Start(simulation.Options{Config: p.config, RetryAllAfter: retryAllAfter})
	simulation.Pass(time.Minute)
	if t.Failed() {
		return errors.New("the scheduler did not start")
	}

	p.began = time.Now()
	reported, lastChange := p.began, p.began
	for submitted := 0; ; {
		simulation.Pass(0)
		ending, started := p.state()
		due := lastChange.Add(stuckAfter)
		switch {
		case started == len(line):
			return nil
		case time.Since(reported) >= progressEvery:
			reported = time.Now()
			fmt.Fprintf(p.progress, "day %.1f: %d of %d jobs have started, and %d wait\n", time.Since(p.began).Hours()/24, started, len(line), submitted-started)
			cluster.Forget(0)
		}
		ends := ending != nil && (submitted == len(line) || ending.start+ending.duration <= line[submitted].submit)
		if ends {
			due = p.timeOf(ending.start + ending.duration)
		} else if submitted < len(line) {
			due = p.timeOf(line[submitted].submit)
		}
		switch {
		case time.Now().Before(due):
			p.await(due)
			continue
		case ends:
			p.end()
		case submitted < len(line):
			p.submit(line[submitted], submitted)
			submitted++
		default:
			return fmt.Errorf("%d jobs never start with this configuration", len(line)-started)
		}
		lastChange = time.Now()
	}
}

func (p *player) timeOf(second int64) time.Time {
	return p.began.Add(time.Duration(second-p.first) * time.Second)
}

// secondOf rounds up.
func (p *player) secondOf(at time.Time) int64 {
	return p.first + int64((at.Sub(p.began)+time.Second-1)/time.Second)
}

// state returns the job that ends next, or nil.
func (p *player) state() (ending *job, started int) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.running.Len() > 0 {
		ending = p.running.Top()
	}
	return ending, p.started
}

func (p *player) await(due time.Time) {
	timer := time.NewTimer(time.Until(due))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-p.news:
	}
}

// submit names pods by a number, because an id may be any text.
func (p *player) submit(j *job, number int) {
	name := fmt.Sprint("job-", number)
	options := []with.PodOption{with.GPUs(min(j.gpus, gpusPerNode)), with.Scheduler(p.schedulerName)}
	if j.pods() > 1 {
		options = append(options, with.Gang(name), with.MinMember(j.pods()))
	}
	if j.limit > 0 && !p.noLimits {
		options = append(options, with.TimeLimit(fmt.Sprint(j.limit, "s")))
	}
	for i := range j.pods() {
		pod := fmt.Sprint(name, "-", i)
		p.mutex.Lock()
		p.byPod[pod], p.podsOf[j] = j, append(p.podsOf[j], pod)
		p.mutex.Unlock()
		p.cluster.Pod(pod, options...)
	}
}

func (p *player) end() {
	p.mutex.Lock()
	pods := p.podsOf[p.running.Pop()]
	p.mutex.Unlock()
	for _, pod := range pods {
		p.cluster.Pods.Remove(pod)
		simulation.Pass(0)
	}
}

func (p *player) noteBind(pod *v1.Pod, _ map[string]*v1.Pod) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	j := p.byPod[pod.Name]
	if j.nodes = append(j.nodes, pod.Spec.NodeName); len(j.nodes) < j.pods() {
		return
	}
	j.start = p.secondOf(time.Now())
	p.started++
	p.running.Push(j)
	select {
	case p.news <- struct{}{}:
	default:
	}
}

func (p *player) noteEstimate(pod *v1.Pod) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if j, told := p.byPod[pod.Name], diagnosis.Stored(pod); j.estimate == 0 && told != nil && !told.Start.IsZero() {
		j.estimate = p.secondOf(told.Start)
	}
}

func (p *player) noteEviction(pod *v1.Pod) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	j := p.byPod[pod.Name]
	j.evicted = cmp.Or(j.evicted, p.secondOf(time.Now()))
}
