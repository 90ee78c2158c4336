// Package whatif runs the real scheduler on a copy of a cluster, and reports what it did.
package whatif

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"muster.dev/muster/pkg/app"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/dump"
)

const (
	pollInterval     = 200 * time.Millisecond
	progressInterval = 2 * time.Second
	// The run ends when no pod has changed for calm, which outlasts the scheduler's short delays.
	// While a pod has no answer it takes patience.
	calm     = 4 * time.Second
	patience = time.Minute
)

// Options says how the scheduler runs.
type Options struct {
	// Config is a KubeSchedulerConfiguration, or empty.
	Config string
	// Progress gets a line now and then.
	Progress io.Writer
	// KeepLog suits a process that runs nothing else. See controlplane.Options.
	KeepLog bool
}

// Run loads the objects into a control plane of its own, and schedules until nothing changes. It changes the objects.
func Run(ctx context.Context, objects []dump.Object, options Options) (report *Report, err error) {
	items, skipped, err := choose(objects)
	if err != nil {
		return nil, err
	}
	items = dropEnded(items, skipped)
	progress := &progress{out: term.New(options.Progress)}
	profiles, err := profileNames(options.Config, progress.out)
	if err != nil {
		return nil, err
	}
	progress.now("Starting a control plane for %s.", term.Count(len(items), "object"))
	cluster, err := sandbox.Start(ctx, sandbox.Options{Options: controlplane.Options{
		SkipOpenAPI: true, KeepLog: options.KeepLog, APIServerFlags: []string{"--allow-privileged=true"},
	}, Controllers: []controlplane.Controller{controlplane.ResourceQuotas}})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()

	progress.last = time.Now() // a small dump is loaded without a word
	if err := (&loader{Cluster: cluster, profiles: profiles, progress: progress}).load(ctx, items); err != nil {
		return nil, err
	}
	// The scheduler meets all the work at once, so that the order of loading decides nothing.
	r := &run{Cluster: cluster, progress: progress}
	if slices.ContainsFunc(items, func(i item) bool { return i.workload || i.is("DeviceClass") }) {
		if err := cluster.StartControllers(ctx, controlplane.Jobs, controlplane.Deployments, controlplane.ResourceClaims); err != nil {
			return nil, err
		}
	}
	if err := r.settle(ctx); err != nil {
		return nil, err
	}
	before := cluster.Kubelet.Pods()
	if r.scheduler, err = cluster.StartScheduler(ctx, sandbox.SchedulerOptions{Config: options.Config}); err != nil {
		return nil, err
	}
	if err := r.settle(ctx); err != nil {
		return nil, err
	}
	r.scheduler.Stop()
	return r.report(ctx, before, skipped)
}

// dropEnded leaves out the pods that hold no room for long. Those that succeeded stay, as gangs count them.
func dropEnded(items []item, skipped map[string]int) []item {
	return slices.DeleteFunc(items, func(i item) bool {
		switch {
		case !i.is("Pod"):
			return false
		case i.GetDeletionTimestamp() != nil:
			skipped["terminating Pod"]++
		case i.text("status", "phase") == string(v1.PodFailed):
			skipped["failed Pod"]++
		default:
			return false
		}
		return true
	})
}

// profileNames also checks the configuration, before the load takes its time, and shows the warnings that only the scheduler's log would have.
func profileNames(config string, out *term.Printer) ([]string, error) {
	if config == "" {
		return []string{v1.DefaultSchedulerName}, nil
	}
	configuration, warnings, err := app.ReadConfig([]byte(config))
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		out.Paragraph(term.Yellow, "Warning: the scheduler's configuration: "+warning)
	}
	var names []string
	for _, profile := range configuration.Profiles {
		names = append(names, profile.SchedulerName)
	}
	return names, nil
}

type run struct {
	*sandbox.Cluster
	scheduler *sandbox.Scheduler
	progress  *progress
}

// settle returns when the pods have stopped changing.
func (r *run) settle(ctx context.Context) error {
	var last string
	changed := time.Now()
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		if r.scheduler != nil && r.scheduler.Err() != nil {
			return false, fmt.Errorf("the scheduler failed: %w", r.scheduler.Err())
		}
		pods := r.Kubelet.Pods()
		var newest string
		var waiting, busy int
		for _, pod := range pods {
			newest = max(newest, fmt.Sprintf("%20s", pod.ResourceVersion))
			unbound := pod.Spec.NodeName == "" && !snapshot.Finished(pod)
			if unbound {
				waiting++
			}
			unanswered := r.scheduler != nil && len(pod.Spec.SchedulingGates) == 0 &&
				(sandbox.Condition(pod, v1.PodScheduled).Reason == "" || pod.Status.NominatedNodeName != "")
			if pod.DeletionTimestamp != nil || unbound && unanswered {
				busy++
			}
		}
		if state := fmt.Sprint(len(pods), newest); state != last {
			last, changed = state, time.Now()
			if r.scheduler != nil {
				r.progress.now("Scheduling: %d of %s wait.", waiting, term.Count(len(pods), "pod"))
			}
		}
		if quiet := time.Since(changed); quiet < calm || busy > 0 && quiet < patience {
			return false, nil
		}
		// On a slow machine the cache may be what is quiet.
		list, err := r.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return false, err
		}
		stored := len(list.Items)
		if list.RemainingItemCount != nil {
			stored += int(*list.RemainingItemCount)
		}
		return stored == len(pods), nil
	})
}

// progress writes a line if the last was long enough ago.
type progress struct {
	out   *term.Printer
	mutex sync.Mutex
	last  time.Time
}

func (p *progress) now(format string, args ...any) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if time.Since(p.last) >= progressInterval {
		p.last = time.Now()
		p.out.Paragraph(term.Faint, fmt.Sprintf(format, args...))
	}
}
