// Package busy fills a sandbox with the work of several teams, and keeps it coming.
package busy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"math/rand/v2"

	"k8s.io/apimachinery/pkg/util/wait"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/with"
)

const (
	nodes, nodesPerRack, racksPerBlock = 96, 8, 3
	gpusPerNode                        = 8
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
	objects := append(newNodes(), with.NewQueue("research", with.Guaranteed(share(65, gpus)), with.Limit(gpus)))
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
	err := w.await(ctx, "the first jobs run", func(all []v1.Pod) bool {
		return len(all) == pods && !slices.ContainsFunc(all, func(pod v1.Pod) bool { return pod.Status.Phase == v1.PodPending })
	})
	if err != nil {
		return nil, err
	}
	return w, w.formLine(ctx)
}

// formLine has one large job reserve the idle nodes, and then others arrive behind it.
func (w *Work) formLine(ctx context.Context) error {
	large := w.newJob(&teams[0], kind{"frontier", 20, 8, 2 * time.Hour}, false)
	if err := w.cluster.Create(ctx, large); err != nil {
		return err
	}
	err := w.await(ctx, "the large job has reserved nodes", func(pods []v1.Pod) bool {
		return slices.ContainsFunc(pods, func(pod v1.Pod) bool { return diagnosis.EstimateOf(&pod).Reserved })
	})
	for i := range teams {
		for _, k := range teams[i].kinds[:teams[i].arriving] {
			err = cmp.Or(err, w.cluster.Create(ctx, w.newJob(&teams[i], k, false)))
		}
	}
	return err
}

func (w *Work) await(ctx context.Context, what string, holds func([]v1.Pod) bool) error {
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		pods, err := w.cluster.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
		return err == nil && holds(pods.Items), err
	})
	if err != nil {
		return fmt.Errorf("waiting until %s: %w", what, err)
	}
	return nil
}

func newNodes() (objects []sandbox.Object) {
	for i := range nodes {
		rack := i / nodesPerRack
		block, model := rack/racksPerBlock, "NVIDIA-H100-80GB-HBM3"
		if block == 3 {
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
