package story

import (
	"context"
	"errors"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/sandbox/screen"
	"muster.dev/muster/pkg/sandbox/with"
)

// Each team is guaranteed teamNodes nodes, and each Job is a gang that fills as many.
const teamNodes = 2

// Each mark's name is also a queue's.
var (
	borrower = screen.Mark{Name: "vision", Glyph: '#', Style: term.Magenta}
	lender   = screen.Mark{Name: "speech", Glyph: 'o', Style: term.Blue}
)

func playReclaim(ctx context.Context, s *stage) error {
	s.Say("The queues %s and %s are each guaranteed %d GPUs. %[2]s is idle, so %[1]s borrows its share for a second Job.",
		borrower.Name, lender.Name, teamNodes*nodeGPUs)
	if err := lend(ctx, s); err != nil {
		return err
	}

	s.Say("A Job of %s arrives, at the same priority, and takes its guarantee back.", lender.Name)
	owed := teamJob(lender.Name, "train")
	if err := s.Create(ctx, owed); err != nil {
		return err
	}
	if err := s.untilRunning(ctx, owed.Name, teamNodes); err != nil {
		return err
	}
	if _, err := s.showGPUs(ctx, borrower, lender); err != nil {
		return err
	}
	victims := s.Evicted("")
	if len(victims) != teamNodes || victims[0].Labels[batchv1.JobNameLabel] != victims[teamNodes-1].Labels[batchv1.JobNameLabel] {
		return fmt.Errorf("%d pods were evicted, where one whole gang of %d was borrowed", len(victims), teamNodes)
	}
	if err := s.quoteEvent(ctx, victims[0].Name, "reclaims"); err != nil {
		return err
	}
	evicted := with.NewJob(victims[0].Labels[batchv1.JobNameLabel], teamNodes)
	if err := s.until(ctx, "Job "+evicted.Name+" is back in line", func() (bool, error) { return len(s.Waiting(evicted.Name)) == teamNodes, nil }); err != nil {
		return err
	}

	s.Say("%s keeps its own share, and Job %s is back in line. When %s is done, it borrows again.", borrower.Name, evicted.Name, lender.Name)
	if err := errors.Join(s.complete(ctx, owed), s.untilRunning(ctx, borrower.Name, 2*teamNodes), s.Get(ctx, evicted)); err != nil {
		return err
	}
	if _, err := s.showGPUs(ctx, borrower); err != nil {
		return err
	}
	if evicted.Status.Failed > 0 {
		return fmt.Errorf("the eviction cost Job %s %d failures", evicted.Name, evicted.Status.Failed)
	}
	s.Say("The eviction cost the Job no failure.")
	return nil
}

// lend fills both teams' shares with one team's Jobs.
func lend(ctx context.Context, s *stage) error {
	if err := s.addNodes(ctx, "n%d", 2*teamNodes, with.GPUs(nodeGPUs)); err != nil {
		return err
	}
	share := with.Guaranteed(teamNodes * nodeGPUs)
	borrowing := with.NewQueue(borrower.Name, share)
	if err := s.Create(ctx, borrowing, with.NewQueue(lender.Name, share), teamJob(borrower.Name, "a"), teamJob(borrower.Name, "b")); err != nil {
		return err
	}
	if err := s.startScheduler(ctx, nil); err != nil {
		return err
	}
	if err := s.untilRunning(ctx, borrower.Name, 2*teamNodes); err != nil {
		return err
	}
	if _, err := s.showGPUs(ctx, borrower); err != nil {
		return err
	}
	return s.quoteBorrowed(ctx, borrowing)
}

func (s *stage) quoteBorrowed(ctx context.Context, queue *v1alpha1.Queue) error {
	return s.until(ctx, "Queue "+queue.Name+" says that it borrows", func() (bool, error) {
		err := s.Get(ctx, queue)
		borrows := gpus(queue.Status.Borrowed) == teamNodes*nodeGPUs
		if borrows {
			s.Quote("Queue %s: %s", queue.Name, queue.Status.Summary)
		}
		return borrows, err
	})
}

func teamJob(queue, name string) *batchv1.Job {
	return with.NewJob(queue+"-"+name, teamNodes, with.Queue(queue), with.GPUs(nodeGPUs), with.MinMember(teamNodes))
}
