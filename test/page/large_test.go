package page

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
)

// BenchmarkPage fills a real API server, and times the page at two sizes. Half of the jobs run, and the others wait.
func BenchmarkPage(b *testing.B) {
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			tab, cluster := newBrowser(b), largeCluster(b, nodes)
			began := time.Now()
			tab.open(servePage(b, cluster.AdminKubeconfig) + "#span=6")
			tab.shows("#job-count", "000 jobs")
			opened := time.Since(began)
			tab.screenshot(fmt.Sprint(nodes, "-nodes"))
			for b.Loop() {
				for unit, step := range map[string]string{
					"ms/jobs-scroll": `document.querySelector("#jobs").scrollTop += 700`,
					"ms/map-scroll":  `document.querySelector("#map").scrollTop = i % 2 * 60`,
					"ms/search":      `location.replace("#search=job-" + i)`,
				} {
					b.ReportMetric(evaluate[float64](tab, `(async () => {
						const frames = 30, began = performance.now();
						for (let i = 0; i < frames; i++) { `+step+`; await new Promise(done => requestAnimationFrame(() => setTimeout(done))); }
						document.querySelector("#jobs").scrollTop = 0;
						location.replace("#");
						return (performance.now() - began) / frames;
					})()`), unit)
				}
				began = time.Now()
				late := with.NewPod(fmt.Sprint("late-", began.UnixNano()), with.GPUs(1), with.Priority(10))
				require.NoError(b, cluster.Create(b.Context(), late))
				tab.shows("#jobs", late.Name)
				b.ReportMetric(time.Since(began).Seconds(), "s/change")
				began = time.Now()
				tab.click("#job-rows > *", late.Name)
				tab.shows("#answer", "has waited")
				b.ReportMetric(time.Since(began).Seconds(), "s/why")
			}
			b.ReportMetric(opened.Seconds(), "s/open")
		})
	}
}

// largeCluster has two gangs of two pods for each node. The scheduler has told them why they wait, and has stopped.
func largeCluster(b *testing.B, nodes int) *sandbox.Cluster {
	const queues = 20
	cluster, err := sandbox.Start(b.Context(), sandbox.Options{Options: controlplane.Options{SkipOpenAPI: true}})
	require.NoError(b, err)
	b.Cleanup(func() { assert.NoError(b, cluster.Stop()) })
	for i := range queues {
		require.NoError(b, cluster.Create(b.Context(), with.NewQueue(fmt.Sprint("team-", i), with.Guaranteed(8*nodes/queues))))
	}
	var group errgroup.Group
	group.SetLimit(16)
	for i := range nodes {
		node := fmt.Sprint("node-", i)
		objects := []sandbox.Object{with.NewNode(node, with.GPUs(8), with.Label("block", fmt.Sprintf("block-%02d", i/128)), with.Label("rack", fmt.Sprintf("rack-%03d", i/8)))}
		for member := range 4 {
			job := fmt.Sprint("job-", 2*i+member/2)
			options := []with.PodOption{with.GPUs(4), with.Owner("Job", job), with.MinMember(2), with.Queue(fmt.Sprint("team-", i/40%queues)), with.NeverPreempting(),
				with.TimeLimit(fmt.Sprint(30+i%200, "m")), with.Annotation(v1alpha1.PreferredTopologyAnnotation, "block,rack")}
			if member < 2 {
				options = append(options, with.OnNode(node))
			}
			objects = append(objects, with.NewPod(fmt.Sprint(job, "-", member), options...))
		}
		group.Go(func() error { return cluster.Create(b.Context(), objects...) })
	}
	require.NoError(b, group.Wait())
	scheduler, err := cluster.StartScheduler(b.Context(), sandbox.SchedulerOptions{})
	require.NoError(b, err)
	defer scheduler.Stop()
	require.Eventually(b, func() bool {
		return !slices.ContainsFunc(cluster.Find(""), func(pod *v1.Pod) bool { return pod.Status.Phase == v1.PodPending && diagnosis.Stored(pod) == nil })
	}, 10*time.Minute, time.Second)
	return cluster
}
