package story

import (
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/sandbox/screen"
	"muster.dev/muster/pkg/sandbox/with"
)

const (
	reserveAfter = 2 * time.Second
	halfNode     = nodeGPUs / 2
)

var (
	running = screen.Mark{Name: "running", Glyph: '#', Style: term.Magenta}
	short   = screen.Mark{Name: "short", Glyph: 'o', Style: term.Blue}
	big     = screen.Mark{Name: "big", Glyph: 'B', Style: term.Green}
)

func playBackfill(ctx context.Context, s *stage) error {
	first := with.NewJob(running.Name, 3, with.GPUs(halfNode), with.TimeLimit("2h"))
	if err := reserveNodes(ctx, s, first); err != nil {
		return err
	}

	s.Say("Two Jobs each ask for the %d idle GPUs. The first has a limit of 8h, and would delay the gang:", halfNode)
	long, brief := with.NewJob("long", 1, with.GPUs(halfNode), with.TimeLimit("8h")), with.NewJob(short.Name, 1, with.GPUs(halfNode), with.TimeLimit("30m"))
	if err := s.Create(ctx, long); err != nil {
		return err
	}
	if err := s.quoteWaiting(ctx, long.Name, 1, v1.PodReasonUnschedulable); err != nil {
		return err
	}
	s.Say("The second has a limit of 30m, and is backfilled.")
	if err := s.Create(ctx, brief); err != nil {
		return err
	}
	if err := s.untilRunning(ctx, brief.Name, 1); err != nil {
		return err
	}
	if _, err := s.showGPUs(ctx, running, short); err != nil {
		return err
	}

	s.Say("All that runs ends before its limit, and the gang starts.")
	if err := errors.Join(s.complete(ctx, brief), s.complete(ctx, first), s.untilRunning(ctx, big.Name, 2)); err != nil {
		return err
	}
	if _, err := s.showGPUs(ctx, big); err != nil {
		return err
	}
	if evicted := len(s.Evicted("")); evicted > 0 {
		return fmt.Errorf("%d pods were evicted within their limits", evicted)
	}
	return nil
}

// reserveNodes starts a Job, and a gang that has to wait for its end.
func reserveNodes(ctx context.Context, s *stage, first *batchv1.Job) error {
	s.Say("A Job with a time limit of 2h has three quarters of two nodes, and a gang needs both whole. "+
		"Here it reserves them after %s; the default is 10m.", reserveAfter)
	if err := s.addNodes(ctx, "n%d", 2, with.GPUs(nodeGPUs)); err != nil {
		return err
	}
	if err := s.startScheduler(ctx, map[string]string{config.Coscheduling: fmt.Sprintf("{reserveAfter: %s}", reserveAfter)}); err != nil {
		return err
	}
	if err := s.Create(ctx, first); err != nil {
		return err
	}
	if err := s.untilRunning(ctx, first.Name, 3); err != nil {
		return err
	}
	if err := s.Create(ctx, with.NewJob(big.Name, 2, with.GPUs(nodeGPUs), with.MinMember(2), with.TimeLimit("1d"))); err != nil {
		return err
	}
	if _, err := s.showGPUs(ctx, running); err != nil {
		return err
	}
	return s.until(ctx, "the gang reserves nodes for a known time", func() (bool, error) {
		for _, pod := range s.Waiting(big.Name) {
			if told := diagnosis.Stored(pod); told != nil && told.Reserved {
				s.Say("The gang is expected to start in %s.", time.Until(told.Start).Round(time.Minute))
				return true, nil
			}
		}
		return false, nil
	})
}
