// Package busy fills a sandbox with the work of several teams, and keeps it coming.
package busy

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"math/rand/v2"

	"k8s.io/apimachinery/pkg/util/wait"

	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/with"
)

const (
	nodes, nodesPerRack, racksPerBlock = 96, 8, 4
	gpusPerNode                        = 8
	// waitingPerTeam jobs come once the others run.
	waitingPerTeam = 2
)

// Levels are the nodes' topology.
const Levels = sandbox.BlockLabel + "," + sandbox.RackLabel

// SchedulerConfig has large jobs reserve nodes at once, so that there is something to see.
const SchedulerConfig = `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- pluginConfig:
  - {name: Coscheduling, args: {reserveAfter: 1s}}
`

// Work is the jobs of a busy cluster. They are the same in each run.
type Work struct {
	cluster *sandbox.Cluster
	random  *rand.Rand
	made    int
}

// Start makes nodes, queues and jobs. The scheduler must run.
func Start(ctx context.Context, cluster *sandbox.Cluster) (*Work, error) {
	w, gpus := &Work{cluster: cluster, random: rand.New(rand.NewPCG(1, 2))}, nodes*gpusPerNode
	objects := append(newNodes(), with.NewQueue("research", with.Guaranteed(share(65, gpus)), with.Limit(share(90, gpus))))
	var waiting []sandbox.Object
	pods := 0
	for i := range teams {
		t := &teams[i]
		objects = append(objects, t.queue(gpus))
		for left := share(t.running, gpus); left >= gpusPerNode; {
			if k := w.drawKind(t); k.pods*k.gpus <= left {
				objects, left, pods = append(objects, w.newJob(t, k, true)), left-k.pods*k.gpus, pods+k.pods
			}
		}
	}
	if err := cluster.Create(ctx, objects...); err != nil {
		return nil, err
	}
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		running, err := cluster.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Running"})
		return err == nil && len(running.Items) >= pods, err
	})
	if err != nil {
		return nil, fmt.Errorf("waiting for the first jobs to run: %w", err)
	}
	waiting = append(waiting, w.newJob(&teams[0], kind{"frontier", 16, 8, 2 * time.Hour}, false))
	for i := range waitingPerTeam * len(teams) {
		t := &teams[i%len(teams)]
		waiting = append(waiting, w.newJob(t, t.kinds[i/len(teams)], false))
	}
	return w, cluster.Create(ctx, waiting...)
}

func newNodes() (objects []sandbox.Object) {
	for i := range nodes {
		rack := i / nodesPerRack
		block, model := rack/racksPerBlock, "NVIDIA-H100-80GB-HBM3"
		if block == 2 {
			model = "NVIDIA-A100-SXM4-80GB"
		}
		node := with.NewNode(fmt.Sprint("node-", i), with.GPUs(gpusPerNode), with.Label(sandbox.ModelLabel, model),
			with.Label(sandbox.BlockLabel, fmt.Sprint("block-", block)), with.Label(sandbox.RackLabel, fmt.Sprintf("rack-%02d", rack)))
		node.Spec.Unschedulable = i == 21 || i == 77
		objects = append(objects, node)
	}
	return objects
}

// Renew replaces each of its jobs that completes by another of its team, until ctx ends.
func (w *Work) Renew(ctx context.Context) error {
	err := wait.PollUntilContextCancel(ctx, 2*time.Second, false, func(ctx context.Context) (bool, error) {
		for i := range teams {
			if err := w.renew(ctx, &teams[i]); err != nil {
				return false, err
			}
		}
		return false, nil
	})
	if ctx.Err() != nil {
		return nil //nolint:nilerr // being stopped is how it ends
	}
	return err
}

func (w *Work) renew(ctx context.Context, t *team) error {
	client := w.cluster.Client.BatchV1().Jobs(t.name)
	jobs, err := client.List(ctx, metav1.ListOptions{LabelSelector: ownLabel})
	if err != nil {
		return err
	}
	for _, job := range jobs.Items {
		if job.Status.CompletionTime == nil {
			continue
		}
		if err := client.Delete(ctx, job.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if err := w.cluster.Create(ctx, w.newJob(t, w.drawKind(t), false)); err != nil {
			return err
		}
	}
	return nil
}
