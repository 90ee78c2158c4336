package story

import (
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/sandbox/screen"
	"muster.dev/muster/pkg/sandbox/with"
)

const (
	sharedQueue       = "research"
	modelLabel, model = "nvidia.com/gpu.product", "h100"
	modelLimit        = 6
	largeJobGPUs      = 4
	blockedJobs       = 50
	idleWatch         = 10 * time.Second
)

var (
	large = screen.Mark{Name: "large", Glyph: '#', Style: term.Magenta}
	small = screen.Mark{Name: "small", Glyph: 'o', Style: term.Blue}
)

func playQueue(ctx context.Context, s *stage) error {
	s.Say("A queue may use %d GPUs of the model %s. One Job has %d of them, and %d more Jobs each wait for %d.",
		modelLimit, model, largeJobGPUs, blockedJobs, largeJobGPUs)
	first, err := blockQueue(ctx, s)
	if err != nil {
		return err
	}

	s.Say("A CPU Job and a Job for one GPU join the end of the same queue.")
	began := time.Now()
	if err := s.Create(ctx, with.NewJob("cpu", 1, with.Queue(sharedQueue)), modelJob(small.Name, 1)); err != nil {
		return err
	}
	if err := errors.Join(s.untilRunning(ctx, "cpu", 1), s.untilRunning(ctx, small.Name, 1)); err != nil {
		return err
	}
	s.Say("Both run after %.1fs.", time.Since(began).Seconds())
	if _, err := s.showGPUs(ctx, large, small); err != nil {
		return err
	}

	if err := s.until(ctx, fmt.Sprintf("the scheduler writes nothing for %s", idleWatch), s.QuietFor(idleWatch)); err != nil {
		return err
	}
	waiting := len(s.Waiting(large.Name))
	s.Say("%d Jobs wait, and the audit log shows no write by muster for %s.", waiting, idleWatch)
	if waiting != blockedJobs {
		return fmt.Errorf("%d Jobs started above the queue's limit", blockedJobs-waiting)
	}

	if err := s.complete(ctx, first); err != nil {
		return err
	}
	if err := s.untilRunning(ctx, large.Name, 1); err != nil {
		return err
	}
	s.Say("Job %s completes, and %s takes its place.", first.Name, s.Placed(large.Name)[0].Labels[batchv1.JobNameLabel])
	return nil
}

// blockQueue returns the Job that the others wait behind.
func blockQueue(ctx context.Context, s *stage) (*batchv1.Job, error) {
	if err := s.addNodes(ctx, model+"-%d", 2, with.GPUs(nodeGPUs), with.Label(modelLabel, model)); err != nil {
		return nil, err
	}
	first := modelJob(large.Name+"-00", largeJobGPUs)
	if err := s.Create(ctx, with.NewQueue(sharedQueue, with.Flavor(model, modelLabel, with.Limit(modelLimit))), first); err != nil {
		return nil, err
	}
	if err := s.startScheduler(ctx, nil); err != nil {
		return nil, err
	}
	if err := s.untilRunning(ctx, first.Name, 1); err != nil {
		return nil, err
	}
	for i := range blockedJobs {
		if err := s.Create(ctx, modelJob(fmt.Sprintf("%s-%02d", large.Name, i+1), largeJobGPUs)); err != nil {
			return nil, err
		}
	}
	return first, s.quoteWaiting(ctx, large.Name, blockedJobs, v1alpha1.ReasonWaitingForQueue)
}

func modelJob(name string, gpus int) *batchv1.Job {
	return with.NewJob(name, 1, with.Queue(sharedQueue), with.GPUs(gpus), with.NodeSelector(modelLabel, model))
}
