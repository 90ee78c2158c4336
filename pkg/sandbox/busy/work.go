package busy

import (
	"fmt"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/sandbox/with"
)

// ownLabel marks the Jobs that are made here. A user's own are left alone.
const ownLabel, userLabel = "sandbox.muster.dev/busy", "example.com/user"

// team is a queue, a namespace, and the kinds of jobs that they see.
type team struct {
	name, parent string
	// guaranteed, limit and running are in percent of the cluster.
	guaranteed, limit, running int
	priority                   int32
	users                      int
	kinds                      []kind
	// One job of each of the first arriving kinds comes after the others run.
	arriving int
}

type kind struct {
	name       string
	pods, gpus int
	// longest is the time limit. A job runs for a part of it.
	longest time.Duration
}

// Together they run a little less than fits, so a large job drains nodes while short ones fill the gaps.
var teams = []team{
	{name: "language", parent: "research", guaranteed: 35, limit: 70, running: 36, users: 3, arriving: 3,
		kinds: []kind{{"pretrain", 8, 8, 4 * time.Hour}, {"finetune", 4, 8, 2 * time.Hour}, {"eval", 2, 4, 30 * time.Minute}}},
	{name: "vision", parent: "research", guaranteed: 15, limit: 25, running: 19, users: 3, arriving: 2,
		kinds: []kind{{"diffusion", 4, 8, 3 * time.Hour}, {"detect", 2, 8, time.Hour}, {"label", 1, 2, 10 * time.Minute}}},
	{name: "speech", parent: "research", guaranteed: 15, limit: 25, running: 14, users: 2, arriving: 1,
		kinds: []kind{{"asr", 2, 8, 2 * time.Hour}, {"align", 1, 4, 20 * time.Minute}}},
	{name: "inference", guaranteed: 20, limit: 30, running: 15, priority: 100,
		kinds: []kind{{"rank", 4, 2, 3 * time.Hour}, {"embed", 6, 1, 2 * time.Hour}}},
	{name: "notebooks", limit: 6, running: 3, users: 4, arriving: 2,
		kinds: []kind{{"notebook", 1, 1, 90 * time.Minute}, {"debug", 1, 2, 5 * time.Minute}}},
}

func (t *team) queue(clusterGPUs int) *v1alpha1.Queue {
	options := []with.QueueOption{with.Parent(t.parent), with.Limit(share(t.limit, clusterGPUs))}
	if t.guaranteed > 0 {
		options = append(options, with.Guaranteed(share(t.guaranteed, clusterGPUs)))
	}
	if t.users > 0 {
		options = append(options, with.PerUser(userLabel))
	}
	return with.NewQueue(t.name, options...)
}

// share is in whole nodes.
func share(percent, clusterGPUs int) int {
	return max(1, percent*clusterGPUs/100/gpusPerNode) * gpusPerNode
}

// newJob draws a job. One that is underway has a start in the past.
func (w *Work) newJob(t *team, k kind, underway bool) *batchv1.Job {
	w.made++
	limit, ago := k.longest, time.Duration(0)
	if underway {
		ago = w.part(k.longest, 0.05, 0.9)
		limit = max(time.Minute, (k.longest - ago).Round(time.Minute))
	}
	options := []with.PodOption{
		with.Namespace(t.name), with.Queue(t.name), with.MinMember(k.pods), with.GPUs(k.gpus), with.CPU(strconv.Itoa(6 * k.gpus)), with.Priority(t.priority),
		with.Annotation(v1alpha1.PreferredTopologyAnnotation, Levels), with.TimeLimit(limit.String()),
		with.StartedAgo(ago), with.RunFor(ago + w.part(limit, 0.5, 0.95)), with.ExitAfter(25 * time.Second),
	}
	if t.users > 0 {
		options = append(options, with.Label(userLabel, fmt.Sprint("user-", 1+w.random.IntN(t.users))))
	}
	job := with.NewJob(fmt.Sprint(k.name, "-", w.made), int32(k.pods), options...)
	job.Labels = map[string]string{ownLabel: "true"}
	return job
}

func (w *Work) part(whole time.Duration, least, most float64) time.Duration {
	return time.Duration(float64(whole) * (least + (most-least)*w.random.Float64())).Round(time.Second)
}

func (w *Work) drawKind(t *team) kind { return t.kinds[w.random.IntN(len(t.kinds))] }
